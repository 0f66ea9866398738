"""The start gives each of many planted subjects a topic, whatever the seed."""

import numpy as np
import pytest

from mist_dist import Mist

TOPICS, WORDS = 30, 3000


def mixed_documents(count=5000, length=100):
    """Each mixes a few subjects, whose words follow a Zipf law."""
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(TOPICS, 2 / TOPICS), count)
    subjects = np.repeat(np.tile(np.arange(TOPICS), count), rng.multinomial(length, shares).ravel())
    ranks = (WORDS ** rng.random(len(subjects))).astype(int)
    words = np.array([f"s{subject}_{rank}" for subject, rank in zip(subjects, ranks, strict=True)])
    return words.reshape(count, length).tolist(), rng.integers(1900, 2000, count)


@pytest.mark.parametrize("seed", range(3))
def test_no_two_subjects_share_a_topic(seed):
    model = Mist(TOPICS, epochs=0.5, seed=seed).fit(*mixed_documents())
    chances = np.asarray(model.word_distributions(at=1950))
    subjects = np.array([int(word[1:].partition("_")[0]) for word in model.vocabulary_])
    parts = chances @ np.eye(TOPICS)[subjects]
    assert len(set(parts.argmax(1))) == TOPICS
    assert parts.max(1).min() > 0.5  # the rest is smoothing over rare words
