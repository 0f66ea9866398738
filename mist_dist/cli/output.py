"""Results on their way to a terminal or a file."""

import codecs
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from mist_dist import storage
from mist_dist.corpus.tables import parquet_bytes
from mist_dist.corpus.values.escaping import formula_safe, printable
from mist_dist.errors import InputError, require
from mist_dist.storage.ownership import remove_own, require_safe_output
from mist_dist.storage.scratch import scratch_folder, writing_scratch

PLAIN_BARS = str.maketrans("▁▂▃▄▅▆▇█×", "_.:-=+*#x")


def check_destination(out: str | None, inputs: Iterable[str] = ()) -> None:
    known = out is None or out.lower().endswith((".csv", ".parquet"))
    require(known, "--out", "a .csv or .parquet file", out)
    if out is not None:
        require_safe_output(out, inputs)


@contextmanager
def new_folder(out: str) -> Iterator[str]:
    """For `write_rows`. Gives a marker, which lasts until it is whole. A failure empties it."""
    require_safe_output(out)
    if storage.list_names(out):
        raise InputError(f"{storage.redact(out)} exists and is not empty: choose another folder")
    storage.write_bytes(marker := storage.join(out, "_UNFINISHED"), b"")
    try:
        yield marker
    except BaseException:
        remove_own(out, r"rows-\d{12}\.parquet|_UNFINISHED")
        raise
    storage.write_bytes(storage.join(out, "_SUCCESS"), b"")
    storage.remove(marker)


def write_rows(table: pa.Table, folder: str, first_row: int) -> None:
    """In order of name, the files have the rows in order."""
    content = parquet_bytes(table, use_dictionary=False)
    storage.write_bytes(storage.join(folder, f"rows-{first_row:012}.parquet"), content)


def spell_out_unprintables() -> None:
    """Where the terminal's encoding lacks a character, print a stand-in and go on."""

    def stand_in(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeEncodeError)
        text = error.object[error.start : error.end].translate(PLAIN_BARS)
        return text.encode("ascii", "backslashreplace").decode(), error.end

    codecs.register_error("mist-stand-in", stand_in)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="mist-stand-in")


def emit(table: pd.DataFrame, out: str | None) -> None:
    emit_pieces([pa.Table.from_pandas(table, preserve_index=False)], out)


def emit_pieces(pieces: Iterable[pa.Table], out: str | None) -> None:
    """Print a table, or write it to `out`. A file appears only once it is whole."""
    pieces = iter(pieces)
    first = next(pieces, None)
    if first is None:
        raise InputError("the input has no rows")
    if out is None:
        for piece in chain([first], pieces):
            _print(piece.to_pandas(), header=piece is first)
        return
    with scratch_folder() as folder:
        staged = Path(folder, "table")
        with writing_scratch(), staged.open("wb") as file:
            write = _write_csv if out.lower().endswith(".csv") else _write_parquet
            write(first, pieces, file)
        _publish(staged, out)


def _print(table: pd.DataFrame, header: bool) -> None:
    if table.empty:
        return print(*table.columns)
    text = {name: table[name].map(lambda cell: printable(str(cell))) for name in table}
    numbers = table.drop(
        columns=["id", "time", "value", "start", "peak", "end"], errors="ignore"
    ).select_dtypes("float")
    rounded = {name: numbers[name].map("{:.4g}".format) for name in numbers}
    sys.stdout.write(pd.DataFrame(text | rounded).to_string(index=False, header=header) + "\n")


def _write_parquet(first: pa.Table, rest: Iterable[pa.Table], file: IO[bytes]) -> None:
    with pq.ParquetWriter(file, first.schema, use_dictionary=False) as writer:
        for piece in chain([first], rest):
            writer.write_table(piece.cast(first.schema))


def _write_csv(first: pa.Table, rest: Iterable[pa.Table], file: IO[bytes]) -> None:
    for piece in chain([first], rest):
        columns = [formula_safe(c) if _is_text(c.type) else c for c in piece.columns]
        options = pyarrow.csv.WriteOptions(include_header=piece is first, quoting_header="none")
        pyarrow.csv.write_csv(pa.table(columns, piece.column_names), file, options)


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _publish(staged: Path, out: str) -> None:
    if storage.is_local(out):
        with pa.memory_map(str(staged)) as mapped:
            return storage.write_bytes(out, memoryview(mapped.read_buffer()))
    fs, path = storage.resolve(out)
    storage.make_parent(out)
    fs.put_file(str(staged), path)  # in parts, so that it is never in memory whole
