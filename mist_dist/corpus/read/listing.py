"""Which files a path, folder or glob means, and the format of each."""

import logging
import posixpath
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from glob import has_magic
from pathlib import PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import fsspec

from mist_dist import storage
from mist_dist.errors import InputError
from mist_dist.storage.ownership import without_own_folders

FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "excel"),
    ".zip": "zip",
    ".txt": "txt",  # a table or a document, by whether it has a header
}
COMPRESSED = ".gz", ".bz2", ".xz", ".zst"
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class CorpusFiles:
    """`infos` has fsspec's facts about each file, in order of path."""

    url: str
    fs: fsspec.AbstractFileSystem
    root: str
    infos: dict[str, dict[str, Any]]

    @staticmethod
    def find(url: str, given_format: str | None) -> CorpusFiles:
        (fs, root), name = storage.resolve(url), storage.redact(url)
        try:
            info = fs.info(root)  # unlike isfile, this reports a store that cannot be reached
        except FileNotFoundError:
            info = {"type": None}
        if info["type"] == "file":
            return CorpusFiles(url, fs, root, {root: info})
        if info["type"] == "directory":
            found = fs.find(root, detail=True)
            inside = {path[len(root) :]: path for path in without_own_folders(url, list(found))}
            paths = [inside[relative] for relative in data_files(inside, given_format)]
        elif has_magic(root):
            found = fs.glob(root, detail=True)
            files = [path for path, info in found.items() if info["type"] != "directory"]
            paths = [p for p in without_own_folders(url, files) if not _hidden(p.split("/")[-1])]
        else:
            raise InputError(f"{name} does not exist")
        if not paths:
            raise InputError(
                f"{name} holds no file of data: none ends in {', '.join(FORMATS)}, other than in "
                "a RUN or DATASET. Files of other names need data.format."
            )
        return CorpusFiles(url, fs, root, {path: found[path] for path in sorted(paths)})

    @property
    def urls(self) -> list[str]:
        if "::" in self.url or self.root in self.infos:
            return [self.url]
        return [storage.url_of(self.url, path) for path in self.infos]

    def relative(self, path: str) -> str:
        """The path below the folder, or below the glob's last fixed one. A lone file has none."""
        if path == self.root:
            return ""
        return path[posixpath.commonprefix([f"{self.root}/", path]).rfind("/") + 1 :]

    def open(self, path: str) -> IO[bytes]:
        return self.fs.open(path, "rb")


def format_of(path: str, given: str | None) -> str | None:
    """What the name tells, or `data.format` where it tells nothing or says only .txt."""
    name = PurePosixPath(path.lower())
    told = FORMATS.get((name.with_suffix("") if name.suffix in COMPRESSED else name).suffix)
    return (given and given.replace("jsonl", "json")) or told if told in (None, "txt") else told


def data_files(paths: Iterable[str], given_format: str | None) -> list[str]:
    """Of the paths within a folder or an archive, those to read.

    Beside tables, a .txt file is a note. Under `data.format`, files of other formats are.
    """
    formats = {path: format_of(path, given_format) for path in paths if not _hidden(path)}
    wanted = {format_of("", given_format), "zip"} if given_format else {*formats.values()} - {None}
    wanted = wanted - {"txt"} or wanted
    skipped = [path for path, kind in formats.items() if kind and kind not in wanted]
    if len(skipped) > 1:
        logging.getLogger("mist_dist").info(
            f"Leaving out {len(skipped):,} files such as {skipped[0].lstrip('/')}: see data.format"
        )
    return sorted(path for path, kind in formats.items() if kind in wanted and path[-1] != "/")


def short_names(paths: list[str]) -> list[str]:
    """The files' own names if those tell them apart, and else their paths."""
    names = list(map(posixpath.basename, paths))
    return names if max(Counter(names).values(), default=1) == 1 else paths


def partition_values(path: str) -> dict[str, str | None]:
    """The columns that Hive's layout keeps in the names of folders, as in year=2020/part-0."""
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in pairs}


def _hidden(path: str) -> bool:
    """Such as .DS_Store, _SUCCESS, __MACOSX, Excel's ~$ lock files and MLflow's artifacts."""
    parts = path.split("/")
    return "mlruns" in parts or any(p.startswith((".", "_", "~$")) and "=" not in p for p in parts)
