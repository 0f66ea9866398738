"""Opening each of a corpus's files with the reader for its format."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass, replace
from lzma import LZMAError
from pathlib import PurePosixPath
from typing import IO, cast

import pyarrow as pa
from botocore.exceptions import BotoCoreError
from fsspec.compression import compr
from fsspec.utils import infer_compression

from mist_dist import storage
from mist_dist.corpus.columns import find_column
from mist_dist.corpus.read.cells import read_csv, read_workbook
from mist_dist.corpus.read.frames import WantedColumn
from mist_dist.corpus.read.listing import (
    COMPRESSED,
    FORMATS,
    data_files,
    format_of,
    partition_values,
    short_names,
)
from mist_dist.corpus.read.records import read_json, read_parquet
from mist_dist.corpus.read.texts import read_document, read_txt
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

type Reader = Callable[[IO[bytes], list[WantedColumn], DataSettings], Iterator[pa.Table]]
READERS: dict[str, Reader] = {
    "csv": read_csv,
    "json": read_json,
    "excel": read_workbook,
}
DAMAGED = EOFError, LZMAError, zstd.ZstdError, zlib.error, zipfile.BadZipFile, pa.ArrowException
LONG_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # Reddit's dumps


@contextmanager
def naming(name: str, settings: DataSettings) -> Iterator[None]:
    """Say which file a fault is in."""
    name = storage.redact(name)
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if name in str(error) else f"{name}: {error}") from None
    except UnicodeError:
        raise InputError(
            f"{name} is not {settings.encoding} text: name its encoding, as in "
            "data.encoding=cp1252 (Windows), data.encoding=utf-16 or data.encoding=shift_jis"
        ) from None
    except (OSError, BotoCoreError, *DAMAGED) as error:
        raise InputError(f"cannot read {name}: {storage.redact(str(error))}") from None


@dataclass(frozen=True)
class CorpusFile:
    path: str
    relative: str  # to its folder, glob or archive; empty for a file that was named outright
    name: str  # its id, should it be a document
    settings: DataSettings
    size: int = 0  # in bytes, as stored
    row_groups: range | None = None  # of a Parquet file, if not all

    @property
    def plain_path(self) -> str:
        """Without a URL's query."""
        return self.path.partition("?")[0] if "://" in self.path else self.path

    def read(self, file: IO[bytes], columns: list[WantedColumn]) -> Iterator[pa.Table]:
        """A column that the file lacks may come from the names of its folders."""
        values = partition_values(self.plain_path)
        places = {column.key: find_column(column.name, list(values)) for column in columns}
        given = {key: [*values.values()][at] for key, at in places.items() if at is not None}
        columns = [replace(each, required=False) if each.key in given else each for each in columns]
        for table in self._tables(file, self.plain_path, columns):
            for key, value in given.items():
                if key not in table.column_names:
                    same = pa.repeat(pa.scalar(value, pa.string()), len(table))
                    table = table.append_column(key, same)
            yield table

    def _tables(
        self, file: IO[bytes], path: str, columns: list[WantedColumn]
    ) -> Iterator[pa.Table]:
        name, settings = PurePosixPath(path.lower()), self.settings
        kind = format_of(path, settings.format)
        if name.suffix in COMPRESSED:
            with _decompressed(file, name) as plain:
                yield from self._tables(plain, name.stem, columns)
        elif kind == "zip":
            yield from self._members(file, columns)
        elif kind == "text":
            dated = self.relative or PurePosixPath(self.plain_path).name
            yield read_document(file, self.name or dated, dated, columns, settings)
        elif kind == "txt" and self.relative:
            yield from read_txt(file, self.name, self.relative, columns, settings)
        elif kind == "parquet":
            yield from read_parquet(file, columns, self.row_groups)
        elif kind is not None:
            yield from READERS.get(kind, read_csv)(file, columns, settings)
        else:
            raise InputError(
                f"its name does not tell its format, as one ending in {', '.join(FORMATS)} does: "
                "set data.format to csv, json, parquet, excel or text"
            )

    def _members(self, file: IO[bytes], columns: list[WantedColumn]) -> Iterator[pa.Table]:
        with zipfile.ZipFile(file) as archive:
            members = data_files(archive.namelist(), self.settings.format)
            for member, name in zip(members, short_names(members), strict=True):
                try:
                    with naming(member, self.settings), archive.open(member) as plain:
                        yield from CorpusFile(member, member, name, self.settings).read(
                            plain, columns
                        )
                except InputError as error:
                    hint = f". To read only some members, give 'zip://FOLDER/*::{self.plain_path}'"
                    raise InputError(
                        f"{self.plain_path}: {error}{hint * (len(members) > 1)}"
                    ) from None


def _decompressed(file: IO[bytes], name: PurePosixPath) -> IO[bytes]:
    if name.suffix == ".zst":
        return cast(IO[bytes], zstd.open(file, options=LONG_WINDOW))
    return compr[infer_compression(str(name))](file, mode="rb")
