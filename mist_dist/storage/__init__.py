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

from mist_dist.errors import InputError

Url = str | os.PathLike[str]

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
    except InputError:
        raise
    except Exception as error:  # object stores raise their own kinds
        raise InputError(f"cannot use {redact(url)}: {redact(str(error))}") from None


def is_local(url: Url) -> bool:
    return fsspec.utils.get_protocol(os.fspath(url)) in ("file", "local")


def absolute(url: Url) -> str:
    """The same place for a process with another working directory."""
    return resolve(url)[1] if is_local(url) else os.fspath(url)


def join(url: Url, *names: str) -> str:
    return "/".join([os.fspath(url).rstrip("/"), *names])


def exists(url: Url) -> bool:
    fs, path = resolve(url)
    return fs.exists(path)


def list_names(url: Url) -> list[str]:
    """The sorted names directly under a folder; none if it does not exist."""
    fs, path = resolve(url)
    try:
        return sorted(name.rstrip("/").rsplit("/", 1)[-1] for name in fs.ls(path, detail=False))
    except FileNotFoundError:
        return []


def read_bytes(url: Url) -> bytes:
    fs, path = resolve(url)
    return fs.cat_file(path)


def write_bytes(url: Url, data: bytes | memoryview) -> None:
    """Write a file, creating its folder. Readers see the old content or all of the new."""
    fs, path = resolve(url)
    if not isinstance(fs, LocalFileSystem):
        fs.pipe_file(path, bytes(data))  # an object appears whole or not at all
        return
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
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
    """Delete a file, or a folder with all it holds. One that is absent is no error."""
    fs, path = resolve(url)
    if fs.exists(path):
        fs.rm(path, recursive=True)


def redact(url: Url) -> str:
    """The URL without its user, password and query, which may hold credentials."""
    hidden = re.sub(r"(?<=://)([^/?]*|[^/?:]+:(?!\d+/)[^@?]*)@", "***@", os.fspath(url))
    return re.sub(r"\?[^?]*=.*", "?***", hidden) if "://" in hidden else hidden
