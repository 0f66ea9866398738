"""The topics as text, for a terminal."""

from datetime import date

import numpy as np

from mist_dist.analysis.topics import READABLE, leading_along
from mist_dist.analysis.trends import shares_over_time
from mist_dist.corpus.values.escaping import printable
from mist_dist.training.fitted import Fitted

BARS = np.array(list("▁▂▃▄▅▆▇█"))
BAR_COUNT = 24


def describe(fitted: Fitted) -> str:
    """Each topic's share over time, and its words early and late in the period when it lives."""
    axis, grid = fitted.summary.axis, fitted.time_grid(points=BAR_COUNT)
    around = np.arange(len(grid))[:, None] + np.linspace(-0.4, 0.4, 5)  # a bar shows a period
    fine = np.interp(around.ravel(), np.arange(len(grid)), grid)
    shares = shares_over_time(fitted, fine)[0].T.unflatten(1, around.shape).mean(2).cpu().numpy()
    volume = fitted.volume(grid)

    times, written = (
        _short(axis.show(grid)),
        (shares * volume).cumsum(1) / (shares @ volume)[:, None],
    )
    places = np.array([(written < level).sum(1) for level in (0.1, 0.9)]) * fitted.moves
    directions = fitted.network.topic_directions(grid)[places, np.arange(fitted.topics)]
    ids = leading_along(fitted, directions, top=9, relevance=READABLE)[0]
    words = fitted.summary.vocabulary.words.take(ids.ravel()).to_numpy(False).reshape(ids.shape)
    lines = []
    if len(grid) > 1:
        lines += [f"Bars show each topic's share from {times[0]} to {times[-1]}.", ""]
    for topic in np.argsort(-(shares @ volume), kind="stable"):
        share = shares[topic]
        heading = f"Topic {topic:<3} {share @ volume:5.1%}"
        if len(grid) > 1:
            bars = "".join(BARS[np.rint(7 * share / share.max()).astype(int)])
            heading += f"  {bars}  peak {share.max():.0%}, {times[share.argmax()]}"
        lines.append(heading)
        for place, row in zip(*np.unique(places[:, topic], return_index=True), strict=True):
            when = f"{times[place]}  " if fitted.moves else ""
            lines.append(f"    {when}{printable(', '.join(words[row, topic]))}")
    return "\n".join(lines)


def _short(times: np.ndarray) -> list[str]:
    """Dates are cut to the year, month, day or minute, whichever first tells them apart."""
    if not isinstance(times[0], np.datetime64 | date):
        return [f"{time:.7g}" if isinstance(time, float) else str(time) for time in times]
    spelt = [str(time).replace("T", " ") for time in times]
    cuts = ([time[:length] for time in spelt] for length in (4, 7, 10, 16))
    return next((cut for cut in cuts if len(set(cut)) == len(set(spelt))), spelt)
