"""How well each topic, and its trend, come back under other seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from mist_dist.analysis.lives import Lives
from mist_dist.analysis.tables import named
from mist_dist.analysis.topics import leading_at
from mist_dist.analysis.trends import shares_over_time
from mist_dist.corpus.documents import Documents
from mist_dist.training.fitted import Fitted

WORDS = 6
LEAST_SWING = 0.05  # of a topic's mean share. Trends that both move less than this agree


def stability(fitted: Fitted, others: Sequence[Fitted], passages: Documents) -> pd.DataFrame:
    """Table `topic, share, stability, trend_stability, words`, with means over the `others`.

    Topics are paired one to one by the correlation of their shares in the passages, and that is
    their `stability`. `trend_stability` is 1 - |a - b|² / (|a|² + |b|²) for their centred trends.
    """
    lives, shares, found = Lives(fitted), fitted.predictor.shares(passages).cpu().numpy(), []
    for other in others:
        theirs = other.predictor.shares(passages).cpu().numpy()
        likeness = np.nan_to_num(np.corrcoef(shares.T, theirs.T)[: fitted.topics, fitted.topics :])
        own, partners = linear_sum_assignment(likeness, maximize=True)
        trends = shares_over_time(other, lives.times)[0].cpu().numpy()[:, partners]
        a, b = (each - lives.volume @ each for each in (lives.shares, trends))
        spread = lives.volume @ (a**2 + b**2) + (LEAST_SWING * lives.sizes) ** 2
        found.append([likeness[own, partners], 1 - lives.volume @ (a - b) ** 2 / spread])
    topics, trend = np.mean(found, 0)
    words = leading_at(fitted.without_bursts(), own, lives.when(0.5)[0], WORDS)
    columns = {"topic": own, "share": lives.sizes, "stability": topics, "trend_stability": trend}
    return named(fitted, pd.DataFrame(columns | {"words": list(map(", ".join, words))}))
