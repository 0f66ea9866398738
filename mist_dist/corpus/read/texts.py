"""Reading a file as one document, whose id is its name and whose time is the date in its path."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

import pyarrow as pa

from mist_dist.corpus.read.cells import HEADER_ROWS, find_header, open_text, read_lines
from mist_dist.corpus.read.frames import WantedColumn, locate
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

MOST_DOCUMENT_BYTES = 50_000_000
YEAR, MONTH, DAY = r"(?P<year>[12]\d{3})", r"(?P<month>0[1-9]|1[0-2])", r"(?P<day>[0-3]\d)"
# The fullest first. The second keeps its order, which the other files or data.day_first settle.
DATES = {
    rf"{YEAR}([-_./ ]?){MONTH}\2{DAY}": r"\g<year>-\g<month>-\g<day>",
    rf"([0-3]?\d)[-_.]([0-3]?\d)[-_.]{YEAR}": r"\1/\2/\g<year>",
    rf"{YEAR}[-/]{MONTH}": r"\g<year>-\g<month>",
    r"(?P<year>(?:1[5-9]|20)\d\d)": r"\g<year>",
}


def read_txt(
    file: IO[bytes], name: str, path: str, columns: list[WantedColumn], settings: DataSettings
) -> Iterator[pa.Table]:
    """A table if its columns are named, by a header or by `data.text`, and else a document."""
    text = open_text(file, settings)
    lines = list(islice(text, HEADER_ROWS))
    header = find_header(lines, columns)[0]
    headed = len(header) > 1 and all(c.named_in(header) for c in columns if c.required)
    if headed or settings.text != DataSettings.text:
        yield from read_lines(lines, text, columns)
    else:
        yield _document(lines, text, name, path, columns)


def read_document(
    file: IO[bytes], name: str, path: str, columns: list[WantedColumn], settings: DataSettings
) -> pa.Table:
    return _document([], open_text(file, settings), name, path, columns)


def _document(
    lines: list[str], rest: IO[str], name: str, path: str, columns: list[WantedColumn]
) -> pa.Table:
    text = "".join(lines) + rest.read(MOST_DOCUMENT_BYTES)
    if len(text) >= MOST_DOCUMENT_BYTES:
        raise InputError(f"a document may have {MOST_DOCUMENT_BYTES:,} bytes: split this one")
    cells = {"text": text, "time": date_in(path), "id": name}
    locate([column for column in columns if column.key not in cells], list(cells))
    kept = {column.key for column in columns if column.required or cells.get(column.key)}
    return pa.table({k: pa.array([cell], pa.string()) for k, cell in cells.items() if k in kept})


def date_in(path: str) -> str | None:
    """The fullest date in a path. Of two alike, the one nearer the file's own name."""
    for pattern, spelling in DATES.items():
        for part in path.rpartition("/")[2], path:
            if found := re.search(rf"(?<!\d){pattern}(?!\d)", part):
                return found.expand(spelling)
    return None
