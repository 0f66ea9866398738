"""The Laplace bridge between Dirichlet beliefs and Gaussian beliefs about logits.

Both functions work on the last axis. Dirichlet → Gaussian → Dirichlet returns its input; the
other order does not, because a Gaussian has twice as many parameters. In particular, a mean is
flattened unless lower logits have greater variances, as a Dirichlet's do.

    >>> mean, variance = dirichlet_to_gaussian(torch.tensor([1.0, 2.0, 4.0]))
    >>> gaussian_to_dirichlet(mean, variance)
    tensor([1.0000, 2.0000, 4.0000])
"""

from torch import Tensor


def dirichlet_to_gaussian(concentration: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and variance of the centred logits.

    μ_k = log α_k - mean(log α),    σ²_k = (1 - 2/K) / α_k + Σ_l (1 / α_l) / K²
    """
    size, logs, inverse = concentration.shape[-1], concentration.log(), concentration.reciprocal()
    variance = inverse * (1 - 2 / size) + inverse.sum(-1, keepdim=True) / size**2
    return logs - logs.mean(-1, keepdim=True), variance


def gaussian_to_dirichlet(mean: Tensor, variance: Tensor) -> Tensor:
    """α_k = (1 - 2/K + exp(μ_k) Σ_l exp(-μ_l) / K²) / σ²_k"""
    size, odds = mean.shape[-1], (mean - mean.mean(-1, keepdim=True)).exp()
    return (1 - 2 / size + odds * odds.reciprocal().sum(-1, keepdim=True) / size**2) / variance
