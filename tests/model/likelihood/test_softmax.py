"""The importance-sampled softmax against the full one."""

import numpy as np
import pytest
import torch

from mist_dist.model.indices import SubsetIndex
from mist_dist.model.likelihood.base import normaliser_bound
from mist_dist.model.likelihood.softmax import SampledSoftmax, Workspace
from mist_dist.model.sampling import WordSampler

WORDS, PASSAGES, LENGTH, BATCH, SIZE = 1500, 600, 8, 12, 5


class World:
    """A Zipf corpus, and features [φ, a / 2, b] and directions [v, c, 1] at random."""

    def __init__(self, groups, members):
        self.rng = rng = np.random.default_rng(0)
        frequencies = 1 / np.arange(1, WORDS + 1)
        self.corpus = rng.choice(WORDS, (PASSAGES, LENGTH), p=frequencies / frequencies.sum())
        self.counts = np.bincount(np.concatenate([*map(np.unique, self.corpus)]), minlength=WORDS)
        features = rng.normal(0, 0.6, (WORDS, SIZE)), rng.random(WORDS) / 5, np.log(frequencies)
        self.features = torch.tensor(np.column_stack(features), dtype=torch.float32)
        self.directions = torch.tensor(rng.normal(0, 0.6, (groups, members, SIZE + 2))).float()
        self.directions[..., -2].abs_()
        self.directions[..., -1] = 1
        self.groups = np.repeat(np.arange(BATCH) * groups // BATCH, LENGTH)
        self.exact = (self.directions @ self.features.T).logsumexp(2)

    def sampler(self, draws):
        return WordSampler(self.counts, PASSAGES, BATCH, draws)

    def tokens(self):
        return self.corpus[self.rng.choice(PASSAGES, BATCH, replace=False)].ravel()

    def softmax(self, subset, features=None, directions=None, precision=torch.float32):
        features = (self.features if features is None else features)[subset.words]
        directions = self.directions if directions is None else directions
        index, groups = SubsetIndex(subset, subset.runs(self.groups), features.device), self.groups
        return SampledSoftmax(
            features, directions, index, torch.tensor(groups), Workspace(precision)
        )

    def gradient_errors(self, draws, precision=torch.float32):
        """Relative errors in the features' and the directions' gradients, for one batch."""
        tokens, members = self.tokens(), self.directions.shape[1]
        beliefs = torch.tensor(self.rng.dirichlet([0.5] * members, len(tokens))).float()
        leaves = [value.clone().requires_grad_() for value in (self.features, self.directions)]
        features, directions = leaves
        kept = torch.arange(SIZE + 2) != SIZE  # a logit's mean holds no variance term
        means = (directions[self.groups] * features[tokens, None] * kept).sum(2)
        normalisers = (directions @ features.T).logsumexp(2)[self.groups]
        exact = torch.autograd.grad((beliefs * (means - normalisers)).sum(), leaves)

        subset = self.sampler(draws).draw(tokens, self.rng)
        softmax = self.softmax(subset, features, directions, precision)
        if members == 1:
            softmax.count_own_words_once()
        counts = torch.zeros_like(self.exact).index_add_(0, torch.tensor(self.groups), beliefs)
        objective = softmax.objective(beliefs, torch.ones(len(tokens)), counts)
        pairs = zip(torch.autograd.grad(objective, leaves), exact, strict=True)
        return [((found - true).norm() / true.norm()).item() for found, true in pairs]


SHAPES = pytest.mark.parametrize("shape", [(3, 4), (BATCH, 1)], ids=["mixture", "product"])


def test_the_sampled_normaliser_averages_to_the_exact_one():
    world, ratios = World(3, 4), []
    sampler = world.sampler(draws=60)
    for _ in range(1000):
        subset = sampler.draw(world.tokens(), world.rng)
        ratios.append((world.softmax(subset).log_normalisers() - world.exact).exp().numpy())
    assert len(subset.words) < WORDS / 8
    assert np.std(ratios) > 0.05
    assert np.mean(ratios, 0) == pytest.approx(1, abs=0.02)


def test_the_elbos_normaliser_errs_on_the_safe_side_where_the_plain_one_does_not():
    world, plain, bounded = World(3, 4), [], []
    world.directions[..., :SIZE] *= 2
    exact, sampler = (world.directions @ world.features.T).logsumexp(2), world.sampler(draws=10)
    for _ in range(1000):
        subset = sampler.draw_checked(world.tokens(), world.rng, rounds=1)
        softmax = world.softmax(subset)
        anchor, check = softmax.log_normalisers(), softmax.log_normalisers(subset.check_weights)
        plain.append((anchor - exact).mean().item())
        bounded.append((normaliser_bound(anchor, check) - exact).mean().item())
    assert np.mean(plain) < -0.02
    assert np.mean(bounded) > 0


@SHAPES
@pytest.mark.parametrize(("precision", "error"), [(torch.float32, 1e-4), (torch.bfloat16, 0.02)])
def test_with_every_word_drawn_the_gradient_is_the_full_softmaxs(shape, precision, error):
    assert max(World(*shape).gradient_errors(WORDS, precision)) < error


@SHAPES
def test_the_gradients_error_falls_as_the_sample_grows(shape):
    world = World(*shape)
    few, some, many = (
        np.mean([world.gradient_errors(draws) for _ in range(30)], 0) for draws in (20, 150, 1000)
    )
    assert (some < 0.7 * few).all()
    assert (many < 0.4 * some).all()


def test_huge_logits_do_not_overflow():
    world = World(3, 4)
    world.directions[..., :SIZE] *= 100
    subset = world.sampler(WORDS).draw(world.tokens(), world.rng)
    exact = (world.directions @ world.features.T).logsumexp(2).numpy()
    assert world.softmax(subset).log_normalisers().numpy() == pytest.approx(exact, rel=1e-4)
