"""Which passage holds which word."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import first_of_run, pack, run_starts, unpack


class Incidence:
    """Products with the 0/1 matrix of which passage holds which word."""

    def __init__(self, sample: Documents) -> None:
        owners = np.repeat(np.arange(len(sample)), sample.lengths)
        pairs = np.sort(pack(sample.words, owners))
        words, passages = unpack(pairs[first_of_run(pairs)])
        starts = run_starts(words)
        self.words, frequencies = words[starts], np.diff(starts, append=len(words))
        self.frequencies = torch.from_numpy(frequencies).float()[:, None]
        places = np.repeat(np.arange(len(starts)), frequencies)
        owners, places = unpack(np.sort(pack(passages, places)))
        self._by_word = torch.from_numpy(passages), torch.from_numpy(starts)
        self._by_passage = torch.from_numpy(places), torch.from_numpy(run_starts(owners))

    def to_words(self, per_passage: Tensor) -> Tensor:
        return embedding_bag(self._by_word[0], per_passage, self._by_word[1], mode="sum")

    def to_passages(self, per_word: Tensor) -> Tensor:
        return embedding_bag(self._by_passage[0], per_word, self._by_passage[1], mode="sum")
