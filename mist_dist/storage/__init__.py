"""Files at any path or fsspec URL, with bounded retries on object stores."""

import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from mist_dist.errors import InputError, RunError

type Url = str | os.PathLike[str]

S3_ATTEMPTS = 16  # over nearly three minutes; AWS_MAX_ATTEMPTS overrides the number
FEW_ATTEMPTS = 2  # where a store that is away should be reported, not waited for


def resolve(url: Url, attempts: int | None = None) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system that holds `url`, and the path within it. S3 is tried `attempts` times."""
    url = os.fspath(url)
    options: dict[str, Any] = {"use_listings_cache": False}  # others write while we read
    if url.startswith(("s3://", "s3a://")):
        from mist_dist.storage.s3 import PatientS3

        fs = PatientS3(attempts or int(os.environ.get("AWS_MAX_ATTEMPTS", S3_ATTEMPTS)), **options)
        return fs, fs._strip_protocol(url)
    try:
        return fsspec.core.url_to_fs(url, **options)
    except (ValueError, ImportError) as error:
        raise InputError(f"cannot open {redact(url)}: {error}") from None


@contextmanager
def first_contact(url: Url) -> Iterator[None]:
    """Before any work, a place that cannot be used is bad input, not an outage to wait out."""
    try:
        fs, path = resolve(url, FEW_ATTEMPTS)
        with suppress(FileNotFoundError, NotADirectoryError):
            fs.info(path)
        yield
    except InputError, RunError:
        raise
    except Exception as error:  # object stores raise their own kinds
        raise InputError(f"cannot use {redact(url)}: {redact(str(error))}") from None


def is_local(url: Url) -> bool:
    return fsspec.utils.get_protocol(os.fspath(url)) in ("file", "local")


def absolute(url: Url) -> str:
    """The same place for a process with another working directory."""
    return resolve(url)[1] if is_local(url) else os.fspath(url)


def join(url: Url, *names: str) -> str:
    """A place within a folder. The query of an HTTP URL stays last."""
    folder, query = os.fspath(url), ""
    if folder.startswith(("http://", "https://")) and "?" in folder:
        folder, query = folder[: folder.index("?")], folder[folder.index("?") :]
    return "/".join([folder.rstrip("/"), *names]) + query


def url_of(url: Url, path: str) -> str:
    """The URL of a `path` on the file system that holds `url`."""
    url, (fs, own) = os.fspath(url), resolve(url)
    if is_local(url) or not (own.strip("/") and own in url and own.startswith("/")):
        return path if is_local(url) else fs.unstrip_protocol(path)
    return path.join(url.rsplit(own, 1)).rstrip("/")  # keeps a host, as in sftp://host/path


def exists(url: Url) -> bool:
    fs, path = resolve(url)
    return fs.exists(path)


def list_names(url: Url) -> list[str]:
    """The sorted names directly under a folder; none if it does not exist, and a file's own."""
    fs, path = resolve(url)
    try:
        found = fs.ls(path, detail=False)
    except FileNotFoundError:
        return []
    # A folder made in S3's console is an empty object, which is listed within itself.
    return sorted(name.rstrip("/").rsplit("/", 1)[-1] for name in found if name != f"{path}/")


def read_bytes(url: Url) -> bytes:
    fs, path = resolve(url)
    return fs.cat_file(path)


def make_parent(url: Url) -> None:
    fs, path = resolve(url)
    if not fs.async_impl:  # object stores have no folders, and would try to make the bucket
        fs.makedirs(fs._parent(path), exist_ok=True)


def write_bytes(url: Url, data: bytes | memoryview) -> None:
    """Write a file, creating its folder. Readers see the old content or all of the new."""
    fs, path = resolve(url)
    if not isinstance(fs, LocalFileSystem):
        make_parent(url)
        fs.pipe_file(path, bytes(data))  # an object appears whole or not at all
        return
    target = Path(path)
    make_parent(url)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def read_json(url: Url) -> Any:
    return json.loads(read_bytes(url))


def write_json(url: Url, value: Any) -> None:
    write_bytes(url, json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n")


def remove(url: Url) -> None:
    """Delete one file. One that is absent is no error. See `ownership.remove_own` for folders."""
    fs, path = resolve(url)
    with suppress(FileNotFoundError):
        fs.rm_file(path)


def remove_if_empty(url: Url) -> None:
    fs, path = resolve(url)
    if not fs.async_impl:  # object stores have no empty folders
        with suppress(OSError):
            fs.rmdir(path)


def redact(url: Url) -> str:
    """The URL without its password and query, which may hold credentials.

    Over HTTP a lone user name may be a token. Elsewhere it is a login or an Azure container.
    """
    secret = r"(https?://)[^/?\s]*@|(://)[^/?:@\s]*:(?!\d+/)[^?\s]*@"
    hidden = re.sub(secret, r"\1\2***@", os.fspath(url))
    return re.sub(r"\?[^?]*=.*", "?***", hidden) if "://" in hidden else hidden
