"""Coherence against its definition, written out with sets."""

from itertools import combinations
from math import log

import numpy as np
import pytest
from planted import trending_corpus
from scipy import sparse

from mist_dist import Mist
from mist_dist.analysis import evaluation


def npmi(passages, one, other):
    def share(*words):
        return sum(set(words) <= passage for passage in passages) / len(passages)

    both = share(one, other)
    return log(both / (share(one) * share(other))) / -log(both) if both else -1


@pytest.mark.parametrize(
    ("pair", "expected"),
    [([0, 1], 1), ([0, 2], 0), ([0, 3], -1), ([2, 4], 0.5)],
    ids=["always together", "independent", "never together", "one implies the other"],
)
def test_the_ends_of_the_scale(pair, expected):
    holds = sparse.csr_array([[1, 1, 1, 0, 1], [1, 1, 0, 0, 0], [0, 0, 1, 1, 0], [0, 0, 0, 1, 0]])
    assert evaluation.npmi(np.array([pair]), holds.T @ holds / 4) == pytest.approx(expected)


def test_a_models_coherence_is_the_mean_over_its_leading_pairs():
    documents, _ = trending_corpus(400, length=15)
    times = np.zeros(len(documents))
    model = Mist(4, epochs=2, min_df=1).fit(documents, times)
    lists = model.topic_words(top=10, relevance=0.6).groupby("topic").word.agg(list)
    passages = list(map(set, documents))
    scores = [npmi(passages, *pair) for words in lists for pair in combinations(words, 2)]
    assert model.evaluate(documents, times)["npmi"] == pytest.approx(np.mean(scores))
