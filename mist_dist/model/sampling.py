"""Importance sampling of the vocabulary."""

from dataclasses import dataclass, replace

import numpy as np

from mist_dist.corpus.ragged import pack, run_starts, sort_into_runs

FLATTENING = 0.75  # draws follow this power of the counts, so that rare words are drawn too
UNSEEN_COUNT = 0.1  # gives a chance to words that no training passage holds
CHECK_ROUNDS = 2  # of fresh draws for `check_weights`; more would only lower their noise


@dataclass(frozen=True)
class Subset:
    """The words that a batch holds or drew.

    Attributes:
        words: (size,) ascending ids.
        weights: (size,) such that Σ weight · f(word) estimates the sum of f over the vocabulary.
        order: (tokens,) the batch's tokens sorted by word, ties in their own order.
        sorted_places: (tokens,) the position in `words` of each token in that order.
        check_weights: (size,) a second, exactly unbiased set of weights; see `draw_checked`.
    """

    words: np.ndarray
    weights: np.ndarray
    order: np.ndarray
    sorted_places: np.ndarray
    check_weights: np.ndarray | None = None

    def runs(self, token_groups: np.ndarray) -> np.ndarray:
        """Where each pair of a word and a group starts in `order`, for ascending groups."""
        return run_starts(pack(self.sorted_places, token_groups[self.order]))


class WordSampler:
    """Systematic sampling with known inclusion chances, at O(draws · log V) a batch.

    A word is touched when it is drawn or occurs in the batch, and weighs 1 / P(touched). The pull
    of a rare word's occurrence and the normaliser's push then arrive in the same step.
    """

    def __init__(
        self,
        passage_counts: np.ndarray,
        passages: int,
        batch: float,
        draws: int,
        importance: np.ndarray | None = None,
    ) -> None:
        """`batch` of the `passages` are in a batch. Draws follow `importance`, or those counts."""
        counts = passage_counts.astype(np.float32)
        importance = counts if importance is None else importance.astype(np.float32)
        drawn = _capped_shares((importance + UNSEEN_COUNT) ** FLATTENING, draws)
        # Passages are taken without replacement; this is the hypergeometric chance, very nearly.
        taken = (batch / (passages - (counts - 1) / 2)).clip(max=1 - 1e-7)
        present = -np.expm1(counts * np.log1p(-taken))
        self.weights = 1 / (present + (1 - present) * drawn)
        self._edges = np.append(0, drawn.cumsum(dtype=np.float64))

    def drawn(self, rng: np.random.Generator) -> np.ndarray:
        points = np.arange(rng.random(), self._edges[-1])
        return np.searchsorted(self._edges, points, side="right") - 1

    def draw(self, tokens: np.ndarray, rng: np.random.Generator) -> Subset:
        return self._subset(tokens, self.drawn(rng))

    def draw_checked(self, tokens: np.ndarray, rng: np.random.Generator, rounds: int) -> Subset:
        """A subset with `check_weights`, which are unbiased whatever was computed from `weights`.

        They count the touched words exactly, and the others from fresh draws.
        """
        first = self.drawn(rng)
        fresh = np.concatenate([self.drawn(rng) for _ in range(rounds)])
        subset = self._subset(tokens, np.concatenate([first, fresh]))
        touched = np.zeros(len(subset.words), bool)
        touched[subset.sorted_places] = touched[np.searchsorted(subset.words, first)] = True
        hits = np.bincount(np.searchsorted(subset.words, fresh), minlength=len(touched))
        chances = self._edges[subset.words + 1] - self._edges[subset.words]
        check = np.where(touched, 1, hits / rounds / chances)
        return replace(
            subset, weights=subset.weights * touched, check_weights=check.astype(np.float32)
        )

    def _subset(self, tokens: np.ndarray, drawn: np.ndarray) -> Subset:
        order, starts, words = sort_into_runs(np.concatenate([tokens, drawn]))
        places = np.repeat(np.arange(len(words)), np.diff(starts, append=len(order)))
        is_token = order < len(tokens)
        return Subset(words, self.weights[words], order[is_token], places[is_token])


def _capped_shares(weights: np.ndarray, total: int) -> np.ndarray:
    """min(1, c · weights), with c such that they add up to about `total`."""
    if total >= len(weights):
        return np.ones_like(weights)
    shares = np.zeros_like(weights)
    for _ in range(4):
        capped = shares >= 1
        scale = (total - capped.sum()) / weights.sum(where=~capped, dtype=np.float64)
        shares = np.minimum(weights * np.float32(scale), 1)
    return shares
