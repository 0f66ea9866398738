"""The topics' words on a grid of times, from one pass over the word table."""

import numpy as np

from mist_dist.analysis.chances import TopicsAt
from mist_dist.analysis.topics import READABLE, leading_words
from mist_dist.training.fitted import Fitted

CANDIDATES = 25  # leading words kept for each topic and time


class Rankings:
    """`ids` and `probabilities` are those of the leading words, (times, topics, top)."""

    def __init__(self, fitted: Fitted, times: np.ndarray, top: int = CANDIDATES) -> None:
        self.fitted, self.times = fitted, times
        view = TopicsAt.of(fitted, np.arange(fitted.topics), times[:, None])
        ids, probabilities, self._view = leading_words(view, top, READABLE)
        self.ids = ids.reshape(len(times), fitted.topics, -1)
        self.probabilities = probabilities.cpu().numpy().reshape(self.ids.shape)
        self._known = np.unique(self.ids)
        self._features = fitted.features(self._known)

    def chances(self, ids: np.ndarray) -> np.ndarray:
        """p(word | topic, time), (times, topics, words)."""
        chances = self._view.logits(ids, self.fitted.features(ids)).exp_().cpu().numpy()
        return chances.reshape(len(self.times), -1, len(ids))

    def candidates(self, topic: int) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all words that ever lead a topic, and their chances, (times, words)."""
        ids = np.unique(self.ids[:, topic])
        view = self._view.take(np.arange(topic, len(self._view), self.fitted.topics))
        features = self._features[np.searchsorted(self._known, ids)]
        return ids, view.logits(ids, features).exp_().cpu().numpy()

    def lasting_words(self, topic: int, weights: np.ndarray, top: int) -> list[str]:
        """The most relevant words of a topic's average over times with these weights."""
        ids, chances = self.candidates(topic)
        counts = self.fitted.summary.vocabulary.counts[ids].clip(min=1)
        relevance = weights @ chances / counts ** (1 - READABLE)
        return self.spelt(ids[np.argsort(-relevance, kind="stable")[:top]])

    def spelt(self, ids: np.ndarray) -> list[str]:
        return self.fitted.summary.vocabulary.words.take(ids).to_pylist()
