"""Giving metadata columns the same types, whatever file format they came in."""

import ast
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import filled_text, matches, spell
from mist_dist.corpus.read.sources import FEATURE, column, row_ids
from mist_dist.corpus.values.numerals import read_numbers
from mist_dist.corpus.values.times import AxisFinder, TimeAxis
from mist_dist.errors import InputError, quoted
from mist_dist.settings.data import DataSettings

BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


@dataclass(frozen=True)
class FeatureType:
    """`kind` is "boolean", "number", "point", "list", "date" or "category"."""

    kind: str
    axis: TimeAxis | None = None  # how dates are spelt
    separator: str | None = None  # between the items of a list
    decimal: str = "."

    def convert(self, values: pa.Array) -> pa.Array:
        """Raises ValueError if a value is not of this type."""
        if self.kind == "category":
            return filled_text(values, pa.array([""]))  # NA may be Namibia
        text = filled_text(values)
        if self.kind == "number":
            numbers = read_numbers(text, self.decimal)
            _require_all(text, numbers.is_valid())
            return numbers
        if self.axis is not None:
            times = self.axis.parse(text, allow_missing=True)
            daily = self.axis.kind == "date" or self.axis.whole_days
            moments = pa.array(replace(self.axis, kind="timestamp", zone=None).show(times))
            return moments.cast(pa.date32() if daily else pa.timestamp("us"), safe=False)
        if self.kind == "boolean":
            _require_all(text, pc.is_in(pc.ascii_lower(text), pa.array(list(BOOLEANS))))
            return _map_distinct(text, lambda value: BOOLEANS[value.lower()], pa.bool_())
        if self.kind == "point":
            return _map_distinct(text, _point, pa.list_(pa.float64()))
        return _map_distinct(text, lambda v: _items(v, self.separator), pa.list_(pa.string()))


class TypeFinder:
    """Finds the narrowest type that fits every value of a column that arrives in pieces."""

    def __init__(self, name: str, settings: DataSettings) -> None:
        self.name = name
        separator = settings.list_separators.get(name)
        self.fitting = [FeatureType("list", separator=separator)]
        if separator is None:
            numbers = [FeatureType("number", decimal=mark) for mark in settings.decimal or ".,"]
            self.fitting[:0] = [FeatureType("boolean"), *numbers, FeatureType("point")]
        self.dates: AxisFinder | None = AxisFinder(None, settings.day_first)
        self.formatted_dates = AxisFinder(settings.date_format) if settings.date_format else None
        self.values = self.numbers = 0  # distinct within each piece
        self.examples: dict[str, str] = {}

    def add(self, values: pa.Array) -> None:
        text = filled_text(values).drop_null().unique()
        numeric = matches(text, r"^[+-]?\d[\d.,]*$")
        self.values, self.numbers = self.values + len(text), self.numbers + int(numeric.sum())
        for kind, marked in ("word", ~numeric), ("comma", matches(text, ",")):
            if marked.any():
                self.examples.setdefault(kind, text[int(marked.argmax())].as_py())
        self.fitting = [kind for kind in self.fitting if _succeeds(kind.convert, text)]
        if matches(text, r"^0\d+$").any():  # codes, such as postal ones
            self.fitting = [kind for kind in self.fitting if kind.kind != "number"]
        if self.dates and not _succeeds(self.dates.add, text):
            self.dates = None
        if self.formatted_dates and not _succeeds(self.formatted_dates.add, text):
            self.formatted_dates = None

    def join(self, later: TypeFinder) -> None:
        """As if this one had been given its values too."""
        self.values, self.numbers = self.values + later.values, self.numbers + later.numbers
        self.examples = later.examples | self.examples
        self.fitting = [kind for kind in self.fitting if kind in later.fitting]
        self.dates = _joined(self.dates, later.dates)
        self.formatted_dates = _joined(self.formatted_dates, later.formatted_dates)

    def result(self) -> FeatureType:
        if not self.values:
            raise InputError(f"the feature {self.name!r} has no values")
        if "comma" in self.examples and sum(kind.kind == "number" for kind in self.fitting) > 1:
            raise InputError(
                f"the comma in {self.examples['comma']!r}, of the feature {self.name!r}, could "
                'mark decimals or thousands: set data.decimal="," or data.decimal="."'
            )
        if self.fitting:
            return self.fitting[0]
        finder = self.formatted_dates or self.dates
        if finder is not None and (axis := finder.axis()).is_calendar:
            return FeatureType("date", axis)
        if 2 * self.numbers > self.values and "word" in self.examples:
            logging.getLogger("mist_dist").warning(
                f"the feature {self.name!r} is taken as a category, because "
                f"{quoted(self.examples['word'])} is not a number"
            )
        return FeatureType("category")


def metadata_of(rows: pa.Table, types: dict[str, FeatureType]) -> pa.Table:
    """The string `id` and the typed features of each row."""
    columns = {"id": row_ids(rows)}
    for name, kind in types.items():
        try:
            columns[name] = kind.convert(column(rows, FEATURE + name))
        except ValueError as error:
            raise InputError(f"the feature {name!r} is a {kind.kind}, but {error}") from None
    return pa.table(columns)


def _joined(earlier: AxisFinder | None, later: AxisFinder | None) -> AxisFinder | None:
    return earlier if earlier and later and _succeeds(earlier.join, later) else None


def _succeeds[Value](function: Callable[[Value], Any], value: Value) -> bool:
    try:
        function(value)
    except ValueError:
        return False
    return True


def _require_all(text: pa.Array, fits: pa.Array) -> None:
    misfits = text.filter(pc.invert(fits)).drop_null()
    if len(misfits):
        raise ValueError(f"one value is {quoted(misfits[0].as_py())}")


def _map_distinct(text: pa.Array, function: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
    coded = text.dictionary_encode()
    return pa.array([function(value) for value in coded.dictionary.to_pylist()], kind).take(
        coded.indices
    )


def _items(value: str, separator: str | None) -> list[str]:
    """The items of a list written as in JSON or Python, or with a separator."""
    items = None
    if value[0] + value[-1] in ("[]", "()"):
        for read in json.loads, ast.literal_eval:
            try:
                items = read(value)
                break
            except ValueError, SyntaxError, TypeError, RecursionError:
                continue
    if not isinstance(items, list | tuple):
        if separator is None:
            raise ValueError(f"one value is {quoted(value)}")
        items = value.split(separator)
    return [text for item in items if (text := (spell(item) or "").strip())]


def _point(value: str) -> list[float]:
    """Two numbers, as in [48.1, 11.6] or "48.1, 11.6". Without the space, 48,1 is no pair."""
    try:
        point = [float(item) for item in _items(value, ", " if "." not in value else ",")]
    except ValueError:
        point = []
    if len(point) != 2 or not np.isfinite(point).all():
        raise ValueError(f"one value is {quoted(value)}")
    return point
