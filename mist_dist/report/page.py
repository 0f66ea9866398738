"""Gathering the page's data, and filling in its template."""

import base64
import gzip
from typing import Any

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from mist_dist.analysis.trends import shares_over_time
from mist_dist.report import findings
from mist_dist.report.examples import QUOTED_AT_ONCE, representative
from mist_dist.report.lexicon import lexicon, packed_chances
from mist_dist.report.plots import specs
from mist_dist.report.plots.charts import (
    LEVEL,
    MATRIX_TOPICS,
    OTHER_TOPICS,
    OVERVIEW_TOPICS,
    Charts,
    rounded,
)
from mist_dist.training.fitted import Fitted

MOST_EFFECTS = 20_000  # points in all the plots of metadata together
MOST_SHARES, MOST_TIMES = 100_000, 4000  # times × topics, and times, that a reader can choose


def render(fitted: Fitted, quote: bool = True, title: str | None = None) -> str:
    """Make the report.

    Args:
        fitted: A model's `fitted_`.
        quote: Whether to quote documents, which a model just fitted or a RUN's dataset has.
        title: The corpus's name; by default that of its file, if the RUN tells.

    Returns:
        The text of one HTML file, with plotly inside it.
    """
    charts, corpus = Charts(fitted), title or findings.corpus_name(fitted)
    examples, scored = representative(charts) if quote else ([[]] * fitted.topics, 0)
    events = findings.listed_events(charts)
    has_effects = fitted.network.plan.metadata is not None
    topics = [
        _topic(charts, topic, events, has_effects) | {"examples": examples[topic]}
        for topic in range(fitted.topics)
    ]
    data = {
        "specs": specs.SPECS,
        "theme": specs.THEME,
        "markup": specs.MARKUP,
        "corpus": corpus,
        "topics": topics,
        "first": charts.largest[0],
        "overview": charts.overview(),
        "trend": charts.shares([]),
        "rankings": charts.over_time("usage", charts.rankings.times, []),
        "moments": charts.captions(charts.moments.times),
        "clock": _clock(charts),
        "quoted": QUOTED_AT_ONCE,
        "other_topics": OTHER_TOPICS,
        "lexicon": lexicon(charts),
        "correlations": _correlations(charts),
        "training": list(charts.training().values()),
    }
    clock = fitted.stretches.closed_up(charts.times)
    places = 100 * (clock - clock[0]) / (np.ptp(clock) or 1)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mist_dist.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format}
    return environment.get_template("page.html").render(
        data=data,
        charts=charts,
        summary=fitted.summary,
        words=len(fitted.summary.vocabulary),
        model=fitted.network.plan.model,
        named=bool(fitted.edits.names),
        period=charts.captions(charts.times[[0, -1]]),
        sparklines=[_sparkline(places, shares) for shares in charts.bands[0]],
        events=events[: findings.MOST_EVENTS],
        differences=findings.differences(charts) if has_effects else {},
        pairs=findings.pairs(charts) if charts.correlated else {},
        scored=scored,
        level=f"{LEVEL:.0%}",
        overview_topics=OVERVIEW_TOPICS,
        matrix_topics=MATRIX_TOPICS,
        plotly=base64.b64encode(gzip.compress(get_plotlyjs().encode(), 3, mtime=0)).decode(),
    )


def _topic(
    charts: Charts, topic: int, events: list[findings.Row], has_effects: bool
) -> dict[str, Any]:
    own = [event for event in events if event["topic"] == charts.ids[topic]]
    features = list(charts.effect_bands) if has_effects else []
    most = int(np.clip(MOST_EFFECTS // max(1, len(features) * charts.topics), 2, 24))
    entry = {
        "series": charts.banded(topic, charts.bands[:, topic]),
        "observed": charts.observed(topic),
        "given_name": charts.fitted.edits.names.get(charts.ids[topic]),
        "keywords": charts.keywords[topic],
        "facts": findings.facts(charts, topic),
        "events": own[: findings.EVENTS_OF_A_TOPIC],
        "middle": charts.middle(topic),
        "shares_at_rankings": rounded(charts.shares_at_rankings[topic]),
        "effects": [charts.effects(topic, feature, most) for feature in features],
    }
    if charts.moves:
        entry["changes"] = charts.changes(topic, charts.rankings, charts.change_places(topic))
    if charts.correlated and charts.timed:
        entry["partners"] = charts.partners(topic)
    return entry


def _clock(charts: Charts) -> dict[str, Any] | None:
    """The times that a reader can choose, with the topics' shares at each."""
    if not charts.timed:
        return None
    times = charts.fine_times(
        min(MOST_SHARES // charts.topics, MOST_TIMES if charts.fitted.trend else 100)
    )
    shares = shares_over_time(charts.fitted, times)[0].cpu().numpy()
    return {"captions": charts.captions(times), "shares": packed_chances(shares)}


def _correlations(charts: Charts) -> dict[str, Any] | None:
    if not charts.correlated:
        return None
    captions = charts.captions(charts.correlation_times)
    return {"captions": captions, "charts": charts.correlations(charts.matrices)}


def _sparkline(across: np.ndarray, shares: np.ndarray) -> str:
    """The points of an SVG polygon in a box of 100 × 24."""
    heights = 24 - 23 * shares / shares.max()
    points = (f"{x:.1f},{y:.1f}" for x, y in zip(across, heights, strict=True))
    return " ".join(["0,24", *points, "100,24"])
