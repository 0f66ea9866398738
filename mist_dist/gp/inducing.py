"""Sparse Gaussian processes in weight space."""

import math

import torch
from torch import Tensor, nn

from mist_dist.gp.kernels import Kernel
from mist_dist.gp.parameters import KERNEL_RATE, slowed

JITTER = 1e-3  # relative to the diagonal; float32 Cholesky factors need this much


class InducingFeatures(nn.Module):
    """Whitened features ψ(x) = scale · L⁻¹ k(Z, x), where L Lᵀ = k(Z, Z).

    With weights u ~ N(0, I), f(x) = ψ(x)·u + ε(x) is the GP with kernel scale² k. The residual
    ε has the FITC variance scale² k(x, x) - |ψ(x)|². Appending inducing points leaves the earlier
    features as they were, which is what lets a model be extended to later times.
    """

    points: Tensor

    def __init__(self, kernel: Kernel, points: Tensor, scale: float = 1.0) -> None:
        super().__init__()
        self.kernel = kernel
        self.register_buffer("points", points)
        self.raw_scale = slowed(torch.tensor(math.log(scale)), KERNEL_RATE)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def scale(self) -> Tensor:
        return self.raw_scale.exp()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Features (n, points) and residual variances (n,) of the (n, d) inputs."""
        both = self.kernel(torch.cat([self.points, x]), self.points)
        inner, cross = both.split([len(self), len(x)])
        jitter = JITTER * (inner.detach().diagonal() + JITTER)
        root = torch.linalg.cholesky_ex(inner + jitter.diag())[0]  # a check would wait for a GPU
        features = torch.linalg.solve_triangular(root.T, cross, upper=True, left=False)
        residual = (self.kernel.diagonal(x) - features.square().sum(1)).clamp(min=1e-8)
        scale = self.scale
        return features * scale, residual * scale.square()


def with_constant(features: Tensor, level: float = 1.0) -> Tensor:
    """Put first the one feature of a constant kernel with standard deviation `level`."""
    return nn.functional.pad(features, (1, 0), value=level)
