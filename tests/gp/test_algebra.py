"""The Gaussian processes against dense algebra and scikit-learn's kernels."""

import numpy as np
import pytest
import torch
from sklearn.gaussian_process.kernels import RBF, Matern, RationalQuadratic
from torch.distributions import MultivariateNormal, kl_divergence

from mist_dist.gp.inducing import JITTER, InducingFeatures
from mist_dist.gp.kernels import Stationary
from mist_dist.gp.matrix_normal import MatrixNormal
from mist_dist.gp.wishart import WishartProcess, centred_correlation
from mist_dist.model.timeline import Timeline

KERNELS = {
    "matern32": Matern(0.3, nu=1.5),
    "squared_exponential": RBF(0.3),
    "rational_quadratic": RationalQuadratic(0.3, alpha=1),
}


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def random_posterior(rows, columns):
    posterior = MatrixNormal(1, rows, columns).double()
    for value in posterior.mean, posterior.row_root, posterior.column_root:
        value.copy_(0.6 * torch.randn_like(value))
    return posterior


def dense_covariance(posterior):
    rows, columns = posterior.row_root[0], posterior.column_root[0]
    return torch.kron(rows @ rows.T, columns @ columns.T)


def test_the_kronecker_kl_is_the_dense_one():
    posterior = random_posterior(4, 3)
    dense = MultivariateNormal(posterior.mean.flatten(), dense_covariance(posterior))
    prior = MultivariateNormal(torch.zeros(12).double(), torch.eye(12).double())
    assert posterior.kl().item() == pytest.approx(kl_divergence(dense, prior).item(), rel=1e-9)


@pytest.mark.parametrize("shape", KERNELS)
def test_predictive_moments_are_the_dense_ones(shape):
    """f(t, h) under a time ⊗ word kernel, from inducing values on a 5 × 4 grid."""
    knots, words = torch.linspace(0, 1, 5).double()[:, None], torch.randn(4, 2).double()
    times, latents = torch.tensor([[0.1], [0.55], [1.3]]).double(), torch.randn(3, 2).double()
    posterior = random_posterior(5, 4)
    psi, time_residual = InducingFeatures(Stationary(shape, 0.3), knots).double()(times)
    word_process = InducingFeatures(Stationary("squared_exponential", 1.0), words).double()
    phi, word_residual = word_process(latents)

    pairs = (KERNELS[shape], knots.numpy(), times.numpy()), (RBF(1), words.numpy(), latents.numpy())
    inner = np.kron(*(k(z) + JITTER * (1 + JITTER) * np.eye(len(z)) for k, z, _ in pairs))
    cross, root = np.kron(*(k(x, z) for k, z, x in pairs)), np.linalg.cholesky(inner)
    mean = root @ posterior.mean.flatten().numpy()
    covariance = root @ dense_covariance(posterior).numpy() @ root.T
    weights = np.linalg.solve(inner, cross.T).T
    expected = 1 - (weights * cross).sum(1) + (weights @ covariance * weights).sum(1)

    by_word = (phi @ posterior.column_root[0]).square().sum(1)
    variance = torch.outer(posterior.row_variance(psi)[0], by_word)
    variance += 1 - torch.outer(1 - time_residual, 1 - word_residual)
    assert (psi @ posterior.mean[0] @ phi.T).flatten() == pytest.approx(weights @ mean, abs=1e-5)
    assert variance.flatten() == pytest.approx(expected, abs=1e-5)


def test_draws_have_the_dense_covariance():
    posterior = random_posterior(3, 2)
    draws = posterior.draw(torch.randn(200_000, 1, 3, 2).double()).flatten(1)
    assert draws.T.cov().numpy() == pytest.approx(dense_covariance(posterior).numpy(), abs=0.03)


def test_the_closed_form_covariance_is_what_an_optimiser_finds():
    rows, columns = (part @ part.T for part in (torch.randn(4, 4) * 2, torch.randn(3, 3)))
    precision = (torch.eye(12) + torch.kron(rows, columns)).double()

    def loss(posterior):
        covariance = dense_covariance(posterior)
        return (precision * covariance).sum() - covariance.logdet()

    closed, searched = MatrixNormal(1, 4, 3).double(), MatrixNormal(1, 4, 3, 0.5).double()
    closed.fit_covariance(rows, columns)
    roots = [root.requires_grad_() for root in (searched.row_root, searched.column_root)]
    optimiser = torch.optim.LBFGS(roots, max_iter=500, line_search_fn="strong_wolfe")

    def evaluate():
        optimiser.zero_grad()
        value = loss(searched)
        value.backward()
        return value

    optimiser.step(evaluate)
    assert loss(closed).item() == pytest.approx(loss(searched).item(), abs=0.01)


def test_correlations_are_those_of_centred_logits():
    time = InducingFeatures(Stationary("matern32", 0.3), torch.linspace(0, 1, 3)[:, None])
    process = WishartProcess(4, time, 0.7, pinned=False)
    process.weights.mean.normal_()
    covariance = process(torch.tensor([[0.4]]))[0]
    logits = MultivariateNormal(torch.zeros(4), covariance).sample((200_000,))
    expected = (logits - logits.mean(1, keepdim=True)).T.corrcoef()
    assert centred_correlation(covariance).numpy() == pytest.approx(expected.numpy(), abs=0.01)


def test_kernels_see_real_gaps():
    gaps = Timeline(2000, 10, [], [], [], []).scaled([2000, 2001, 2010])[:, 0].diff()
    assert (gaps[1] / gaps[0]).item() == pytest.approx(9)
