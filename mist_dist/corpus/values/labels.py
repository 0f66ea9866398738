"""Rows of labels or units that exports put under their header, as Qualtrics does."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.read.cells import DEPTH
from mist_dist.corpus.values.dates import read_times
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

MOST_LABEL_ROWS = 5


def blank_labels(rows: pa.Table, settings: DataSettings) -> tuple[pa.Table, np.ndarray]:
    """The rows with only the id left in those of labels, and a mask of them.

    They are the few first rows of a file or sheet whose time cannot be read, where the next can.
    """
    labels = np.zeros(len(rows), bool)
    if DEPTH not in rows.column_names:
        return rows, labels
    depths, rows = rows[DEPTH].to_numpy(), rows.drop_columns(DEPTH)
    for first in np.flatnonzero(depths == 0) if "time" in rows.column_names else []:
        times = rows["time"][first : first + MOST_LABEL_ROWS + 1].to_pylist()
        readable = (place for place, time in enumerate(times) if _is_time(time, settings))
        labels[first : first + next(readable, 0)] = True
    if labels.any():
        kept = "id", "row"
        cells = {
            n: rows[n] if n in kept else pc.if_else(labels, None, rows[n])
            for n in rows.schema.names
        }
        rows = pa.table(cells)
    return rows, labels


def _is_time(cell: str | None, settings: DataSettings) -> bool:
    for day_first in (True, False):
        try:
            read_times(pa.array([cell], pa.string()), settings.date_format, day_first)
        except InputError:
            continue
        return True
    return False
