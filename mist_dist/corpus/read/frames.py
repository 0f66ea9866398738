"""Picking the wanted columns out of tables, in pieces of an even size."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import find_column, is_list, to_arrow
from mist_dist.corpus.ragged import offsets_of, spans
from mist_dist.errors import InputError

PIECE_BYTES = 1 << 22
ROW_BYTES = 16  # what a row costs beside its text


@dataclass(frozen=True)
class WantedColumn:
    key: str  # its name in the tables that readers yield
    name: str  # its name in the input
    setting: str  # what asks for it
    required: bool = True


def locate(columns: list[WantedColumn], found: Sequence[Any]) -> dict[str, int]:
    """The position in `found` of each column that is there, by key."""
    places = {}
    for column in columns:
        place = find_column(column.name, found)
        if place is not None:
            places[column.key] = place
        elif column.required:
            names = ", ".join(f"{name!s:.40}" for name in found[:30] if name != "") or "none"
            raise InputError(
                f"there is no column {column.name!r}, which {column.setting} needs; "
                f"the columns are: {names}"
            )
    return places


def pick_columns(frame: pd.DataFrame | pa.Table, columns: list[WantedColumn]) -> pa.Table:
    """The wanted columns under their keys. A DataFrame's named index counts as a column."""
    if isinstance(frame, pa.Table):
        names, values = frame.column_names, frame.columns
    else:
        levels = [name for name in frame.index.names if name is not None]
        names = [*frame.columns, *levels]
        values = [series for _, series in frame.items()]
        values += [frame.index.get_level_values(level) for level in levels]
    return pa.table({key: to_arrow(values[place]) for key, place in locate(columns, names).items()})


def even_pieces(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows in tables of about PIECE_BYTES of `text`, however they came."""
    waiting: list[pa.Table] = []
    size = 0
    for table in tables:
        offsets = offsets_of(_row_sizes(table["text"]))
        for start, stop in spans(offsets, PIECE_BYTES):
            if waiting and (size >= PIECE_BYTES * 0.75 or table.schema != waiting[0].schema):
                yield pa.concat_tables(waiting).combine_chunks()
                waiting, size = [], 0
            waiting.append(table.slice(start, stop - start))
            size += offsets[stop] - offsets[start]
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()


def _row_sizes(text: pa.ChunkedArray) -> np.ndarray:
    if is_list(text.type):
        return 4 * pc.list_value_length(text).fill_null(0).to_numpy() + ROW_BYTES
    if text.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return pc.binary_length(text).fill_null(0).to_numpy() + ROW_BYTES
    return np.full(len(text), ROW_BYTES + text.nbytes // max(1, len(text)))
