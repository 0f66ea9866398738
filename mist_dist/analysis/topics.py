"""The words of each topic."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mist_dist.analysis.tables import long_table
from mist_dist.errors import require
from mist_dist.model.words import exp_, log_sum_exp_
from mist_dist.training.fitted import Fitted

READABLE = 0.6  # the weight of probability in relevance that Sievert and Shirley (2014) found best


def leading_words(
    fitted: Fitted, times: np.ndarray, top: int, relevance: float
) -> tuple[np.ndarray, Tensor]:
    """Ids and probabilities of the `top` words, (times, topics, top) each.

    Words are ranked by log p(w | topic) - (1 - relevance) log p(w). The table is read once.
    """
    return leading_along(
        fitted, fitted.network.topic_directions(times), times[:, None], top, relevance
    )


def leading_along(
    fitted: Fitted, directions: Tensor, times: np.ndarray, top: int, relevance: float
) -> tuple[np.ndarray, Tensor]:
    """`leading_words` for any topic directions (..., size + 2), with `times` for (...)."""
    require(top >= 1, "top", "at least 1", top)
    require(0 <= relevance <= 1, "relevance", "from 0 to 1", relevance)
    device, flat = fitted.network.device, directions.flatten(0, -2)
    counts = torch.from_numpy(fitted.summary.vocabulary.counts)
    best, ids = flat[:, :0], flat[:, :0].long()
    normalisers = flat.new_full((len(flat),), -torch.inf)
    for block, _, logits in fitted.logits(directions, times):
        logits = logits.flatten(0, -2)
        discounts = (1 - relevance) * counts[block].clamp(min=1).log().to(device)
        if best.shape[1] < top or (logits.amax(1) - discounts.min() > best[:, -1]).any():
            scores = torch.cat([best, logits - discounts], 1)
            best, places = scores.topk(min(top, scores.shape[1]))
            ids = torch.cat([ids, block.to(device).expand(len(flat), -1)], 1).gather(1, places)
        normalisers = normalisers.logaddexp(log_sum_exp_(logits))
    logs = best + (1 - relevance) * counts[ids.cpu()].clamp(min=1).log().to(device)
    shape = *directions.shape[:-1], -1
    return ids.view(shape).cpu().numpy(), (logs - normalisers[:, None]).exp().view(shape)


def leading_at(fitted: Fitted, topics: np.ndarray, times: np.ndarray, top: int) -> np.ndarray:
    """The most readable words, (..., top), for `topics` and `times` that broadcast to (...)."""
    distinct, places = np.unique(times, return_inverse=True)
    directions = fitted.network.topic_directions(distinct)[places.reshape(times.shape), topics]
    ids = leading_along(fitted, directions, times, top, READABLE)[0]
    return fitted.summary.vocabulary.words.take(ids.ravel()).to_numpy(False).reshape(ids.shape)


def topic_words(
    fitted: Fitted, at: Any = None, top: int = 10, relevance: float = 1.0
) -> pd.DataFrame:
    """Table `topic, time, rank, word, probability`. Lower `relevance` favours distinctive words."""
    times = fitted.times(at)
    ids, probabilities = leading_words(fitted, times, top, relevance)
    axes = {
        "topic": range(fitted.topics),
        "time": fitted.summary.axis.show(times),
        "rank": range(1, ids.shape[2] + 1),
    }
    words = fitted.summary.vocabulary.words.take(ids.swapaxes(0, 1).ravel()).to_numpy(False)
    return long_table(axes, word=words, probability=probabilities.transpose(0, 1))


def word_distributions(fitted: Fitted, at: Any = None) -> np.ndarray:
    """(topics, words) at one time, by default the median."""
    times = fitted.quantile_times(0.5) if at is None else fitted.times(at)
    require(len(times) == 1, "at", "one time", at)
    directions = fitted.network.topic_directions(times)[0]
    result = torch.empty(fitted.topics, len(fitted.summary.vocabulary))
    for ids, _, logits in fitted.logits(directions, times):
        result.index_copy_(1, ids, logits.cpu())
    exp_(result.sub_(result.amax(1, keepdim=True)))
    return result.div_(result.sum(1, keepdim=True)).numpy()
