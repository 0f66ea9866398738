"""Word vectors from a user's file, to start the latents from."""

from itertools import islice

import fsspec
import numpy as np
import torch
from torch import Tensor

from mist_dist import storage
from mist_dist.corpus.vocabulary import Vocabulary
from mist_dist.errors import InputError

LINES_AT_ONCE = 100_000


def read_embeddings(url: str, vocabulary: Vocabulary, size: int) -> tuple[np.ndarray, Tensor]:
    """The ascending ids of the words that the file holds, and their leading `size` components.

    The file is text, perhaps compressed, as GloVe, word2vec and fastText write it: a word and its
    numbers on each line, after an optional line with the number of words and of dimensions.
    """
    name = f"model.embeddings ({storage.redact(url)})"
    ids, vectors = [np.zeros(0, np.int32)], []
    try:
        with fsspec.open(url, "rt", compression="infer", encoding="utf-8-sig") as file:
            while lines := list(islice(file, LINES_AT_ONCE)):
                split = [line.split(maxsplit=1) for line in lines]
                pairs = [pair for pair in split if len(pair) == 2 and not pair[1].strip().isdigit()]
                found = vocabulary.lookup([word for word, _ in pairs])
                ids.append(found[found >= 0])
                vectors += [np.float32(pairs[i][1].split()) for i in np.flatnonzero(found >= 0)]
        matrix = np.array(vectors, np.float32)
    except (OSError, ValueError) as error:
        expected = "each line must hold a word and the same count of numbers"
        raise InputError(f"cannot read {name}, where {expected}: {error}") from None
    words, first = np.unique(np.concatenate(ids), return_index=True)
    if len(words) < 2:
        raise InputError(f"{name} holds fewer than two of the corpus's words")
    if not np.isfinite(matrix).all():
        raise InputError(f"{name} holds values that are not finite")
    centred = torch.from_numpy(matrix[first] - matrix[first].mean(0))
    components = centred @ torch.linalg.eigh(centred.T @ centred)[1].flip(1)[:, :size]
    components /= components.square().mean().sqrt() + 1e-12
    return words, torch.nn.functional.pad(components, (0, size - components.shape[1]))
