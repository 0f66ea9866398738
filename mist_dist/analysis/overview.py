"""The topics as text, for a terminal."""

from datetime import date

import numpy as np

from mist_dist.analysis.lives import Lives
from mist_dist.analysis.topics import leading_at
from mist_dist.analysis.trends import shares_over_time
from mist_dist.corpus.values.escaping import printable
from mist_dist.training.fitted import Fitted

BARS = np.array(list("▁▂▃▄▅▆▇█"))
BAR_COUNT, WORDS = 24, 9


def describe(fitted: Fitted) -> str:
    """Each topic's share over time, when it is alive, and its words early and late in its life."""
    axis, grid, lives = fitted.summary.axis, fitted.time_grid(points=BAR_COUNT), Lives(fitted)
    volume, written = lives.nearest(grid)
    between = shares_over_time(fitted, grid)[0].cpu().numpy()
    volume = volume[:, None]
    observed = written / volume.clip(min=1e-12)
    bars = np.where(volume > 0, observed, between).T
    moments = lives.when(0.1, 0.9) if fitted.moves else lives.when(0.5)
    words = leading_at(fitted.without_bursts(), np.arange(fitted.topics), moments, WORDS)
    length = _length(axis.show(grid))

    def spelt(*times: float) -> list[str]:
        return [_spelt(time)[:length] for time in axis.show(times)]

    lines = [f"Shares are averages over all {lives.unit}.", ""]
    if len(grid) > 1:
        lines[0] += " Bars run from {} to {}.".format(*spelt(grid[0], grid[-1]))
    for topic in np.argsort(-lives.sizes, kind="stable"):
        own = int(fitted.shown.ids[topic])
        heading = f"Topic {own:<3} {lives.sizes[topic]:5.1%}"
        if len(grid) > 1:
            shares = lives.shares[:, topic]
            heading += "  " + "".join(
                BARS[np.rint(7 * bars[topic] / bars[topic].max()).astype(int)]
            )
            heading += f"  peak {shares.max():.0%}, {spelt(lives.times[shares.argmax()])[0]}"
            if not lives.lifelong(topic):
                heading += "; alive {} to {}".format(*spelt(*lives.spans[topic]))
        name = fitted.edits.names.get(own)
        lines.append(heading + (f"  {printable(name)}" if name else ""))
        for when, row in dict(zip(spelt(*moments[:, topic]), words[:, topic], strict=True)).items():
            lines.append(f"    {f'{when}  ' if fitted.moves else ''}{printable(', '.join(row))}")
    return "\n".join(lines)


def _length(times: np.ndarray) -> int | None:
    """Dates are cut to the year, month, day or minute, whichever first tells these apart."""
    if not isinstance(times[0], np.datetime64 | date):
        return None
    spelt = set(map(_spelt, times))
    return next(
        (n for n in (4, 7, 10, 16) if len({time[:n] for time in spelt}) == len(spelt)), None
    )


def _spelt(time: object) -> str:
    return f"{time:.7g}" if isinstance(time, float) else str(time).replace("T", " ")
