"""What a RUN folder holds, and saving the model that finishes it."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from mist_dist import storage
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.errors import InputError
from mist_dist.parallel.agreement import on_first_worker
from mist_dist.parallel.group import Group
from mist_dist.storage.ownership import MODEL_FILES, is_mark, remove_own, require_safe_output
from mist_dist.training.checkpoint import write_checkpoint
from mist_dist.training.manifest import has_manifest
from mist_dist.training.state import State


class _Entry:
    """A name inside a RUN, read as its URL."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, run: RunFolder, owner: type) -> str:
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
        require_safe_output(self.url)
        names = {name for name in storage.list_names(self.url) if not name.startswith(".")}
        if names - {"lock"} and not is_mark(self.url, "run.json"):
            raise InputError(f"{self} is not empty and is not a RUN. Choose a new folder.")

    def require_new(self) -> None:
        """As `require_writable`, for a model that was not trained here."""
        self.require_writable()
        if storage.exists(self.record):
            raise InputError(f"{self} is another run, still unfinished. Choose a new folder.")

    def datasets(self) -> Iterator[Dataset]:
        """Those still at hand that it was trained on: its own, then that of each RUN it updates."""
        if not is_mark(self.url, "run.json"):
            return
        record = storage.read_json(self.record)
        for url in self.dataset, record["corpus"]:
            with suppress(InputError), storage.first_contact(url):
                if Dataset.is_dataset(url):
                    if (dataset := Dataset.open(url)).fingerprint == record["dataset"]:
                        yield dataset
                    break
        if record["base"]:
            with suppress(InputError), storage.first_contact(record["base"]):
                yield from RunFolder(record["base"]).datasets()


def save_model(
    run: storage.Url,
    state: State,
    group: Group,
    summary: CorpusSummary,
    require_lock: Callable[[], None] = lambda: None,
) -> None:
    """Write RUN/model on all workers together. Its manifest, written last, finishes the RUN."""
    folder = RunFolder(run)

    def begin() -> None:
        require_lock()
        remove_own(folder.model, MODEL_FILES)  # what a save that was cut short left
        summary.without_text().save(folder.corpus)

    if on_first_worker(group, lambda: folder.finished):
        raise InputError(f"{folder} is a finished run, and is never overwritten. Choose another.")
    on_first_worker(group, begin)
    write_checkpoint(folder.model, state, group, require_lock)
