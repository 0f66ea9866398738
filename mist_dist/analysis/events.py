"""What happened, and when."""

import numpy as np
import pandas as pd

from mist_dist.analysis.tables import named
from mist_dist.analysis.topics import leading_at
from mist_dist.analysis.trends import require_times
from mist_dist.model.changes.events import Event, find_events
from mist_dist.model.changes.trend import fit_trend
from mist_dist.training.fitted import Fitted

WORDS = 8


def events(fitted: Fitted, most: int | None = None) -> pd.DataFrame:
    """Table `topic, start, peak, end, share, usual, words, kind, documents`, the largest first.

    The words are the topic's at the peak, or for a fall those just before it.
    """
    require_times(fitted, "events")
    axis = fitted.summary.axis
    trend = fitted.trend or fit_trend(fitted.census, axis.in_years)
    found = pd.DataFrame(find_events(trend)[:most], columns=Event._fields)
    topic, start, peak, end = (
        found[["topic", "start", "peak", "end"]].to_numpy(np.int64, copy=True).T
    )
    told = trend.first[np.where(found["kind"] == "fall", (start - 1).clip(min=0), peak)]
    words = leading_at(fitted, topic, told, WORDS) if len(found) else np.zeros((0, 0), object)
    columns = {
        "topic": fitted.shown.ids[topic],
        "start": axis.show(trend.first[start]),
        "peak": axis.show(trend.times[peak]),
        "end": axis.show(trend.last[end]),
        **{name: found[name].to_numpy(np.float64) for name in ("share", "usual")},
        "words": np.array([", ".join(each) for each in words], str),
        "kind": found["kind"].to_numpy(str),
        "documents": found["documents"].to_numpy(np.float64).round().astype(np.int64),
    }
    return named(fitted, pd.DataFrame(columns))
