"""Corpora with planted shocks, shifts, births and deaths, over twenty years of days."""

import numpy as np
import pandas as pd
from planted import STRENGTH, Planted

FIRST_DAY, DAY, DAYS = np.datetime64("2000-01-01"), np.timedelta64(1, "D"), 7305
SHOCK = np.datetime64("2011-03-07"), np.datetime64("2011-03-28")  # three weeks


def dated_corpus(mean_shares, count, seed, length=30, planted=None):
    """`mean_shares` maps days to (days, topics) weights. A topic of weight 0 is absent."""
    rng = np.random.default_rng(seed)
    days = FIRST_DAY + DAY * rng.integers(DAYS, size=count)
    means = normalised(mean_shares(days))
    shares = normalised(rng.gamma(STRENGTH * means) + 1e-30 * means)
    planted = planted or Planted(means.shape[1], leak=0)
    return planted.documents(shares, rng, length), days


def normalised(weights):
    return weights / weights.sum(1, keepdims=True)


def flat(days):
    return np.tile([4.0, 3, 2, 1], (len(days), 1))


def shock(days, usual=0.01):
    """A fifth theme, which fills half of three weeks."""
    share = np.where((SHOCK[0] <= days) & (days < SHOCK[1]), 0.5, usual)
    return np.column_stack([np.outer(1 - share, [0.25] * 4), share])


def relay(days):
    """Subjects 0 and 1 die, 2 and 3 are born as they do, and 4 and 5 last."""
    years = pd.DatetimeIndex(days).year.to_numpy()
    alive = years < 2008, years < 2013, years >= 2008, years >= 2013, years > 0, years > 0
    return np.column_stack(alive).astype(float)


def topic_of(model, planted_topic):
    return int(model.word_trajectory(f"t{planted_topic}_0").topic[0])


def share_at(model, topic, *days):
    return model.trends(at=np.array(days)).query("topic == @topic").reset_index()
