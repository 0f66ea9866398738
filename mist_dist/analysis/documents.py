"""Topic shares and word predictions for whole documents."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from mist_dist.analysis.trends import expected_shares
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.encoding import encode
from mist_dist.training.fitted import Fitted

UNDATED_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)


def document_shares(fitted: Fitted, documents: Documents) -> np.ndarray:
    """(documents, topics). A document with no known words gets what its time and metadata say."""

    def of_passages(passages: Documents) -> Tensor:
        shares, empty = fitted.predictor.shares(passages), np.flatnonzero(passages.lengths == 0)
        if len(empty):
            shares[empty] = expected_shares(fitted, passages.take(empty))[0]
        return shares

    return _averaged(fitted, documents, of_passages)


def next_words(fitted: Fitted, documents: Documents) -> np.ndarray:
    """(documents, words): the distribution of one more word in each document."""
    words = len(fitted.summary.vocabulary)
    return _averaged(fitted, documents, lambda part: fitted.predictor.next_words(part, words))


def share_tables(fitted: Fitted, corpus: Any, **data: Any) -> Iterator[pa.Table]:
    """The table `id, time, topic_0, ...` in pieces, with a row for every input row, in order."""
    for encoded in encode(fitted.summary, corpus, **data):
        shares = document_shares(fitted, encoded.documents)
        topics = {f"topic_{topic}": column for topic, column in enumerate(shares.T)}
        yield pa.table({"id": encoded.ids, "time": encoded.times, **topics})


def _averaged(
    fitted: Fitted, documents: Documents, of_passages: Callable[[Documents], Tensor]
) -> np.ndarray:
    """Average over each document's passages by length, and over the corpus's times if undated."""
    passages, owners = documents.cut(fitted.summary.settings.passage)
    weights = passages.lengths.clip(min=1) / documents.lengths.clip(min=1)[owners]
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
    if len(passages) == len(documents):
        return values.numpy()
    values *= torch.from_numpy(weights).float()[:, None]
    totals = values.new_zeros(len(documents), values.shape[1])
    return totals.index_add_(0, torch.from_numpy(owners), values).numpy()
