"""The only pass over the input: tokenise it, count its words, and set the pieces aside."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mist_dist.corpus.build.counting import WordCounter, default_min_df
from mist_dist.corpus.build.spool import Spool
from mist_dist.corpus.build.tasks import map_in_order
from mist_dist.corpus.columns import as_text, id_text, is_list
from mist_dist.corpus.ragged import distinct_per_row, to_lists
from mist_dist.corpus.read.sources import FEATURE, column, read_rows
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.corpus.text.tokens import tokenize_rows
from mist_dist.corpus.values.features import FeatureType, TypeFinder
from mist_dist.corpus.values.times import AxisFinder, TimeAxis
from mist_dist.errors import InputError
from mist_dist.progress import Progress
from mist_dist.settings.data import DataSettings


@dataclass
class Scan:
    """What is known once every row has been read.

    The spool holds one table per piece in each of three queues. "rows" is the input with `codes`
    (token lists, numbered within the piece) in place of its text; "numbers" turns those codes into
    the counter's; "texts" has any raw `text`, and the byte at which each token `starts`.
    """

    settings: DataSettings
    axis: TimeAxis
    feature_types: dict[str, FeatureType]
    counter: WordCounter
    spool: Spool
    rows: int
    untimed: pa.Table  # the ids of rows left out for want of a time

    def pieces(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        for rows, numbers in zip(self.spool.read("rows"), self.spool.read("numbers"), strict=True):
            yield rows, numbers["number"].to_numpy()

    def ids(self) -> Iterator[pa.Array]:
        yield from self.untimed["id"].chunks
        for rows in self.spool.read("rows"):
            yield id_text(column(rows, "id"), rows["row"].to_numpy())


def scan(
    source: Any,
    settings: DataSettings,
    needs_time: bool,
    base: CorpusSummary | None,
    spool: Spool,
    workers: int,
    progress: Progress,
) -> Scan:
    times = AxisFinder(settings.date_format, settings.day_first)
    features = [TypeFinder(name, settings) for name in settings.features]
    untimed = [pa.array([], pa.string())]
    read = 0

    def typed_pieces() -> Iterator[pa.Table]:
        nonlocal read
        for rows in read_rows(source, settings, needs_time):
            read += len(rows)
            for finder in features if base is None else []:
                finder.add(column(rows, FEATURE + finder.name))
            timed = np.zeros(len(rows), bool)
            if (values := column(rows, "time")) is not None:
                timed = times.add(values)
            if needs_time and not timed.all():
                left_out = rows.filter(~timed)
                untimed.append(id_text(column(left_out, "id"), left_out["row"].to_numpy()))
                rows = rows.filter(timed)
            if len(rows):
                yield rows

    pieces = typed_pieces()
    first = next(pieces, None)
    if first is None:
        problem = f"no row has a time in the column {settings.time!r}"
        raise InputError(problem if read else "the corpus has no rows")
    settings = _with_language(settings, first)
    pieces = chain([first], pieces)
    del first

    counter = WordCounter(None if base is None else base.vocabulary.words)
    done = 0
    for rows, texts, *counts in map_in_order(partial(_count, settings=settings), pieces, workers):
        spool.add("rows", rows)
        spool.add("texts", texts)
        for numbers in counter.add(*counts):
            spool.add("numbers", pa.table({"number": numbers}))
        done += len(rows)
        progress("reading documents", done)
    for numbers in counter.merge():
        spool.add("numbers", pa.table({"number": numbers}))

    if settings.min_df is None:
        settings = replace(settings, min_df=default_min_df(done, int(counter.counts.sum())))
    if base is None:
        axis, types = times.axis(), {finder.name: finder.result() for finder in features}
        if doubt := times.doubt():
            logging.getLogger("mist_dist").warning(doubt)
    else:
        day_first = times.axis().day_first if set(times.orders) - {None} else settings.day_first
        axis = replace(base.axis, date_format=settings.date_format, day_first=day_first)
        types = base.feature_types
    settings = replace(settings, day_first=axis.day_first)
    return Scan(
        settings, axis, types, counter, spool, read, pa.table({"id": pa.chunked_array(untimed)})
    )


def _with_language(settings: DataSettings, rows: pa.Table) -> DataSettings:
    """Settle the main language on the first piece, so that every task uses the same."""
    if is_list(rows["text"].type) or settings.language != "auto":
        return settings
    from mist_dist.corpus.text.tokenizer import main_language

    return replace(settings, language=f"{main_language(as_text(column(rows, 'text')))},auto")


def _count(rows: pa.Table, settings: DataSettings) -> tuple[Any, ...]:
    """A piece's two tables for the spool, then its words, their counts and document counts."""
    tokens = tokenize_rows(rows, settings)
    size = len(tokens.words)
    counts = np.bincount(tokens.codes, minlength=size)
    if settings.min_df == 1:
        document_counts = np.minimum(counts, 1)  # all that matters is whether it is zero
    else:
        distinct = distinct_per_row(tokens.codes, tokens.offsets, size)
        document_counts = np.bincount(distinct, minlength=size)
    texts = rows.select(["row"])
    if tokens.starts is not None:
        starts = to_lists(tokens.starts, tokens.offsets)
        texts = pa.table({"text": as_text(column(rows, "text")), "starts": starts})
    rows = rows.drop_columns("text").append_column("codes", to_lists(tokens.codes, tokens.offsets))
    return rows, texts, tokens.words, counts, document_counts
