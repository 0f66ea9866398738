"""Sharded checkpoints: safetensors parts written by their owners, then a manifest."""

import json
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, load_file, save_file
from torch import Tensor

from mist_dist import storage
from mist_dist.background import in_background
from mist_dist.parallel.agreement import gather_results, on_first_worker
from mist_dist.parallel.group import Group
from mist_dist.storage.formats import DamagedFile
from mist_dist.storage.scratch import scratch_folder
from mist_dist.training import manifest
from mist_dist.training.manifest import DENSE, Part
from mist_dist.training.state import State


def write_checkpoint(
    url: storage.Url, state: State, group: Group, require_lock: Callable[[], None] = lambda: None
) -> None:
    """Save on all workers together. A fault on any of them is an OSError on all."""
    writer = CheckpointWriter(os.fspath(url), state, group, require_lock)
    content = writer.collect()
    on_first_worker(group, partial(writer.seal, content))


class CheckpointWriter:
    """One worker's files on their way to `url`.

    The constructor copies the state to local files and holds no second copy in memory.
    Training may then go on, while a thread takes the checksums and syncs or uploads the files.
    `require_lock` is called before each write to `url`, and raises an OSError to forbid it.
    """

    def __init__(
        self, url: str, state: State, group: Group, require_lock: Callable[[], None]
    ) -> None:
        self.url = url
        self._require_lock = require_lock
        self._group = group
        self._content = {
            "words": state.words,
            "workers": group.size,
            "part_rows": manifest.PART_ROWS,
            "table": {
                key: {"dtype": str(rows.dtype).removeprefix("torch."), "shape": rows.shape[1:]}
                for key, rows in state.table.items()
            },
            "meta": json.loads(json.dumps(state.meta)),
        }
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._fault: Exception | None = None
        self._files: list[Path] = []
        try:
            self._copy_to_disk(state)
        except (OSError, SafetensorError) as error:
            self._fault = error  # raised by `collect`, on all workers together
        self.stored = in_background(self._store)

    def collect(self) -> dict[str, Any]:
        """Wait until every worker's files are stored, and return the manifest's content."""
        shares = gather_results(self._group, self.stored.result)
        return self._content | {"files": {name: share[name] for share in shares for name in share}}

    def seal(self, content: dict[str, Any]) -> None:
        """Make the files a checkpoint, on one worker."""
        self._require_lock()
        manifest.write_manifest(self.url, content)

    def _copy_to_disk(self, state: State) -> None:
        if storage.is_local(self.url):
            self._require_lock()
            folder = Path(storage.resolve(self.url)[1])
            folder.mkdir(parents=True, exist_ok=True)
        else:
            self._scratch = scratch_folder()
            folder = Path(self._scratch.name)
        rank, workers = self._group.rank, self._group.size
        for key, rows in state.table.items():
            for part in manifest.parts_of(key, rank, workers, state.words, manifest.PART_ROWS):
                self._save(folder / part.name, {key: rows[part.rows.start : part.rows.stop]})
        if rank == 0:  # cloned, because safetensors refuses views of one buffer
            self._save(folder / DENSE, {key: value.clone() for key, value in state.dense.items()})

    def _save(self, path: Path, tensors: dict[str, Tensor]) -> None:
        path.touch()
        mode = path.stat().st_mode  # safetensors would leave the file private to this user
        save_file({key: value.detach().contiguous() for key, value in tensors.items()}, path)
        path.chmod(mode)
        self._files.append(path)

    def _store(self) -> dict[str, dict[str, int]]:
        try:
            if self._fault:
                raise self._fault
            return {path.name: self._store_file(path) for path in self._files}
        finally:
            if self._scratch:
                self._scratch.cleanup()

    def _store_file(self, path: Path) -> dict[str, int]:
        if self._scratch:
            data = path.read_bytes()
            self._require_lock()
            storage.write_bytes(storage.join(self.url, path.name), data)
            return manifest.checksum(data)
        with path.open("r+b") as file:  # Windows syncs only a file that is open for writing
            os.fsync(file.fileno())
        return manifest.file_checksum(path)


class Checkpoint:
    """Reads a checkpoint part by part, checking each file against the manifest."""

    def __init__(self, url: str, content: dict[str, Any]) -> None:
        self.url = url
        self.words: int = content["words"]
        self.meta: dict[str, Any] = content["meta"]
        self.files: dict[str, dict[str, int]] = content["files"]
        self.table: dict[str, dict[str, Any]] = content["table"]  # each key's dtype and row shape
        self._workers: int = content["workers"]
        self._part_rows: int = content["part_rows"]
        self._checked: dict[str, Path] = {}

    @classmethod
    def open(cls, url: storage.Url) -> Checkpoint:
        """Read and check a checkpoint's manifest.

        Args:
            url: Its folder, such as `RUN/model`.

        Returns:
            The checkpoint, whose other files are read when asked for.
        """
        return cls(os.fspath(url), manifest.read_checked(os.fspath(url)))

    def dense(self) -> dict[str, Tensor]:
        return load(self.read_file(DENSE))

    def read_share(self, group: Group, into: dict[str, Tensor]) -> None:
        """Fill this worker's rows of each key of `into`, whatever the worker count that saved."""
        common = math.gcd(self._workers, group.size)
        for key, share in into.items():
            parts = [part for part in self._parts(key) if (part.rank - group.rank) % common == 0]
            for ids, rows in self._read_parts(parts):
                mine = ids % group.size == group.rank
                places = (ids[mine] // group.size).to(share.device)
                share[places] = (rows if mine.all() else rows[mine]).to(share)

    def chunks(self, key: str = "rows") -> Iterator[tuple[Tensor, Tensor]]:
        """Read the whole table, a file at a time.

        Args:
            key: "rows" for the word table, or the name of a part of its optimiser's state.

        Returns:
            Pairs of word ids and their rows. Ids ascend within a pair, not across pairs.
        """
        return self._read_parts(self._parts(key))

    def rows(self, ids: Tensor, key: str = "rows") -> Tensor:
        """Read some words' rows. Remote parts are fetched once, to a temporary folder.

        Args:
            ids: (n,) word ids.
            key: As in `chunks`.

        Returns:
            A row for each id, in that order.
        """
        ids = ids.cpu().long()
        if len(ids) and not 0 <= ids.min() <= ids.max() < self.words:
            raise IndexError(f"word ids must be from 0 to {self.words - 1}")
        layout = self.table[key]
        found = torch.empty(len(ids), *layout["shape"], dtype=getattr(torch, layout["dtype"]))
        ranks, places = ids % self._workers, ids // self._workers
        for part in self._parts(key):
            inside = (ranks == part.rank) & (places >= part.rows.start) & (places < part.rows.stop)
            if inside.any():
                found[inside] = self._mapped(part)[places[inside] - part.rows.start]
        return found

    def read_file(self, name: str) -> bytes:
        """A file's content. Raises DamagedFile unless it is what was saved."""
        try:
            data = storage.read_bytes(storage.join(self.url, name))
        except FileNotFoundError:
            raise DamagedFile(storage.join(self.url, name), "is missing") from None
        self._compare(name, manifest.checksum(data))
        return data

    def _compare(self, name: str, found: dict[str, int]) -> None:
        saved, url = self.files[name], storage.join(self.url, name)
        if found["bytes"] != saved["bytes"]:
            raise DamagedFile(url, f"is damaged: {found['bytes']} of {saved['bytes']} bytes")
        if found != saved:
            raise DamagedFile(url, "is damaged: its checksum does not match")

    def _parts(self, key: str) -> list[Part]:
        return [
            part
            for rank in range(self._workers)
            for part in manifest.parts_of(key, rank, self._workers, self.words, self._part_rows)
        ]

    def _read_parts(self, parts: list[Part]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each part is read and checked while the caller works on the one before."""
        reads = (in_background(partial(self._read_part, part)) for part in parts)
        ahead = next(reads, None)
        while ahead:
            chunk = ahead.result()
            ahead = next(reads, None)
            yield chunk

    def _read_part(self, part: Part) -> tuple[Tensor, Tensor]:
        ids = torch.arange(part.rows.start, part.rows.stop) * self._workers + part.rank
        if storage.is_local(self.url) or part.name in self._checked:
            return ids, self._mapped(part)
        return ids, load(self.read_file(part.name))[part.key]

    def _mapped(self, part: Part) -> Tensor:
        """A part as a private memory map, whose pages go when the tensor does."""
        if part.name not in self._checked:
            self._checked[part.name] = self._local_file(part.name)
        return load_file(self._checked[part.name])[part.key]

    def _local_file(self, name: str) -> Path:
        if not storage.is_local(self.url):
            path = Path(self._downloads.name, name)
            path.write_bytes(self.read_file(name))
            return path
        path = Path(storage.resolve(self.url)[1], name)
        if not path.exists():
            raise DamagedFile(str(path), "is missing")
        self._compare(name, manifest.file_checksum(path))
        return path

    @cached_property
    def _downloads(self) -> tempfile.TemporaryDirectory[str]:
        return scratch_folder()
