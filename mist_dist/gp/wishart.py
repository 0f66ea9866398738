"""Covariance matrices that change over time."""

import math

import torch
from torch import Tensor, nn

from mist_dist.gp.inducing import InducingFeatures, with_constant
from mist_dist.gp.matrix_normal import MatrixNormal
from mist_dist.gp.parameters import KERNEL_RATE, STEADY_RATE, slowed

MOST_COLUMNS = 64
PINNED_NOISE = 0.5
# A document shows its logits only through its words. This is roughly the share of the information
# about F that seeing them directly would give; it sets the width of q(F).
VISIBLE = 0.25


class WishartProcess(nn.Module):
    """Σ(t) = L F(t) F(t)ᵀ Lᵀ / ν + s I, where each entry of the (size, ν) matrix F is a GP.

    ν is size + 1, up to `MOST_COLUMNS`. L and s are learnt points; F has a posterior.
    s stays below 1. Unbounded, it can grow until it drowns every correlation.
    When `pinned`, each row of L F is scaled so that every variance is spread², of which s is
    `PINNED_NOISE`: only the correlations are then learnt.
    """

    def __init__(self, size: int, time: InducingFeatures, spread: float, pinned: bool) -> None:
        super().__init__()
        self.size, self.columns = size, min(size + 1, MOST_COLUMNS)
        self.time, self.spread, self.pinned = time, spread, pinned
        self.weights = MatrixNormal(size, len(time) + 1, self.columns)
        start = torch.eye(self.columns)[torch.arange(size) % self.columns]
        self.weights.mean.data[:, 0] = start * math.sqrt(self.columns)
        self.root = slowed(torch.eye(size) * spread, STEADY_RATE)
        self.raw_noise = slowed(torch.tensor(2 * math.log(spread / 2)), KERNEL_RATE)

    def forward(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """Σ at (n, 1) times, (n, size, size), at the posterior mean of F or at given weights."""
        weights = self.weights.mean if weights is None else weights
        f = torch.einsum("nm,kmv->nkv", with_constant(self.time(x)[0]), weights)
        factor = self.root @ f
        noise, scale = self.raw_noise.sigmoid(), 1 / self.columns
        if self.pinned:
            factor = nn.functional.normalize(factor, dim=2)
            noise, scale = noise.new_tensor(PINNED_NOISE), 1 - PINNED_NOISE
            noise, scale = noise * self.spread**2, scale * self.spread**2
        identity = torch.eye(self.size, device=x.device)
        return torch.baddbmm(noise * identity, factor, factor.mT, alpha=scale)

    @torch.no_grad()
    def fit_covariance(self, x: Tensor, observations: Tensor) -> None:
        """Set the width of q(F), given how many vectors were observed at each time."""
        features = with_constant(self.time(x)[0])
        rows = (features.T * observations) @ features
        columns = torch.eye(self.columns, device=x.device) * VISIBLE / self.columns
        self.weights.fit_covariance(rows, columns)


def centred_correlation(covariance: Tensor) -> Tensor:
    """Correlations of logits less their mean: a softmax cannot show what all logits share."""
    centred = covariance - covariance.mean(-1, keepdim=True)
    centred = centred - centred.mean(-2, keepdim=True)
    scale = centred.diagonal(dim1=-2, dim2=-1).rsqrt()
    return (centred * scale[..., None] * scale[..., None, :]).clamp(-1, 1)
