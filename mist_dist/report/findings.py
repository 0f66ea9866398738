"""What the page says in words and tables: peaks, events, differing topics and close pairs."""

import os
from typing import Any

import numpy as np
import pandas as pd

from mist_dist import storage
from mist_dist.analysis.events import events
from mist_dist.report.plots.charts import Charts
from mist_dist.storage.ownership import is_mark
from mist_dist.training.fitted import Fitted

MOST_EVENTS, EVENTS_OF_A_TOPIC, LISTED = 15, 3, 8
PERIOD_NAMES = {
    "year": "in {:.4}",
    "quarter": "in the quarter around {:.7}",
    "month": "in {:.7}",
    "week": "in the week around {:.10}",
    "day": "on {:.10}",
    None: "around {}",
}
type Row = dict[str, Any]


def corpus_name(fitted: Fitted) -> str | None:
    """The last part of the path that the RUN was trained on."""
    if fitted.run is None or not is_mark(fitted.run.url, "run.json"):
        return None
    corpus = storage.read_json(fitted.run.record)["corpus"]
    return os.path.basename(corpus.partition("?")[0].rstrip("/"))


def listed_events(charts: Charts) -> list[Row]:
    """The largest first, with times as captions."""
    if not charts.timed:
        return []
    rows = events(charts.fitted, max(MOST_EVENTS, min(EVENTS_OF_A_TOPIC * charts.topics, 100)))
    for name in "start", "peak", "end":
        rows[name] = charts.captions(charts.axis.parse(rows[name])) if len(rows) else []
    return rows.to_dict("records")


def facts(charts: Charts, topic: int) -> str:
    """Its size, its life, and the period whose own documents gave it most."""
    lives = charts.lives
    text = f"{charts.sizes[topic]:.1%} of the {lives.unit}."
    if not charts.timed:
        return text
    middles, documents, observed = charts.counted
    shares = observed[:, topic] * (documents >= np.median(documents) / 4)  # a few are chance
    best = int(shares.argmax())
    when = PERIOD_NAMES[charts.period].format(*charts.captions(middles[[best]]))
    text += f" Its highest observed share is {shares[best]:.1%}, {when}."
    if not lives.lifelong(topic):
        text += " Alive from {} to {}.".format(*charts.captions(lives.spans[topic]))
    return text


def differences(charts: Charts) -> dict[str, list[Row]]:
    """For each feature, the topics whose highest and lowest values lie most surely apart."""
    found = {}
    for feature, (values, (share, lower, upper)) in charts.effect_bands.items():
        high, low, topics = lower.argmax(0), upper.argmin(0), np.arange(charts.topics)
        gaps = lower[high, topics] - upper[low, topics]
        found[feature] = [
            {"topic": k, "ends": [(values[at[k]], share[at[k], k]) for at in (high, low)]}
            for k in np.argsort(-gaps)[: min(LISTED, (gaps > 0).sum())].tolist()
        ]
    return found


def pairs(charts: Charts) -> dict[str, list[Row]]:
    """The most correlated pairs of topics, and those that changed most while both were alive."""
    times, (one, other) = charts.correlation_times, np.triu_indices(charts.topics, 1)
    curves = charts.matrices[:, one, other]
    alive = np.array([np.interp(times, charts.times, each) for each in charts.bands[0]]).T
    weights = np.minimum(alive[:, one], alive[:, other]) * charts.fitted.volume(times)[:, None]
    written = (weights + 1e-12).cumsum(0)
    early, late = ((written < level * written[-1]).sum(0) for level in (0.1, 0.9))
    each, captions = np.arange(len(one)), np.array(charts.captions(times))
    table = pd.DataFrame(
        {"one": one, "other": other, "from": captions[early], "to": captions[late]}
    )
    table["mean"] = np.average(curves, 0, weights + 1e-12)
    table["early"], table["late"] = curves[early, each], curves[late, each]
    table["change"] = (table["late"] - table["early"]).abs()
    return {key: table.nlargest(LISTED, key).to_dict("records") for key in ("mean", "change")}
