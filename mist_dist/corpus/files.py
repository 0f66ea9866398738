"""Reading the wanted columns of CSV, JSON Lines, Parquet and spreadsheet files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from mist_dist.corpus.columns import find_column, to_arrow
from mist_dist.corpus.settings import DataSettings
from mist_dist.errors import InputError

PIECE_BYTES = 1 << 22


@dataclass(frozen=True)
class Column:
    key: str  # its name in the tables that readers yield
    name: str  # its name in the input
    setting: str  # what asks for it
    required: bool = True


def locate(columns: list[Column], found: Sequence[Any]) -> dict[str, int]:
    places = {}
    for column in columns:
        place = find_column(column.name, found)
        if place is not None:
            places[column.key] = place
        elif column.required:
            names = ", ".join(f"{name!s:.40}" for name in found[:30] if name) or "none"
            raise InputError(
                f"there is no column {column.name!r}, which {column.setting} needs; "
                f"the columns are: {names}"
            )
    return places


def read_frame(frame: Any, columns: list[Column], whole: bool = False) -> Iterator[pa.Table]:
    places = locate(columns, list(frame.columns))
    yield pa.table({key: to_arrow(frame.iloc[:, place]) for key, place in places.items()})


def read_files(url: str, columns: list[Column], settings: DataSettings) -> Iterator[pa.Table]:
    yield from read_frame(pd.read_parquet(url), columns)
