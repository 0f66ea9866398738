"""The words that the page knows, packed as arrays of 16-bit numbers."""

import base64
from typing import Any

import numpy as np
import torch

from mist_dist.analysis.words import latents
from mist_dist.report.plots.charts import TOP_WORDS, Charts, clipped

SEARCHED_WORDS = 5000
NEIGHBOURS = 12
LOG_STEPS = 1000  # a probability p is stored as -LOG_STEPS log p, so to within 0.05%


def lexicon(charts: Charts) -> dict[str, Any]:
    """`words` starts with those that can be searched; the rest only lead some topic."""
    rankings = charts.moments
    leading = rankings.ids[..., :TOP_WORDS]
    searched = _searched(
        charts.rankings.ids[..., :TOP_WORDS], charts.fitted.summary.vocabulary.counts
    )
    ids = np.concatenate([searched, np.setdiff1d(leading, searched)])
    order = np.argsort(ids)
    pieces = np.array_split(searched, 1 + len(searched) * charts.topics // 20_000)
    paths = [charts.word_paths(piece) for piece in pieces]
    return {
        "words": [clipped(word, 100) for word in rankings.spelt(ids)],
        "searched": len(searched),
        "log_steps": LOG_STEPS,
        "leading": packed(order[np.searchsorted(ids[order], leading)]),
        "leading_chances": packed_chances(rankings.probabilities[..., :TOP_WORDS]),
        "topics": packed(np.concatenate([topics for topics, _ in paths])),
        "paths": packed_chances(np.concatenate([chances for _, chances in paths])),
        "neighbours": packed(_neighbours(charts, searched)),
    }


def _searched(leading: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Ascending ids. The topics' words come first by rank, and leave room for the commonest."""
    by_rank = leading.transpose(2, 0, 1).ravel()
    chosen = by_rank[np.sort(np.unique(by_rank, return_index=True)[1])][: SEARCHED_WORDS * 3 // 4]
    common = np.argpartition(-counts, min(SEARCHED_WORDS, len(counts)) - 1)[:SEARCHED_WORDS]
    common = common[np.argsort(-counts[common], kind="stable")]
    return np.union1d(chosen, common[~np.isin(common, chosen)][: SEARCHED_WORDS - len(chosen)])


def _neighbours(charts: Charts, ids: np.ndarray) -> np.ndarray:
    means, nearest = latents(charts.fitted, ids), []
    for own in torch.arange(len(ids)).split(500):
        scores = charts.fitted.network.words.correlation(means[own], means)
        scores[torch.arange(len(own)), own] = -torch.inf
        nearest.append(scores.topk(min(NEIGHBOURS, len(ids) - 1)).indices)
    return torch.cat(nearest).cpu().numpy()


def packed(values: np.ndarray) -> dict[str, Any]:
    wide = values.max(initial=0) >= 2**16
    data = values.astype("<u4" if wide else "<u2").tobytes()
    return {"shape": values.shape, "wide": bool(wide), "base64": base64.b64encode(data).decode()}


def packed_chances(chances: np.ndarray) -> dict[str, Any]:
    return packed(np.rint(-LOG_STEPS * np.log(chances.clip(1e-20, 1))))
