"""Giving a subject that the clustering missed the place of one that it found twice.

A theme of a few weeks is too small to show in the SVD, and k-means may split one subject while it
joins two others. Training mends neither.
"""

import numpy as np
import torch
from torch import Tensor

from mist_dist.model.start.incidence import Incidence

TWIN = 0.15  # a χ² distance from the mixtures of other clusters, below which one adds no subject
MOST_SWAPS = 4
SURPRISING_SEEDS, RANDOM_SEEDS = 8, 16  # passages from which candidates grow
GROWTH_ROUNDS = 6
PRIOR_WORDS = 100  # of its seed's cluster, that a candidate starts with
FEWEST_PASSAGES = 5
DISTINCT = 0.5  # the same distance, that a candidate must exceed


def without_twins(
    matrix: Incidence, members: Tensor, named: int, rng: np.random.Generator
) -> Tensor:
    """`members` (passages, clusters), with one of each pair of twins moved to a missed subject.

    The first `named` clusters stay.
    """
    for _ in range(MOST_SWAPS):
        scaled = _chances(matrix.to_words(members)) * _chances(matrix.frequencies).rsqrt()
        gram = (scaled.T @ scaled).double()
        inverse = torch.linalg.inv(gram + 1e-6 * torch.eye(len(gram)))
        distances = inverse.diagonal().reciprocal()  # of each from the span of the rest
        distances[:named] = torch.inf
        if distances.min() > TWIN:
            break
        freed = int(distances.argmin())
        others = torch.arange(len(gram)) != freed
        merged = members.clone()
        merged[:, inverse[freed].argmin()] += members[:, freed]  # its largest part in that span
        joined = _missed_subject(matrix, merged[:, others], rng)
        if joined is None:
            break
        members = merged * (1 - joined[:, None])
        members[:, freed] = joined
    return members


def _missed_subject(matrix: Incidence, members: Tensor, rng: np.random.Generator) -> Tensor | None:
    """A 0/1 mark on the passages whose words the clusters explain least, if they are distinct."""
    overall = _chances(matrix.frequencies)
    chances = _chances(matrix.to_words(members) + overall)
    fits = (matrix.to_passages(chances.log()) * members).sum(1, keepdim=True)
    surprise = -fits / matrix.to_passages(torch.ones_like(overall))
    surprising = surprise[:, 0].argsort(descending=True, stable=True)[:SURPRISING_SEEDS]
    seeds = torch.cat([surprising, torch.from_numpy(rng.integers(len(members), size=RANDOM_SEEDS))])
    joined = (torch.arange(len(members))[:, None] == seeds).float()
    prior = PRIOR_WORDS * chances @ members[seeds].T
    basis, best, most = torch.linalg.qr(chances * overall.rsqrt())[0], None, 0.0
    counts = matrix.to_words(joined)
    for _ in range(GROWTH_ROUNDS):  # a small subject is outgrown, so every round is judged
        joined = (matrix.to_passages(_chances(counts + prior).log()) > fits).float()
        counts = matrix.to_words(joined)
        scaled, sizes = _chances(counts) * overall.rsqrt(), counts.sum(0) + 1
        by_chance = (counts / overall).sum(0) / sizes**2
        distances = (scaled - basis @ (basis.T @ scaled)).square().sum(0) - by_chance
        evidence = distances * sizes * ((distances > DISTINCT) & (joined.sum(0) >= FEWEST_PASSAGES))
        if evidence.max() > most:
            best, most = joined[:, evidence.argmax()], float(evidence.max())
    return best


def _chances(counts: Tensor) -> Tensor:
    return counts / (counts.sum(0) + 1e-12)
