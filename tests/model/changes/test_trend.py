"""The smoother against dense GP regression, and the trend's bands against planted shares."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import multivariate_normal

from mist_dist.model.changes import smoother
from mist_dist.model.changes.census import Census, dispersion_of
from mist_dist.model.changes.events import find_events
from mist_dist.model.changes.segments import piece_starts
from mist_dist.model.changes.smoother import Roughness, Series
from mist_dist.model.changes.trend import fit_trend

DAYS = np.arange(2000)


@pytest.mark.parametrize(("wander", "bend"), [(0, 0), (2.0, 0), (0, 30.0), (0.5, 8.0)])
def test_the_smoother_is_dense_gp_regression(wander, bend):
    rng = np.random.default_rng(0)
    x, z, noise = np.sort(rng.random(30)), rng.normal(size=30), rng.uniform(0.1, 2, 30)
    jumps, s = 4.0 * (np.arange(30) == 11), x - x[0]
    early, late = np.minimum.outer(s, s), np.maximum.outer(s, s)
    kernel = smoother.FIRST_VARIANCE + wander * early + bend * early**2 * (3 * late - early) / 6
    kernel += smoother.FIRST_SLOPE_SPAN * bend * np.outer(s, s) + 4 * (early >= s[11])
    gain = kernel @ np.linalg.inv(kernel + np.diag(noise))

    series = Series(x, z[:, None], noise[:, None], jumps[:, None], np.array([0.3]))
    roughness = Roughness(np.array([wander]), np.array([bend]))
    mean, variance, scores = series.smoothed(roughness)
    assert mean[:, 0] == pytest.approx(0.3 + gain @ (z - 0.3))
    assert variance[:, 0] == pytest.approx(np.diag(kernel - gain @ kernel))
    step, without = (
        1.0 * (s >= s[11]),
        np.linalg.inv(kernel - 4 * (early >= s[11]) + np.diag(noise)),
    )
    assert scores[11, 0] == pytest.approx(
        (step @ without @ (z - 0.3)) ** 2 / (step @ without @ step)
    )
    exact = multivariate_normal(np.full(30, 0.3), kernel + np.diag(noise)).logpdf(z)
    assert series.evidence(roughness)[0] == pytest.approx(exact + 15 * np.log(2 * np.pi))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 30), st.sampled_from([0, 1, 5])), min_size=1, max_size=8))
def test_pieces_begin_exactly_where_a_clear_rate_changes(pieces):
    rates = np.repeat([rate for _, rate in pieces], [length for length, _ in pieces])
    fixed = np.arange(len(rates)) % 25 == 0
    starts = piece_starts(100.0 * rates, np.full(len(rates), 70.0), fixed, 20)
    assert starts.tolist() == np.flatnonzero(fixed | (np.diff(rates, prepend=-1) != 0)).tolist()


def trend_of(means, seed, each=5):
    """From `each` documents a day, with Dirichlet shares about those means."""
    rng = np.random.default_rng(seed)
    shares = rng.gamma(1.5 * np.repeat(means, each, 0)) + 1e-30
    shares /= shares.sum(1, keepdims=True)
    counts, times = np.full(len(means), each), DAYS.astype(float)
    sums = shares.reshape(len(means), each, -1).sum(1)
    return fit_trend(Census(times, times, counts, counts, sums, dispersion_of(shares)), False)


def with_first_logit(logits):
    return softmax(np.column_stack([logits - 1, np.zeros((len(DAYS), 4))]), 1)


SHAPES = {
    "flat": with_first_logit(0 * DAYS),
    "waves": softmax(np.sin(DAYS[:, None] / 200 + np.arange(5)), 1),
    "shock": with_first_logit(3.0 * (abs(DAYS - 1200) <= 10)),
    "shift": with_first_logit(1.5 * (DAYS >= 700)),
}


@pytest.mark.parametrize(
    ("shape", "days"),
    [("flat", DAYS), ("waves", DAYS), ("shift", DAYS), ("shock", DAYS), ("shock", DAYS[1185:1216])],
)
def test_bands_cover_about_nine_times_in_ten(shape, days):
    truth, covered = SHAPES[shape][days], []
    for seed in range(20):
        _, lower, upper = trend_of(SHAPES[shape], seed).bands(days, 0.9)
        covered.append((lower <= truth) & (truth <= upper))
    assert 0.84 <= np.mean(covered) <= 0.96
    assert np.mean(covered, (0, 1)).min() >= 0.75


def test_a_shift_is_one_lasting_event_and_gradual_change_is_none():
    trend = trend_of(SHAPES["shift"], 0)
    (event,) = find_events(trend)
    assert (event.topic, event.kind, event.end) == (0, "rise", len(trend.times) - 1)
    assert trend.times[event.start] == pytest.approx(700, abs=10)
    assert (event.usual, event.share) == pytest.approx(SHAPES["shift"][[0, -1], 0], rel=0.1)
    assert find_events(trend_of(with_first_logit(DAYS / 700), 0)) == []


def test_dispersion_is_the_dirichlets_whatever_the_trend():
    rng = np.random.default_rng(0)
    shares = np.array([rng.dirichlet(3 * mean) for mean in np.repeat(SHAPES["waves"], 10, 0)])
    assert dispersion_of(shares) == pytest.approx(1 / (1 + 3), rel=0.06)


def lone_documents(seed, burst=None):
    """The trend of 240 long documents, one in a period, most of which have a few topics."""
    shares = np.random.default_rng(seed).dirichlet(np.full(20, 0.1), 240)
    if burst:
        shares[burst] = 0.2 * shares[burst] + 0.8 * np.eye(20)[0]
    times, ones = np.arange(240.0), np.ones(240)
    census = Census(times, times, ones.astype(int), ones, shares, dispersion_of(shares))
    return fit_trend(census, in_years=False).shares


def test_lone_documents_show_a_burst_and_seldom_a_chance_meeting():
    swings = [np.ptp(lone_documents(seed), axis=0).max() for seed in range(20)]
    assert sum(swing > 0.02 for swing in swings) <= 2
    shown = lone_documents(0, slice(100, 105))[:, 0]
    assert shown[102] > 0.3 > 0.1 > shown[[90, 115]].max()
