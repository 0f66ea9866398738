"""The word side of the time ⊗ word GP: from rows of the table to features."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mist_dist.gp.inducing import InducingFeatures
from mist_dist.gp.kernels import Stationary
from mist_dist.model.noise import normal
from mist_dist.parallel.table import Row


class Feature:
    """The parts of what `WordKernel.features` gives for a word."""

    EMBEDDING = slice(None, -2)  # φ(h)
    HALF_VARIANCE = -2  # a / 2
    BIAS = -1


class Wide:
    """The parts of a direction after `WordKernel.widen`. Each meets the `Feature` in its place."""

    DIRECTION = slice(None, -2)  # v
    EXPOSURE = -2  # c
    ONE = -1


class WordKernel(nn.Module):
    """Word w's logit in direction v is b_w + φ(h_w)·v, plus Gaussian noise of variance a_w · c_v.

    `features` gives [φ, a / 2, b] and `widen` gives [v, c, 1]. Their dot product is
    log E[exp(logit)], so normalisers integrate that noise in closed form.
    """

    latent_size: int
    size: int  # of φ

    def features(self, rows: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        """(words, size + 2). With `rng`, what cannot be integrated is drawn, not averaged."""
        raise NotImplementedError

    def exposure(self, directions: Tensor, prior_variance: Tensor) -> Tensor:
        """c, for directions (..., size) whose entries had that variance (..., 1) a priori."""
        raise NotImplementedError

    def embed(self, latents: Tensor) -> Tensor:
        """φ(h)."""
        raise NotImplementedError

    def correlation(self, left: Tensor, right: Tensor) -> Tensor:
        """The kernel between two sets of latents, scaled to a unit diagonal."""
        raise NotImplementedError

    def widen(self, directions: Tensor, prior_variance: Tensor) -> Tensor:
        exposure = self.exposure(directions, prior_variance)
        return torch.cat([directions, exposure, torch.ones_like(exposure)], -1)

    def parts(self, rows: Tensor) -> tuple[Tensor, ...]:
        """The latent's mean, its log standard deviation, and the bias."""
        return rows.split([self.latent_size, 1, 1], 1)


class LinearWords(WordKernel):
    """k(h, h') = h·h'. Then φ is the mean of q(h), a is its variance s², and c = |v|²."""

    def __init__(self, latent_size: int) -> None:
        super().__init__()
        self.latent_size = self.size = latent_size

    def features(self, rows: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        mean, log_sd, bias = self.parts(rows)
        return torch.cat([mean, (2 * log_sd).exp() / 2, bias], 1)

    def exposure(self, directions: Tensor, prior_variance: Tensor) -> Tensor:
        return directions.square().sum(-1, keepdim=True)

    def embed(self, latents: Tensor) -> Tensor:
        return latents

    def correlation(self, left: Tensor, right: Tensor) -> Tensor:
        return nn.functional.normalize(left) @ nn.functional.normalize(right).T


class SquaredExponentialWords(WordKernel):
    """The paper's kernel on inducing words. h is drawn, and a is the FITC residual variance."""

    def __init__(self, latent_size: int, inducing_words: int) -> None:
        super().__init__()
        self.latent_size, self.size = latent_size, inducing_words
        kernel = Stationary("squared_exponential", 1.5 * latent_size**0.5)
        self.inducing = InducingFeatures(kernel, torch.zeros(inducing_words, latent_size), 6.0)

    def features(self, rows: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        latents, log_sd, bias = self.parts(rows)
        if rng:
            latents = latents + log_sd.exp() * normal(rng, latents)
        features, residual = self.inducing(latents)
        return torch.cat([features, residual[:, None] / 2, bias], 1)

    def exposure(self, directions: Tensor, prior_variance: Tensor) -> Tensor:
        return prior_variance

    def embed(self, latents: Tensor) -> Tensor:
        return self.inducing(latents)[0]

    def correlation(self, left: Tensor, right: Tensor) -> Tensor:
        return self.inducing.kernel(left, right)


@dataclass(frozen=True)
class WordSource:
    """Read access to a word table, wherever it is: in memory, on workers or in a checkpoint.

    Attributes:
        rows: The rows of ascending word ids.
        chunks: The words that this process can see, as (ids, rows), a bounded number at a time.
        gather: Stacks a tensor from each process that sees a part of the words.
    """

    rows: Callable[[np.ndarray], Tensor]
    chunks: Callable[[], Iterable[tuple[Tensor, Tensor]]]
    gather: Callable[[Tensor], Tensor] = lambda values: values[None]

    @staticmethod
    def of_rows(words: np.ndarray, rows: Tensor) -> WordSource:
        """A part of a table: the rows of those ascending ids."""
        return WordSource(
            lambda ids: rows[np.searchsorted(words, ids)], lambda: [(torch.from_numpy(words), rows)]
        )

    def blocks(self, columns: int) -> Iterator[tuple[Tensor, Tensor]]:
        """`chunks`, cut so that a (words × columns) matrix stays in the processor's cache."""
        for ids, rows in self.chunks():
            size = max(256, (2**26 if rows.is_cuda else 2**20) // columns)
            yield from zip(ids.split(size), rows.split(size), strict=True)

    def log_normalisers(self, kernel: WordKernel, directions: Tensor) -> Tensor:
        """log Σ_w E[exp(logit)] for widened directions (..., size + 2), in one pass."""
        flat = directions.flatten(0, -2)
        total = flat.new_full((len(flat),), -torch.inf)
        for _, rows in self.blocks(len(flat)):
            logits = flat @ kernel.features(rows.to(flat.device)).T
            total = total.logaddexp(log_sum_exp_(logits))
        return self.gather(total).logsumexp(0).view(directions.shape[:-1])

    def log_chances(
        self, kernel: WordKernel, directions: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Word ids and their normalised log chances (..., ids), block by block, in two passes."""
        normalisers = self.log_normalisers(kernel, directions)[..., None]
        for ids, rows in self.blocks(normalisers.numel()):
            features = kernel.features(rows.to(directions.device))
            yield ids, (directions @ features.T).sub_(normalisers)


def prior_gradient(rows: Tensor, temperature: float) -> Tensor:
    """The gradient of -KL(q(h) ‖ N(0, I)) in each row, with the entropy of q scaled down.

    One variance for all of a latent's dimensions overstates the cost of distinctive topics, since
    a word's few topics pin every dimension. A `temperature` below 1 makes up for some of that.
    """
    gradient = -rows
    dimensions, variance = rows[:, Row.LATENT].shape[1], (2 * rows[:, Row.LOG_SD]).exp()
    gradient[:, Row.LOG_SD] = dimensions * (temperature - variance)
    gradient[:, Row.BIAS] = 0
    return gradient


def exp_(values: Tensor) -> Tensor:
    """exp in place, through exp2, which is several times faster on CPUs."""
    return values.mul_(math.log2(math.e)).exp2_()


def log_sum_exp_(logits: Tensor) -> Tensor:
    """Of each row, overwriting `logits`."""
    top = logits.amax(1, keepdim=True)
    return exp_(logits.sub_(top)).sum(1).log() + top[:, 0]
