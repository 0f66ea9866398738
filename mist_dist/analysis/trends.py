"""How much is written about each topic, and which topics go together, over time."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mist_dist.analysis.fitted import Fitted
from mist_dist.analysis.tables import long_table
from mist_dist.corpus.documents import Documents
from mist_dist.errors import InputError, require
from mist_dist.gp.wishart import centred_correlation

DRAWS = 400


def share_draws(fitted: Fitted, documents: Documents) -> Tensor:
    """Posterior draws of the expected shares of documents, from their times and metadata alone.

    (DRAWS, documents, topics). The draws are fixed, so that answers can be repeated.
    """
    prevalence = fitted.network.prevalence
    expected = prevalence(documents)
    return prevalence.draw(expected, np.random.default_rng(0), DRAWS).softmax(2)[:, expected.sites]


def expected_shares(fitted: Fitted, documents: Documents, level: float = 0.9) -> Tensor:
    """The mean and the credible band's ends, (3, documents, topics)."""
    size = max(1, 2**22 // (DRAWS * fitted.topics))
    parts = np.split(np.arange(len(documents)), range(size, len(documents), size))
    return torch.cat([banded(share_draws(fitted, documents.take(p)), level) for p in parts], 1)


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
    times = fitted.time_grid(at, by)
    share, lower, upper = expected_shares(fitted, wordless(times), level).mT
    axes = {"topic": range(fitted.topics), "time": fitted.summary.axis.show(times)}
    return long_table(axes, share=share, lower=lower, upper=upper)


def correlations(fitted: Fitted, at: Any = None) -> pd.DataFrame:
    """Table `time, topic, other, correlation`: of documents' centred logits, under Σ(time)."""
    network, times = fitted.network, fitted.times(at)
    if network.wishart is None:
        raise InputError("this model was trained with model.correlations=false")
    covariance = network.wishart(network.plan.timeline.scaled(times).to(network.device))
    topics = range(fitted.topics)
    axes = {"time": fitted.summary.axis.show(times), "topic": topics, "other": topics}
    return long_table(axes, correlation=centred_correlation(covariance))
