"""What a RUN folder holds, and saving the model that finishes it."""

import os
from contextlib import suppress
from dataclasses import dataclass

from mist_dist import storage
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.errors import InputError
from mist_dist.parallel.agreement import on_first_worker
from mist_dist.parallel.group import Group
from mist_dist.training.checkpoint import write_checkpoint
from mist_dist.training.manifest import has_manifest
from mist_dist.training.state import State


class _Entry:
    """A name inside a RUN, read as its URL."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, run: "RunFolder", owner: type) -> str:
        return storage.join(run.url, self.name)


@dataclass(frozen=True)
class RunFolder:
    url: storage.Url

    record = _Entry("run.json")
    settings = _Entry("settings.yaml")
    tracking = _Entry("tracking.json")
    lock = _Entry("lock")
    dataset = _Entry("dataset")
    checkpoints = _Entry("checkpoints")
    model = _Entry("model")
    corpus = _Entry("model/corpus")

    def __str__(self) -> str:
        return storage.redact(self.url)

    @property
    def name(self) -> str:
        return os.path.basename(storage.resolve(self.url)[1].rstrip("/"))

    @property
    def finished(self) -> bool:
        return has_manifest(self.model)

    def require_finished(self) -> None:
        if self.finished:
            return
        if storage.exists(self.record):
            raise InputError(f"{self} is unfinished. The command that began it resumes it.")
        raise InputError(f"{self} is not a RUN: it has no model/manifest.json")

    def require_writable(self) -> None:
        """Refuse a place where training would overwrite a result or someone's files."""
        fs, path = storage.resolve(self.url)
        if fs.isfile(path):
            raise InputError(f"{self} is a file. Give --out a new folder.")
        if self.finished:
            raise InputError(f"{self} is a finished run, and is never overwritten. Choose another.")
        names = [name for name in storage.list_names(self.url) if not name.startswith(".")]
        if "run.json" not in names and set(names) - {"lock"}:
            raise InputError(f"{self} is not empty and is not a RUN. Choose a new folder.")


def remove_if_empty(url: storage.Url) -> None:
    if storage.is_local(url):  # object stores have no empty folders
        with suppress(OSError):
            os.rmdir(storage.absolute(url))


def save_model(run: storage.Url, state: State, group: Group, summary: CorpusSummary) -> None:
    """Write RUN/model on all workers together. Its manifest, written last, finishes the RUN."""
    folder = RunFolder(run)

    def begin() -> None:
        storage.remove(folder.model)  # what a save that was cut short left
        summary.save(folder.corpus)

    if on_first_worker(group, lambda: folder.finished):
        raise InputError(f"{folder} is a finished run, and is never overwritten. Choose another.")
    on_first_worker(group, begin)
    write_checkpoint(folder.model, state, group)
