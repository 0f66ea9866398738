"""Perplexity, coherence and diversity on a corpus."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from mist_dist.analysis.chances import TopicsAt
from mist_dist.analysis.topics import READABLE, leading_words
from mist_dist.corpus.documents import Documents
from mist_dist.errors import InputError
from mist_dist.model.prediction.base import halves
from mist_dist.streams import repeatable
from mist_dist.training.fitted import Fitted

# The log chance, the scored tokens, the rows, the passages, and those that hold each pair of words.
type Counts = tuple[Any, ...]


def evaluate(fitted: Fitted, corpus: Iterable[Documents]) -> dict[str, float]:
    """Stream through a corpus, cut into passages as for training. Undated rows are left out.

    perplexity: of a random half of each passage's known words, given the other half.
    npmi: of pairs among each topic's 10 most relevant words, by co-occurrence in these passages.
    diversity: the share of distinct words among all topics' 25 most relevant.
    The last two are means over the quartiles of the training times.
    """
    judge = Judge.of(fitted)
    return judge.verdict(judge.counts(fitted, documents) for documents in corpus)


@dataclass(frozen=True)
class Judge:
    """`evaluate` in two steps, of which the first can run on any worker."""

    top: np.ndarray  # (times, topics, 25) word ids

    @staticmethod
    def of(fitted: Fitted) -> Judge:
        times = fitted.quantile_times(0.25, 0.5, 0.75)[:, None]
        top = leading_words(TopicsAt.of(fitted, np.arange(fitted.topics), times), 25, READABLE)[0]
        return Judge(top.reshape(len(times), fitted.topics, -1))

    def counts(self, fitted: Fitted, documents: Documents) -> Counts:
        usable = documents.keep(~np.isnan(documents.times) & (documents.lengths > 0))
        passages = usable.cut(fitted.summary.settings.passage)[0]
        observed, scored = halves(passages, repeatable())
        words = np.unique(self.top[..., :10])
        kept = passages.keep_tokens(np.isin(passages.words, words))
        entries = np.ones(len(kept.words)), np.searchsorted(words, kept.words), kept.offsets
        present = sparse.csr_array(entries, (len(kept), len(words)))
        present.sum_duplicates()
        present.data[:] = 1
        totals = fitted.predictor.log_chance(observed, scored), len(scored.words), len(usable)
        return *totals, len(passages), present.T @ present

    def verdict(self, parts: Iterable[Counts]) -> dict[str, float]:
        none = 0, 0, 0, 0, 0
        log_chance, tokens, rows, passages, joint = reduce(
            lambda a, b: tuple(map(add, a, b, strict=True)), parts, none
        )
        if tokens == 0:
            raise InputError(
                "nothing to evaluate: no row has a time and a word that the model knows"
            )
        lists = np.unique(self.top[..., :10], return_inverse=True)[1]
        return {
            "perplexity": math.exp(-log_chance / tokens),
            "npmi": npmi(lists.reshape(-1, lists.shape[-1]), joint / passages),
            "diversity": float(np.mean([len(np.unique(words)) / words.size for words in self.top])),
            "documents": rows,
            "scored_tokens": tokens,
        }


def npmi(lists: np.ndarray, joint: sparse.sparray) -> float:
    """The mean over pairs within lists, by the shares of passages that hold both; -1 for none."""
    left, right = (lists[:, i].ravel() for i in np.triu_indices(lists.shape[1], 1))
    if len(left) == 0:
        return 0.0
    alone, both = joint.diagonal().clip(min=1e-30), joint.tocsr()[left, right]
    logs = np.log(both.clip(1e-30, 1 - 1e-12))
    return float(np.where(both > 0, np.log(alone[left] * alone[right]) / logs - 1, -1).mean())
