"""The file that makes a folder of safetensors parts a checkpoint, and the checksums in it."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mist_dist import storage
from mist_dist.errors import InputError

FORMAT = 1
MANIFEST = "manifest.json"
DENSE = "dense.safetensors"
PART_ROWS = 250_000


class DamagedCheckpoint(InputError):
    """A file of a checkpoint is missing, or is not what its manifest describes."""

    def __init__(self, url: str, problem: str = "") -> None:
        super().__init__(f"{storage.redact(url)} {problem}".strip())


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


def read_manifest(url: str) -> dict[str, Any]:
    location = storage.join(url, MANIFEST)
    try:
        manifest = storage.read_json(location)
        version, crc = manifest["format"], manifest.pop("crc32")
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedCheckpoint(location, "is missing") from None
    except (ValueError, KeyError, TypeError):
        raise DamagedCheckpoint(location, "is damaged: it is not a manifest") from None
    if version != FORMAT:
        raise InputError(
            f"{storage.redact(url)} has format {version}, and this mist-dist reads format "
            f"{FORMAT}. Install the version that wrote it."
        )
    if crc != _crc(manifest):
        raise DamagedCheckpoint(location, "is damaged: its checksum does not match")
    return manifest


def _crc(manifest: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest).encode())
