"""Bursts and lasting shifts in a trend. A gradual rise or fall is neither."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import logit

from mist_dist.model.changes.trend import Trend

REACH, LEAST_REACH = 0.1, 3  # a share of the periods: the usual level is the median this far around
LEAST_ODDS = np.log(2)  # an event at least doubles or halves the odds of its topic
LEAST_CHANGE = 0.01  # and moves its share by this much, or by a quarter of a mean topic's if less
SURE = 3  # standard deviations
EDGE = 0.25  # of a burst's height, at which it starts and ends
ABRUPT = 0.6  # of a shift, which must come within a fifth of the reach


class Event(NamedTuple):
    """`start`, `peak` and `end` are periods of the trend."""

    topic: int
    kind: str  # burst, rise or fall
    start: int
    peak: int
    end: int
    share: float  # at a burst's peak, or the usual level after a shift
    usual: float  # around a burst, or before a shift
    documents: float = 0  # gained or lost; by a shift, in its first `REACH` only


def find_events(trend: Trend) -> list[Event]:
    """All topics' events, the one that moved most documents first."""
    reach = max(LEAST_REACH, round(REACH * len(trend.times)))
    least, events = min(LEAST_CHANGE, 0.25 / trend.shares.shape[1]), []
    for topic, (shares, spreads) in enumerate(zip(trend.shares.T, trend.spreads.T, strict=True)):
        usual = ndimage.median_filter(shares, 2 * reach + 1, mode="mirror")
        for event in *_bursts(topic, shares, usual), *_shifts(topic, shares, usual, reach):
            low, high = sorted([event.share, event.usual])
            large = high - low >= least and logit(high) - logit(low) >= LEAST_ODDS
            if large and np.sqrt(high) - np.sqrt(low) > SURE * spreads[event.peak]:
                span = slice(event.start, min(event.end + 1, event.start + reach))
                moved = abs(trend.documents[span] @ (shares[span] - event.usual))
                events.append(event._replace(documents=moved))
    return sorted(events, key=lambda event: -event.documents)


def _bursts(topic: int, shares: np.ndarray, usual: np.ndarray) -> Iterator[Event]:
    """Runs of periods well above the usual level, without their low ends."""
    raised = logit(shares) - logit(usual) > LEAST_ODDS / 2
    for (run,) in ndimage.find_objects(ndimage.label(raised)[0]):
        excess = shares[run] - usual[run]
        high, peak = (
            run.start + np.flatnonzero(excess >= EDGE * excess.max()),
            run.start + excess.argmax(),
        )
        yield Event(topic, "burst", high[0], peak, high[-1], shares[peak], usual[peak])


def _shifts(topic: int, shares: np.ndarray, usual: np.ndarray, reach: int) -> Iterator[Event]:
    """Steps in the usual level. A running median removes bursts and keeps steps."""
    places, near = np.arange(len(usual)), max(1, reach // 5)

    def around(steps: int) -> np.ndarray:
        return usual.take([places - steps, places + steps - 1], mode="clip")

    (before, after), sudden = around(reach), np.diff(around(near), axis=0)[0]
    # The largest step within the reach. The ramp breaks the ties that a clean step has.
    size = np.abs(sudden) + 1e-12 * places
    for place in np.flatnonzero(size == ndimage.maximum_filter1d(size, 2 * reach - 1)).tolist():
        change = after[place] - before[place]
        if change == 0 or sudden[place] / change < ABRUPT:
            continue
        # Signed so that it is positive on the new side of halfway.
        beyond, lasting = ((each - before[place]) / change - 0.5 for each in (shares, usual))
        first = max(0, place - 2 * near)
        passed = np.cumulative_sum(
            beyond[first : place + 2 * near].clip(-0.5, 0.5), include_initial=True
        )
        start = min(int(first + passed.argmin()), len(usual) - 1)
        back = np.flatnonzero((lasting < 0) & (places > max(start, place + near)))
        end = int(back[0]) - 1 if len(back) else len(usual) - 1
        peak = start + int(beyond[start : end + 1].argmax())
        yield Event(
            topic, "rise" if change > 0 else "fall", start, peak, end, after[place], before[place]
        )
