"""The Laplace bridge against its own inverse, the Dirichlet's exact moments, and MCMC."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import digamma, logsumexp, polygamma

from mist_dist.gp.bridge import dirichlet_to_gaussian, gaussian_to_dirichlet


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(1e-3, 1e4), min_size=2, max_size=40))
def test_dirichlet_to_gaussian_and_back_returns_its_input(values):
    concentration = torch.tensor([values, values[::-1]], dtype=torch.float64)
    returned = gaussian_to_dirichlet(*dirichlet_to_gaussian(concentration))
    torch.testing.assert_close(returned, concentration)


def test_the_gaussian_has_the_moments_of_a_peaked_dirichlets_centred_logits():
    concentration, centring = np.array([30.0, 50, 80, 200, 400]), np.eye(5) - 1 / 5
    mean, variance = dirichlet_to_gaussian(torch.from_numpy(concentration))
    assert mean.numpy() == pytest.approx(centring @ digamma(concentration), abs=0.02)
    assert variance.numpy() == pytest.approx(centring**2 @ polygamma(1, concentration), rel=0.02)


def posterior_by_mcmc(mean, variance, counts, rng):
    """Centred draws of x ~ N(mean, variance) given counts from softmax(x), by Metropolis."""

    def log_density(x):
        prior = -np.square(x - mean) @ (0.5 / variance)
        return prior + x @ counts - counts.sum() * logsumexp(x, 1)

    x, step = np.tile(mean, (1000, 1)), 0.6 / np.sqrt(1 / variance + counts)
    density = log_density(x)
    for _ in range(600):
        proposed = x + step * rng.standard_normal(x.shape)
        new = log_density(proposed)
        accepted = np.log(rng.random(len(x))) < new - density
        x[accepted], density[accepted] = proposed[accepted], new[accepted]
    return x - x.mean(1, keepdims=True)


@pytest.mark.parametrize("observations", [10, 100, 1000])
def test_inference_through_the_bridge_agrees_with_mcmc_at_ten_topics(observations):
    """The prior is one that a Dirichlet can express: of others, the bridge loses the mean."""
    rng = np.random.default_rng(0)
    concentration = rng.uniform(1, 5, 10)
    mean, variance = np.log(concentration), 1 / concentration
    truth = mean + np.sqrt(variance) * rng.standard_normal(10)
    counts = rng.multinomial(observations, np.exp(truth - logsumexp(truth)))
    draws = posterior_by_mcmc(mean, variance, counts, rng)

    centred_variance = torch.from_numpy((np.eye(10) - 1 / 10) ** 2 @ variance)
    prior = gaussian_to_dirichlet(torch.from_numpy(mean), centred_variance)
    found, spread = (x.numpy() for x in dirichlet_to_gaussian(prior + torch.from_numpy(counts)))
    errors = (found - draws.mean(0)) / draws.std(0)
    assert np.sqrt(np.square(errors).mean()) < 0.4
    assert np.sqrt(spread) == pytest.approx(draws.std(0), rel=0.25)
