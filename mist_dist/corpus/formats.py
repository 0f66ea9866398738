"""One reader per file format. Each yields tables of the wanted columns, under their keys."""

import codecs
import io
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mist_dist.corpus.columns import find_column, spell, to_arrow
from mist_dist.corpus.frames import PIECE_BYTES, Column, locate
from mist_dist.corpus.settings import DataSettings
from mist_dist.errors import InputError

HEADER_ROWS = 100  # the header is among this many first rows
CSV_BATCH_ROWS = 2048
MOST_CSV_ROW_BYTES = 64_000_000
Reader = Callable[[IO[bytes], list[Column], DataSettings], Iterator[pa.Table]]


def read_parquet(file: IO[bytes], columns: list[Column], _: DataSettings) -> Iterator[pa.Table]:
    parquet = pq.ParquetFile(file, buffer_size=PIECE_BYTES, pre_buffer=False)
    found = parquet.schema_arrow.names
    names = {key: found[place] for key, place in locate(columns, found).items()}
    groups = [parquet.metadata.row_group(group) for group in range(parquet.num_row_groups)]
    row_bytes = sum(group.total_byte_size for group in groups) // max(1, parquet.metadata.num_rows)
    rows = min(8192, PIECE_BYTES // (row_bytes + 1) + 1)  # a dictionary hides long repeated texts
    for batch in parquet.iter_batches(rows, columns=list({*names.values()}), use_threads=False):
        yield pa.table({key: to_arrow(batch[name]) for key, name in names.items()})


def read_csv(file: IO[bytes], columns: list[Column], settings: DataSettings) -> Iterator[pa.Table]:
    """DuckDB finds the separator and quoting, in a local UTF-8 copy. Every cell stays text."""
    import duckdb

    with tempfile.TemporaryDirectory(prefix="mist-csv-") as folder:
        copy = Path(folder, "rows.csv")
        with copy.open("w", encoding="utf-8", newline="\n") as plain:
            shutil.copyfileobj(_as_text(file, settings), plain, 1 << 20)
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        config: dict[str, Any] = {"threads": 1, "temp_directory": folder, **offline}
        query = f"""
            from read_csv(?, header = false, skip = 0, all_varchar = true, null_padding = true,
                comment = '', parallel = false, max_line_size = {MOST_CSV_ROW_BYTES},
                buffer_size = {MOST_CSV_ROW_BYTES})
        """
        try:
            with duckdb.connect(config=config) as database:
                batches = database.execute(query, [str(copy)]).to_arrow_reader(CSV_BATCH_ROWS)
                yield from _below_header(batches, columns, ragged_is_error=True)
        except (duckdb.Error, OSError) as error:
            reason = re.split(r"\n\s*(?:Possible|The search space)", str(error))[0]
            raise InputError(f"not a readable CSV file: {reason:.400}") from None


def read_workbook(
    file: IO[bytes], columns: list[Column], settings: DataSettings
) -> Iterator[pa.Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
        names = workbook.sheet_names
        if settings.sheet is not None:
            if (place := find_column(settings.sheet, names)) is None:
                raise InputError(f"data.sheet must be one of {names}, not {settings.sheet!r}")
            names = [names[place]]
        problems = []
        for name in names:
            rows = workbook.get_sheet_by_name(name).to_python()
            cells = [pa.array(map(spell, cells), pa.string()) for cells in zip(*rows, strict=True)]
            sheet = pa.RecordBatch.from_arrays(cells, [str(place) for place in range(len(cells))])
            try:
                if tables := list(_below_header([sheet], columns, ragged_is_error=False)):
                    yield from tables
                    return
            except InputError as error:
                problems.append(f"in the sheet {name!r}, {error}")
    except CalamineError as error:
        raise InputError(f"not a readable workbook: {error}") from None
    if problems:
        raise InputError("; ".join(problems[:3]))


def _below_header(
    batches: Iterable[pa.RecordBatch], columns: list[Column], ragged_is_error: bool
) -> Iterator[pa.Table]:
    """Rows of text cells, without the title, the header (the first row that names the wanted
    columns) and empty rows."""
    batches = iter(batches)
    first = next(batches, None)
    if first is None or not len(first):
        return
    top = [list(row.values()) for row in first.slice(0, HEADER_ROWS).to_pylist()]

    def likeness(row: list[str | None]) -> tuple[int, bool]:
        named = sum(find_column(column.name, row) is not None for column in columns)
        return named, sum(map(bool, row)) > 1

    header = max(top, key=likeness)
    places = locate(columns, header)
    width = max(place for place, name in enumerate(header) if name) + 1
    for batch in chain([first.slice(top.index(header) + 1)], batches):
        filled = [
            pc.greater(pc.binary_length(pc.utf8_ltrim_whitespace(cells)), 0).fill_null(False)
            for cells in batch.columns
        ]
        for cells, spilt in zip(batch.columns[width:], filled[width:], strict=True):
            if ragged_is_error and spilt.true_count and width - 1 in places.values():
                raise InputError(
                    f"a row has more cells than the header, at {cells.filter(spilt)[0].as_py():.60}"
                    ": put quotes around text that holds the separator"
                )
        table = pa.table({key: batch.column(place) for key, place in places.items()})
        repeated = [pc.equal(table[key], header[place]) for key, place in places.items()]
        repeats_header = reduce(pc.and_, repeated).fill_null(False)  # as when files are joined
        yield table.filter(pc.and_not(reduce(pc.or_, filled), repeats_header))


def read_json(file: IO[bytes], columns: list[Column], settings: DataSettings) -> Iterator[pa.Table]:
    """Objects one per line, streamed; or else in an array or spread over lines, read whole."""
    records = _json_records(_as_text(file, settings))
    found: list[str] = []
    while batch := list(islice(records, 1024)):
        found = list(dict.fromkeys(chain(found, *batch)))
        table = {}
        for key, place in locate(columns, found).items():
            name = found[place]
            alike = [name, *(o for o in found if o != name and find_column(name, [o]) == 0)]
            values = [record.get(name) for record in batch]
            for other in alike[1:]:
                values = [
                    r.get(other) if v is None else v for v, r in zip(values, batch, strict=True)
                ]
            table[key] = to_arrow(values)
        yield pa.table(table)


def _json_records(text: IO[str]) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(strict=False)
    between = re.compile(r"[\s,\ufeff\x1a\x1e]*")
    for number, line in enumerate(text, 1):
        position = 0
        while (position := between.match(line, position).end()) < len(line):  # type: ignore[union-attr]
            try:
                value, position = decoder.raw_decode(line, position)
            except json.JSONDecodeError as error:
                if error.pos >= len(line.rstrip()) and (rest := text.read()):
                    line += rest
                    continue
                where = number + error.lineno - 1
                raise InputError(f"line {where} is not JSON: {error.msg}") from None
            for record in value if isinstance(value, list) else [value]:
                if not isinstance(record, dict):
                    raise InputError(f"line {number} must hold an object, not {record!r:.60}")
                if record:
                    yield record


def _as_text(file: IO[bytes], settings: DataSettings) -> IO[str]:
    encoding = codecs.lookup(settings.encoding).name
    return io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding)


READERS: dict[str, Reader] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], read_csv),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], read_json),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_workbook),
}
