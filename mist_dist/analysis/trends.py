"""How much is written about each topic, and which topics go together, over time."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mist_dist.analysis.groups.averages import Averager
from mist_dist.analysis.groups.rare import RareEffects, rare_effects, with_rare
from mist_dist.analysis.groups.values import group_models
from mist_dist.analysis.tables import banded, long_table, named
from mist_dist.corpus.documents import Documents
from mist_dist.errors import InputError, require
from mist_dist.gp.wishart import centred_correlation
from mist_dist.model.changes.events import find_events
from mist_dist.model.noise import normal
from mist_dist.streams import repeatable
from mist_dist.training.fitted import Fitted

DRAWS = 400
WINDOW_SHARE, FEWEST_IN_WINDOW = 0.02, 100  # of the sample's passages, around a time


def share_draws(fitted: Fitted, documents: Documents, rare: list[RareEffects]) -> Tensor:
    """Posterior draws of the expected shares of documents, from their times and metadata alone.

    (DRAWS, documents, topics). The draws are fixed, so that answers can be repeated.
    """
    prevalence, rng = fitted.network.prevalence, repeatable()
    expected, variance = with_rare(rare, documents, prevalence(documents))
    logits = prevalence.draw(expected, rng, DRAWS)
    return fitted.shown.shares(
        logits.addcmul_(normal(rng, logits[:, :1]), variance.sqrt()).softmax(2)
    )


def expected_shares(
    fitted: Fitted, documents: Documents, level: float = 0.9, copies: int = 1
) -> Tensor:
    """The mean and the credible band's ends, (3, documents / copies, topics).

    Each run of `copies` documents stands for one, of which they are equally likely versions.
    """
    if fitted.trend and not fitted.network.plan.metadata:
        times = np.nan_to_num(documents.times, nan=fitted.quantile_times(0.5)[0])
        bands = shares_over_time(fitted, times, level).unflatten(1, (-1, copies))
        ends = bands[0].mean(1), bands[1].amin(1), bands[2].amax(1)
        return torch.stack(ends)
    size, results = copies * max(1, 2**22 // (DRAWS * fitted.trained.topics * copies)), []
    rare = rare_effects(fitted)
    for part in np.split(np.arange(len(documents)), range(size, len(documents), size)):
        draws = share_draws(fitted, documents.take(part), rare).unflatten(1, (-1, copies))
        results.append(banded(draws.transpose(1, 2).flatten(0, 1), level))
    return torch.cat(results, 1)


def trends(
    fitted: Fitted,
    at: Any = None,
    by: str | None = None,
    level: float = 0.9,
    per: str | None = None,
) -> pd.DataFrame:
    """Table `topic, time, share, lower, upper` at some times, or with more columns by period.

    `per` a feature, each of its values has its own rows, under `value`.
    """
    require_times(fitted, "trends")
    if by is None or at is not None:
        when = trend_grid(fitted) if at is None else fitted.times(at)
    else:
        when = calendar_periods(fitted, by)
    if per is None:
        return named(fitted, _trends(fitted, when, level))
    tables = {value: _trends(own, when, level) for value, own in group_models(fitted, per).items()}
    return named(fitted, pd.concat(tables, names=["value"]).reset_index(0).reset_index(drop=True))


def _trends(fitted: Fitted, when: np.ndarray, level: float) -> pd.DataFrame:
    """At some times, or in the periods (2, periods) of `calendar_periods`."""
    if when.ndim == 1:
        times, bands, counted = when, shares_over_time(fitted, when, level).cpu().numpy(), {}
    else:
        starts, stops = when
        documents, observed = fitted.census.between(starts, stops)
        times, bands = _by_period(fitted, starts, stops, level)
        # The GP's rows end with the last time, and that row opens no period.
        added = 0, len(times) - len(starts)
        counted = {
            "observed": np.pad(observed, (added, (0, 0)), constant_values=np.nan).T,
            "documents": np.tile(np.pad(documents, added).round().astype(np.int64), fitted.topics),
        }
    axes = {"topic": fitted.shown.ids, "time": fitted.summary.axis.show(times)}
    return long_table(axes, share=bands[0].T, lower=bands[1].T, upper=bands[2].T, **counted)


def require_times(fitted: Fitted, answer: str) -> None:
    if fitted.summary.axis.kind == "none":
        raise InputError(f"this model was trained without times (data.time), so it has no {answer}")


def trend_grid(fitted: Fitted, points: int = 100) -> np.ndarray:
    """Evenly spaced times, and those that show the shapes of the largest events between them."""
    grid, trend = fitted.time_grid(points=points), fitted.trend
    if trend is None:
        return grid
    events = find_events(trend)[: points // 2]
    places = [at for e in events for at in (e.start - 1, e.start, e.peak, e.end, e.end + 1)]
    return fitted.rounded(np.append(grid, trend.times.take(np.array(places, int), mode="clip")))


def calendar_periods(fitted: Fitted, by: str) -> np.ndarray:
    """The starts and the stops, (2, periods), of those that meet the corpus's stretches."""
    edges = [fitted.summary.axis.period_edges(a, b, by) for a, b in fitted.stretches.pairs]
    return np.unique(np.concatenate([[each[:-1], each[1:]] for each in edges], 1), axis=1)


def _by_period(
    fitted: Fitted, starts: np.ndarray, stops: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' times, and the bands (3, rows, topics): means over each period's documents."""
    if fitted.trend is None:  # the GP is smooth, so a period's start stands for it
        first, last = fitted.rounded(np.array(fitted.stretches.ends))[[0, -1]]
        times = np.unique(np.append(starts.clip(min=first), last))
        return times, shares_over_time(fitted, times, level).cpu().numpy()
    census = fitted.census
    middles = np.nan_to_num(census.first / 2 + census.last / 2, posinf=starts[-1])
    at_rows, at_starts = (
        shares_over_time(fitted, t, level).cpu().numpy() for t in (middles, starts)
    )
    weighted = at_rows.swapaxes(0, 1) * census.documents[:, None, None]
    sums = census.total(weighted, starts, stops)
    documents = census.total(census.documents, starts, stops)[:, None]
    return starts, np.where(documents > 0, sums.swapaxes(0, 1) / documents.clip(min=1), at_starts)


def shares_over_time(fitted: Fitted, times: np.ndarray, level: float = 0.9) -> Tensor:
    """The mean and the band's ends, (3, times, topics).

    They come from the census if there is one, and else from the GP that training uses. Then, with
    metadata, each is an average over the metadata of the passages nearest to that time. So it
    says what was written then, and `effects` says what time does with all else held still.
    """
    if fitted.trend:
        require(0 < level < 1, "level", "between 0 and 1", level)
        return torch.from_numpy(fitted.trend.bands(times, level)).float().to(fitted.network.device)
    if not fitted.network.plan.metadata:
        return expected_shares(fitted, Documents.wordless(times), level)
    averager, results = Averager(fitted), []
    dated = ~np.isnan(averager.sample.times)
    sample = averager.sample.keep(dated) if dated.any() else averager.sample
    count = min(len(sample), max(FEWEST_IN_WINDOW, int(WINDOW_SHARE * len(sample))))
    for time in times:
        gaps = np.nan_to_num(np.abs(sample.times - time))
        reach = 1.01 * np.partition(gaps, count - 1)[count - 1] + 1e-300
        near = np.flatnonzero(gaps < reach)
        window = replace(sample.take(near), times=np.full(len(near), time))
        draws = averager.draws(window, 1 - (gaps[near] / reach) ** 2)
        results.append(banded(fitted.shown.shares(draws), level))
    return torch.stack(results, 1)


def correlations(fitted: Fitted, at: Any = None) -> pd.DataFrame:
    """Table `time, topic, other, correlation`: of documents' centred logits, under Σ(time)."""
    network, times = fitted.network, fitted.times(at)
    if network.wishart is None:
        raise InputError("this model was trained with model.correlations=false")
    covariance = network.wishart(network.plan.timeline.scaled(times).to(network.device))
    topics = fitted.shown.ids
    if fitted.edits.homes:  # a merged topic's logit moves as the mean of its members' does
        sizes = fitted.shown.members * fitted.trained.census.sizes[:, None]
        means = covariance.new_tensor(sizes / sizes.sum(0))
        covariance = means.T @ covariance @ means
    axes = {"time": fitted.summary.axis.show(times), "topic": topics, "other": topics}
    return named(fitted, long_table(axes, correlation=centred_correlation(covariance)))
