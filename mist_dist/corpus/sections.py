"""New input in sections that any process can read alone, once a survey has passed over all."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from mist_dist.corpus.columns import as_text
from mist_dist.corpus.read.ids import IdCheck, without_ids
from mist_dist.corpus.read.parts import Parts
from mist_dist.corpus.read.sources import column, read_rows
from mist_dist.corpus.values.dates import day_orders, joined_orders
from mist_dist.corpus.values.labels import blank_labels
from mist_dist.corpus.values.times import TimeAxis
from mist_dist.progress import Progress
from mist_dist.settings.data import DataSettings

type DayOrders = dict[bool | None, str]


@dataclass(frozen=True)
class Piece:
    """Rows as they were read, with what is needed to encode them in any process."""

    rows: pa.Table
    ids: pa.Array  # the user's, or else row numbers
    times: pa.Array  # as the user gave them; nulls where there are none
    settings: DataSettings
    axis: TimeAxis


@dataclass(frozen=True)
class Glance:
    """What some rows tell about the whole input."""

    section: int
    rows: int
    ids: IdCheck
    orders: DayOrders
    types: dict[str, pa.DataType]  # of the id and the time


@dataclass(frozen=True)
class Section:
    number: int
    source: Any
    settings: DataSettings
    axis: TimeAxis
    needs_time: bool
    needs_text: bool
    has_ids: bool = True
    types: dict[str, pa.DataType] = field(default_factory=dict)  # that suit every section

    def glances(self) -> Iterator[Glance]:
        for rows in self._rows(skim=True):
            ids = IdCheck()
            if self.settings.id is None:
                ids.add(rows)
            types = {each.name: each.type for each in rows.schema if each.name in ("id", "time")}
            yield Glance(self.number, len(rows), ids, self._orders(rows), types)

    def pieces(self) -> Iterator[Piece]:
        section = self
        for rows in self._rows():
            section = section.with_order(section._orders(rows))
            rows = rows if self.has_ids else without_ids(rows)
            ids = self._typed(rows, "id", column(rows, "row"))
            times = self._typed(rows, "time", pa.nulls(len(rows)))
            rows = blank_labels(rows, self.settings)[0]
            yield Piece(rows, ids, times, self.settings, section.axis)

    def with_order(self, orders: DayOrders) -> Section:
        settled = [order for order in orders if order is not None]
        if len(settled) != 1:
            return self
        return replace(self, axis=replace(self.axis, day_first=settled[0]))

    def _rows(self, skim: bool = False) -> Iterator[pa.Table]:
        return read_rows(self.source, self.settings, self.needs_time, self.needs_text, skim)

    def _orders(self, rows: pa.Table) -> DayOrders:
        settled = self.axis.day_first is not None or self.axis.date_format is not None
        return {} if settled or (times := column(rows, "time")) is None else day_orders(times)

    def _typed(self, rows: pa.Table, name: str, otherwise: pa.Array) -> pa.Array:
        values = otherwise if (given := column(rows, name)) is None else given
        kind = self.types.get(name, values.type)
        return as_text(values) if kind == pa.string() else values.cast(kind)


def surveyed(sections: list[Section], glances: Iterable[Glance]) -> tuple[list[Section], int]:
    """The sections with their row numbers, ids and order of dates settled, and all their rows."""
    sizes, ids, progress = [0] * len(sections), IdCheck(), Progress()
    orders: DayOrders = {}
    found: dict[str, set[pa.DataType]] = {}
    total = 0
    for glance in glances:
        sizes[glance.section] += glance.rows
        progress("counting rows", total := total + glance.rows)
        ids.join(glance.ids)
        orders = joined_orders(orders, glance.orders)
        for name, kind in glance.types.items():
            found.setdefault(name, set()).add(kind)
    has_ids = sections[0].settings.id is not None or ids.usable()
    types = {name: _common_type(kinds) for name, kinds in found.items() if has_ids or name != "id"}
    settled, first_row = [], 0
    for section, size in zip(sections, sizes, strict=True):
        if isinstance(section.source, Parts):
            section = replace(section, source=replace(section.source, first_row=first_row))
        settled.append(replace(section.with_order(orders), has_ids=has_ids, types=types))
        first_row += size
    return settled, total


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    """Files may differ, as when one holds its ids as numbers and another as text."""
    schemas = [pa.schema({"values": kind}) for kind in kinds]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return pa.string()
