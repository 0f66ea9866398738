"""Each topic's share over time: as sharp as the census supports, and smooth where it does not.

The square root of a topic's share is a GP with jumps (see `smoother`). It is seen through the mean
share of each period's documents, which has the quasi-binomial variance φ m (1 - m) / documents. On
that scale the noise hardly depends on the share, so a birth from nothing is judged as any jump is.

1. Change points propose the jumps: against a moving average, and against a flat line.
2. Each topic gets the roughness, from flat to ragged, and the proposals with the best evidence.
3. Jumps that the GP does not need are dropped.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import softmax

from mist_dist.model.changes.arrays import Arrays
from mist_dist.model.changes.census import Census, Periods
from mist_dist.model.changes.order import moves
from mist_dist.model.changes.segments import piece_starts
from mist_dist.model.changes.smoother import Roughness, Series
from mist_dist.model.edits import Shown

# Flat, then smooth, then ragged. The variances are over the whole span.
BENDS, WANDERS = 10.0 ** np.arange(-4, 4.1, 0.8), 10.0 ** np.arange(-3.5, 1.1, 0.75)
CHOICES = Roughness(np.r_[0, 0 * BENDS, WANDERS], np.r_[0, BENDS, 0 * WANDERS])
PILOT_WINDOW = 0.05  # of the periods, in the moving average
JUMP_MARGIN = 4  # deviance that a proposed jump needs, beyond 2 log(periods × topics)
NEEDED_JUMP = 12  # the squared z-score below which the GP does without one
JUMP_VARIANCE = 0.1  # a jump from 1% to 20% is no surprise
ROUNDS = 3  # of reweighting; the last keeps the roughness
LEAST_SHARE = 1e-6
DAYS_APART = 4 / 365  # in years: periods closer than this may be single batches
BATCHED = 2  # the design effect from which documents are taken to come in batches
WINDOW_DOCUMENTS = 60  # independent documents' worth, over which batches are then averaged
FEW_DOCUMENTS, SHUFFLED_PERIODS = 16, range(30, 600)  # where `order` must confirm a trend
UNSEEN_REACH = 0.2  # of the span: this far from all documents, half of what is known is lost
UNSEEN_CHANGE = 0.1  # of √share, by which even a flat topic may have moved far from them


@dataclass(frozen=True, eq=False)
class Trend(Arrays):
    """The posterior at the middle of each period.

    Attributes:
        times, first, last: (periods,) those middles, and the periods' ends.
        documents: (periods,) how many each has.
        span: () the time from the first to the last, with long gaps closed up.
        shares, spreads: (periods, topics) the mean share, and the standard deviation of its root.
    """

    times: np.ndarray
    first: np.ndarray
    last: np.ndarray
    documents: np.ndarray
    span: np.ndarray
    shares: np.ndarray
    spreads: np.ndarray

    def of_shown(self, shown: Shown) -> Trend:
        """A share has the variance 4 · share · spread², and those of merged topics add up."""
        totals = shown.totals(self.shares)
        variances = shown.totals(self.shares * self.spreads**2) / totals / totals.sum(1)[:, None]
        return replace(self, shares=shown.shares(self.shares), spreads=np.sqrt(variances))

    def bands(self, times: np.ndarray, level: float) -> np.ndarray:
        """The share and the ends of its band, (3, times, topics).

        Between two periods the band widens by their difference, since a jump may lie anywhere.
        Away from all documents, the root gains up to the variance that it has over time.
        """
        places = np.interp(times, self.times, np.arange(len(self.times)))
        left, right, later = np.floor(places).astype(int), np.ceil(places).astype(int), places % 1
        before, after, later = self.shares[left], self.shares[right], later[:, None]
        shares = before + later * (after - before)
        spreads = self.spreads[left] + later * (self.spreads[right] - self.spreads[left])
        away = np.minimum(abs(times - self.times[left]), abs(times - self.times[right]))
        unseen = (away**2 / (away**2 + (UNSEEN_REACH * (self.span or 1)) ** 2))[:, None]
        unseen = unseen * (np.sqrt(self.shares).var(0) + UNSEEN_CHANGE**2 * self.shares.mean(0))
        z, roots, ends = (
            NormalDist().inv_cdf((1 + level) / 2),
            np.sqrt(shares),
            np.sqrt([before, after]),
        )
        between = z * np.sqrt(later * (1 - later)) * np.ptp(ends, axis=0)
        below, above = (
            np.hypot(z * np.sqrt(spreads**2 + unseen), np.minimum(between, room))
            for room in (roots - ends.min(0), ends.max(0) - roots)
        )
        lower, upper = (roots - below).clip(min=0) ** 2, (roots + above).clip(max=1) ** 2
        return np.stack([shares, lower, upper])


def fit_trend(census: Census, in_years: bool) -> Trend:
    """`in_years` says that the times are dates, or numbers that stand for years."""
    periods = Periods.of(census)
    read = periods.total(census.read)
    facts = periods.middles, periods.first, periods.last, periods.total(census.documents)
    times, first, last, documents, sums = (
        each[read > 0] for each in (*facts, periods.total(census.sums))
    )
    read, clock = read[read > 0, None], periods.stretches.closed_up(times)
    dispersion = census.dispersion
    if in_years and len(times) > 2 and np.median(np.diff(times)) < DAYS_APART:
        sums, read = _unbatched(sums, read, dispersion)

    shares, variance = _smoothed((clock - clock[0]) / (np.ptp(clock) or 1), sums, read, dispersion)
    if np.median(documents) <= FEW_DOCUMENTS and len(times) in SHUFFLED_PERIODS:
        shares = np.where(moves(sums, read), shares, sums.sum(0) / read.sum()).clip(LEAST_SHARE)
    shares /= shares.sum(1, keepdims=True)
    small = shares.astype(np.float32), np.sqrt(variance).astype(np.float32)
    return Trend(times, first, last, documents, np.ptp(clock), *small)


def _smoothed(
    x: np.ndarray, sums: np.ndarray, read: np.ndarray, dispersion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The shares and their roots' variances, (periods, topics), by iteratively reweighted GPs."""
    width = 2 * max(2, round(PILOT_WINDOW * len(x) / 2)) + 1
    near, weight = (uniform_filter1d(uniform_filter1d(v, width, 0), width, 0) for v in (sums, read))
    overall = sums.sum(0) / read.sum()
    shares, sudden = _pieces(sums, read, (near / weight).clip(LEAST_SHARE), dispersion)
    proposals = np.stack([sudden, sudden | _pieces(sums, read, overall, dispersion)[1]], 1)
    for number in range(ROUNDS):
        roots = np.sqrt(shares)
        z = roots + (sums / read - shares) / (2 * roots)
        noise = dispersion * (1 - shares).clip(min=0.02) / (4 * read)
        # What one topic gains at a jump the others lose, although each may lose too little to
        # show it. So all may jump there, by about their part of it.
        steps = np.abs(np.diff(shares, axis=0, prepend=shares[:1]))
        crowding = overall * (steps * proposals[:, 0]).max(1, keepdims=True) ** 2
        variances = JUMP_VARIANCE * proposals + crowding[:, None]
        series = Series(x, z, noise, variances, np.sqrt(overall))
        if number < ROUNDS - 1:
            roughness, chosen = _likeliest(series, proposals.sum(0) * np.log(len(x)))
        jumps, variances = (
            each[:, chosen, np.arange(len(chosen))] for each in (proposals, variances)
        )
        mean, variance, scores = replace(series, jumps=variances).smoothed(roughness)
        proposals, chosen = (jumps & (scores > NEEDED_JUMP))[:, None], 0 * chosen
        # z is linear in the share, so this is the exact step wherever the change is even.
        shares = (roots * (2 * mean - roots)).clip(shares / 10, 1).clip(LEAST_SHARE)
    return shares, variance


def _pieces(
    sums: np.ndarray, read: np.ndarray, usual: np.ndarray, dispersion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `usual` shares, corrected between their change points, and a mask of those."""
    # Shares have heavier tails than counts of the same variance: up to twice, as a gamma's.
    tails = 2 * dispersion / (1 + dispersion)
    observed, expected = ((each / tails).T.ravel() for each in (sums, usual * read))
    firsts = np.arange(sums.size) % len(sums) == 0
    starts = piece_starts(observed, expected, firsts, 2 * np.log(sums.size) + JUMP_MARGIN)
    ratios = np.add.reduceat(observed, starts) / (np.add.reduceat(expected, starts) + 1e-12)
    jumps = np.zeros(sums.size, bool)
    jumps[starts] = ~firsts[starts]
    ratios = np.repeat(ratios, np.diff(starts, append=sums.size)).reshape(sums.T.shape).T
    return (usual * ratios).clip(LEAST_SHARE, 1), jumps.reshape(sums.T.shape).T


def _likeliest(series: Series, costs: np.ndarray) -> tuple[Roughness, np.ndarray]:
    """Each topic's roughness, and its choice among proposals with those (proposals, topics) costs.

    Topics share a prior on being flat, fitted by EM. So where none moves, chance moves none.
    """
    start = np.broadcast_to(series.start, costs.shape)
    choices = Roughness(*(each[:, None, None] for each in CHOICES))
    by_proposal = replace(series, start=start).evidence(choices) - costs
    evidence = by_proposal.max(1)
    moving, flat = np.full(len(evidence) - 1, 1 / (len(evidence) - 1)), 0.5
    for _ in range(20):
        chances = softmax(evidence + np.log(np.r_[flat, (1 - flat) * moving])[:, None], 0)
        flat = (chances[0].sum() + 0.5) / (chances.shape[1] + 1)
    best = np.where(chances[0] > 0.5, 0, 1 + evidence[1:].argmax(0))
    chosen = by_proposal.argmax(1)[best, np.arange(len(best))]
    return Roughness(CHOICES.wander[best], CHOICES.bend[best]), chosen


def _unbatched(
    sums: np.ndarray, read: np.ndarray, dispersion: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Where like documents are published in batches, spread each over the days around it.

    A batch's day says little about the next day's, so a trend through single days would be a comb.
    Batches show as neighbouring periods that differ, in most topics, far more than documents do.
    """
    both, share = sums[:-1] + sums[1:], read[:-1] / (read[:-1] + read[1:])
    squares = (sums[:-1] - share * both) ** 2 / (share * (1 - share))
    design_effect = np.median(squares.sum(0) / (both.sum(0) + 1e-12) / dispersion)
    width = 2 * int(WINDOW_DOCUMENTS * design_effect / read.mean() / 2) + 1
    if design_effect < BATCHED or width == 1:
        return sums, read
    return tuple(uniform_filter1d(each, width, 0).clip(min=0) for each in (sums, read))
