"""The topics' words on a grid of times, from one pass over the word table."""

import numpy as np
import torch
from torch import Tensor

from mist_dist.analysis.topics import READABLE, leading_words
from mist_dist.training.fitted import Fitted

CANDIDATES = 25  # leading words kept for each topic and time


class Rankings:
    """`ids` and `probabilities` are those of the leading words, (times, topics, CANDIDATES)."""

    def __init__(self, fitted: Fitted, times: np.ndarray) -> None:
        self.fitted, self.times = fitted, times
        self.ids, probabilities = leading_words(fitted, times, CANDIDATES, READABLE)
        self.probabilities = probabilities.cpu().numpy()
        self._directions = fitted.network.topic_directions(times)
        self._known = np.unique(self.ids)
        self._features = fitted.features(self._known)
        # A word's logit less its log probability is the normaliser, so no second pass is needed.
        logits = (self._directions * self._known_features(self.ids[..., 0])).sum(2)
        if fitted.factors:
            logits += logits.new_tensor(fitted.factors.at(self.ids[..., 0], times[:, None]))
        self._normalisers = (logits - probabilities[..., 0].log())[..., None]

    def chances(
        self, ids: np.ndarray, topic: int | slice = slice(None), features: Tensor | None = None
    ) -> np.ndarray:
        """p(word | topic, time), (times, topics, words); without the middle axis for one topic."""
        features = self.fitted.features(ids) if features is None else features
        logits = self._directions[:, topic] @ features.T
        self.fitted.sharpened(logits, ids, self.times.reshape(-1, *[1] * (logits.dim() - 2)))
        return logits.sub_(self._normalisers[:, topic]).exp_().cpu().numpy()

    def candidates(self, topic: int) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all words that ever lead a topic, and their chances, (times, words)."""
        ids = np.unique(self.ids[:, topic])
        return ids, self.chances(ids, topic, self._known_features(ids))

    def lasting_words(self, topic: int, weights: np.ndarray, top: int) -> list[str]:
        """The most relevant words of a topic's average over times with these weights."""
        ids, chances = self.candidates(topic)
        counts = self.fitted.summary.vocabulary.counts[ids].clip(min=1)
        relevance = weights @ chances / counts ** (1 - READABLE)
        return self.spelt(ids[np.argsort(-relevance, kind="stable")[:top]])

    def spelt(self, ids: np.ndarray) -> list[str]:
        return self.fitted.summary.vocabulary.words.take(ids).to_pylist()

    def _known_features(self, ids: np.ndarray) -> Tensor:
        return self._features[torch.from_numpy(np.searchsorted(self._known, ids))]
