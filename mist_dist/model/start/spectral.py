"""A start from an SVD and k-means of a sample. Random starts leave dead topics."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from mist_dist.corpus.documents import Documents
from mist_dist.model.anchors import breadth
from mist_dist.model.noise import normal
from mist_dist.model.start.incidence import Incidence
from mist_dist.model.start.twins import without_twins
from mist_dist.model.subspace import leading_subspace

SMOOTHING = 5  # passages' worth of belief that a word has no preference
CLUSTERED_PASSAGES = 10_000  # enough to place the centres; the rest only join them
SVD_ROUNDS, KMEANS_ROUNDS = 4, 16  # a rough start will do, since training refines it

START_BREADTH = 0.65  # below this, clusters are eras. Subjects that come and go give 0.75 or more
ERAS = 8  # that the corpus is cut into, or cosines over its period
ERA_SHARE = 0.9  # not all, so that a subject that is alone in its era keeps its direction
SEED_TRIALS = 6  # candidates for each k-means++ seed
MEMBERSHIP = 12  # logits for each unit of cosine between a passage and a centre


@dataclass(frozen=True)
class Start:
    words: np.ndarray  # (seen,) ascending ids
    preferences: Tensor  # (seen, topics) centred logs of p(word | topic) / p(word)
    latents: Tensor  # (seen, size) leading directions of co-occurrence, white under `weights`
    weights: Tensor  # (seen, 1) the words' shares of the sample
    members: Tensor  # (passages, topics) each passage's share in each cluster


def spectral_start(
    sample: Documents, topics: int, size: int, rng: np.random.Generator, over_time: bool
) -> Start:
    """`over_time` takes care that clusters are not eras, and that brief subjects get one."""
    matrix = Incidence(sample)
    frequencies, weights = matrix.frequencies, matrix.frequencies / matrix.frequencies.sum()
    passages = normalize(_leading_directions(matrix, len(sample), size + 1, rng)[:, 1:])

    def clustered(adjusted: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """The words' latents, and each passage's membership of each cluster."""
        latents = matrix.to_words(adjusted(passages)) / (frequencies + SMOOTHING)
        latents = _whitened(latents - weights.T @ latents, weights)
        points = adjusted(normalize(matrix.to_passages(latents)))
        centres = _cluster(points[:CLUSTERED_PASSAGES], topics, rng)
        return latents, (MEMBERSHIP * points @ centres.T).softmax(1)

    latents, members = clustered(lambda vectors: vectors)
    if over_time:
        ranks = torch.from_numpy(np.searchsorted(np.sort(sample.times), sample.times) / len(sample))
        eras = members.new_zeros(ERAS, topics).index_add_(0, (ERAS * ranks).long(), members)
        if breadth(eras) < START_BREADTH:
            # Subjects that really belong to one era fit better as they were.
            waves = _whitened(
                torch.cos(torch.pi * ranks[:, None] * torch.arange(ERAS)).float(), 1.0
            )
            timeless = clustered(
                lambda vectors: normalize(vectors - ERA_SHARE * waves @ (waves.T @ vectors))
            )
            latents, members = max(
                (latents, members), timeless, key=lambda each: _explained(passages, each[1], waves)
            )
    members = without_twins(matrix, members, rng) if over_time else members
    counts = matrix.to_words(members)
    ratios = counts * (counts.sum() / counts.sum(0).clamp(min=1e-6))
    logs = ((ratios + SMOOTHING) / (frequencies + SMOOTHING)).log()
    return Start(matrix.words, logs - logs.mean(1, keepdim=True), latents, weights, members)


def _explained(passages: Tensor, members: Tensor, waves: Tensor) -> float:
    """The sum of squares of the passages' vectors that their clusters and their times explain."""
    return float((_whitened(torch.cat([members, waves], 1), 1.0).T @ passages).square().sum())


def _leading_directions(
    matrix: Incidence, passages: int, size: int, rng: np.random.Generator
) -> Tensor:
    """Left singular vectors of the row-normalised tf-idf matrix, by subspace iteration."""
    idf = (passages / matrix.frequencies).log() + 1
    scale = matrix.to_passages(idf.square()).rsqrt()

    def multiply(directions: Tensor) -> Tensor:
        return matrix.to_passages(matrix.to_words(directions * scale) * idf.square()) * scale

    start = normal(rng, scale.expand(-1, size))
    return leading_subspace(multiply, partial(_whitened, weights=1.0), start, SVD_ROUNDS)


def _whitened(vectors: Tensor, weights: Tensor | float) -> Tensor:
    """Principal components of unit variance, the leading one first."""
    values, basis = torch.linalg.eigh((vectors.T @ (weights * vectors)).double())
    scaled = basis / (values.clamp(min=0) + 1e-7 * values.max() + 1e-20).sqrt()
    return vectors @ scaled.flip(1).float()


def _cluster(points: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """Spherical k-means from greedy k-means++ seeds."""
    pool = points[: max(3000, 20 * count)]
    seeds, gaps = [0], 1 - pool @ pool[0]
    for _ in range(count - 1):
        chances = (gaps.clamp(min=0) + 1e-9).double().cumsum(0).numpy()
        tried = np.searchsorted(chances, rng.random(SEED_TRIALS) * chances[-1])
        options = torch.minimum(gaps, 1 - pool[tried] @ pool.T)
        best = int(options.sum(1).argmin())
        seeds.append(tried[best])
        gaps = options[best]
    centres = pool[seeds]
    for _ in range(KMEANS_ROUNDS):
        nearest = (points @ centres.T).max(1).indices
        centres = normalize((1e-3 * centres).index_add_(0, nearest, points))
    # Topics that share a centre, in a corpus with fewer themes than topics, must be able to part.
    return centres + 1e-3 * normal(rng, centres)
