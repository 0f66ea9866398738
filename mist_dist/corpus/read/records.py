"""Reading formats whose columns have names and types of their own: Parquet and JSON."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from mist_dist.corpus.columns import find_column, to_arrow
from mist_dist.corpus.read.cells import open_text
from mist_dist.corpus.read.frames import PIECE_BYTES, WantedColumn, locate
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

MOST_BATCH_ROWS = 8192  # a Parquet dictionary can hide how long the repeated texts are
JSON_BATCH_ROWS = 1024
BETWEEN_RECORDS = re.compile(r"[\s,\ufeff\x1a\x1e]+")


def read_parquet(
    file: IO[bytes], columns: list[WantedColumn], _: DataSettings
) -> Iterator[pa.Table]:
    parquet = pq.ParquetFile(file, buffer_size=PIECE_BYTES, pre_buffer=False)
    found = parquet.schema_arrow.names
    names = {key: found[place] for key, place in locate(columns, found).items()}
    groups = [parquet.metadata.row_group(group) for group in range(parquet.num_row_groups)]
    row_bytes = sum(group.total_byte_size for group in groups) // max(1, parquet.metadata.num_rows)
    rows = min(MOST_BATCH_ROWS, PIECE_BYTES // (row_bytes + 1) + 1)
    for batch in parquet.iter_batches(rows, columns=list({*names.values()}), use_threads=False):
        yield pa.table({key: to_arrow(batch[name]) for key, name in names.items()})


def read_json(
    file: IO[bytes], columns: list[WantedColumn], settings: DataSettings
) -> Iterator[pa.Table]:
    """Objects one per line are streamed. An array, or objects over several lines, is read whole."""
    records = _records(open_text(file, settings))
    found: list[str] = []
    while batch := list(islice(records, JSON_BATCH_ROWS)):
        found = list(dict.fromkeys(chain(found, *batch)))
        places = locate(columns, found)
        yield pa.table({key: _field(batch, found[place], found) for key, place in places.items()})


def _field(records: list[dict[str, Any]], name: str, found: list[str]) -> pa.Array:
    """Some records may spell the name in another letter case."""
    values = [record.get(name) for record in records]
    for other in found:
        if other != name and find_column(name, [other]) is not None:
            values = [
                r[name] if name in r else r.get(other, v)
                for r, v in zip(records, values, strict=True)
            ]
    return to_arrow(values)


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
