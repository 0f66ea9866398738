"""Whether the order of some periods matters to a topic, by a permutation test.

With few documents in a period, shares are far from Gaussian, and two high ones that meet by chance
would pass for a trend. This test holds whatever their distribution is. So does Hoeffding's bound,
by which a single period may stand out.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import rel_entr

from mist_dist.streams import repeatable

WINDOWS = 2, 4, 16, 64  # periods, so that a burst shows as well as a slow trend
SHUFFLES = 200
FALSE_SHARE = 0.01  # of the topics that are found to move


def moves(sums: np.ndarray, read: np.ndarray) -> np.ndarray:
    """A mask of the topics, from their shares' sums (periods, topics) over `read` documents."""
    overall, means = sums.sum(0) / read.sum(), (sums / read).clip(0, 1)
    surprise = read * (rel_entr(means, overall) + rel_entr(1 - means, 1 - overall))
    residuals = (means - overall) * np.sqrt(read)
    return _ordered(residuals) | (surprise.max(0) > np.log(sums.size / FALSE_SHARE))


def _ordered(residuals: np.ndarray) -> np.ndarray:
    random = repeatable()
    orders = [residuals, *(random.permutation(residuals) for _ in range(SHUFFLES))]
    energies = np.array([_energies(each) for each in orders])  # (orders, windows, topics)
    scores = ((energies - energies[1:].mean(0)) / (energies[1:].std(0) + 1e-12)).max(1)
    # The topics' shuffles are pooled, which resolves a chance well below one over their number.
    chances = (scores[1:].reshape(-1, 1) >= scores[0]).mean(0)
    ordered = np.sort(chances)  # Benjamini and Hochberg's rule; scipy.stats is slow to import
    passed = ordered <= FALSE_SHARE * np.arange(1, len(ordered) + 1) / len(ordered)
    return chances <= ordered[passed].max(initial=-1)


def _energies(residuals: np.ndarray) -> list[np.ndarray]:
    means = (uniform_filter1d(residuals, width, 0, mode="constant") for width in WINDOWS)
    return [np.square(each).sum(0) for each in means]
