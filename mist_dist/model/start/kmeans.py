"""Spherical k-means of unit vectors."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from mist_dist.model.noise import normal

ROUNDS = 16  # a rough start will do, since training refines it
SEED_TRIALS = 6  # candidates for each k-means++ seed
NEWCOMERS, NEWCOMER_ROUNDS = 8, 4  # candidates for a missing centre, and the rounds that move them
CLEAR_GAIN = 3  # a new centre must gain this many times what a merge loses, and a point's worth


def kmeans(points: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """The centres, from greedy k-means++ seeds."""
    pool = points[: max(3000, 20 * count)]
    seeds, gaps = [0], 1 - pool @ pool[0]
    for _ in range(count - 1):
        chances = (gaps.clamp(min=0) + 1e-9).double().cumsum(0).numpy()
        tried = np.searchsorted(chances, rng.random(SEED_TRIALS) * chances[-1])
        options = torch.minimum(gaps, 1 - pool[tried] @ pool.T)
        best = int(options.sum(1).argmin())
        seeds.append(tried[best])
        gaps = options[best]
    centres = improved(points, pool[seeds], ROUNDS)
    # Topics that share a centre, in a corpus with fewer themes than topics, must be able to part.
    return centres + 1e-3 * normal(rng, centres)


def improved(points: Tensor, centres: Tensor, rounds: int) -> Tensor:
    for _ in range(rounds):
        nearest = (points @ centres.T).max(1).indices
        centres = normalize((1e-3 * centres).index_add_(0, nearest, points))
    return centres


def mended(points: Tensor, centres: Tensor) -> Tensor:
    """Rounds of k-means never undo two centres on one subject while another subject has none."""
    for _ in range(len(centres) // 2):
        if (traded := _traded(points, centres)) is None:
            break
        centres = improved(points, traded, NEWCOMER_ROUNDS)
    return centres


def _traded(points: Tensor, centres: Tensor) -> Tensor | None:
    """Merge two clusters and start one among the worst fitted points, if that is clearly better."""
    fits, nearest = (points @ centres.T).max(1)
    worst = fits.argsort(stable=True)[: len(points) // len(centres) + 1]
    newcomers = points[worst[:: len(worst) // NEWCOMERS + 1]]
    for _ in range(NEWCOMER_ROUNDS):
        newcomers = normalize((newcomers @ points.T > fits).float() @ points)
    gain, best = (newcomers @ points.T - fits).relu().sum(1).max(0)

    sums = torch.zeros_like(centres).index_add_(0, nearest, points)
    lengths = sums.norm(dim=1)  # a cluster's sum of fits
    losses = (lengths + lengths[:, None] - torch.cdist(sums, -sums)).fill_diagonal_(torch.inf)
    kept, freed = divmod(int(losses.argmin()), len(centres))
    if gain <= CLEAR_GAIN * losses[kept, freed] + 1:
        return None
    sums[kept] += sums[freed]
    sums[freed] = newcomers[best]
    return normalize(sums + 1e-3 * centres)  # an empty cluster stays where it was
