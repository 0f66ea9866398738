"""Covariance functions. Each maps (n, d) and (m, d) inputs to an (n, m) matrix."""

import math

import torch
from torch import Tensor, nn

from mist_dist.gp.parameters import KERNEL_RATE, slowed


class Kernel(nn.Module):
    def diagonal(self, x: Tensor) -> Tensor:
        """k(x, x) for each row of x, (n,)."""
        return x.new_ones(len(x))


class Stationary(Kernel):
    """A function of r = |x - z| / length, with a learnt length.

        matern32             (1 + √3 r) exp(-√3 r)
        squared_exponential  exp(-r² / 2)
        rational_quadratic   (1 + r² / 2a)^-a, with a learnt

    A row holding NaN is missing: it matches other missing rows and nothing else.
    """

    def __init__(self, shape: str, length: float) -> None:
        super().__init__()
        self.shape = shape
        self.raw_length = slowed(torch.tensor(math.log(length)), KERNEL_RATE)
        if shape == "rational_quadratic":
            self.raw_mixing = slowed(torch.tensor(0.0), KERNEL_RATE)

    @property
    def length(self) -> Tensor:
        return self.raw_length.exp()

    def forward(self, x: Tensor, z: Tensor) -> Tensor:
        x_missing, z_missing = x[:, :1].isnan(), z[:, 0].isnan()
        x, z = x.nan_to_num(), z.nan_to_num()
        present = self._profile(_distances(x, z) / self.length)
        return torch.where(x_missing | z_missing, x_missing & z_missing, present)

    def _profile(self, r: Tensor) -> Tensor:
        if self.shape == "matern32":
            scaled = r * -math.sqrt(3)
            return (1 - scaled) * scaled.exp()
        if self.shape == "squared_exponential":
            return (r.square() * -0.5).exp()
        mixing = self.raw_mixing.exp()
        return (-mixing * (r.square() / (2 * mixing)).log1p()).exp()


def _distances(x: Tensor, z: Tensor) -> Tensor:
    """In few dimensions by differences, since a matrix product loses the short distances."""
    if x.shape[1] == 1:
        return (x - z.T).abs()
    return (x[:, None] - z).norm(dim=2) if x.shape[1] <= 3 else torch.cdist(x, z)
