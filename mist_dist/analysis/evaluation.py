"""Perplexity, coherence and diversity on a corpus."""

import math
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from mist_dist.analysis.chances import TopicsAt
from mist_dist.analysis.topics import READABLE, leading_words
from mist_dist.corpus.documents import Documents
from mist_dist.errors import InputError
from mist_dist.model.prediction.base import halves
from mist_dist.streams import repeatable
from mist_dist.training.fitted import Fitted


def evaluate(fitted: Fitted, corpus: Iterable[Documents]) -> dict[str, float]:
    """Stream through a corpus, cut into passages as for training. Undated rows are left out.

    perplexity: of a random half of each passage's known words, given the other half.
    npmi: of pairs among each topic's 10 most relevant words, by co-occurrence in these passages.
    diversity: the share of distinct words among all topics' 25 most relevant.
    The last two are means over the quartiles of the training times.
    """
    times = fitted.quantile_times(0.25, 0.5, 0.75)[:, None]
    top = leading_words(TopicsAt.of(fitted, np.arange(fitted.topics), times), 25, READABLE)[0]
    top = top.reshape(len(times), fitted.topics, -1)
    pairs = CoOccurrence(top[..., :10], len(fitted.summary.vocabulary))
    rng, log_chance, tokens, rows = repeatable(), 0.0, 0, 0
    for documents in corpus:
        usable = documents.keep(~np.isnan(documents.times) & (documents.lengths > 0))
        passages = usable.cut(fitted.summary.settings.passage)[0]
        observed, scored = halves(passages, rng)
        log_chance += fitted.predictor.log_chance(observed, scored)
        tokens, rows = tokens + len(scored.words), rows + len(usable)
        pairs.add(passages)
    if tokens == 0:
        raise InputError("nothing to evaluate: no row has a time and a word that the model knows")
    return {
        "perplexity": math.exp(-log_chance / tokens),
        "npmi": pairs.npmi(),
        "diversity": float(np.mean([len(np.unique(words)) / words.size for words in top])),
        "documents": rows,
        "scored_tokens": tokens,
    }


class CoOccurrence:
    """Counts of the passages that hold each pair of words within lists, (..., words of a list)."""

    def __init__(self, lists: np.ndarray, vocabulary: int) -> None:
        words, places = np.unique(lists, return_inverse=True)
        self._lists = places.reshape(-1, lists.shape[-1])
        self._column = np.full(vocabulary, -1, np.int32)
        self._column[words] = np.arange(len(words))
        self._joint, self._passages = sparse.csr_array((len(words), len(words))), 0

    def add(self, passages: Documents) -> None:
        kept = passages.keep_tokens(self._column[passages.words] >= 0)
        entries = np.ones(len(kept.words)), self._column[kept.words], kept.offsets
        present = sparse.csr_array(entries, (len(kept), self._joint.shape[0]))
        present.sum_duplicates()
        present.data[:] = 1
        self._joint, self._passages = self._joint + present.T @ present, self._passages + len(kept)

    def npmi(self) -> float:
        """The mean over pairs, with -1 for those that never meet."""
        left, right = (self._lists[:, i].ravel() for i in np.triu_indices(self._lists.shape[1], 1))
        if len(left) == 0:
            return 0.0
        alone = (self._joint.diagonal() / self._passages).clip(min=1e-30)
        both = self._joint[left, right] / self._passages
        logs = np.log(both.clip(1e-30, 1 - 1e-12))
        return float(np.where(both > 0, np.log(alone[left] * alone[right]) / logs - 1, -1).mean())
