"""The shares of single training documents beside their times and metadata, without any text."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import from_lists, run_starts, to_lists
from mist_dist.model.changes.census import Census, dispersion_of

OWN_DISPERSION = 100  # documents, from which a group's dispersion is estimated from its own


@dataclass(frozen=True)
class Ledger:
    """All documents of a corpus with metadata, or an even sample of a large one.

    Attributes:
        documents: Without words.
        shares: (documents, topics) which add up to the part of each document that was read.
        weights: (documents,) how many of the corpus's documents each stands for.
    """

    documents: Documents
    shares: np.ndarray
    weights: np.ndarray

    def to_table(self) -> pa.Table:
        offsets = np.arange(len(self.shares) + 1) * self.shares.shape[1]
        shares = to_lists(self.shares.astype(np.float32).ravel(), offsets)
        table = self.documents.to_table().append_column("shares", shares)
        return table.append_column("weight", pa.array(self.weights))

    @staticmethod
    def from_table(table: pa.Table) -> Ledger:
        shares = from_lists(table["shares"])[0].to_numpy().reshape(len(table), -1)
        return Ledger(Documents.from_table(table), shares, np.array(table["weight"]))

    def joined(self, later: Ledger) -> Ledger:
        """Both corpora. `later` may have more topics, of which this one holds nothing."""
        own = np.pad(self.shares, ((0, 0), (0, later.shares.shape[1] - self.shares.shape[1])))
        tables = replace(self, shares=own).to_table(), later.to_table()
        return Ledger.from_table(pa.concat_tables(tables, promote_options="permissive"))

    def census(self, chosen: np.ndarray, usual: Census) -> Census:
        """Of the `chosen` documents, with the dispersion of the `usual` census if they are few."""
        times = np.nan_to_num(self.documents.times[chosen], nan=np.inf)
        chosen, times = chosen[np.argsort(times, kind="stable")], np.sort(times)
        shares, starts, dispersion = self.shares[chosen], run_starts(times), usual.dispersion
        if len(chosen) >= OWN_DISPERSION:
            dispersion = dispersion_of(shares)
        sums, documents = (np.add.reduceat(each, starts) for each in (shares, self.weights[chosen]))
        counts = np.rint(documents).astype(np.int64).clip(min=1)
        return Census(times[starts], times[starts], counts, sums.sum(1, float), sums, dispersion)
