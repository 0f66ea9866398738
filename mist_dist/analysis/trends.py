"""How much is written about each topic, and which topics go together, over time."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mist_dist.analysis.averages import Averager
from mist_dist.analysis.tables import long_table
from mist_dist.corpus.documents import Documents
from mist_dist.errors import InputError, require
from mist_dist.gp.wishart import centred_correlation
from mist_dist.streams import repeatable
from mist_dist.training.fitted import Fitted

DRAWS = 400
WINDOW_SHARE, FEWEST_IN_WINDOW = 0.02, 100  # of the sample's passages, around a time


def share_draws(fitted: Fitted, documents: Documents) -> Tensor:
    """Posterior draws of the expected shares of documents, from their times and metadata alone.

    (DRAWS, documents, topics). The draws are fixed, so that answers can be repeated.
    """
    prevalence = fitted.network.prevalence
    expected = prevalence(documents)
    return prevalence.draw(expected, repeatable(), DRAWS).softmax(2)[:, expected.sites]


def expected_shares(
    fitted: Fitted, documents: Documents, level: float = 0.9, copies: int = 1
) -> Tensor:
    """The mean and the credible band's ends, (3, documents / copies, topics).

    Each run of `copies` documents stands for one, of which they are equally likely versions.
    """
    size, results = copies * max(1, 2**22 // (DRAWS * fitted.topics * copies)), []
    for part in np.split(np.arange(len(documents)), range(size, len(documents), size)):
        draws = share_draws(fitted, documents.take(part)).unflatten(1, (-1, copies))
        results.append(banded(draws.transpose(1, 2).flatten(0, 1), level))
    return torch.cat(results, 1)


def banded(draws: Tensor, level: float) -> Tensor:
    """The mean over the first axis and the ends of the central interval, stacked."""
    require(0 < level < 1, "level", "between 0 and 1", level)
    ends = np.quantile(draws.cpu().numpy(), [(1 - level) / 2, (1 + level) / 2], axis=0)
    return torch.cat([draws.mean(0, keepdim=True), draws.new_tensor(ends)])


def wordless(times: np.ndarray) -> Documents:
    offsets = np.zeros(len(times) + 1, np.int64)
    return Documents(np.zeros(0, np.int32), offsets, times, np.arange(len(times)))


def trends(
    fitted: Fitted, at: Any = None, by: str | None = None, level: float = 0.9
) -> pd.DataFrame:
    """Table `topic, time, share, lower, upper`, at given times or each day, month or year."""
    if fitted.summary.axis.kind == "none":
        raise InputError("this model was trained without times (data.time), so it has no trends")
    times = fitted.time_grid(at, by)
    share, lower, upper = shares_over_time(fitted, times, level).mT
    axes = {"topic": range(fitted.topics), "time": fitted.summary.axis.show(times)}
    return long_table(axes, share=share, lower=lower, upper=upper)


def shares_over_time(fitted: Fitted, times: np.ndarray, level: float = 0.9) -> Tensor:
    """The mean and the band's ends, (3, times, topics).

    With metadata, each is an average over the metadata of the passages nearest to that time. So it
    says what was written then, and `effects` says what time does with all else held still.
    """
    if not fitted.network.plan.metadata:
        return expected_shares(fitted, wordless(times), level)
    averager, results = Averager(fitted), []
    dated = ~np.isnan(averager.sample.times)
    sample = averager.sample.keep(dated) if dated.any() else averager.sample
    count = min(len(sample), max(FEWEST_IN_WINDOW, int(WINDOW_SHARE * len(sample))))
    for time in times:
        gaps = np.nan_to_num(np.abs(sample.times - time))
        reach = 1.01 * np.partition(gaps, count - 1)[count - 1] + 1e-300
        near = np.flatnonzero(gaps < reach)
        window = replace(sample.take(near), times=np.full(len(near), time))
        results.append(banded(averager.draws(window, 1 - (gaps[near] / reach) ** 2), level))
    return torch.stack(results, 1)


def correlations(fitted: Fitted, at: Any = None) -> pd.DataFrame:
    """Table `time, topic, other, correlation`: of documents' centred logits, under Σ(time)."""
    network, times = fitted.network, fitted.times(at)
    if network.wishart is None:
        raise InputError("this model was trained with model.correlations=false")
    covariance = network.wishart(network.plan.timeline.scaled(times).to(network.device))
    topics = range(fitted.topics)
    axes = {"time": fitted.summary.axis.show(times), "topic": topics, "other": topics}
    return long_table(axes, correlation=centred_correlation(covariance))
