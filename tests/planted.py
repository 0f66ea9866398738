"""Corpora drawn from known topics, to check that training finds them again."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

FIRST_YEAR, LAST_YEAR = 2000, 2020
STRENGTH = 1.5


@dataclass
class Planted:
    """Topic k favours the words `t{k}_0`, `t{k}_1`, ..., and all topics share the words `c_*`."""

    topics: int = 4
    words_each: int = 40
    leak: float = 0.05  # a topic's mass on the other topics' words

    def __post_init__(self):
        names = [f"t{topic}" for topic in range(self.topics)] + ["c"]
        self.words = np.array([f"{name}_{i}" for name in names for i in range(self.words_each)])
        ranks = 1 / np.arange(3, 3 + self.words_each)
        mix = np.full((self.topics, self.topics + 1), self.leak / (self.topics - 1))
        np.fill_diagonal(mix, 0.8 - self.leak)
        mix[:, -1] = 0.2
        self.distributions = np.kron(mix, ranks / ranks.sum())

    def documents(self, shares, rng, length=40):
        edges = (shares @ self.distributions).cumsum(1)
        draws = rng.random((len(shares), length)) * edges[:, -1:]
        return [
            self.words[np.searchsorted(edge, draw)].tolist()
            for edge, draw in zip(edges, draws, strict=True)
        ]

    def match(self, model, at=None):
        """The model's topic for each planted one, and their total variation distances.

        The product shows a topic as its typical documents: the mean of θ under the weights θ_k⁴.
        For the Dirichlet α of `trending_corpus` that is (α + 4 e_k) / (Σ α + 4).
        """
        truth = self.distributions
        if model.likelihood == "product":
            truth = (STRENGTH / self.topics + 4 * np.eye(self.topics)) / (STRENGTH + 4) @ truth
        columns = [model.vocabulary_.index(word) for word in self.words]
        found = model.word_distributions(at)[:, columns]
        distances = np.abs(truth[:, None] - found).sum(2) / 2
        planted, order = linear_sum_assignment(distances)
        return order, distances[planted, order]


def progress(times):
    return (np.asarray(times) - FIRST_YEAR) / (LAST_YEAR - FIRST_YEAR)


def trend(times, topics=4):
    """Mean shares: topic 0 rises, topic 1 falls, topic 2 swells and fades."""
    x = progress(times)
    logits = np.zeros((len(x), topics))
    logits[:, :3] = np.stack([2 * x - 1, 1 - 2 * x, np.sin(np.pi * x) - 0.5], 1)
    return softmax(logits, 1)


def trending_corpus(count=3000, seed=0, planted=None, length=40):
    planted, rng = planted or Planted(), np.random.default_rng(seed)
    times = rng.uniform(FIRST_YEAR, LAST_YEAR, count)
    shares = np.array([rng.dirichlet(STRENGTH * mean) for mean in trend(times, planted.topics)])
    return planted.documents(shares, rng, length), times
