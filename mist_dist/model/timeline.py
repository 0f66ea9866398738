"""Where on the time axis the model places its grid and its inducing times."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from mist_dist.corpus.stretches import Stretches
from mist_dist.gp.inducing import InducingFeatures
from mist_dist.gp.kernels import Stationary

# Points follow the documents, but this share is spread evenly, so that thin periods get some.
EVEN_SHARE = 0.2
# Distances past either end, in spans, at which documents outside the corpus's period are scored.
BEYOND = np.array([0.03, 0.1, 0.3, 1.0])
MOST_POINTS = 256


@dataclass(frozen=True)
class Timeline:
    """Times on the corpus's axis. Kernels see (time - origin) / span, with long gaps closed up."""

    origin: float
    span: float
    grid: list[float]  # topics are normalised here, and training rounds documents to these
    topic_knots: list[float]
    prevalence_knots: list[float]
    correlation_knots: list[float]
    stretches: list[float] = field(default_factory=list)  # the ends of those between long gaps

    def scaled(self, times: np.ndarray | list[float]) -> Tensor:
        """Kernel inputs, (n, 1). Far enough out, every time looks the same to a kernel."""
        closed_up = Stretches(self.stretches).closed_up(np.asarray(times, np.float64))
        positions = (closed_up - self.origin) / self.span
        return torch.from_numpy(positions.clip(-1e3, 1e3).astype(np.float32))[:, None]

    def process(
        self, knots: list[float], kernel: str, length: float, scale: float
    ) -> InducingFeatures:
        return InducingFeatures(Stationary(kernel, length), self.scaled(knots), scale)

    @property
    def scoring_grid(self) -> np.ndarray:
        """The grid, continued past both ends."""
        grid, reach = np.array(self.grid), self.span * BEYOND
        if len(grid) == 1:
            return grid
        return np.concatenate([grid[0] - reach[::-1], grid, grid[-1] + reach])


def without_strays(
    quantiles: np.ndarray, distinct: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """The quantiles and the distinct times that lie in the corpus's stretches."""
    stretches = Stretches.of(quantiles)
    return quantiles[stretches.hold(quantiles)], None if distinct is None else distinct[
        stretches.hold(distinct)
    ]


def spread_points(quantiles: np.ndarray, distinct: np.ndarray | None, count: int) -> list[float]:
    """At most `count` times from the first to the last, closer where documents are dense."""
    if count < 2:
        return [float(np.median(quantiles))] * count
    if distinct is not None and len(distinct) <= count:
        return distinct.tolist()
    return _at_pace(np.linspace(0, 1, count), quantiles).tolist()


def extended_points(
    points: list[float], quantiles: np.ndarray, distinct: np.ndarray | None
) -> list[float]:
    """`points`, and as dense a series after them to the last time. One point means no movement."""
    if len(points) < 2 or points[-1] >= quantiles[-1]:
        return points
    pace = _pace(quantiles)
    reached = np.interp(points[-1], quantiles, pace)
    count = round((len(points) - 1) * min((1 - reached) / max(reached, 1e-9), 2))
    count = min(count, MOST_POINTS - len(points))
    later = _at_pace(np.linspace(reached, 1, count + 1)[1:], quantiles)
    if distinct is not None and (distinct > points[-1]).sum() <= count:
        later = distinct
    return [*points, *np.unique(later[later > points[-1]]).tolist()]


def _at_pace(shares: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Distinct times at those shares of `_pace`. One in a long gap moves to its nearer end."""
    points, stretches = np.interp(shares, _pace(quantiles), quantiles), Stretches.of(quantiles)
    nearest = np.take(stretches.ends, np.abs(points[:, None] - stretches.ends).argmin(1))
    return np.unique(np.where(stretches.hold(points), points, nearest))


def _pace(quantiles: np.ndarray) -> np.ndarray:
    """The share of the points that lie before each quantile."""
    clock = Stretches.of(quantiles).closed_up(quantiles)
    elapsed = (clock - clock[0]) / max(np.ptp(clock), 1e-300)
    return (1 - EVEN_SHARE) * np.linspace(0, 1, len(quantiles)) + EVEN_SHARE * elapsed


def grid_positions(times: np.ndarray, grid: np.ndarray | list[float]) -> np.ndarray:
    """Fractional indices into the grid: 2.25 is a quarter of the way from its point 2 to 3."""
    return np.interp(times, grid, np.arange(len(grid)))
