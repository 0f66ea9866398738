"""A Gaussian process in time at linear cost: the Kalman smoother of a local linear trend.

    z_t = level_t + noise_t,    d level = slope dx + √wander dW₁ + jumps,    d slope = √bend dW₂

With `bend` alone the mean is a cubic smoothing spline, and with `wander` alone a random walk. All
series go through the recursions together. They are those of Durbin and Koopman, and invert nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

FIRST_VARIANCE = 1.0  # of the first level about `start`, which is next to no prior
FIRST_SLOPE_SPAN = 3.0  # the first slope has the variance that `bend` adds over this distance
MOST_SLOPE_VARIANCE = 1e3


class Roughness(NamedTuple):
    """Variances for each unit of x. Arrays broadcast against the series."""

    wander: np.ndarray
    bend: np.ndarray


@dataclass(frozen=True)
class Series:
    """(times, series) each, but for the ascending `x`. `jumps[t]` is a variance added before t."""

    x: np.ndarray
    z: np.ndarray
    noise: np.ndarray
    jumps: np.ndarray
    start: np.ndarray  # (series,) the prior mean of the first level

    def evidence(self, roughness: Roughness) -> np.ndarray:
        """The log marginal likelihood, less a constant."""
        steps = self._forward(roughness)
        costs = (np.log(total) + error**2 / total for error, total, *_ in steps)
        cost = sum(costs)
        return np.asarray(cost) / -2

    def smoothed(self, roughness: Roughness) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The level's posterior mean and variance, and the squared z-score of a jump before it."""
        error, total, level, own, shared = np.array(list(self._forward(roughness))).swapaxes(0, 1)
        kept, turned, pull, weight = 1 - own / total, shared / total, error / total, 1 / total
        r0 = r1 = n00 = n01 = n11 = np.zeros_like(level[0])
        steps, found = np.diff(self.x, prepend=self.x[0]).tolist(), []
        for t in reversed(range(len(steps))):
            g, k, d = kept[t], turned[t], steps[t]
            r0, cross = pull[t] + g * r0 - k * r1, g * n01 - k * n11
            n00 = weight[t] + g * (g * n00 - k * n01) - k * cross
            found.append((r0, r1, n00, cross, n11))
            r1, n01 = r1 + d * r0, cross + d * n00
            n11 = n11 + d * (cross + n01)
        r0, r1, n00, n01, n11 = np.array(found[::-1]).swapaxes(0, 1)
        variance = own - own * (own * n00 + 2 * shared * n01) - shared**2 * n11
        scores = r0**2 / (n00 * (1 - self.jumps * n00)).clip(min=1e-300)  # free of the jump's prior
        return level + own * r0 + shared * r1, variance.clip(min=1e-12), scores

    def _forward(self, roughness: Roughness) -> Iterator[tuple[np.ndarray, ...]]:
        """Before each observation: its error and that error's variance, and the predicted level
        with its variance and its covariance with the slope."""
        wander, bend = roughness
        slope = shared = 0 * (wander + bend + self.start)
        level, own = slope + self.start, slope + FIRST_VARIANCE
        turning = slope + (FIRST_SLOPE_SPAN * bend).clip(max=MOST_SLOPE_VARIANCE)
        steps = np.diff(self.x, prepend=self.x[0]).tolist()
        for d, z, noise, jump in zip(steps, self.z, self.noise, self.jumps, strict=True):
            level = level + d * slope
            own = own + d * (2 * shared + d * turning + wander + d * d / 3 * bend) + jump
            shared, turning = shared + d * (turning + d / 2 * bend), turning + d * bend
            error, total = z - level, own + noise
            yield error, total, level, own, shared
            pull, kept = error / total, noise / total
            level, slope = level + own * pull, slope + shared * pull
            own, shared, turning = own * kept, shared * kept, turning - shared * shared / total
