"""Topic shares and word predictions for whole documents."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from mist_dist.analysis.trends import expected_shares
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.encoding import Encoded
from mist_dist.training.fitted import Fitted

UNDATED_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)
POOLED_PASSAGES = 10  # more gain nothing, and would let one text take any amount of memory


def document_shares(fitted: Fitted, passages: Documents, owners: np.ndarray) -> np.ndarray:
    """(documents, topics) from their passages, as `Documents.cut` gives them.

    A document with no known words and no vector gets what its time and metadata say.
    """

    def of_passages(part: Documents) -> Tensor:
        shares = fitted.predictor.shares(part)
        if len(empty := np.setdiff1d(np.flatnonzero(part.lengths == 0), part.known_vectors()[0])):
            shares[empty] = expected_shares(fitted.trained, part.take(empty))[0]
        return shares

    return fitted.shown.shares(_averaged(fitted, passages, owners, of_passages))


def next_words(fitted: Fitted, documents: Documents) -> np.ndarray:
    """(documents, words): the distribution of one more word in each document.

    A mixture is linear in the shares, so only their mean over a text's passages matters, and that
    is best inferred from the passages together.
    """
    pooled = POOLED_PASSAGES if fitted.network.plan.model.likelihood == "mixture" else 1
    words = len(fitted.summary.vocabulary)
    cut = documents.cut(pooled * fitted.summary.settings.passage)
    return _averaged(fitted, *cut, lambda part: fitted.predictor.next_words(part, words))


def share_columns(fitted: Fitted) -> list[str]:
    return [f"topic_{topic}" for topic in fitted.shown.ids]


def share_table(fitted: Fitted, encoded: Encoded) -> pa.Table:
    """The table `id, time, topic_0, ...`, with a row for every input row, in order."""
    shares = document_shares(fitted, *encoded.passages())
    topics = dict(zip(share_columns(fitted), shares.T, strict=True))
    return pa.table({"id": encoded.ids, "time": encoded.times, **topics})


def _averaged(
    fitted: Fitted,
    passages: Documents,
    owners: np.ndarray,
    of_passages: Callable[[Documents], Tensor],
) -> np.ndarray:
    """Average over each document's passages by length, and over the corpus's times if undated."""
    lengths = np.bincount(owners, passages.lengths.clip(min=1))
    weights = passages.lengths.clip(min=1) / lengths[owners]
    if (undated := np.isnan(passages.times)).any():
        times = fitted.quantile_times(*UNDATED_LEVELS)
        copies = np.where(undated, len(times), 1)
        chosen = np.repeat(np.arange(len(passages)), copies)
        passages, owners, weights = (
            passages.take(chosen),
            owners[chosen],
            (weights / copies)[chosen],
        )
        filled = passages.times.copy()
        filled[undated[chosen]] = np.tile(times, undated.sum())
        passages = replace(passages, times=filled)
    values = of_passages(passages).cpu()
    if len(passages) == len(lengths):
        return values.numpy()
    values *= torch.from_numpy(weights).float()[:, None]
    totals = values.new_zeros(len(lengths), values.shape[1])
    return totals.index_add_(0, torch.from_numpy(owners), values).numpy()
