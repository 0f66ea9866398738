"""Topic shares of documents whose text is unknown."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from torch import Tensor

from mist_dist.analysis.documents import UNDATED_LEVELS
from mist_dist.analysis.tables import named
from mist_dist.analysis.trends import expected_shares
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.encoding import encode
from mist_dist.corpus.read.links import read_links
from mist_dist.corpus.read.sources import InMemory
from mist_dist.errors import InputError, require
from mist_dist.training.fitted import Fitted


def predicted_shares(
    fitted: Fitted, source: Any, level: float = 0.9, **layout: Any
) -> Iterator[pa.Table]:
    """The table `id, time, topic, share, lower, upper` in pieces, from time, metadata and links.

    The band is for the mean share of all documents with those facts, not for one of them. `source`
    is a corpus that needs no text, and `layout` holds data settings such as `time` or `links`.
    """
    require(0 < level < 1, "level", "between 0 and 1", level)
    summary, topics = fitted.summary, fitted.topics
    timed = summary.axis.kind != "none"
    if not timed and not fitted.network.plan.metadata:
        raise InputError("this model has no time, data.features or data.links to predict from")
    if isinstance(source, InMemory):
        source = _with_empty_texts(source)
    needs_time = summary.needs_time or not fitted.network.plan.metadata
    empty = True
    for encoded in encode(summary, source, needs_time=needs_time, needs_text=False, **layout):
        bands = _bands(fitted, encoded.documents, level).flatten(1).cpu().numpy()
        rows, empty = np.repeat(np.arange(len(encoded.ids)), topics), False
        names = named(fitted, pd.DataFrame({"topic": fitted.shown.ids}))
        yield pa.table(
            {
                "id": encoded.ids.take(rows),
                "time": encoded.times.take(rows),
                **{name: np.tile(names[name], len(encoded.ids)) for name in names},
                **dict(zip(("share", "lower", "upper"), bands, strict=True)),
            }
        )
    if empty:
        raise InputError("the input has no rows")


def _bands(fitted: Fitted, documents: Documents, level: float) -> Tensor:
    """(3, documents, topics). An undated document may be from any of the corpus's times."""
    undated = np.flatnonzero(np.isnan(documents.times))
    bands = expected_shares(fitted, documents, level)
    if len(undated):
        times = fitted.quantile_times(*UNDATED_LEVELS)
        copies = documents.take(np.repeat(undated, len(times)))
        copies = replace(copies, times=np.tile(times, len(undated)))
        bands[:, undated.tolist()] = expected_shares(fitted, copies, level, len(times))
    return bands


def _with_empty_texts(source: InMemory) -> InMemory:
    """One time serves all rows of metadata. Given links alone, each of their sources is a row."""
    times, metadata, ids = source.times, source.metadata, source.ids
    one_time = times is not None and (isinstance(times, str) or not hasattr(times, "__len__"))
    if metadata is not None:
        try:
            count = len(metadata if isinstance(metadata, pa.Table) else pd.DataFrame(metadata))
        except ValueError as error:
            raise InputError(f"metadata must be a table with a row per document: {error}") from None
    elif times is not None and not one_time:
        count = len(times)
    elif source.links is not None:
        ids = read_links(source.links)["source"].unique()
        count = len(ids)
    elif one_time:
        count = 1
    else:
        raise InputError("give times, metadata or links to predict from")
    return replace(
        source, documents=[""] * count, times=[times] * count if one_time else times, ids=ids
    )
