"""Coherence against its definition, written out with sets."""

from itertools import combinations
from math import log

import numpy as np
import pytest
from planted import trending_corpus

from mist_dist import Mist
from mist_dist.analysis.evaluation import CoOccurrence
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import offsets_of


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
    passages = [[0, 1, 2, 4, 0], [0, 1], [2, 3], [3]]
    counted = CoOccurrence(np.array([pair]), 5)
    for part in passages[:1], passages[1:]:
        offsets, zeros = offsets_of(np.array(list(map(len, part)))), np.zeros(len(part))
        counted.add(Documents(np.concatenate(part), offsets, zeros, zeros))
    assert counted.npmi() == pytest.approx(expected)


def test_a_models_coherence_is_the_mean_over_its_leading_pairs():
    documents, _ = trending_corpus(400, length=15)
    times = np.zeros(len(documents))
    model = Mist(4, epochs=2, min_df=1).fit(documents, times)
    lists = model.topic_words(top=10, relevance=0.6).groupby("topic").word.agg(list)
    passages = list(map(set, documents))
    scores = [npmi(passages, *pair) for words in lists for pair in combinations(words, 2)]
    assert model.evaluate(documents, times)["npmi"] == pytest.approx(np.mean(scores))
