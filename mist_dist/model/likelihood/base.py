"""What the two likelihoods have in common."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mist_dist.devices import take_rows
from mist_dist.gp.parameters import STEADY_RATE, slowed
from mist_dist.model.anchors import Anchors
from mist_dist.model.guide import Guide
from mist_dist.model.indices import MicroBatch, Slots
from mist_dist.model.likelihood.softmax import Workspace
from mist_dist.model.prevalence.shares import Expected, Prevalence
from mist_dist.model.words import WordKernel


@dataclass(frozen=True)
class Globals:
    """The corpus-wide variables as one micro-batch sees them."""

    words: WordKernel
    prevalence: Prevalence
    features: Tensor  # (words of the subset, size + 2)
    directions: Tensor  # (grid, topics, size)
    prior_variance: Tensor  # (grid, topics, 1), of the directions' entries
    expected: Expected
    covariance: Tensor | None  # (grid, topics, topics), when topics are correlated
    anchors: Anchors | None = None
    guide: Guide | None = None


@dataclass(frozen=True)
class Fit:
    objective: Tensor  # a scalar to climb; only its gradient has a meaning
    shares: Tensor  # (documents, topics)
    information: Tensor  # (grid, topics): the tokens that bear on each direction


class Likelihood(nn.Module):
    """Links a document's logits η ~ N(μ, Σ(t)) to its words. μ = m(x) + offset.

    The offset takes up the gap between the log of the mean share, m, and the mean logit.
    """

    def __init__(self, topics: int, precision: torch.dtype) -> None:
        super().__init__()
        self.workspace = Workspace(precision)
        self.offset = slowed(torch.zeros(topics), STEADY_RATE)

    def fit(self, batch: MicroBatch, seen: Globals) -> Fit:
        raise NotImplementedError

    def bound(self, batch: MicroBatch, seen: Globals) -> tuple[Tensor, Tensor]:
        """Unbiased estimates of the batch's expected log-likelihood and of its documents' KL.

        log Z ≤ log a + Z / a - 1 for any a, and the right side is linear in Z. So with a from the
        subset's weights, and Ẑ from its independent check weights, the bound holds on average.
        """
        raise NotImplementedError

    def refresh(self, covariance: Tensor) -> None:
        """Bring up to date whatever is derived from Σ on the grid."""


def normaliser_bound(log_anchor: Tensor, log_estimate: Tensor) -> Tensor:
    return log_anchor + (log_estimate - log_anchor).expm1()


def gaussian_kl(deviation: Tensor, log_sd: Tensor, slots: Slots, covariance: Tensor) -> Tensor:
    """An estimate of Σ_d KL(q(η_d) ‖ N(μ, Σ)) from one draw η - μ of each.

    `log_sd` (documents, topics) holds the logs of the axes of q, which give its entropy exactly.
    """
    root = torch.linalg.cholesky_ex(covariance)[0]
    identity = torch.eye(root.shape[-1], device=root.device)
    whitened = slots.apply(deviation, torch.linalg.solve_triangular(root, identity, upper=False).mT)
    volumes = take_rows(root.diagonal(dim1=1, dim2=2).log().sum(1), slots.index)
    return (whitened.square().sum() - math.prod(log_sd.shape)) / 2 + volumes.sum() - log_sd.sum()
