"""The shares that the training documents were found to have, added up by time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from mist_dist.corpus.ragged import run_starts
from mist_dist.corpus.stretches import Stretches
from mist_dist.model.changes.arrays import Arrays
from mist_dist.model.edits import Shown

EVEN_SHARE = 0.5  # periods follow the documents, but this share of them follows the clock
MOST_PERIODS, FEWEST_IN_PERIOD = 8192, 8  # documents, on average, once there are many periods
ALWAYS_RESOLVED = 512  # periods that even a small corpus may have, if it has that many times
NEIGHBOURS = 15  # documents on each side, in `dispersion_of`
LEAST_DISPERSION = 1e-4  # keeps the weights finite where all documents are alike


@dataclass(frozen=True, eq=False)
class Census(Arrays):
    """One row for each day, or other tick, that has documents. Undated ones come last, at infinity.

    Attributes:
        first, last: (rows,) the times of the row's earliest and latest document.
        documents: (rows,) how many training documents there are.
        read: (rows,) how many documents' worth of them was read: all, unless the run was short.
        sums: (rows, topics) of the shares of what was read. Each document weighs 1, however long.
        dispersion: (topics,) φ, where a document's share has the variance φ m (1 - m) about m.
    """

    first: np.ndarray
    last: np.ndarray
    documents: np.ndarray
    read: np.ndarray
    sums: np.ndarray
    dispersion: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """Each topic's mean share over all documents."""
        return self.sums.sum(0, np.float64) / self.read.sum()

    def joined(self, later: Census) -> Census:
        """Both corpora. `later` may have more topics, of which this one holds nothing."""
        added = (0, 0), (0, later.sums.shape[1] - self.sums.shape[1])
        first = np.append(self.first, later.first)
        order = np.argsort(first, kind="stable")
        share = later.read.sum() / (self.read.sum() + later.read.sum())
        dispersion = later.dispersion.copy()
        known = dispersion[: len(self.dispersion)]
        known += (1 - share) * (self.dispersion - known)
        return Census(
            first[order],
            np.append(self.last, later.last)[order],
            np.append(self.documents, later.documents)[order],
            np.append(self.read, later.read)[order],
            np.concatenate([np.pad(self.sums, added), later.sums])[order],
            dispersion,
        )

    def of_shown(self, shown: Shown) -> Census:
        sums = shown.totals(self.sums)
        dispersion = shown.totals(self.dispersion * self.sizes) / shown.totals(self.sizes)
        return replace(self, read=sums.sum(1, np.float64), sums=sums, dispersion=dispersion)

    def between(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The documents in each [start, stop), and their mean shares; NaN where none was read."""
        documents, read, sums = (
            self.total(values, starts, stops) for values in (self.documents, self.read, self.sums)
        )
        return documents, sums / np.where(read > 1e-9, read, np.nan)[:, None]

    def total(self, values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """The sum of `values`, one for each row, over each [start, stop)."""
        running = np.insert(values.cumsum(0, np.float64), 0, 0, axis=0)
        lower, upper = np.searchsorted(self.first, [starts, stops])
        return running[upper] - running[lower]


class Periods:
    """Runs of a census's rows, as short as its documents allow. Stray dates are in none."""

    def __init__(
        self, first: np.ndarray, last: np.ndarray, documents: np.ndarray, read: float
    ) -> None:
        """From a census's first three arrays, and how many documents it reads in all."""
        dated = np.isfinite(first)
        self.stretches = Stretches.of(first[dated], documents[dated])
        self.rows = np.flatnonzero(dated & self.stretches.hold(first))
        first, documents = first[self.rows], documents[self.rows]
        clock = self.stretches.closed_up(first)
        before = np.append(0, documents.cumsum())[np.searchsorted(first, first)]
        pace = EVEN_SHARE * (clock - clock[0]) / (np.ptp(clock) or 1)
        pace += (1 - EVEN_SHARE) * before / documents.sum()
        count = np.clip(read // FEWEST_IN_PERIOD, ALWAYS_RESOLVED, MOST_PERIODS)
        self._starts = run_starts(np.floor(count * pace))
        self._documents, self._times = documents, first / 2 + last[self.rows] / 2
        self.documents, self.first = documents.sum(), first[self._starts]
        self.last = np.maximum.reduceat(last[self.rows], self._starts)

    @staticmethod
    def of(census: Census) -> Periods:
        return Periods(census.first, census.last, census.documents, census.read.sum())

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def middles(self) -> np.ndarray:
        """The mean time of each period's documents."""
        elapsed = (self._times - self._times[0]) * self._documents
        sums, counts = (np.add.reduceat(each, self._starts) for each in (elapsed, self._documents))
        return (self._times[0] + sums / counts).clip(self.first, self.last)

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each period, the sum of `values`, which has a row for each of the census's."""
        return np.add.reduceat(values[self.rows], self._starts, dtype=np.float64)

    def find(self, times: np.ndarray) -> np.ndarray:
        """The period of each of the census's documents' times, or -1 for a stray or missing one."""
        places = np.searchsorted(self.first, times, "right") - 1
        return np.where(times <= self.last[places], places, -1)


def dispersion_of(shares: np.ndarray) -> np.ndarray:
    """φ for each topic, from (documents, topics) shares in order of time.

    Neighbours in time have about the same mean m, so half their squared difference estimates the
    variance, and θ (1 - θ') estimates m (1 - m), whatever the trend is. A pair weighs by
    the shares around it, so that φ is that of the times when the topic is alive. Shares may add
    up to a part of a long document, which varies more than the whole and counts as that part.
    """
    read = shares.sum(1, keepdims=True)
    shares = shares / read
    earlier, later = shares[:-1].astype(np.float64), shares[1:]
    around = uniform_filter1d(earlier, 2 * NEIGHBOURS + 1, 0, mode="constant") * (
        2 * NEIGHBOURS + 1
    )
    weights = (around - earlier - later).clip(min=0) + 1e-3
    spread = (weights * np.square(later - earlier)).sum(0)
    most = (weights * (earlier + later - 2 * earlier * later)).sum(0)
    return ((spread + 1e-12) / (most + 1e-12)).clip(LEAST_DISPERSION, 1) * read.mean()
