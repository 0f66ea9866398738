"""Finding a corpus's files, and opening each with the reader for its format."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from glob import has_magic
from lzma import LZMAError
from pathlib import PurePosixPath
from typing import IO

import fsspec
import pyarrow as pa
from botocore.exceptions import BotoCoreError
from fsspec.compression import compr
from fsspec.utils import infer_compression
from zstandard import ZstdError

from mist_dist import storage
from mist_dist.corpus.read.cells import read_csv, read_workbook
from mist_dist.corpus.read.frames import WantedColumn
from mist_dist.corpus.read.records import read_json, read_parquet
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

Reader = Callable[[IO[bytes], list[WantedColumn], DataSettings], Iterator[pa.Table]]
READERS: dict[str, Reader] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], read_csv),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], read_json),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_workbook),
}
COMPRESSED = ".gz", ".bz2", ".xz", ".zst"
DAMAGED = EOFError, LZMAError, ZstdError, zlib.error, zipfile.BadZipFile, pa.ArrowException


def read_files(url: str, columns: list[WantedColumn], settings: DataSettings) -> Iterator[pa.Table]:
    """The wanted columns of a file, or of those in a folder or glob in order of name."""
    fs, path = storage.resolve(url)
    name = storage.redact(url)
    try:
        for file_path in find_files(fs, path, name):
            name = storage.redact(url if file_path == path else file_path)
            with fs.open(file_path, "rb") as file:
                try:
                    yield from _read(file, file_path.partition("?")[0], columns, settings)
                except InputError as error:
                    raise InputError(f"{name}: {error}") from None
    except UnicodeError:
        raise InputError(
            f"{name} is not {settings.encoding} text: name its encoding, as in "
            "data.encoding=cp1252 (Windows), data.encoding=utf-16 or data.encoding=shift_jis"
        ) from None
    except (OSError, BotoCoreError, *DAMAGED) as error:
        raise InputError(f"cannot read {name}: {storage.redact(str(error))}") from None


def find_files(fs: fsspec.AbstractFileSystem, path: str, name: str) -> list[str]:
    try:
        kind = fs.info(path)["type"]  # unlike isfile, this reports a store that cannot be reached
    except FileNotFoundError:
        kind = None
    if kind == "file":
        return [path]
    if kind == "directory":
        inside = {file: file[len(path) :] for file in fs.find(path)}
        files = [file for file, relative in inside.items() if _is_data(relative)]
    elif has_magic(path):
        found = fs.glob(path, detail=True).items()
        files = [
            f for f, info in found if info["type"] != "directory" and not _hidden(f.split("/")[-1])
        ]
    else:
        raise InputError(f"{name} does not exist")
    if not files:
        raise InputError(f"no file in {name} ends in {', '.join(READERS)}")
    return sorted(files)


def _hidden(path: str) -> bool:
    """Such as .DS_Store, _SUCCESS, __MACOSX and Excel's ~$ lock files."""
    return any(part.startswith((".", "_", "~$")) for part in path.split("/"))


def _is_data(path: str) -> bool:
    """A .txt file counts only when named outright: in a folder it is usually a note."""
    name = PurePosixPath(path.lower())
    name = name.with_suffix("") if name.suffix in COMPRESSED else name
    return name.suffix in {*READERS, ".zip"} - {".txt"} and not _hidden(path)


def _read(
    file: IO[bytes], path: str, columns: list[WantedColumn], settings: DataSettings
) -> Iterator[pa.Table]:
    name = PurePosixPath(path.lower())
    if name.suffix in COMPRESSED:
        with compr[infer_compression(str(name))](file, mode="rb") as plain:
            yield from _read(plain, name.stem, columns, settings)
    elif name.suffix == ".zip":
        with zipfile.ZipFile(file) as archive:
            for member in sorted(filter(_is_data, archive.namelist())):
                with archive.open(member) as plain:
                    yield from _read(plain, member, columns, settings)
    elif name.suffix in READERS:
        yield from READERS[name.suffix](file, columns, settings)
    else:
        raise InputError(f"the name must end in one of {', '.join(READERS)}, to tell its format")
