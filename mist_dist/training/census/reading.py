"""The pass that ends training: the documents' shares and words, added up by time."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from mist_dist.corpus.batches import BatchReader
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import run_starts
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.model.changes.census import Census, Periods, dispersion_of
from mist_dist.model.changes.ledger import Ledger
from mist_dist.model.plan import Plan
from mist_dist.model.prediction.base import Predictor
from mist_dist.parallel.group import Group
from mist_dist.parallel.table import WordTable
from mist_dist.training.census.tally import WordTally

ROUND_TOKENS = 500_000  # that a lane infers between two looks at the signals
EPOCHS_FOR_ALL = 2  # a run this long reads every passage, and a shorter one its share of them
FEWEST_TOKENS = 300_000  # are read however short the run
COMPARED_SHARES = 1_000_000  # documents × topics, from which the dispersion is estimated
LEDGER_SHARES = 4_000_000  # the same for a corpus with features, whose ledger keeps them


class Roll:
    """Adds passages up into a `Census`. All workers build it and call `census` together.

    A document's passages are scattered over the shards, so each document's length and time are
    gathered first. A passage then weighs its part of its document.
    """

    def __init__(
        self,
        blocks: Iterator[Documents],
        rows: int,
        summary: CorpusSummary,
        plan: Plan,
        group: Group,
    ) -> None:
        """`blocks` are this worker's part of all passages, whose `sources` are below `rows`."""
        lengths, times = np.zeros(rows, np.float32), np.full(rows, -np.inf)
        for block in blocks:
            np.add.at(lengths, block.sources, block.lengths.astype(np.float32))
            times[block.sources] = np.where(np.isnan(block.times), np.inf, block.times)
        self._group, self._lengths = group, group.sum_array(lengths)
        times = group.sum_array(times, largest=True)
        present, topics = np.flatnonzero(self._lengths), plan.model.topics
        ordered = np.sort(times[present])
        starts = run_starts(summary.axis.ticks(ordered, plan.timeline.span))
        self.first, self.last = ordered[starts], ordered[np.append(starts[1:], len(ordered)) - 1]
        self.documents = np.diff(starts, append=len(ordered))
        self._sums = torch.zeros(len(starts), topics, dtype=torch.float64)

        most = LEDGER_SHARES if summary.feature_types else COMPARED_SHARES
        self._compared = present[:: math.ceil(len(present) * topics / most)]
        self._summary, self._listed = (
            summary,
            [summary.sample().take(np.zeros(0, int))] if summary.feature_types else [],
        )
        self._by_time = np.argsort(times[self._compared], kind="stable")
        self._own = torch.zeros(len(self._compared), topics, dtype=torch.float64)

    def add(self, passages: Documents, shares: Tensor) -> None:
        weights = passages.lengths / self._lengths[passages.sources]
        parts = shares.cpu() * torch.from_numpy(weights)[:, None]
        rows = np.searchsorted(self.first, passages.times, "right") - 1  # NaN sorts after infinity
        self._sums.index_add_(0, torch.from_numpy(rows), parts)
        places = np.searchsorted(self._compared, passages.sources).clip(max=len(self._compared) - 1)
        compared = self._compared[places] == passages.sources
        self._own.index_add_(0, torch.from_numpy(places[compared]), parts[compared])
        if self._listed:
            firsts = np.unique(passages.sources[compared], return_index=True)[1]
            self._listed.append(passages.take(np.flatnonzero(compared)[firsts]).without_words())

    def census(self) -> Census:
        sums, own = (self._group.sum_array(each.numpy()) for each in (self._sums, self._own))
        own = own[self._by_time]
        dispersion, documents = dispersion_of(own[own.any(1)]), self.documents
        return Census(
            self.first, self.last, documents, sums.sum(1), sums.astype(np.float32), dispersion
        )

    def ledger(self) -> Ledger:
        """For a corpus with features."""
        tables = self._group.tables(Documents.concat(self._listed).to_table())
        listed = Documents.from_table(pa.concat_tables(tables, promote_options="permissive"))
        sources, firsts = np.unique(listed.sources, return_index=True)
        shares = self._group.sum_array(self._own.numpy())[np.searchsorted(self._compared, sources)]
        weights = np.full(len(sources), self.documents.sum() / len(sources))
        return Ledger(self._summary.anonymous(listed.take(firsts)), shares, weights)


class CensusPass:
    """Reads the passages in lanes, as training does, so any number of workers reads the same."""

    def __init__(
        self, dataset: Dataset, plan: Plan, table: WordTable, predictor: Predictor
    ) -> None:
        summary, group = dataset.summary, table.group
        self._predictor = predictor
        epochs = plan.train.epochs or EPOCHS_FOR_ALL
        share = min(1, max(epochs / EPOCHS_FOR_ALL, FEWEST_TOKENS / summary.tokens))
        self._lanes = range(group.rank, plan.micro_batches, group.size)
        rounds = math.ceil(share * summary.tokens / (plan.micro_batches * ROUND_TOKENS))
        size = math.ceil(share * summary.passages / (plan.micro_batches * rounds))
        self._reader = BatchReader(
            dataset, size, plan.micro_batches, plan.train.seed, len(self._lanes)
        )
        self.rounds = math.ceil(share * self._reader.steps_per_epoch)
        share = self.rounds / self._reader.steps_per_epoch

        blocks = map(dataset.block, range(group.rank, len(dataset.block_sizes), group.size))
        self.roll = roll = Roll(blocks, dataset.rows, summary, plan, group)
        self.words = None
        if plan.words_jump:
            documents = roll.documents.sum()
            periods = Periods(roll.first, roll.last, roll.documents, share * documents)
            self.words = WordTally(summary, plan, periods, share, documents)

    def read(self, number: int) -> None:
        """One round, on all workers together."""
        parts = [self._reader.get(number, lane) for lane in self._lanes]
        passages = Documents.concat(parts or [Documents.wordless(np.zeros(0))])
        shares = self._predictor.shares(passages)
        self.roll.add(passages, shares)
        if self.words:
            self.words.add(passages, shares)


def roll_of_sample(summary: CorpusSummary, plan: Plan, predictor: Predictor) -> Roll:
    """An estimate from the stored sample of passages, for a model that took no census."""
    sample = summary.sample()
    distinct, sources = np.unique(sample.sources, return_inverse=True)
    sample = replace(sample, sources=sources)
    roll = Roll(iter([sample]), len(distinct), summary, plan, Group())
    dated = replace(
        sample, times=np.nan_to_num(sample.times, nan=np.median(summary.time_quantiles))
    )
    roll.add(sample, predictor.shares(dated))
    # Documents of one passage are missed as often as passages are, and long ones hardly ever.
    missed = (summary.passages / len(sample)) ** np.mean(np.bincount(sources) == 1)
    roll.documents = np.rint(roll.documents * missed).astype(np.int64)
    return roll
