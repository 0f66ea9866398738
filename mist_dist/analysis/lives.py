"""Each topic's size and life, as the terminal, the tables and the report all give them."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from mist_dist.analysis.trends import shares_over_time
from mist_dist.training.fitted import Fitted

GP_POINTS = 48  # resolve a smooth trend
# A topic is alive above a tenth of the share that it usually has, or a quarter of a mean topic's.
OWN_LEVEL, MEAN_LEVEL = 0.1, 0.25
STIRRING = 0.02  # of a topic: a lone spell that holds less does not prolong its life


class Lives:
    """The trends at the finest periods that the model has.

    Attributes:
        times, volume: (periods,) their middles, and their shares of the corpus.
        shares, written: (periods, topics) each topic's share of the period, and of the corpus.
        unit: What shares are shares of.
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self.unit = fitted, "documents" if fitted.counted else "text"
        if trend := fitted.trend:
            self.times, self.shares = trend.times, trend.shares
            self.volume, self._ends = (
                trend.documents / trend.documents.sum(),
                (trend.first, trend.last),
            )
        else:
            self.times = fitted.time_grid(points=GP_POINTS)
            self.shares = shares_over_time(fitted, self.times)[0].cpu().numpy()
            self.volume, self._ends = fitted.volume(self.times), (self.times, self.times)
        self.written = self.shares * self.volume[:, None]

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each topic's share of the whole corpus."""
        return self._fitted.census.sizes if self._fitted.counted else self.written.sum(0)

    def when(self, *levels: float) -> np.ndarray:
        """(levels, topics): the period's first time, once those shares had been written."""
        total = self.written.cumsum(0)
        return self._ends[0][[(total < level * total[-1]).sum(0) for level in levels]]

    def cells(self, grid: np.ndarray) -> np.ndarray:
        """For each period, the place of the nearest of some ascending times."""
        return np.searchsorted(grid[1:] / 2 + grid[:-1] / 2, self.times)

    def nearest(self, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The volume (grid,) and each topic's part of it (grid, topics) nearest each time."""
        cells = self.cells(grid)
        written = np.zeros((len(grid), self.shares.shape[1]))
        np.add.at(written, cells, self.written)
        return np.bincount(cells, self.volume, len(grid)), written

    @cached_property
    def spans(self) -> np.ndarray:
        """(topics, 2): when each was born and died. The corpus's own ends stand for neither."""
        first, last = (ends.copy() for ends in self._ends)
        first[0], last[-1] = self._fitted.stretches.ends[0], self._fitted.stretches.ends[-1]
        places = np.array(
            [
                _alive(*each, self.shares.shape[1])
                for each in zip(self.shares.T, self.written.T, strict=True)
            ]
        )
        births, ends = places.T
        first, last = first[births], last[ends]
        return np.column_stack([first, last])

    def lifelong(self, topic: int) -> bool:
        ends = self._fitted.stretches.ends
        return self.spans[topic].tolist() == [ends[0], ends[-1]]


def _alive(shares: np.ndarray, written: np.ndarray, topics: int) -> tuple[int, int]:
    """The first and the last period of a topic's life."""
    level = min(OWN_LEVEL * np.average(shares, weights=written), MEAN_LEVEL / topics)
    # Closing short dips first keeps a ragged trend from ending a life early.
    width = 2 * (len(shares) // 50) + 1
    alive = ndimage.grey_closing(shares, width, mode="nearest") >= level
    spells = [run for (run,) in ndimage.find_objects(ndimage.label(alive)[0])]
    masses = np.array([written[run].sum() for run in spells])
    real = np.flatnonzero(masses >= min(STIRRING * written.sum(), masses.max()))
    return spells[real[0]].start, spells[real[-1]].stop - 1
