"""Reading formats whose columns have names and types of their own: Parquet and JSON."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from mist_dist.corpus.columns import find_column
from mist_dist.corpus.read.cells import open_text
from mist_dist.corpus.read.frames import (
    PIECE_BYTES,
    WantedColumn,
    locate,
    nested_names,
    pick_columns,
    pick_fields,
)
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

MOST_BATCH_ROWS = 8192  # a Parquet dictionary can hide how long the repeated texts are
JSON_BATCH_ROWS = 1024
BETWEEN_RECORDS = re.compile(r"[\s,\ufeff\x1a\x1e]+")


def read_parquet(
    file: IO[bytes], columns: list[WantedColumn], row_groups: range | None
) -> Iterator[pa.Table]:
    parquet = pq.ParquetFile(file, buffer_size=PIECE_BYTES, pre_buffer=False)
    found = parquet.schema_arrow.names
    blanks = [column.key for column in columns if column.skimmed]
    columns = [column for column in columns if not column.skimmed]
    if dotted := nested_names(columns, found):
        roots = {name.split(".")[0] for name in dotted} | {*dotted}
        places = [find_column(root, found) for root in roots]
    else:
        places = [*locate(columns, found).values()]
    names = sorted({found[place] for place in places if place is not None})
    row_groups = row_groups or range(parquet.num_row_groups)
    groups = [parquet.metadata.row_group(group) for group in row_groups]
    stored_rows = max(1, sum(group.num_rows for group in groups))
    row_bytes = sum(group.total_byte_size for group in groups) // stored_rows
    rows = min(MOST_BATCH_ROWS, PIECE_BYTES // (row_bytes + 1) + 1)
    for batch in parquet.iter_batches(rows, row_groups, names, use_threads=False):
        table = pick_columns(pa.table(batch), columns)
        picked = dict(zip(table.column_names, table.columns, strict=True))
        yield pa.table(picked | {key: pa.repeat("", len(batch)) for key in blanks})


def read_json(
    file: IO[bytes], columns: list[WantedColumn], settings: DataSettings
) -> Iterator[pa.Table]:
    """Objects one per line are streamed. An array, or objects over several lines, is read whole."""
    records = _records(open_text(file, settings))
    found: list[str] = []
    while batch := list(islice(records, JSON_BATCH_ROWS)):
        yield pick_fields(batch, columns, found)


def _records(text: IO[str]) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(strict=False)
    for number, line in enumerate(text, 1):
        position = 0
        while position < len(line):
            if gap := BETWEEN_RECORDS.match(line, position):
                position = gap.end()
                continue
            try:
                value, position = decoder.raw_decode(line, position)
            except json.JSONDecodeError as error:
                if error.pos >= len(line.rstrip()) and (rest := text.read()):
                    line += rest
                    continue
                where = number + error.lineno - 1
                raise InputError(f"line {where} is not JSON: {error.msg}") from None
            except (RecursionError, ValueError) as error:
                raise InputError(f"line {number} cannot be read: {error}") from None
            for record in value if isinstance(value, list) else [value]:
                if not isinstance(record, dict):
                    raise InputError(f"line {number} must hold an object, not {record!r:.60}")
                if record:
                    yield record
