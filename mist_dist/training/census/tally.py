"""Counting words by period during the census, and fitting their steps where their rows are."""

import numpy as np
import torch
from torch import Tensor

from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import pack, run_starts, unpack
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.devices import on_device
from mist_dist.model.changes.census import Periods
from mist_dist.model.changes.factors import fit_steps
from mist_dist.model.plan import Plan
from mist_dist.model.prediction.mixture import MixturePredictor
from mist_dist.parallel.table import WordTable

FEWEST_PASSAGES = 3  # that must hold a word before a change in its use could be told from chance
MOST_CELLS = 2**24  # pairs of a word and a period, for each lane. Past it, rare words are left out
BLOCK_CELLS = 2**20  # words × periods whose expected counts are held at once


class WordTally:
    """Holds only the pairs of a word and a period that occur, for a bounded number of words."""

    def __init__(
        self, summary: CorpusSummary, plan: Plan, periods: Periods, share: float, documents: int
    ) -> None:
        """`share` of the corpus's passages will be added."""
        self.periods, self._summary, self._documents = periods, summary, documents
        passages = summary.vocabulary.passage_counts * share
        common = np.sort(passages[passages >= FEWEST_PASSAGES])[::-1]
        fitting = common[common.clip(max=len(periods)).cumsum() <= MOST_CELLS * plan.micro_batches]
        self._counted = passages >= fitting.min(initial=np.inf)
        self._keys, self._counts = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        self._tokens = torch.zeros(len(periods), plan.model.topics, dtype=torch.float64)

    def add(self, passages: Documents, shares: Tensor) -> None:
        periods = self.periods.find(passages.times)
        tokens = (
            shares.cpu().double() * torch.from_numpy(passages.lengths * (periods >= 0))[:, None]
        )
        self._tokens.index_add_(0, torch.from_numpy(periods.clip(min=0)), tokens)
        periods = np.repeat(periods, passages.lengths)
        keys = np.sort(
            pack(passages.words, periods)[self._counted[passages.words] & (periods >= 0)]
        )
        starts = run_starts(keys)
        self._keys.append(keys[starts])
        self._counts.append(np.diff(starts, append=len(keys)))
        if sum(map(len, self._keys[1:])) > max(len(self._keys[0]), BLOCK_CELLS):
            keys, counts = _added(np.concatenate(self._keys), np.concatenate(self._counts))
            self._keys, self._counts = [keys], [counts]

    def steps(self, table: WordTable, predictor: MixturePredictor) -> np.ndarray:
        """All words' steps, as rows for `WordFactors.of`. Each worker fits its own words'."""
        group, count = table.group, len(self.periods)
        tokens = group.sum_array(self._tokens.numpy())
        written = np.append(0, tokens.sum(1).cumsum()) / tokens.sum()
        pairs = np.column_stack([np.concatenate(self._keys), np.concatenate(self._counts)])
        keys, counts = _added(*group.to_owners(unpack(pairs[:, 0])[0], pairs).T)
        words, periods = unpack(keys)
        starts = np.append(run_starts(words), len(words))
        size = max(1, BLOCK_CELLS // max(count, tokens.shape[1]))

        def fit(first: int) -> np.ndarray:
            own = starts[first : first + size + 1]
            ids, span = words[own[:-1]], slice(own[0], own[-1])
            expected = predictor.expected_counts(
                table.rows[ids // group.size], self.periods.middles, tokens
            )
            cells = np.repeat(np.arange(len(ids)) * count, np.diff(own)) + periods[span]
            steps = fit_steps(
                cells, counts[span], expected, self._dispersion(ids), self.periods, written
            )
            steps[:, 0] = ids[steps[:, 0].astype(np.int64)]
            return steps

        found = on_device(group.device)(fit, range(0, len(starts) - 1, size))
        return group.concatenate(np.concatenate([np.zeros((0, 4)), *found]))

    def _dispersion(self, ids: np.ndarray) -> np.ndarray:
        """Tokens come in clumps: in a passage, and in the passages of a long document.

        Clumps of geometric size with the mean c give 2c - 1. Across a long document, a word's rate
        is taken to vary as much as its mean, which makes the count negative binomial.
        """
        summary = self._summary
        counts = summary.vocabulary.counts[ids]
        within = 2 * counts / summary.vocabulary.passage_counts[ids] - 1
        cut = 1 - self._documents / summary.passages
        return within * (1 + cut / 2) + cut * counts / self._documents


def _added(keys: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, with their total counts. Runs that are in order merge quickly."""
    order = np.argsort(keys, kind="stable")
    starts = run_starts(keys[order])
    return keys[order[starts]], np.add.reduceat(counts[order], starts)
