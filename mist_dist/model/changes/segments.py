"""Change points in many series of counts at once."""

import numpy as np


def piece_starts(
    observed: np.ndarray, expected: np.ndarray, fixed: np.ndarray, threshold: float
) -> np.ndarray:
    """The cells at which the ratio of observed to expected counts changes.

    Every cell begins as a piece. Neighbours are merged, the most alike first, while that raises the
    Poisson deviance by less than `threshold`. Going bottom up finds a short burst in a long series,
    which splitting in two misses, and each round works on two thirds of the cells of the last.

    Args:
        observed, expected: (cells,) of all series end to end, divided by their dispersion.
        fixed: (cells,) marks those that start a piece whatever the counts, as a series' first must.
    """
    starts = np.arange(len(observed) + 1)
    seen, due = (np.append(0, each.cumsum(dtype=np.float64)) for each in (observed, expected))
    fixed = np.append(fixed, True)
    while len(starts) > 2:
        own, both = (_fit(seen[n:] - seen[:-n], due[n:] - due[:-n]) for n in (1, 2))
        cost = np.full(len(starts), np.inf)
        cost[1:-1] = 2 * (own[:-1] + own[1:] - both)
        cost[fixed] = np.inf
        inner = cost[1:-1]
        kept = np.ones(len(starts), bool)
        kept[1:-1] = (inner >= threshold) | (inner >= cost[:-2]) | (inner > cost[2:])
        if kept.all():
            break
        places = np.flatnonzero(kept)
        starts, seen, due, fixed = (each.take(places) for each in (starts, seen, due, fixed))
    return starts[:-1]


def _fit(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """y log(y / e): the log-likelihood at the best ratio, less terms that merging leaves alone."""
    return observed * np.log((observed + 1e-12) / (expected + 1e-12))
