"""Which passage holds which word."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import first_of_run, offsets_of, pack, unpack


class Incidence:
    """Products with the 0/1 matrix of which passage holds which word.

    Its words are those of the sample, or with `commonest` all the ids below that.
    """

    def __init__(self, sample: Documents, commonest: int | None = None) -> None:
        if commonest:
            sample = sample.keep_tokens(sample.words < commonest)
        owners = np.repeat(np.arange(len(sample)), sample.lengths)
        pairs = np.sort(pack(sample.words, owners))
        words, passages = unpack(pairs[first_of_run(pairs)])
        self.words = np.arange(commonest) if commonest else words[first_of_run(words)]
        starts = np.searchsorted(words, self.words)
        frequencies = np.diff(starts, append=len(words))
        lengths = np.bincount(passages, minlength=len(sample))
        self.frequencies = torch.from_numpy(frequencies).float()[:, None]
        self.lengths = torch.from_numpy(lengths).float()[:, None].clamp(min=1)
        places = np.repeat(np.arange(len(starts)), frequencies)
        places = unpack(np.sort(pack(passages, places)))[1]
        self._by_word = torch.from_numpy(passages), torch.from_numpy(starts)
        self._by_passage = torch.from_numpy(places), torch.from_numpy(offsets_of(lengths)[:-1])

    def to_words(self, per_passage: Tensor) -> Tensor:
        return embedding_bag(self._by_word[0], per_passage, self._by_word[1], mode="sum")

    def to_passages(self, per_word: Tensor) -> Tensor:
        return embedding_bag(self._by_passage[0], per_word, self._by_passage[1], mode="sum")
