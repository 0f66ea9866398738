"""Held-out perplexity while training, and exactly at the end."""

import math
from dataclasses import replace

import numpy as np
import torch

from mist_dist.corpus.dataset import Dataset
from mist_dist.model.network import Network
from mist_dist.model.prediction import predictor
from mist_dist.model.prediction.base import Predictor, halves
from mist_dist.model.sampling import CHECK_ROUNDS, WordSampler
from mist_dist.model.words import WordSource
from mist_dist.parallel.table import Row, WordTable
from mist_dist.streams import repeatable

# The product normalises each passage over the vocabulary, so it is scored on fewer of them.
PRODUCT_PASSAGES = 1000
STAND_IN_TOKENS = 20_000  # of training text, where none is held out


class Validation:
    """Document completion on the held-out documents. Every worker gets the same figure.

    A corpus too small to hold any out is scored on training passages, and `name` says so.
    """

    def __init__(
        self, dataset: Dataset, network: Network, table: WordTable, sampler: WordSampler
    ) -> None:
        self._network, self._table = network, table
        passages, self.name = dataset.validation, "perplexity"
        if len(passages.words) == 0:
            passages, self.name = dataset.sample(STAND_IN_TOKENS, 0), "training_perplexity"
        rng = repeatable()
        if network.plan.model.likelihood == "product":
            passages = passages.take(rng.permutation(len(passages))[:PRODUCT_PASSAGES])
        self._observed, self._scored = halves(passages, rng)
        self._subset = sampler.draw_checked(passages.words, rng, rounds=CHECK_ROUNDS)

    @torch.no_grad()
    def estimate(self) -> float:
        """With normalisers from one fixed draw of words. Each worker scores some passages."""
        words, rows = self._subset.words, self._table.fetch(self._subset.words)[0]
        weighted = rows.clone()
        weighted[:, Row.BIAS] += torch.as_tensor(
            self._subset.check_weights, device=rows.device
        ).log()
        source = replace(
            WordSource.of_rows(words, rows), chunks=WordSource.of_rows(words, weighted).chunks
        )
        group, model = self._table.group, predictor(self._network, source, draws=2)
        own = np.arange(group.rank, len(self._scored), group.size)
        total = model.log_chance(self._observed.take(own), self._scored.take(own))
        return math.exp(-group.sum_array(np.array([total], float))[0] / len(self._scored.words))

    def perplexity(self, model: Predictor) -> float:
        """Under a predictor that reads the whole table, each worker its own share."""
        return math.exp(-model.log_chance(self._observed, self._scored) / len(self._scored.words))
