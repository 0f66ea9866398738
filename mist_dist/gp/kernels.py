"""Covariance functions. Each maps (n, d) and (m, d) inputs to an (n, m) matrix."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn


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
        self.raw_length = nn.Parameter(torch.tensor(math.log(length)))
        if shape == "rational_quadratic":
            self.raw_mixing = nn.Parameter(torch.tensor(0.0))

    @property
    def length(self) -> Tensor:
        return self.raw_length.exp()

    def forward(self, x: Tensor, z: Tensor) -> Tensor:
        x_missing, z_missing = x[:, :1].isnan(), z[:, 0].isnan()
        x, z = x.nan_to_num(), z.nan_to_num()
        distance = (x - z.T).abs() if x.shape[1] == 1 else torch.cdist(x, z)
        present = self._profile(distance / self.length)
        return torch.where(x_missing | z_missing, x_missing & z_missing, present)

    def _profile(self, r: Tensor) -> Tensor:
        if self.shape == "matern32":
            scaled = r * -math.sqrt(3)
            return (1 - scaled) * scaled.exp()
        if self.shape == "squared_exponential":
            return (r.square() * -0.5).exp()
        mixing = self.raw_mixing.exp()
        return (-mixing * (r.square() / (2 * mixing)).log1p()).exp()


class SameCategory(Kernel):
    """1 where two category codes are equal, else 0."""

    def forward(self, x: Tensor, z: Tensor) -> Tensor:
        return (x == z.T).to(x.dtype)


class Cosine(Kernel):
    """x·z for rows of length at most 1. What a row lacks of length 1 is variance of its own."""

    def forward(self, x: Tensor, z: Tensor) -> Tensor:
        return x @ z.T


class Diffusion(Kernel):
    """Σ_j w_j u_j(x) u_j(z) with w = softmax(-time · λ): diffusion on a graph, for a learnt time.

    Inputs are the rows of the graph Laplacian's eigenvectors u_j, whose eigenvalues are λ_j.
    As a sum of outer products with positive weights, it is positive semi-definite on any graph.
    """

    eigenvalues: Tensor

    def __init__(self, eigenvalues: Tensor) -> None:
        super().__init__()
        self.register_buffer("eigenvalues", eigenvalues)
        self.raw_time = nn.Parameter(torch.tensor(1.0))

    @property
    def weights(self) -> Tensor:
        return (-self.raw_time.exp() * self.eigenvalues).softmax(0)

    def forward(self, x: Tensor, z: Tensor) -> Tensor:
        return (x * self.weights) @ z.T

    def diagonal(self, x: Tensor) -> Tensor:
        return x.square() @ self.weights


class Product(Kernel):
    """The product of kernels, each reading the next `widths[i]` columns of the input."""

    def __init__(self, factors: Sequence[Kernel], widths: Sequence[int]) -> None:
        super().__init__()
        self.factors, self.widths = nn.ModuleList(factors), list(widths)

    def forward(self, x: Tensor, z: Tensor) -> Tensor:
        parts = zip(self.factors, x.split(self.widths, 1), z.split(self.widths, 1), strict=True)
        first, *rest = (factor(left, right) for factor, left, right in parts)
        return math.prod(rest, start=first)

    def diagonal(self, x: Tensor) -> Tensor:
        parts = zip(self.factors.children(), x.split(self.widths, 1), strict=True)
        return torch.stack([k.diagonal(part) for k, part in parts]).prod(0)  # type: ignore[operator]
