"""Spherical k-means of unit vectors."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from mist_dist.model.noise import normal

ROUNDS = 16  # a rough start will do, since training refines it
SEED_TRIALS = 6  # candidates for each k-means++ seed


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
