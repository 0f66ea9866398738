"""The file that makes a folder of safetensors parts a checkpoint, and the checksums in it."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mist_dist import storage
from mist_dist.storage.formats import DamagedFile, read_manifest

FORMAT = 2
MANIFEST = "manifest.json"
DENSE = "dense.safetensors"
PART_ROWS = 250_000


@dataclass(frozen=True)
class Part:
    """Consecutive local rows of one worker's share of one table key."""

    key: str
    rank: int
    rows: range

    @property
    def name(self) -> str:
        return f"{self.key}-{self.rank:04d}-{self.rows.start:09d}.safetensors"


def parts_of(key: str, rank: int, workers: int, words: int, part_rows: int) -> list[Part]:
    share = range(len(range(rank, words, workers)))
    return [Part(key, rank, share[start : start + part_rows]) for start in share[::part_rows]]


def checksum(data: bytes) -> dict[str, int]:
    return {"bytes": len(data), "crc32": zlib.crc32(data)}


def file_checksum(path: Path) -> dict[str, int]:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            crc = zlib.crc32(block, crc)
        return {"bytes": file.tell(), "crc32": crc}


def has_manifest(url: storage.Url) -> bool:
    return storage.exists(storage.join(url, MANIFEST))


def write_manifest(url: str, content: dict[str, Any]) -> None:
    manifest = {"format": FORMAT, **content}
    storage.write_json(storage.join(url, MANIFEST), manifest | {"crc32": _crc(manifest)})


def read_checked(url: str) -> dict[str, Any]:
    """The manifest of the checkpoint at `url`, if its checksum holds."""
    location = storage.join(url, MANIFEST)
    manifest = read_manifest(location, FORMAT)
    if manifest.pop("crc32", None) != _crc(manifest):
        raise DamagedFile(location, "is damaged: its checksum does not match")
    return manifest


def _crc(manifest: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest).encode())
