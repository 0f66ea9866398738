"""What a corpus's times, ids and features are, learnt from its pieces in any process."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.read.ids import IdCheck, without_ids
from mist_dist.corpus.read.sources import FEATURE, column, row_ids, shifted
from mist_dist.corpus.summary import DROPPED, CorpusSummary
from mist_dist.corpus.values.features import FeatureType, TypeFinder
from mist_dist.corpus.values.labels import blank_labels
from mist_dist.corpus.values.times import AxisFinder, TimeAxis
from mist_dist.corpus.values.zones import needs_usual_zones
from mist_dist.errors import InputError
from mist_dist.progress import log
from mist_dist.settings.data import DataSettings


class Intake:
    """Of consecutive rows, which it numbers from zero. A `base` keeps its axis and types."""

    def __init__(self, settings: DataSettings, needs_time: bool, finds_types: bool) -> None:
        self._settings, self._needs_time = settings, needs_time
        self._times = AxisFinder(settings.date_format, settings.day_first)
        self._features = [TypeFinder(name, settings) for name in settings.features if finds_types]
        self._left_out: list[pa.Table] = []
        self.ids, self.rows, self._vector_size = IdCheck(), 0, 0

    def admit(self, rows: pa.Table) -> pa.Table:
        """Take note of the only piece, and give those of its rows that are to be trained on."""
        rows, labels = blank_labels(rows, self._settings)
        self.rows = len(rows)
        if self._settings.id is None:
            self.ids.add(rows)
        if (vectors := column(rows, "vector")) is not None:
            self._vector_size = pc.max(vectors.value_lengths()).as_py() or 0
        for finder in self._features:
            finder.add(column(rows, FEATURE + finder.name))
        timed = np.zeros(len(rows), bool)
        if (values := column(rows, "time")) is not None:
            timed = self._times.add(values)
        if not (dropped := ~timed if self._needs_time else labels).any():
            return rows
        names = rows.select([name for name in ("id", "row") if name in rows.schema.names])
        names = shifted(names, -rows["row"][0].as_py()).filter(dropped)
        reasons = np.where(labels[dropped], "labels under the header", "no time")
        self._left_out.append(names.append_column("reason", [reasons]))
        return rows.filter(~dropped)

    def join(self, later: Intake) -> None:
        self._left_out += [shifted(rows, self.rows) for rows in later._left_out]
        self.rows += later.rows
        self.ids.join(later.ids)
        self._times.join(later._times)
        for finder, other in zip(self._features, later._features, strict=True):
            finder.join(other)
        if len(sizes := {self._vector_size, later._vector_size} - {0}) > 1:
            raise InputError("vectors must be of one size, not {} and {}".format(*sizes))
        self._vector_size = max(sizes, default=0)

    def require_rows(self) -> None:
        if self.rows == sum(map(len, self._left_out)):
            problem = f"no row has a time in the column {self._settings.time!r}"
            problem += ", nor any text file a date in its name" * (self._settings.time == "time")
            raise InputError(problem)

    def axis(self, base: CorpusSummary | None) -> TimeAxis:
        times, settings = self._times, self._settings
        if base is None:
            if doubt := times.doubt():
                log.warning(doubt)
            return times.axis()
        day_first = times.axis().day_first if set(times.orders) - {None} else settings.day_first
        usual = base.axis.usual_zones or needs_usual_zones(times.zone_names, bool(times.zones))
        return replace(
            base.axis,
            date_format=settings.date_format,
            day_first=day_first,
            usual_zones=usual,
        )

    def feature_types(self, base: CorpusSummary | None) -> dict[str, FeatureType]:
        found = {finder.name: finder.result() for finder in self._features}
        return base.feature_types if base else found

    def left_out(self, has_ids: bool) -> pa.Table:
        tables = [
            pa.table(
                [row_ids(rows if has_ids else without_ids(rows)), rows["reason"]], schema=DROPPED
            )
            for rows in self._left_out
        ]
        return pa.concat_tables([DROPPED.empty_table(), *tables])
