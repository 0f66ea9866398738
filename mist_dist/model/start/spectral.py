"""A start from an SVD and k-means of a sample. Random starts leave dead topics."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import first_of_run, pack, run_starts, unpack
from mist_dist.model.noise import normal
from mist_dist.model.subspace import leading_subspace

SMOOTHING = 5  # passages' worth of belief that a word has no preference
CLUSTERED_PASSAGES = 10_000  # enough to place the centres; the rest only join them
SVD_ROUNDS, KMEANS_ROUNDS = 4, 16  # a rough start will do, since training refines it
SEED_TRIALS = 6  # candidates for each k-means++ seed
MEMBERSHIP = 12  # logits for each unit of cosine between a passage and a centre


@dataclass(frozen=True)
class Start:
    words: np.ndarray  # (seen,) ascending ids
    preferences: Tensor  # (seen, topics) centred logs of p(word | topic) / p(word)
    latents: Tensor  # (seen, size) leading directions of co-occurrence, white under `weights`
    weights: Tensor  # (seen, 1) the words' shares of the sample


class Incidence:
    """Products with the 0/1 matrix of which passage holds which word."""

    def __init__(self, sample: Documents) -> None:
        owners = np.repeat(np.arange(len(sample)), sample.lengths)
        pairs = np.sort(pack(sample.words, owners))
        words, passages = unpack(pairs[first_of_run(pairs)])
        starts = run_starts(words)
        self.words, frequencies = words[starts], np.diff(starts, append=len(words))
        self.frequencies = torch.from_numpy(frequencies).float()[:, None]
        places = np.repeat(np.arange(len(starts)), frequencies)
        owners, places = unpack(np.sort(pack(passages, places)))
        self._by_word = torch.from_numpy(passages), torch.from_numpy(starts)
        self._by_passage = torch.from_numpy(places), torch.from_numpy(run_starts(owners))

    def to_words(self, per_passage: Tensor) -> Tensor:
        return embedding_bag(self._by_word[0], per_passage, self._by_word[1], mode="sum")

    def to_passages(self, per_word: Tensor) -> Tensor:
        return embedding_bag(self._by_passage[0], per_word, self._by_passage[1], mode="sum")


def spectral_start(sample: Documents, topics: int, size: int, rng: np.random.Generator) -> Start:
    matrix = Incidence(sample)
    frequencies, weights = matrix.frequencies, matrix.frequencies / matrix.frequencies.sum()
    passages = normalize(_leading_directions(matrix, len(sample), size + 1, rng)[:, 1:])
    latents = matrix.to_words(passages) / (frequencies + SMOOTHING)
    latents = _whitened(latents - weights.T @ latents, weights)

    points = normalize(matrix.to_passages(latents))
    centres = _cluster(points[:CLUSTERED_PASSAGES], topics, rng)
    counts = matrix.to_words((MEMBERSHIP * points @ centres.T).softmax(1))
    ratios = counts * (counts.sum() / counts.sum(0).clamp(min=1e-6))
    logs = ((ratios + SMOOTHING) / (frequencies + SMOOTHING)).log()
    return Start(matrix.words, logs - logs.mean(1, keepdim=True), latents, weights)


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
