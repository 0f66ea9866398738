"""Reading a corpus's rows, and learning on the way what its times, ids and features are."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from mist_dist.corpus.read.ids import IdCheck, without_ids
from mist_dist.corpus.read.sources import FEATURE, column, read_rows, row_ids
from mist_dist.corpus.summary import DROPPED, CorpusSummary
from mist_dist.corpus.values.features import FeatureType, TypeFinder
from mist_dist.corpus.values.labels import blank_labels
from mist_dist.corpus.values.times import AxisFinder, TimeAxis
from mist_dist.corpus.values.zones import needs_usual_zones
from mist_dist.errors import InputError
from mist_dist.progress import log
from mist_dist.settings.data import DataSettings


class Intake:
    """Read `pieces` to its end before asking anything else. A `base` keeps its axis and types."""

    def __init__(
        self, settings: DataSettings, needs_time: bool, base: CorpusSummary | None
    ) -> None:
        self._settings, self._needs_time, self._base = settings, needs_time, base
        self._times = AxisFinder(settings.date_format, settings.day_first)
        self._features = [] if base else [TypeFinder(name, settings) for name in settings.features]
        self._left_out: list[pa.Table] = []
        self.ids, self.rows = IdCheck(), 0  # it checks the ids of the rows that it leaves out

    def pieces(self, source: Any) -> Iterator[pa.Table]:
        """The rows to train on, in one piece or more."""
        for rows in read_rows(source, self._settings, self._needs_time):
            rows, labels = blank_labels(rows, self._settings)
            self.rows += len(rows)
            for finder in self._features:
                finder.add(column(rows, FEATURE + finder.name))
            timed = np.zeros(len(rows), bool)
            if (values := column(rows, "time")) is not None:
                timed = self._times.add(values)
            if (dropped := ~timed if self._needs_time else labels).any():
                names = rows.select([name for name in ("id", "row") if name in rows.schema.names])
                reasons = np.where(labels[dropped], "labels under the header", "no time")
                self._left_out.append(names.filter(dropped).append_column("reason", [reasons]))
                self.ids.add(names.filter(dropped))
                rows = rows.filter(~dropped)
            if len(rows):
                yield rows
        if self.rows == sum(map(len, self._left_out)):
            problem = f"no row has a time in the column {self._settings.time!r}"
            problem += ", nor any text file a date in its name" * (self._settings.time == "time")
            raise InputError(problem if self.rows else "the corpus has no rows")

    def axis(self) -> TimeAxis:
        times, settings = self._times, self._settings
        if self._base is None:
            if doubt := times.doubt():
                log.warning(doubt)
            return times.axis()
        day_first = times.axis().day_first if set(times.orders) - {None} else settings.day_first
        usual = self._base.axis.usual_zones or needs_usual_zones(
            times.zone_names, bool(times.zones)
        )
        return replace(
            self._base.axis,
            date_format=settings.date_format,
            day_first=day_first,
            usual_zones=usual,
        )

    def feature_types(self) -> dict[str, FeatureType]:
        found = {finder.name: finder.result() for finder in self._features}
        return self._base.feature_types if self._base else found

    def left_out(self, has_ids: bool) -> pa.Table:
        tables = [
            pa.table(
                [row_ids(rows if has_ids else without_ids(rows)), rows["reason"]], schema=DROPPED
            )
            for rows in self._left_out
        ]
        return pa.concat_tables([DROPPED.empty_table(), *tables])
