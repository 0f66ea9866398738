"""Picking the wanted columns out of tables, in pieces of an even size."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import as_text, find_column, is_list, to_arrow
from mist_dist.corpus.ragged import offsets_of, spans
from mist_dist.corpus.read.nested import Record, flattened
from mist_dist.errors import InputError

PIECE_BYTES = 1 << 22
TEXT_PART = "text+"  # begins the keys of columns that are joined into the text
ROW_BYTES = 16  # what a row costs beside its text


@dataclass(frozen=True)
class WantedColumn:
    key: str  # its name in the tables that readers yield
    name: str  # its name in the input
    setting: str  # what asks for it
    required: bool = True
    skimmed: bool = False  # a reader that can skip it gives empty strings

    def parts(self, found: Sequence[Any]) -> list[WantedColumn]:
        """Itself, or for a text such as title,body that is no column, one for each name."""
        if self.key != "text" or "," not in self.name or find_column(self.name, found) is not None:
            return [self]
        names = enumerate(name.strip() for name in self.name.split(","))
        return [replace(self, key=f"{TEXT_PART}{place}", name=name) for place, name in names]

    def named_in(self, found: Sequence[Any]) -> bool:
        return all(find_column(part.name, found) is not None for part in self.parts(found))


def locate(columns: list[WantedColumn], found: Sequence[Any]) -> dict[str, int]:
    """The position in `found` of each column that is there, by key."""
    places: dict[str, int] = {}
    for column in columns:
        if column.named_in(found):
            located = {part.key: find_column(part.name, found) for part in column.parts(found)}
            places |= {key: place for key, place in located.items() if place is not None}
        elif column.required:
            names = ", ".join(f"{name!s:.40}" for name in found[:30] if name != "") or "none"
            raise InputError(
                f"there is no column {column.name!r}, which {column.setting} needs; "
                f"the columns are: {names}{', ...' * (len(found) > 30)}"
            )
    return places


def nested_names(columns: list[WantedColumn], found: Sequence[Any]) -> list[str]:
    """All the wanted names, the text's first, if any must be looked for in nested fields."""
    names = [part.name for column in columns for part in column.parts(found)]
    missing = [name for name in names if find_column(name, found) is None]
    return names * any(find_column(name.split(".")[0], found) is not None for name in missing)


def pick_fields(records: list[Record], columns: list[WantedColumn], found: list[str]) -> pa.Table:
    """The wanted columns of records. `found` gains the names that these are the first to have."""
    found[:] = dict.fromkeys(chain(found, *records))
    if dotted := nested_names(columns, [name for name in found if "." not in name]):
        records = list(flattened(records, dotted))
        found[:] = dict.fromkeys(chain(found, *records))
    places = locate(columns, found)
    return pa.table({key: _field(records, found[place], found) for key, place in places.items()})


def _field(records: list[Record], name: str, found: list[str]) -> pa.Array:
    """Some records may spell the name in another letter case."""
    values = [record.get(name) for record in records]
    for other in found:
        if other != name and find_column(name, [other]) is not None:
            values = [
                r[name] if name in r else r.get(other, v)
                for r, v in zip(records, values, strict=True)
            ]
    return to_arrow(values)


def pick_columns(frame: pd.DataFrame | pa.Table, columns: list[WantedColumn]) -> pa.Table:
    """The wanted columns under their keys. A DataFrame's named index counts as a column."""
    if isinstance(frame, pa.Table):
        names, values = frame.column_names, frame.columns
    else:
        levels = [name for name in frame.index.names if name is not None]
        names = [*frame.columns, *levels]
        values = [series for _, series in frame.items()]
        values += [frame.index.get_level_values(level) for level in levels]
    if nested_names(columns, names):
        cells = [v.to_pylist() if isinstance(frame, pa.Table) else v.tolist() for v in values]
        records = [dict(zip(map(str, names), row, strict=True)) for row in zip(*cells, strict=True)]
        return pick_fields(records, columns, list(map(str, names)))
    # One Arrow array holds at most 2 GB of text, so that column stays in chunks.
    places = locate(columns, names).items()
    return pa.table({key: to_arrow(values[at], key.startswith("text")) for key, at in places})


def with_joined_text(table: pa.Table) -> pa.Table:
    """The parts of the text as paragraphs of one column."""
    keys = [key for key in table.column_names if key.startswith(TEXT_PART)]
    for key in keys or ["text"]:
        _require_text(table[key].type, joined=bool(keys))
    if not keys:
        return table
    parts = [as_text(to_arrow(table[key])).fill_null("") for key in keys]
    return table.drop_columns(keys).append_column(
        "text", pc.binary_join_element_wise(*parts, "\n\n")
    )


def _require_text(kind: pa.DataType, joined: bool) -> None:
    inner = kind.value_type if is_list(kind) else kind
    if pa.types.is_struct(inner):
        raise InputError(
            f"data.text names a group of fields, not a text. Name one with a dot, as in "
            f"data.text=NAME.{inner.field(0).name if len(inner) else 'FIELD':.40}. If pandas wrote "
            'this JSON, write it again with orient="records".'
        )
    if joined and is_list(kind):
        raise InputError("data.text can join columns of strings, and not lists of tokens")


def even_pieces(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows in tables of about PIECE_BYTES of text, however they came."""
    waiting: list[pa.Table] = []
    size = 0
    for table in tables:
        texts = [table[key] for key in table.column_names if key.startswith("text")]
        offsets = offsets_of(np.sum([_row_sizes(text) for text in texts], 0))
        for start, stop in spans(offsets, PIECE_BYTES):
            if waiting and (size >= PIECE_BYTES * 0.75 or table.schema != waiting[0].schema):
                yield _compacted(waiting)
                waiting, size = [], 0
            waiting.append(table.slice(start, stop - start))
            size += offsets[stop] - offsets[start]
    if waiting:
        yield _compacted(waiting)


def _compacted(slices: list[pa.Table]) -> pa.Table:
    """A copy, since a slice keeps the offsets of its whole array, which may be past 2 GB."""
    table = pa.concat_tables(slices)
    columns = [pa.concat_arrays(column.chunks) for column in table.columns]
    return with_joined_text(pa.table(columns, table.column_names))


def _row_sizes(text: pa.ChunkedArray) -> np.ndarray:
    if is_list(text.type):
        return 4 * pc.list_value_length(text).fill_null(0).to_numpy() + ROW_BYTES
    if text.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return pc.binary_length(text).fill_null(0).to_numpy() + ROW_BYTES
    return np.full(len(text), ROW_BYTES + text.nbytes // max(1, len(text)))
