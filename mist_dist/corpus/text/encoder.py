"""Vectors of texts, from a pretrained sentence encoder."""

import os
import threading
from functools import lru_cache
from typing import Any

import numpy as np

from mist_dist.errors import InputError

ENCODED_CHARACTERS = 1000  # of a passage. Encoders read 128 to 512 pieces of words
_LOADING = threading.Lock()


def located(encoder: str | None) -> str | None:
    """A folder as an absolute path, which holds from any working directory. A name as it is."""
    folder = os.path.expanduser(encoder or "")
    return os.path.abspath(folder) if os.path.isdir(folder) else encoder


def encode_texts(texts: list[str], encoder: str) -> np.ndarray:
    """(texts, size) float32, of unit length."""
    with _LOADING:
        model = _load(encoder)
    return model.encode(texts, normalize_embeddings=True, show_progress_bar=False).astype("f4")


@lru_cache(1)
def _load(encoder: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise InputError(
            "data.encoder needs the package sentence-transformers, here and on every worker: "
            'run pip install ".[encoder]" in mist-dist\'s folder'
        ) from None
    try:
        model = SentenceTransformer(encoder)
    except Exception as error:  # the hub, its HTTP client and each kind of model have their own
        reason = " ".join(str(error).split())
        raise InputError(
            f"cannot load data.encoder={encoder}. Give a model's name on the Hugging Face Hub, "
            "such as sentence-transformers/all-MiniLM-L6-v2, or, without a network, a folder that "
            f"holds it on every worker. The cause: {reason:.300}"
        ) from None
    from mist_dist.devices import fastest_precision

    model.to(fastest_precision("auto", model.device))
    model.encode(["a trial"], show_progress_bar=False)  # sets up its tokeniser, which threads share
    return model
