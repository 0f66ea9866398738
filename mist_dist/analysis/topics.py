"""The words of each topic."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mist_dist.analysis.chances import TopicsAt
from mist_dist.analysis.groups.values import wording_group
from mist_dist.analysis.tables import long_table, named
from mist_dist.errors import require
from mist_dist.model.words import exp_, log_sum_exp_
from mist_dist.training.fitted import Fitted

READABLE = 0.6  # the weight of probability in relevance that Sievert and Shirley (2014) found best


def leading_words(
    view: TopicsAt, top: int, relevance: float
) -> tuple[np.ndarray, Tensor, TopicsAt]:
    """Ids and probabilities of the `top` words, (cells, top) each, and the view normalised.

    Words are ranked by log p(w | topic) - (1 - relevance) log p(w). The table is read once.
    """
    require(top >= 1, "top", "at least 1", top)
    require(0 <= relevance <= 1, "relevance", "from 0 to 1", relevance)
    view, device = view.comparable(), view.directions.device
    counts = torch.from_numpy(view.fitted.summary.vocabulary.counts)
    best = torch.empty(len(view), 0, device=device)
    ids, normalisers = best.long(), best.new_full((len(view),), -torch.inf)
    for block, features in view.features():
        logits = view.logits(block, features)
        discounts = (1 - relevance) * counts[block].clamp(min=1).log().to(device)
        if best.shape[1] < top or (logits.amax(1) - discounts.min() > best[:, -1]).any():
            scores = torch.cat([best, logits - discounts], 1)
            best, places = scores.topk(min(top, scores.shape[1]))
            ids = torch.cat([ids, ids.new_tensor(block).expand(len(view), -1)], 1).gather(1, places)
        normalisers = normalisers.logaddexp(log_sum_exp_(logits))
    logs = best + (1 - relevance) * counts[ids.cpu()].clamp(min=1).log().to(device)
    if view.normalisers is None:
        view = replace(view, normalisers=normalisers)
    return ids.cpu().numpy(), (logs - normalisers[:, None]).exp(), view


def leading_at(fitted: Fitted, places: np.ndarray, times: np.ndarray, top: int) -> np.ndarray:
    """The most readable words, (..., top), for `places` and `times` that broadcast to (...)."""
    ids = leading_words(TopicsAt.of(fitted, places, times), top, READABLE)[0]
    words = fitted.summary.vocabulary.words.take(ids.ravel()).to_numpy(False)
    return words.reshape(*np.broadcast(places, times).shape, -1)


def topic_words(
    fitted: Fitted, at: Any = None, top: int = 10, relevance: float = 1.0, where: Any = None
) -> pd.DataFrame:
    """Table `topic, time, rank, word, probability`. Lower `relevance` favours distinctive words."""
    times = fitted.times(at)
    view = TopicsAt.of(
        fitted, np.arange(fitted.topics)[:, None], times, wording_group(fitted, where)
    )
    ids, probabilities, _ = leading_words(view, top, relevance)
    axes = {
        "topic": fitted.shown.ids,
        "time": fitted.summary.axis.show(times),
        "rank": range(1, ids.shape[1] + 1),
    }
    words = fitted.summary.vocabulary.words.take(ids.ravel()).to_numpy(False)
    return named(fitted, long_table(axes, word=words, probability=probabilities))


def word_distributions(fitted: Fitted, at: Any = None, where: Any = None) -> np.ndarray:
    """(topics, words) at one time, by default the median."""
    times = fitted.quantile_times(0.5) if at is None else fitted.times(at)
    require(len(times) == 1, "at", "one time", at)
    view = TopicsAt.of(
        fitted, np.arange(fitted.topics), times, wording_group(fitted, where)
    ).comparable()
    result = torch.empty(fitted.topics, len(fitted.summary.vocabulary))
    for ids, features in view.features():
        result.index_copy_(1, torch.from_numpy(ids), view.logits(ids, features).cpu())
    exp_(result.sub_(result.amax(1, keepdim=True)))
    return result.div_(result.sum(1, keepdim=True)).numpy()
