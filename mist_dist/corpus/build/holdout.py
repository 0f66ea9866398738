"""Choosing the validation documents from the seed and their ids."""

import numpy as np
import pyarrow as pa

from mist_dist.corpus.columns import id_text
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.read.ids import id_keys

MOST_TOKENS = 40_000
FEWEST_DOCUMENTS = 20  # a smaller corpus is all used for training


def lots(ids: pa.Array | None, rows: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each document. The id 7 and the id "7" draw the same."""
    keys = rows.astype(np.uint64) if ids is None else id_keys(id_text(ids, rows))
    keys += np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):  # SplitMix64
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return (keys >> np.uint64(11)).view(np.int64) * 2.0**-53


class Holdout:
    """The documents with the lowest lots: those below `share`, up to MOST_TOKENS, at least one."""

    def __init__(self, share: float, bar: float = 1.0) -> None:
        self.share = share
        self._bar = bar  # no lot above this can be among them any more
        self._lots = np.zeros(0)
        self._documents: list[Documents] = []

    def so_far(self) -> Holdout:
        """A copy without documents, for a task that looks for `contenders`."""
        return Holdout(self.share, self._bar)

    def contenders(self, lots: np.ndarray) -> np.ndarray:
        """The positions worth offering. A few above the share stand in if none is below it."""
        below = np.flatnonzero(lots <= min(self.share, self._bar))
        if len(below) >= FEWEST_DOCUMENTS or self._bar <= self.share:
            return below
        return np.argsort(lots, kind="stable")[:FEWEST_DOCUMENTS]

    def offer(self, documents: Documents, lots: np.ndarray) -> None:
        """Consider more documents, of which the empty ones cannot be held out."""
        filled = documents.lengths > 0
        pool = Documents.concat([*self._documents, documents.keep(filled)])
        lots = np.concatenate([self._lots, lots[filled]])
        order = np.argsort(lots, kind="stable")
        fits = (lots[order] < self.share) & (pool.lengths[order].cumsum() <= MOST_TOKENS)
        fits[:1] = True
        if not fits.all():
            self._bar = lots[order[fits.argmin()]]
        # The first document that does not fit stays, so that it still bars those after it.
        order = order[: fits.sum() + 1]
        self._documents, self._lots, self._fitting = (
            [pool.take(order)],
            lots[order],
            int(fits.sum()),
        )

    def chosen(self) -> Documents:
        """The held-out documents in input order."""
        pool = self._documents[0]
        return pool.take(np.argsort(pool.sources[: self._fitting]))
