"""Word vectors from a user's file, to start the latents from."""

import re
from collections.abc import Iterable

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from mist_dist import storage
from mist_dist.corpus.text.spelling import fold
from mist_dist.corpus.vocabulary import Vocabulary
from mist_dist.errors import InputError
from mist_dist.progress import log


def read_embeddings(url: str, vocabulary: Vocabulary, size: int) -> tuple[np.ndarray, Tensor]:
    """The ascending ids of the words that the file holds, and their leading `size` components.

    The file is text, perhaps compressed, as GloVe, word2vec and fastText write it: a word and its
    numbers on each line, after an optional line with the number of words and of dimensions.
    A word takes the vector of its own spelling, or else of the first that folds to the same.
    """
    name = f"model.embeddings ({storage.redact(url)})"
    folded = list(map(_folded, vocabulary.words.to_pylist()))
    try:
        with fsspec.open(url, "rt", compression="infer", encoding="utf-8-sig") as file:
            spelt, matrix = _read(file, set(folded))
    except (OSError, ValueError) as error:
        expected = "each line must hold a word and the same count of numbers"
        raise InputError(f"cannot read {name}, where {expected}: {error!s:.200}") from None
    exact = pc.index_in(vocabulary.words, pa.array(spelt, pa.string()))
    alike = pc.index_in(pa.array(folded), pa.array(map(_folded, spelt), pa.string()))
    places = pc.coalesce(exact, alike)
    words, first = np.flatnonzero(places.is_valid()), places.drop_null().to_numpy()
    log.info(f"{name} has vectors for {len(words):,} of the {len(vocabulary):,} words")
    if len(words) < 2:
        raise InputError(f"{name} holds fewer than two of the corpus's words")
    if not np.isfinite(matrix).all():
        raise InputError(f"{name} holds values that are not finite")
    centred = torch.from_numpy(matrix[first] - matrix[first].mean(0))
    components = centred @ torch.linalg.eigh(centred.T @ centred)[1].flip(1)[:, :size]
    components /= components.square().mean().sqrt() + 1e-12
    return words, torch.nn.functional.pad(components, (0, size - components.shape[1]))


def _folded(word: str) -> str:
    return fold(word).replace("_", " ")  # word2vec joins a phrase with _


def _read(lines: Iterable[str], wanted: set[str]) -> tuple[list[str], np.ndarray]:
    """The words that fold to a wanted one, and their vectors. A word may hold spaces."""
    spelt, vectors, size = [], [], 0
    for line in lines:
        size = size or len(fields := line.split()) - 1
        if size <= 0 or (size == 1 and "".join(fields).isdigit()):
            size = 0  # a blank line, or the header
        elif line.strip() and _folded(line.split(maxsplit=1)[0]) in wanted:
            word, *numbers = line.rsplit(maxsplit=size)
            if len(numbers) < size or re.fullmatch(r"\S+\s+-?\d\.\d.*", word):
                raise ValueError(f"the line of {word.split()[0]!r} does not hold {size}")
            spelt.append(word)
            vectors.append(np.array(numbers, np.float32))
    return spelt, np.array(vectors, np.float32)
