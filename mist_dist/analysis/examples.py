"""The documents of a corpus that show a topic best."""

from typing import Any

import numpy as np
import pandas as pd

from mist_dist.analysis.documents import document_shares
from mist_dist.analysis.tables import named
from mist_dist.corpus.encoding import encode
from mist_dist.errors import InputError, require
from mist_dist.training.fitted import Fitted

PASSAGE_CHARACTERS = 3000
NEARBY = 0.01  # of the training text on each side of a time, at which closeness is a half


def reach_at(fitted: Fitted, times: np.ndarray) -> np.ndarray:
    """The distance from each time at which a document counts half as near."""
    quantiles = fitted.summary.time_quantiles
    levels = np.linspace(0, 1, len(quantiles))
    middles = (np.searchsorted(quantiles, times) / len(quantiles)).clip(NEARBY, 1 - NEARBY)
    before, after = (np.interp(middles + side, levels, quantiles) for side in (-NEARBY, NEARBY))
    return np.maximum((after - before) / 2, NEARBY / 4 * np.ptp(quantiles[1:-1]) or 1)


def best_documents(
    fitted: Fitted, corpus: Any, topic: Any, at: Any = None, top: int = 10, **layout: Any
) -> pd.DataFrame:
    """Table `rank, id, time, topic, share, passage`, in one pass that keeps only the best.

    Each document is judged by its best passage, whose `share` of the topic is given. For a time,
    that share is weighed by 1 / (1 + (distance / reach)²).
    """
    require(top >= 1, "top", "at least 1", top)
    place, best = fitted.shown.place(topic), pd.DataFrame({"score": np.zeros(0)})
    when = None if at is None else fitted.times(at)
    require(when is None or len(when) == 1, "at", "one time", at)
    for encoded in encode(fitted.summary, corpus, **layout):
        passages, owners = encoded.text.cut
        weights = 1.0 * (passages.lengths > 0)
        if when is not None:
            weights /= 1 + ((passages.times - when) / reach_at(fitted, when)) ** 2
        chosen = np.flatnonzero(weights > (best["score"].min() if len(best) == top else 0))
        if not len(chosen):
            continue
        shares = document_shares(fitted, encoded.passages(chosen)[0], np.arange(len(chosen)))
        scores = shares[:, place] * weights[chosen]
        order = np.argsort(-scores, kind="stable")
        ranked = owners[chosen][order]
        firsts = np.unique(ranked, return_index=True)[1]
        order = order[np.sort(firsts)][: 20 * top]
        rows = owners[chosen[order]]
        found = {
            "id": encoded.ids.take(rows).to_pandas(),
            "time": encoded.times.take(rows).to_pandas(),
            "topic": fitted.shown.ids[place],
            "share": shares[order, place],
            "passage": encoded.text.excerpts(chosen[order], PASSAGE_CHARACTERS).to_pandas(),
            "score": scores[order],
        }
        best = pd.concat([best] * bool(len(best)) + [pd.DataFrame(found)])
        best = best.sort_values("score", ascending=False, kind="stable")
        best = best.drop_duplicates("passage")[:top]
    if best.empty:
        raise InputError("no row has a word that the model knows, and a time if one is asked for")
    best.insert(0, "rank", np.arange(1, len(best) + 1))
    return named(fitted, best.drop(columns="score").reset_index(drop=True))
