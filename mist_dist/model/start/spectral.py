"""A start from clusters of a sample. Random starts leave dead topics.

An SVD and k-means give rough clusters, which serve a short run and show whether they would be eras.
A longer run takes the consensus of many better ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from mist_dist.corpus.documents import Documents
from mist_dist.model.anchors import breadth
from mist_dist.model.guide import Guide
from mist_dist.model.noise import normal
from mist_dist.model.start.consensus import agreed_members
from mist_dist.model.start.incidence import Incidence
from mist_dist.model.start.kmeans import kmeans, mended
from mist_dist.model.start.twins import without_twins
from mist_dist.model.subspace import leading_subspace
from mist_dist.parallel.group import Group

SMOOTHING = 5  # passages' worth of belief that a word has no preference
CLUSTERED_PASSAGES = 10_000  # enough to place the centres; the rest only join them
SVD_ROUNDS = 4
SPARE_DIRECTIONS = 4  # of the SVD beyond one for each topic, which steady the clustering

START_BREADTH = 0.65  # below this, clusters are eras. Subjects that come and go give 0.75 or more
ERAS = 8  # that the corpus is cut into, or cosines over its period
ERA_SHARE = 0.9  # not all, so that a subject that is alone in its era keeps its direction
MEMBERSHIP = 12  # logits for each unit of cosine between a passage and a centre


@dataclass(frozen=True)
class Start:
    words: np.ndarray  # (seen,) ascending ids
    preferences: Tensor  # (seen, topics) centred logs of p(word | topic) / p(word)
    latents: Tensor  # (seen, size) leading directions of co-occurrence, white under `weights`
    weights: Tensor  # (seen, 1) the words' shares of the sample
    members: Tensor  # (passages, topics) each passage's share in each cluster


def spectral_start(
    sample: Documents,
    guide: Guide,
    runs: int,
    rng: np.random.Generator,
    over_time: bool,
    group: Group,
) -> Start:
    """`over_time` takes care that clusters are not eras, and that brief subjects get one."""
    topics, era_ends = len(guide.centres), np.zeros(0)
    size = topics + SPARE_DIRECTIONS
    matrix = Incidence(sample)
    frequencies, weights = matrix.frequencies, matrix.frequencies / matrix.frequencies.sum()
    passages = normalize(_leading_directions(matrix, len(sample), size + 1, rng)[:, 1:])

    def clustered(adjusted: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """The words' latents, and each passage's membership of each cluster."""
        latents = matrix.to_words(adjusted(passages)) / (frequencies + SMOOTHING)
        latents = _whitened(latents - weights.T @ latents, weights)
        points = adjusted(normalize(matrix.to_passages(latents)))
        chosen = points[:CLUSTERED_PASSAGES]
        centres = mended(chosen, kmeans(chosen, topics, rng))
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
            if _explained(passages, timeless[1], waves) > _explained(passages, members, waves):
                latents, members = timeless
                era_ends = np.quantile(sample.times, np.arange(1, ERAS) / ERAS)
    if runs:
        members = agreed_members(sample, guide, runs, era_ends, rng, group)
    if over_time and not guide.size:  # vectors may part clusters whose words are alike
        members = without_twins(matrix, members, guide.named, rng)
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
