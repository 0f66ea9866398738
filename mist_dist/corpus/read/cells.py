"""Reading grids of cells, CSV files and workbooks, whose header may lie below a title."""

import codecs
import csv
import io
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import find_column, spell
from mist_dist.corpus.read.frames import PIECE_BYTES, WantedColumn, locate
from mist_dist.errors import InputError
from mist_dist.progress import log
from mist_dist.settings.data import DataSettings
from mist_dist.storage.scratch import scratch_folder, writing_scratch

DEPTH = "depth"  # the column that tells how many rows lie between each and its header, up to 127
HEADER_ROWS = 100  # the header is among this many first rows
MOST_ROW_BYTES = 64_000_000
SEPARATORS = ",\t;|"
# Quote and escape: as in RFC 4180, as Spark writes, and none, as in many tab-separated files.
# DuckDB's own guess takes apostrophes for quotes, and misses quotes that first come late in a file.
QUOTINGS = [('"', '"'), ('"', "\\"), ("", "")]
LAST_ROW = "\x1c"  # added to the file, to tell whether an unclosed quote swallowed its end
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def open_text(file: IO[bytes], settings: DataSettings) -> IO[str]:
    encoding = codecs.lookup(settings.encoding).name
    return io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding)


def read_csv(
    file: IO[bytes], columns: list[WantedColumn], settings: DataSettings
) -> Iterator[pa.Table]:
    text = open_text(file, settings)
    return read_lines(list(islice(text, HEADER_ROWS)), text, columns)


def read_lines(lines: list[str], rest: IO[str], columns: list[WantedColumn]) -> Iterator[pa.Table]:
    """DuckDB reads a local UTF-8 copy, in which every cell stays text."""
    if not "".join(lines).strip():
        return
    header, skipped, separator = find_header(lines, columns)
    places, first = locate(columns, header), 0
    with scratch_folder() as folder:
        copy = Path(folder, "rows.csv")
        with writing_scratch(), copy.open("w", encoding="utf-8", newline="\n") as plain:
            plain.writelines(["\n"] * skipped + lines[skipped:])  # errors keep their line numbers
            shutil.copyfileobj(rest, plain, 1 << 20)
            plain.write(f"\n{LAST_ROW}\n")
        separator = separator if len(header) > 1 else "\x1f"
        for batch in _parse_csv(copy, separator, len(header)):
            yield (table := _data_rows(batch.columns, header, places, first))
            first += len(table)


def find_header(lines: list[str], columns: list[WantedColumn]) -> tuple[list[str], int, str]:
    """Its cells, the number of lines up to its end, and its separator."""
    candidates = [(*row, each) for each in SEPARATORS for row in _split_lines(lines, each)]
    return max(candidates, key=lambda row: _likeness(row[0], columns))


def _split_lines(lines: list[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Rows of cells, each with the number of lines up to its end."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    yield [], 0
    with suppress(csv.Error):  # a cell too long for this reader is below the header
        for row in reader:
            yield row, reader.line_num


def _parse_csv(path: Path, separator: str, width: int) -> Iterator[pa.RecordBatch]:
    """The rows under the first quoting that the whole file obeys."""
    import duckdb

    config: dict[str, Any] = {"threads": 1, "temp_directory": str(path.parent), **OFFLINE}
    longest = min(MOST_ROW_BYTES, max(path.stat().st_size + 1, 1 << 16))
    options: dict[str, Any] = {
        "auto_detect": False,
        "header": False,
        "columns": {f"cell{place}": "VARCHAR" for place in range(width)},
        "null_padding": True,
        "parallel": False,
        "max_line_size": longest,
        "buffer_size": longest,
    }
    problems = []
    with duckdb.connect(config=config) as database:
        for quote, escape in QUOTINGS if separator in "\t\x1f" else QUOTINGS[:2]:
            try:
                rows = database.read_csv(
                    str(path), sep=separator, quotechar=quote, escapechar=escape, **options
                )
                totals = rows.aggregate("count(*), last(cell0), count(columns(*))")
                ((count, last, *_),) = totals.fetchall()
            except duckdb.Error as error:
                if "Maximum line size" in str(error):
                    raise InputError(
                        f"a row is over the limit of {MOST_ROW_BYTES:,} bytes: split its text "
                        "into several rows, or close the quote that runs on"
                    ) from None
                problems.append(str(error))
                continue
            if last != LAST_ROW:
                problems.append("the file ends inside a text\na quote is never closed")
                continue
            yield from rows.limit(count - 1).to_arrow_reader(
                1 + PIECE_BYTES * count // (path.stat().st_size + 1)
            )
            return
    report = re.split(r"\n\s*Possible", problems[0])[0].strip().splitlines()
    where, what = report[0].removeprefix("Invalid Input Error: "), report[-1]
    raise InputError(
        f"{where}: {what:.200} (text that holds a separator, quote or line break must be in quotes)"
    )


def read_workbook(
    file: IO[bytes], columns: list[WantedColumn], settings: DataSettings
) -> Iterator[pa.Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
        names = workbook.sheet_names
        if settings.sheet is not None:
            if (place := find_column(settings.sheet, names)) is None:
                raise InputError(f"data.sheet must be one of {names}, not {settings.sheet!r}")
            names = [names[place]]
        problems, read = [], []
        for name in names:
            if rows := _sheet_rows(workbook, name):
                try:
                    table = _read_sheet(rows, columns)
                except InputError as error:
                    problems.append(f"in the sheet {name!r}, {error}")
                else:
                    read.append(f"{name!r} ({len(table):,} rows)")
                    yield table
    except CalamineError as error:
        raise InputError(f"not a readable workbook: {error}") from None
    if problems and not read:
        raise InputError("; ".join(problems[:3]))
    if len(read) > 1:
        log.warning(f"Read the sheets {', '.join(read)}. To read only one, set data.sheet.")


def _sheet_rows(workbook: Any, name: str) -> list[list[Any]]:
    """A cell that is merged over several rows gives its value to each of them that is in use."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # in .ods files
        return workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and any(cell != "" for cell in row):
                row[left] = rows[top][left]
    return rows


def _read_sheet(rows: list[list[Any]], columns: list[WantedColumn]) -> pa.Table:
    header = max(rows[:HEADER_ROWS], key=lambda row: _likeness(row, columns))
    below = rows[rows.index(header) + 1 :]
    cells = [
        pa.array([spell(row[place]) for row in below], pa.string()) for place in range(len(header))
    ]
    names = [spell(name) or "" for name in header]
    return _data_rows(cells, names, locate(columns, names))


def _likeness(row: Sequence[Any], columns: list[WantedColumn]) -> tuple[int, bool]:
    """The header is the first row that names the most of the wanted columns."""
    named = sum(column.named_in(row) for column in columns)
    return named, sum(map(bool, row)) > 1


def _data_rows(
    cells: list[pa.Array], header: list[str], places: dict[str, int], first: int = 0
) -> pa.Table:
    """The wanted columns, without empty rows, or the repeats of the header in joined files."""
    filled = [pc.match_substring_regex(column, r"\S").fill_null(False) for column in cells]
    repeats = [pc.equal(cells[place], header[place]).fill_null(False) for place in places.values()]
    table = pa.table({key: cells[place] for key, place in places.items()})
    table = table.filter(pc.and_not(reduce(pc.or_, filled), reduce(pc.and_, repeats)))
    depths = np.arange(first, first + len(table)).clip(max=127).astype(np.int8)
    return table.append_column(DEPTH, pa.array(depths))
