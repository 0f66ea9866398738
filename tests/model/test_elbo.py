"""The ELBO against the evidence, on a model small enough to integrate by plain Monte Carlo."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from mist_dist import Mist
from mist_dist.model.likelihood.mixture import FLOOR, LEAST_CONCENTRATION
from mist_dist.model.likelihood.product import SPREAD
from mist_dist.model.sampling import WordSampler
from mist_dist.model.trajectories import LEVEL

DOCUMENTS = [list("aaab"), list("aaba"), list("cdcc"), list("dcdc")]
DRAWS = 300_000


def log_evidence(model, rng):
    """Draws every latent from its prior, given the learnt point values. K = 2, h has 2 entries."""
    network, bias = model.fitted_.network, model.fitted_.source.rows(np.arange(4))[:, -1].numpy()
    likelihood, wishart = network.likelihood, network.wishart
    weights = rng.standard_normal((DRAWS, 3, 2))
    directions = LEVEL * (weights[:, :2] + weights[:, 2:])
    logits = bias + directions @ rng.standard_normal((DRAWS, 2, 4))
    mean = rng.standard_normal((DRAWS, 1, 2)) + likelihood.offset.numpy()
    noise = rng.standard_normal((DRAWS, len(DOCUMENTS), 2))
    if model.likelihood == "product":
        chances = softmax(softmax(mean + SPREAD * noise, 2) @ logits, 2)
    else:
        f = np.hypot(1, wishart.time.scale.item()) * rng.standard_normal((DRAWS, 2, 3))
        factor = wishart.root.numpy() @ f
        covariance = factor @ factor.mT / 3 + wishart.raw_noise.sigmoid().item() * np.eye(2)
        base = np.log((1 - FLOOR) * softmax(mean, 2) + FLOOR / 2)
        strength = LEAST_CONCENTRATION + likelihood.raw_concentration.exp().item()
        alpha = strength * softmax(base + noise @ np.linalg.cholesky(covariance).mT, 2) + 1e-9
        first = rng.beta(alpha[..., 0], alpha[..., 1])
        chances = np.stack([first, 1 - first], 2) @ softmax(logits, 2)
    counts = [[words.count(word) for word in model.vocabulary_] for words in DOCUMENTS]
    return logsumexp((np.log(chances) * counts).sum((1, 2))) - np.log(DRAWS)


@pytest.mark.parametrize("likelihood", ["mixture", "product"])
def test_the_elbo_is_below_the_evidence(likelihood):
    settings = {
        "data.holdout": 0,
        "model.latent_size": 2,
        "model.prevalence_knots": 0,
        "model.correlations": likelihood == "mixture",
        "train.precision": "float32",
    }
    model = Mist(2, epochs=100, min_df=1, likelihood=likelihood, settings=settings)
    fitted, rng = model.fit(DOCUMENTS, [0] * 4).fitted_, np.random.default_rng(0)
    passages = fitted.summary.sample()
    sampler = WordSampler(fitted.summary.vocabulary.passage_counts, 4, batch=2, draws=2)
    estimates = []
    for _ in range(225):  # two documents at a time, so that some words are left to sampling
        batch = fitted.network.batch(
            fitted.network.draw(passages.take(rng.permutation(4)[:2]), sampler, rng, checks=2)
        )
        terms = fitted.network.bound(batch, fitted.source.rows(batch.subset.words), 4)
        estimates.append((terms.pop("log_likelihood"), sum(terms.values())))
    (fit, kl), evidence = np.transpose(estimates), log_evidence(model, rng)
    assert (fit - kl).mean() + 3 * (fit - kl).std() / 15 < evidence < fit.mean()

    last = model.history_.iloc[-1]
    kls = last.filter(like="elbo.kl_")
    assert len(kls) == 5
    assert last["elbo"] == pytest.approx(last["elbo.log_likelihood"] - kls.sum())
