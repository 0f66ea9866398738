"""Columns of any origin as Arrow arrays."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.errors import InputError

NO_TEXT = pa.scalar(None, pa.string())
VECTORS = pa.large_list(pa.float32())
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
MISSING = pa.array(
    [
        *("", "-", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N"),
        *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"),
    ]
)


def to_arrow(values: Any, chunked: bool = False) -> pa.Array:
    """A plain Arrow array of a sequence, with NaN as null. Mixed types become text.

    If `chunked`, it may stay in several chunks.
    """
    if isinstance(getattr(values, "dtype", None), pd.PeriodDtype):
        values = pd.PeriodIndex(values).to_timestamp()
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        values = values.astype("M8[D]" if values.dtype in ("M8[Y]", "M8[M]", "M8[D]") else "M8[us]")
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True) if _one_kind(values) else _spell(values)
        except pa.ArrowException, OverflowError, TypeError, UnicodeError:
            values = _spell(values)
    if isinstance(values, pa.ChunkedArray) and not chunked:
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_floating(values.type) and pc.any(pc.is_nan(values)).as_py():
        values = pc.if_else(pc.is_nan(values), None, values)
    return values


def _one_kind(values: Any) -> bool:
    """Arrow would read a year among dates as a count of days, and a string among lists as one."""
    if getattr(values, "dtype", np.dtype(object)) != np.dtype(object):
        return True
    return len({type(value) for value in values if not is_missing(value)}) <= 1


def _spell(values: Sequence[Any]) -> pa.Array:
    return pa.array([spell(value) for value in values], pa.string())


def is_missing(value: Any) -> bool:
    return (
        value is None
        or value is pd.NA
        or value is pd.NaT
        or (isinstance(value, float) and value != value)
    )


def spell(value: Any) -> str | None:
    """A cell as a CSV file would hold it."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if is_missing(value):
        return None
    if isinstance(value, list | tuple | np.ndarray):
        return json.dumps([spell(item) for item in value], ensure_ascii=False)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def as_text(values: pa.Array) -> pa.Array:
    """Any column as strings, spelt alike whichever file format it came from."""
    kind = values.type
    if pa.types.is_nested(kind) or pa.types.is_floating(kind) or hasattr(kind, "storage_type"):
        return _spell(values.to_pylist())
    try:
        return values.cast(pa.string())
    except pa.ArrowException as error:
        raise InputError(f"cannot read a column of {kind} as text: {error}") from None


def filled_text(values: pa.Array, blanks: pa.Array = MISSING) -> pa.Array:
    """Trimmed strings, with null for the usual spellings of a missing value."""
    text = pc.utf8_trim_whitespace(as_text(values))
    return pc.if_else(pc.is_in(text, blanks), NO_TEXT, text)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(False)


def id_text(ids: pa.Array | None, rows: np.ndarray) -> pa.Array:
    """Ids as strings: the row numbers if there are none, and "row 7" for one left blank."""
    if ids is None:
        return pa.array(rows).cast(pa.string())
    text = filled_text(ids, pa.array([""]))
    if not text.null_count:
        return text
    return pc.coalesce(text, pc.binary_join_element_wise("row", id_text(None, rows), " "))


def find_column(name: str, found: Sequence[Any]) -> int | None:
    """The position of a column, by exact name or else ignoring case and outer spaces."""
    if name in found:
        return list(found).index(name)
    folded = [str(other).strip().casefold() for other in found]
    wanted = name.strip().casefold()
    return folded.index(wanted) if wanted in folded else None


def text_bytes(text: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    """The UTF-8 bytes of all the strings, and int32 offsets from 0 into them."""
    if not len(text):
        return np.zeros(0, np.uint8), np.zeros(1, np.int32)
    _, offsets, data = text.buffers()
    offsets = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]
