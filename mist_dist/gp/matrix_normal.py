"""The posterior over whitened inducing values."""

import torch
from torch import Tensor, nn


class MatrixNormal(nn.Module):
    """q(U_b) = N(M_b, R_b R_bᵀ ⊗ C_b C_bᵀ) for a batch of matrices, against the prior N(0, I).

    Shapes: `mean` (batch, rows, columns), `row_root` R (batch, rows, rows), `column_root` C
    (batch, columns, columns). The mean follows gradients. The covariance is set in closed form by
    `fit_covariance`, so that it is converged however short the run.
    """

    row_root: Tensor
    column_root: Tensor

    def __init__(self, batch: int, rows: int, columns: int, spread: float = 0.05) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(batch, rows, columns))
        self.register_buffer("row_root", spread * torch.eye(rows).repeat(batch, 1, 1))
        self.register_buffer("column_root", torch.eye(columns).repeat(batch, 1, 1))

    def draw(self, noise: Tensor) -> Tensor:
        """A sample M + R E Cᵀ from standard normal noise E of shape (..., batch, rows, columns)."""
        return self.mean + self.row_root @ noise @ self.column_root.mT

    def row_variance(self, features: Tensor) -> Tensor:
        """|Rᵀψ|², (batch, n): the covariance of Uᵀψ is this times C Cᵀ."""
        return (features @ self.row_root).square().sum(-1)

    def penalty(self) -> Tensor:
        """|M|² / 2, the part of the KL that depends on the mean."""
        return self.mean.square().sum() / 2

    def kl(self) -> Tensor:
        """KL(q ‖ N(0, I)) = (tr RRᵀ tr CCᵀ + |M|² - rc) / 2 - c log|R| - r log|C|, summed."""
        _, rows, columns = self.mean.shape
        trace = self.row_root.square().sum((1, 2)) * self.column_root.square().sum((1, 2))
        volume = columns * self.row_root.slogdet()[1] + rows * self.column_root.slogdet()[1]
        return self.penalty() + ((trace - rows * columns) / 2 - volume).sum()

    @torch.no_grad()
    def fit_covariance(self, row_information: Tensor, column_information: Tensor) -> None:
        """Maximise the bound over the covariance, when the data's curvature is A ⊗ B.

        The optimum shares eigenvectors with A and B, and its eigenvalues r and c solve
        r_i = columns / Σ_j c_j (1 + a_i b_j) and c_j = rows / Σ_i r_i (1 + a_i b_j).
        A and B may each be one matrix or a batch.
        """
        batch, rows, columns = self.mean.shape
        a, row_basis = torch.linalg.eigh(row_information.double())
        b, column_basis = torch.linalg.eigh(column_information.double())
        precision = 1 + a.clamp(min=0)[..., :, None] * b.clamp(min=0)[..., None, :]
        c = precision.new_ones(batch, 1, columns)
        for _ in range(4):
            r = columns / (precision * c).sum(-1, keepdim=True)
            c = rows / (precision * r).sum(-2, keepdim=True)
        self.row_root.copy_(row_basis * r.mT.sqrt())
        self.column_root.copy_(column_basis * c.sqrt())
