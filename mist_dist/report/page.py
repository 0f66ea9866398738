"""Gathering the page's data, and filling in its template."""

import base64
import gzip
from collections import defaultdict
from typing import Any

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from mist_dist.analysis.events import events
from mist_dist.report.examples import representative
from mist_dist.report.lexicon import lexicon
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

MOST_EVENTS = 15
MOST_EFFECTS = 20_000  # points in all the plots of metadata together


def render(fitted: Fitted, quote: bool = True) -> str:
    """Make the report.

    Args:
        fitted: A model's `fitted_`.
        quote: Whether to quote documents, which a model just fitted or a RUN's dataset has.

    Returns:
        The text of one HTML file, with plotly inside it.
    """
    charts = Charts(fitted)
    examples, scored = representative(charts) if quote else ([[]] * fitted.topics, 0)
    effects = _effects(charts)
    topics = [
        _topic(charts, topic) | {"examples": examples[topic], "effects": effects[topic]}
        for topic in range(fitted.topics)
    ]
    data = {
        "specs": specs.SPECS,
        "theme": specs.THEME,
        "markup": specs.MARKUP,
        "topics": topics,
        "first": charts.largest[0],
        "overview": charts.overview(),
        "trend": charts.shares([]),
        "rankings": charts.over_time("usage", charts.rankings.times, []),
        "captions": charts.captions(charts.rankings.times),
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
    environment.filters["count"] = "{:,}".format
    return environment.get_template("page.html").render(
        data=data,
        charts=charts,
        summary=fitted.summary,
        words=len(fitted.summary.vocabulary),
        model=fitted.network.plan.model,
        period=charts.captions(charts.times[[0, -1]]),
        sparklines=[_sparkline(places, shares) for shares in charts.bands[0]],
        events=_events(charts),
        scored=scored,
        level=f"{LEVEL:.0%}",
        overview_topics=OVERVIEW_TOPICS,
        matrix_topics=MATRIX_TOPICS,
        plotly=base64.b64encode(gzip.compress(get_plotlyjs().encode(), 3, mtime=0)).decode(),
    )


def _topic(charts: Charts, topic: int) -> dict[str, Any]:
    lives = charts.lives
    shares, facts = lives.shares[:, topic], f"{charts.sizes[topic]:.1%} of the {lives.unit}"
    if charts.timed:
        (when,) = charts.captions(lives.times[[shares.argmax()]])
        facts += f", at its highest ({shares.max():.1%}) around {when}"
        if not lives.lifelong(topic):
            facts += ". Alive from {} to {}".format(*charts.captions(lives.spans[topic]))
    entry = {
        "series": charts.banded(topic, charts.bands[:, topic]),
        "observed": charts.observed(topic),
        "keywords": charts.keywords[topic],
        "facts": facts,
        "middle": int(charts.life(topic)[1]),
        "shares_at_rankings": rounded(charts.shares_at_rankings[topic]),
    }
    if charts.moves:
        entry["changes"] = charts.changes(topic, charts.rankings, charts.change_places(topic))
    if charts.correlated and charts.timed:
        entry["partners"] = charts.partners(topic)
    return entry


def _events(charts: Charts) -> list[dict[str, Any]]:
    if not charts.timed:
        return []
    rows = events(charts.fitted, MOST_EVENTS)
    for name in "start", "peak", "end":
        rows[name] = charts.captions(charts.axis.parse(rows[name])) if len(rows) else []
    return rows.to_dict("records")


def _correlations(charts: Charts) -> dict[str, Any] | None:
    if not charts.correlated:
        return None
    captions = charts.captions(charts.correlation_times)
    return {"captions": captions, "charts": charts.correlations(charts.matrices)}


def _effects(charts: Charts) -> dict[int, list[specs.Chart]]:
    effects: dict[int, list[specs.Chart]] = defaultdict(list)
    if charts.fitted.network.plan.metadata is not None:
        groups = charts.effect_table.groupby(["topic", "feature"], sort=False)
        most = int(np.clip(MOST_EFFECTS // max(1, len(groups)), 2, 24))
        for (topic, feature), rows in groups:
            effects[topic].append(charts.effects(int(topic), rows, most) | {"feature": feature})
    return effects


def _sparkline(across: np.ndarray, shares: np.ndarray) -> str:
    """The points of an SVG polygon in a box of 100 × 24."""
    heights = 24 - 23 * shares / shares.max()
    points = (f"{x:.1f},{y:.1f}" for x, y in zip(across, heights, strict=True))
    return " ".join(["0,24", *points, "100,24"])
