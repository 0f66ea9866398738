"""Sharp changes in the use of words: a step function f_w(t) on p(w | topic, t), in every topic.

The topics drift smoothly, so they spread a new word back in time and flatten a burst. Where a
word's counts depart from what the topics expect, f is their ratio between two change points. Only
such words have any steps, and each topic is normalised again under them.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from mist_dist.corpus.ragged import first_of_run, pack, run_starts
from mist_dist.model.changes.arrays import Arrays
from mist_dist.model.changes.census import Periods
from mist_dist.model.changes.segments import piece_starts

CHANGE_MARGIN = 6  # deviance that a change point needs, beyond 2 log(periods)
BIRTH_DEVIANCE = 13  # against even use. A first use is one place to look, so it needs less
# A rise shows in full with this many uses for each cube root of the documents, and in part with
# fewer: 12 in 15,000 documents, and 50 in a million. Else each day's stories would lead the topics.
FULL_RISE = 0.5
PRIOR_COUNT = 1  # added to both counts of a lull, so that it is never silent


@dataclass(frozen=True, eq=False)
class WordFactors(Arrays):
    """Steps, sorted by word and then by time. Before its first step, a word's factor is 1.

    Attributes:
        words, times: (steps,) whose factor changes, and from when.
        logs, spreads: (steps,) log f from then on, and its standard error.
    """

    words: np.ndarray
    times: np.ndarray
    logs: np.ndarray
    spreads: np.ndarray

    @staticmethod
    def of(*parts: np.ndarray) -> WordFactors:
        """From (steps, 4) arrays of the four fields. Of two steps at one time, the later holds."""
        steps = np.concatenate([np.zeros((0, 4)), *parts])
        steps = steps[np.lexsort((steps[:, 1], steps[:, 0]))][::-1]
        words, times, logs, spreads = steps[first_of_run(steps[:, 0]) | first_of_run(steps[:, 1])][
            ::-1
        ].T
        small = logs.astype(np.float32), spreads.astype(np.float32)
        return WordFactors(words.astype(np.int32), times.copy(), *small)

    def continued(
        self, steps: np.ndarray, after: float, unused: np.ndarray, due: np.ndarray
    ) -> WordFactors:
        """These factors up to a time, and then `steps`, which were fitted to later documents.

        The `unused` words occur only in those. Even use would have had each `due` times before.
        """
        start, new = np.nextafter(after, np.inf), unused[2 * due > BIRTH_DEVIANCE]
        own = np.column_stack([self.words, self.times, self.logs, self.spreads])
        silent = np.log(PRIOR_COUNT / (PRIOR_COUNT + due[2 * due > BIRTH_DEVIANCE]))
        births = np.column_stack(np.broadcast_arrays(new, -np.inf, silent, PRIOR_COUNT**-0.5))
        resets = np.column_stack(np.broadcast_arrays(np.append(self.changing, new), start, 0, 0))
        steps = steps[np.argsort(steps[:, 1], kind="stable")]
        steps[:, 1] = steps[:, 1].clip(min=start)
        return WordFactors.of(own[self.times < start], births, resets, steps)

    def without_bursts(self) -> WordFactors:
        """Only the factors below 1: words stay out of times without them, and no day stands out."""
        return replace(self, logs=self.logs.clip(max=0))

    @cached_property
    def changing(self) -> np.ndarray:
        """The ascending ids of the words that have steps."""
        return self.words[run_starts(self.words)]

    def slots(self, times: np.ndarray) -> np.ndarray:
        """For each time, how many of the distinct times of steps have been reached."""
        return np.searchsorted(self._edges, times, "right")

    def at(
        self, words: np.ndarray, times: np.ndarray, values: np.ndarray | None = None
    ) -> np.ndarray:
        """log f, or other `values` of the steps, for words and times that broadcast together."""
        places = np.searchsorted(self._keys, pack(words, self.slots(times)), "right") - 1
        if len(self.words) == 0:
            return np.zeros(places.shape, np.float32)
        own = (places >= 0) & (self.words[places] == words)
        return own * (self.logs if values is None else values)[places]

    def add_to(self, logits: Tensor, words: np.ndarray, times: np.ndarray) -> Tensor:
        """Add log f to (..., words) logits, in place. `times` broadcasts against (...)."""
        before, after = (np.searchsorted(self.changing, words, side) for side in ("left", "right"))
        columns = np.flatnonzero(after > before)
        if len(columns):
            distinct, places = np.unique(times, return_inverse=True)
            logs = self.at(words[columns, None], distinct).T[places.reshape(np.shape(times))]
            logits[..., torch.as_tensor(columns)] += logits.new_tensor(logs)
        return logits

    def surplus(self, chances: np.ndarray, first: int, last: int) -> np.ndarray:
        """Σ_w (f_w - 1) chances_w in the slots from `first` to `last`, (slots, columns).

        `chances` (words, columns) are those of the `changing` words. Only steps are added up.
        """
        increments = self._increments
        start = increments[: first + 1].sum(0)[None] @ chances
        return np.concatenate([start, increments[first + 1 : last + 1] @ chances]).cumsum(0)

    @cached_property
    def _increments(self) -> sparse.csr_array:
        """(slots, changing words): the change in f on entering each slot."""
        first, factors = first_of_run(self.words), np.exp(self.logs.astype(np.float64))
        changes = factors - np.where(first, 1, np.roll(factors, 1))
        places = self.slots(self.times), first.cumsum() - 1
        return sparse.csr_array((changes, places), (len(self._edges) + 1, len(self.changing)))

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.unique(self.times)

    @cached_property
    def _keys(self) -> np.ndarray:
        return pack(self.words, self.slots(self.times))


def fit_steps(
    cells: np.ndarray,
    counts: np.ndarray,
    expected: Tensor,
    dispersion: np.ndarray,
    periods: Periods,
    written: np.ndarray,
) -> np.ndarray:
    """The steps of some words, as (steps, 4) rows for `WordFactors.of`, with words as row numbers.

    Args:
        cells, counts: Ascending flat places in `expected` that have tokens, and how many.
        expected: (words, periods) counts under the smooth topics. Every word has some cell.
        dispersion: (words,) the variance of a count over its mean.
        written: (periods + 1,) the share of all tokens that come before each period.
    """
    size, count = expected.numel(), len(periods)
    # A cell for each period with tokens, and one for each run of periods without.
    edges = np.sort(np.concatenate([cells, cells + 1, np.arange(0, size + 1, count)]))
    edges = edges[first_of_run(edges)]
    words, starts = np.divmod(edges[:-1], count)
    due = np.add.reduceat(expected.flatten().cpu().numpy(), edges[:-1]).astype(np.float64)
    seen = np.zeros(len(due))
    seen[np.searchsorted(edges, cells)] = counts
    firsts = np.flatnonzero(starts == 0)
    totals = np.add.reduceat(seen, firsts) / dispersion
    seen /= dispersion[words]
    scales = totals * dispersion / (np.add.reduceat(due, firsts) + 1e-30)
    due *= (scales / dispersion)[words]  # so that a word's level alone is no change

    # Silence before the first use, or after the last, is judged against even use as well. The
    # topics have already learnt part of it, which would hide the rest.
    lasts = np.append(firsts[1:], len(due)) - 1
    fixed = starts == 0
    for ends, silent, shift in (
        (firsts, written[np.diff(edges)[firsts]], 1),
        (lasts, 1 - written[starts[lasts]], 0),
    ):
        marked = (seen[ends] == 0) & (
            -2 * totals * np.log1p(-silent.clip(max=1 - 1e-9)) > BIRTH_DEVIANCE
        )
        fixed[ends[marked] + shift] = True
        due[ends[marked]] = np.maximum(due[ends], np.sqrt(due[ends] * totals * silent))[marked]

    pieces = piece_starts(seen, due, fixed, 2 * np.log(count) + CHANGE_MARGIN)
    seen, due = (np.add.reduceat(each, pieces) for each in (seen, due))
    # A burst may be expected next to never, so the prior would outweigh what was due in it.
    seen, due = seen + PRIOR_COUNT * (seen < due), due + PRIOR_COUNT * (seen < due) + 1e-9
    kept = np.bincount(words[pieces])[words[pieces]] > 1
    logs, spreads = np.log(seen / due * scales[words[pieces]])[kept], seen[kept] ** -0.5
    shown = (seen[kept] / (FULL_RISE * np.cbrt(periods.documents))).clip(max=1)
    logs = np.where(logs > 0, shown * logs, logs)
    return _timed(words[pieces][kept], starts[pieces][kept], logs, spreads, periods)


def _timed(
    words: np.ndarray, starts: np.ndarray, logs: np.ndarray, spreads: np.ndarray, periods: Periods
) -> np.ndarray:
    """Pieces as steps. At times without documents, the lower of the factors on both sides holds.

    So neither a burst nor a new word reaches a time at which nobody saw it.
    """
    after = np.append(-np.inf, np.nextafter(periods.last, np.inf))
    lower = logs < np.where(starts == 0, 0, np.roll(logs, 1))
    steps = np.column_stack(
        [words, np.where(lower, after[starts], periods.first[starts]), logs, spreads]
    )
    closing = steps[(np.roll(starts, -1) == 0) & (logs > 0)]
    closing[:, 1:] = after[-1], 0, 0
    return np.concatenate([steps, closing])
