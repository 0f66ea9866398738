"""Telling what mist-dist wrote from what it did not, so that neither is lost to the other."""

import os
import posixpath
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from pathlib import PurePosixPath

from mist_dist import storage
from mist_dist.errors import InputError

UNFINISHED = "unfinished"  # in a folder that `prepare` is writing, or was when it was killed
# A file of one of these names is ours if it is a JSON object with these keys.
MARKS = {
    "run.json": {"corpus", "content", "given"},
    "sweep.json": {"corpus", "content", "given"},
    "dataset.json": {"format", "fingerprint", "shards"},
    "manifest.json": {"format", "files", "crc32"},
    UNFINISHED: {"mist-dist"},
}
STORES = {"manifest.json": "model", "dataset.json": "dataset", UNFINISHED: "dataset"}
MOST_MARK_BYTES = 1 << 25
DELETES_AT_ONCE = 16  # on an object store, where each is a request

# The paths that we write within each kind of folder.
CORPUS_FILES = (
    r"(vocabulary|sample|vectors|ledger|links|ids|columns|dropped|boilerplate|validation)\.parquet"
    r"|summary\.json|(dropped|boilerplate)\.csv|shards/\d{5}\.parquet"
)
WORK = "work"  # in an unfinished dataset: what `prepare` has set aside
WORK_FILES = rf"{WORK}/(piece|dealt)-[0-9a-f]{{32}}\.arrow"
DATASET_FILES = rf"{CORPUS_FILES}|{WORK_FILES}|dataset\.json|{UNFINISHED}"
CHECKPOINT_FILES = r"manifest\.json|(dense|\w+-\d{4}-\d{9})\.safetensors"
MODEL_FILES = rf"{CHECKPOINT_FILES}|corpus/({CORPUS_FILES})"


def is_mark(folder: storage.Url, name: str) -> bool:
    """Whether the folder holds our file of that name, and not someone's file of the same name."""
    fs, path = storage.resolve(storage.join(folder, name))
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError, ValueError):
        info = fs.info(path)
        if info["type"] == "file" and (info["size"] or 0) < MOST_MARK_BYTES:
            content = storage.read_json(storage.join(folder, name))
            return isinstance(content, dict) and MARKS[name] <= content.keys()
    return False


def mark_unfinished(folder: storage.Url) -> None:
    storage.write_json(storage.join(folder, UNFINISHED), {"mist-dist": "is preparing a dataset"})


def has_work(folder: storage.Url) -> bool:
    """Whether a `prepare` that was cut short left something there to go on from."""
    return is_mark(folder, UNFINISHED) and bool(storage.list_names(storage.join(folder, WORK)))


def remove_own(folder: storage.Url, pattern: str) -> None:
    """Delete the files whose paths in `folder` match, and the folders that this leaves empty.

    Manifests go first, so that a half-removed folder is not taken for a whole one.
    """
    fs, root = storage.resolve(folder)
    paths = {path: path[len(root) :].lstrip("/") for path in fs.find(root)}
    own = [path for path, name in paths.items() if re.fullmatch(pattern, _as_whole(name))]

    def delete(path: str) -> None:
        with suppress(FileNotFoundError):
            fs.rm_file(path)

    def turn(path: str) -> tuple[bool, bool]:
        return path.endswith(UNFINISHED), not path.endswith(".json")

    with ThreadPoolExecutor(DELETES_AT_ONCE if fs.async_impl else 1) as pool:
        for _, together in groupby(sorted(own, key=turn), turn):
            list(pool.map(delete, together))
    emptied = {inner for path in own for inner in PurePosixPath(paths[path]).parents}
    for inner in sorted(emptied | {PurePosixPath()}, reverse=True):
        storage.remove_if_empty(storage.join(folder, *inner.parts))


def _as_whole(name: str) -> str:
    """The name that a file cut short by `storage.write_bytes` was to have."""
    return re.sub(r"\.([^/]+)\.[0-9a-f]{32}\.partial$", r"\1", name)


def require_safe_output(out: storage.Url, inputs: Iterable[storage.Url] = ()) -> None:
    """Refuse to write over one of the files `inputs`, or inside a saved model or dataset."""
    name, place = storage.redact(out), _real(out)
    if storage.exists(out):
        for url in inputs:
            other = _real(url)
            local = storage.is_local(out) and os.path.exists(other)
            if place == other or (local and os.path.samefile(place, other)):
                raise InputError(f"{name} is an input, and would be lost. Choose another name.")
    for folder in _folders_above(place):
        for mark, kind in STORES.items():
            if is_mark(folder, mark):
                raise InputError(
                    f"{name} lies inside the saved {kind} {storage.redact(folder)}, which it "
                    "could ruin. Choose a place outside it."
                )


def _real(url: storage.Url) -> str:
    """One spelling for all of a place's. In a chain such as zip://a::b.zip, the last holds all."""
    url = os.fspath(url).rpartition("::")[2]
    path = storage.resolve(url)[1]
    return os.path.realpath(path) if storage.is_local(url) else storage.url_of(url, path)


def _folders_above(place: str) -> Iterable[str]:
    path = storage.resolve(place)[1]
    while (path := posixpath.dirname(path)) != posixpath.dirname(path):
        yield storage.url_of(place, path)


def without_own_folders(url: str, paths: list[str]) -> list[str]:
    """The `paths`, on the file system of `url`, that lie in no RUN, sweep, model or dataset."""
    telling = rf"(.*?)/(?:corpus/)?(?:{DATASET_FILES})"
    folders = {found[1] for path in paths if (found := re.fullmatch(telling, path))}
    folders |= {posixpath.dirname(path) for path in paths if posixpath.basename(path) in MARKS}
    own = tuple(
        f"{folder}/"
        for folder in folders | set(map(posixpath.dirname, folders))
        if any(is_mark(storage.url_of(url, folder), mark) for mark in MARKS)
    )
    return [path for path in paths if not path.startswith(own)]
