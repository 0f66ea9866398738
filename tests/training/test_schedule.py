"""When a run without `train.epochs` stops, and how its rate falls."""

import numpy as np
import pytest
from planted import trending_corpus

from mist_dist import Mist
from mist_dist.training.schedule import Schedule


def run(steps_per_epoch, perplexity_at, epochs=None):
    """The rate of every step of a run whose held-out perplexity follows that curve."""
    schedule, rates = Schedule.of(steps_per_epoch, epochs), []
    while len(rates) != schedule.end:
        rates.append(schedule.rate(len(rates)))
        if schedule.check_due(len(rates)):
            schedule.record(len(rates), perplexity_at(len(rates)))
    return np.array(rates)


def gaining(share):
    """A curve that falls by that share whenever the steps double."""
    return lambda step: 1000 * (1 - share) ** np.log2(step)


@pytest.mark.parametrize(
    ("steps_per_epoch", "curve", "least", "most"),
    [
        (25, gaining(0), 75, 90),  # never before 75 steps
        (80, gaining(0), 160, 180),  # nor before two short epochs
        (1000, gaining(0), 1000, 1125),  # nor before every passage has been read
        (1000, gaining(0.01), 1000, 1125),  # a gain of 1% is not worth twice the steps
        (1000, gaining(0.02), 1500, 1700),  # 2% is, for an epoch and a half
        (1000, lambda step: gaining(0.05)(min(step, 900)), 1400, 2100),
    ],
)
def test_the_rate_falls_once_perplexity_levels_off(steps_per_epoch, curve, least, most):
    rates = run(steps_per_epoch, curve)
    peak = len(rates) // 2
    assert least <= peak <= most
    assert (rates[2:peak] == 1).all()
    assert rates[peak:] == pytest.approx(np.linspace(1, 0, peak, endpoint=False))


def test_given_epochs_decide_whatever_the_perplexity_does():
    assert len(run(100, gaining(0.5), 1.5)) == len(run(100, gaining(0), 1.5)) == 150


def test_a_default_run_stops_by_itself_near_the_perplexity_of_a_long_one():
    corpus = trending_corpus(1000, length=20)
    default, longer = (Mist(4, epochs=epochs).fit(*corpus).history_ for epochs in (None, 30))
    assert 150 <= default.step.iloc[-1] <= 180
    assert default.perplexity.iloc[-1] < 1.01 * longer.perplexity.iloc[-1]
