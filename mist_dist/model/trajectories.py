"""How each topic's direction in word space moves with time."""

import numpy as np
import torch
from torch import Tensor, nn

from mist_dist.gp.inducing import InducingFeatures, with_constant
from mist_dist.gp.matrix_normal import MatrixNormal
from mist_dist.gp.parameters import KERNEL_RATE, slowed
from mist_dist.model.noise import normal

LEVEL = 0.5  # prior standard deviation of the part of a direction that does not move
DRIFT = 0.25  # and of the part that does, before it is learnt
FIRST_SPREAD = 0.02  # of q(U), until it is fitted; more would blur the start
SCALE_PRIOR = 2  # half the precision of a topic's log scale: topics drift within a factor of 3


class Trajectories(nn.Module):
    """v_k(t) = U_kᵀ ψ_k(t) + U_0ᵀ ψ_0(t): a topic's own GP, plus a drift that all topics share.

    ψ holds a constant and the whitened time features, with a learnt scale for each topic. With the
    word features φ, φ(h)·v_k(t) is the paper's GP with the Kronecker kernel. The shared drift is
    the last of the `topics + 1` matrices.
    """

    def __init__(self, topics: int, size: int, time: InducingFeatures | None) -> None:
        super().__init__()
        self.time = time
        self.weights = MatrixNormal(topics + 1, 1 + len(time or ()), size, spread=FIRST_SPREAD)
        self.raw_scales = slowed(torch.zeros(topics + 1, 1, 1), KERNEL_RATE)

    def features(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """ψ (topics + 1, n, knots + 1) and the residual variance (topics + 1, n, 1) at n times."""
        smooth, residual = self.time(x) if self.time else (x[:, :0], x[:, 0] * 0 + 1e-12)
        scales = self.raw_scales.exp()
        return with_constant(scales * smooth, LEVEL), scales.square() * residual[:, None]

    def forward(self, x: Tensor, rng: np.random.Generator | None = None) -> tuple[Tensor, Tensor]:
        """v (n, topics, size), drawn or at its mean, and its prior variance (n, topics, 1)."""
        features, residual = self.features(x)
        if rng:
            parts = features @ self.weights.draw(normal(rng, self.weights.mean))
            parts = parts + residual.sqrt() * normal(rng, parts)
        else:
            parts = features @ self.weights.mean
        prior_variance = features.square().sum(2, keepdim=True) + residual
        return _add_shared(parts), _add_shared(prior_variance)

    @torch.no_grad()
    def fit_covariance(self, x: Tensor, information: Tensor, word_covariance: Tensor) -> None:
        """Set the width of q(U), from the tokens (n, topics) that each topic has at each time."""
        features = self.features(x)[0]
        tokens = torch.cat([information, information.sum(1, keepdim=True)], 1).T
        self.weights.fit_covariance(features.mT * tokens[:, None] @ features, word_covariance)

    @torch.no_grad()
    def loosen(self) -> None:
        """Let topics that have hardly moved move again. The posterior mean of v stays as it is."""
        if self.time:
            growth = (DRIFT / (self.time.scale * self.raw_scales.exp())).clamp(min=1)
            self.raw_scales.add_(growth.log())
            self.weights.mean[:, 1:] /= growth

    def penalty(self) -> Tensor:
        """The part of the KL that has a gradient, and a weak prior on the topics' scales."""
        return self.weights.penalty() + SCALE_PRIOR * self.raw_scales.square().sum()

    def kl(self) -> Tensor:
        return self.weights.kl()


class SeparateTrajectories(Trajectories):
    """No sharing between words: a word's latent holds its own inducing values for every topic.

    U is then a fixed selection of those values, and has no posterior.
    """

    def __init__(self, topics: int, size: int, time: InducingFeatures | None) -> None:
        super().__init__(topics, size, time)
        del self.weights.mean
        selection = torch.eye(size).view(-1, topics + 1, size).transpose(0, 1).contiguous()
        selection[:, 0] *= 3  # a word needs as wide a prior here as φ(h)·v gives it when shared
        self.weights.register_buffer("mean", selection)
        self.weights.row_root.zero_()

    def fit_covariance(self, x: Tensor, information: Tensor, word_covariance: Tensor) -> None:
        return

    def kl(self) -> Tensor:
        return self.raw_scales.new_zeros(())


def _add_shared(parts: Tensor) -> Tensor:
    own, shared = parts.split([len(parts) - 1, 1])
    return (own + shared).transpose(0, 1)
