"""The stretches of time in which a corpus was written, apart from long gaps and stray dates."""

from dataclasses import dataclass

import numpy as np

LONG_GAP = 0.5  # of all shorter gaps together
UNUSUAL_GAP = 10  # times the median gap: a few evenly spaced times have no long gaps
STRAY_SHARE = 0.01  # of the documents: fewer than this, alone beyond a long gap, are strays
BRIDGE = 0.1  # of the stretches' total length, to which a long gap is shortened


@dataclass(frozen=True)
class Stretches:
    """`ends` holds the first and the last time of each stretch, in order."""

    ends: list[float]

    @staticmethod
    def of(times: np.ndarray, weights: np.ndarray | None = None) -> Stretches:
        """For any times, each with its number of documents."""
        distinct, places = np.unique(times, return_inverse=True)
        gaps = np.diff(distinct)
        ordered = np.sort(gaps)
        usual = ordered[(len(gaps) - 1) // 2] if len(gaps) else 0
        long = (ordered > LONG_GAP * (ordered.cumsum() - ordered)) & (ordered > UNUSUAL_GAP * usual)
        firsts = np.flatnonzero(np.append(True, gaps >= ordered[long].min(initial=np.inf)))
        lasts = np.append(firsts[1:], len(distinct)) - 1
        mass = np.add.reduceat(np.bincount(places, weights), firsts)
        kept = mass >= min(STRAY_SHARE * mass.sum(), mass.max())
        return Stretches(
            np.column_stack([distinct[firsts], distinct[lasts]])[kept].ravel().tolist()
        )

    @property
    def pairs(self) -> np.ndarray:
        return np.reshape(self.ends, (-1, 2))

    def hold(self, times: np.ndarray) -> np.ndarray:
        """A mask of the times that lie in a stretch."""
        after, before = (np.searchsorted(self.ends, times, side) for side in ("right", "left"))
        return (after % 2 == 1) | (after != before)

    def closed_up(self, times: np.ndarray) -> np.ndarray:
        """The times with each long gap shortened. Distances within a stretch stay as they are."""
        lengths = np.diff(self.ends)
        gaps, bridge = lengths[1::2], BRIDGE * lengths[::2].sum()
        if len(gaps) == 0 or bridge == 0:
            return times
        lengths[::2], lengths[1::2] = 0, (gaps - bridge).clip(min=0)
        return times - np.interp(times, self.ends, np.append(0, lengths.cumsum()))
