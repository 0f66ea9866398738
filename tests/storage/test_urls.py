import os

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

from mist_dist import storage
from mist_dist.errors import InputError


@pytest.mark.parametrize(
    "place", ["tmp_path", pytest.param("s3_bucket", marks=pytest.mark.services)]
)
def test_round_trip(request, place):
    folder = storage.join(request.getfixturevalue(place), "a")
    file = storage.join(folder, "b", "c.json")
    assert not storage.exists(file) and storage.list_names(folder) == []
    storage.write_json(file, {"word": "été"})
    assert storage.read_json(file) == {"word": "été"}
    storage.write_bytes(file, b"new")
    assert storage.read_bytes(file) == b"new" and storage.list_names(folder) == ["b"]
    for _ in range(2):
        storage.remove(file)
    assert not storage.exists(file)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    storage.write_bytes(tmp_path / "a", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        storage.write_bytes(tmp_path / "a", b"new")
    assert storage.list_names(tmp_path) == ["a"] and storage.read_bytes(tmp_path / "a") == b"old"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://ann:p@ss@host/db", "postgresql://***@host/db"),
        ("s3://KEY:se/cret@bucket/a", "s3://***@bucket/a"),
        ("https://host/a.csv?X-Amz-Signature=abc&b=c", "https://host/a.csv?***"),
        ("s3://bucket/ann@home/part-?.csv", "s3://bucket/ann@home/part-?.csv"),
        ("https://token@host/a.csv", "https://***@host/a.csv"),
        ("abfs://texts@account.example/a", "abfs://texts@account.example/a"),
        ("http://host:8000/ann@home", "http://host:8000/ann@home"),
        ("/data/a?b=c", "/data/a?b=c"),
    ],
)
def test_redact(url, shown):
    assert storage.redact(url) == shown


def test_an_unknown_protocol_is_named():
    with pytest.raises(InputError, match=r"cannot open s4://bucket.*s4"):
        storage.exists("s4://bucket")


def test_parent_folders_are_made_on_a_file_system_that_has_them(tmp_path):
    class Remote(fsspec.AbstractFileSystem):
        protocol = "remote"
        makedirs, _open = LocalFileSystem().makedirs, LocalFileSystem()._open

    fsspec.register_implementation("remote", Remote, clobber=True)
    storage.write_bytes(f"remote://{tmp_path}/a/b/c", b"made")
    assert (tmp_path / "a/b/c").read_bytes() == b"made"
