"""The periodic checkpoints of an unfinished run: saving, pruning and choosing one to resume."""

import logging
import re
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from functools import partial
from typing import Any

from mist_dist import storage
from mist_dist.background import in_background
from mist_dist.parallel.agreement import gather_json, on_first_worker
from mist_dist.parallel.group import Group
from mist_dist.settings.service import CheckpointSettings
from mist_dist.storage.formats import DamagedFile
from mist_dist.storage.ownership import CHECKPOINT_FILES, remove_own
from mist_dist.training import manifest
from mist_dist.training.checkpoint import Checkpoint, CheckpointWriter
from mist_dist.training.state import State

log = logging.getLogger("mist_dist")


def saved_names(folder: str) -> list[str]:
    """The checkpoints in `folder` whose save was completed, oldest first."""
    return [name for name in _names(folder) if manifest.has_manifest(storage.join(folder, name))]


def remove_checkpoints(folder: str, kept: Collection[str] = ()) -> None:
    for name in set(_names(folder)) - set(kept):
        remove_own(storage.join(folder, name), CHECKPOINT_FILES)
    storage.remove_if_empty(folder)


def _names(folder: str) -> list[str]:
    return [name for name in storage.list_names(folder) if re.fullmatch(r"step-\d{9}", name)]


class Saves:
    """All workers call the methods together. One save is under way at a time.

    A save that fails is reported and training goes on, since the fault may pass.
    """

    def __init__(
        self,
        folder: str,
        settings: CheckpointSettings,
        group: Group,
        require_lock: Callable[[], None] = lambda: None,
    ) -> None:
        """`require_lock` raises an OSError once the folder is another job's."""
        self._folder = folder
        self._require_lock = require_lock
        self._settings = settings
        self._group = group
        self._damaged: set[str] = set()
        self._last_ended = time.monotonic()
        self._writer: CheckpointWriter | None = None
        self._sealing: Future[bool] | None = None
        self._step = 0
        self._resumed: int | None = None  # the step of the checkpoint that training began from
        self._stall = 0.0

    def latest(self) -> Checkpoint | None:
        """The newest checkpoint whose every file is intact."""
        for name in reversed(on_first_worker(self._group, lambda: saved_names(self._folder))):
            url = storage.join(self._folder, name)
            problems = [found for found in gather_json(self._group, self._inspect(url)) if found]
            if not problems:
                saved = Checkpoint.open(url)
                self._resumed = saved.meta["step"]
                return saved
            self._damaged.add(name)
            self._say(logging.WARNING, f"{problems[0]}. Falling back to the last whole checkpoint.")
        if self._damaged:
            self._say(logging.WARNING, "No checkpoint is whole, so training starts afresh.")
        return None

    @property
    def writing(self) -> bool:
        """Whether this worker's files are still on their way."""
        return self._writer is not None and not self._writer.stored.done()

    @property
    def due(self) -> bool:
        if self._writer or (self._sealing and not self._sealing.done()):
            return False
        return time.monotonic() - self._last_ended >= self._settings.every_seconds

    def begin(self, step: int, state: State) -> None:
        started = time.monotonic()
        url = storage.join(self._folder, f"step-{step:09d}")
        self._writer = CheckpointWriter(url, state, self._group, self._require_lock)
        self._step, self._stall = step, time.monotonic() - started

    def seal(self) -> None:
        """Have the manifest of the save under way written, once all its files are stored."""
        if self._writer is None:
            return
        writer, self._writer = self._writer, None
        try:
            outcome: dict[str, Any] | OSError = writer.collect()
        except OSError as error:
            outcome = error
        if self._group.rank == 0:
            self._sealing = in_background(partial(self._conclude, writer, outcome))
        self._last_ended = time.monotonic()

    def wait(self) -> bool:
        """Complete the save under way, and tell whether the last one succeeded."""
        self.seal()
        return on_first_worker(self._group, lambda: bool(self._sealing and self._sealing.result()))

    def save_now(self, step: int, state: State) -> bool:
        if (self.wait() and self._step == step) or self._resumed == step:
            return True
        self.begin(step, state)
        return self.wait()

    def _inspect(self, url: str) -> str | None:
        """What is wrong with this worker's portion of a checkpoint's files, if anything."""
        try:
            checkpoint = Checkpoint.open(url)
            for name in list(checkpoint.files)[self._group.rank :: self._group.size]:
                checkpoint.read_file(name)
        except DamagedFile as error:
            return str(error)
        return None

    def _conclude(self, writer: CheckpointWriter, outcome: dict[str, Any] | OSError) -> bool:
        try:
            if isinstance(outcome, OSError):
                raise outcome
            writer.seal(outcome)
        except Exception as error:  # object stores raise their own kinds
            log.warning(f"Could not save step {self._step}: {error}. Earlier checkpoints are kept.")
            self._tidy(writer.url, saved=False)
            return False
        log.info(f"Saved step {self._step} (training paused for {self._stall:.1f} s)")
        self._tidy(writer.url, saved=True)
        return True

    def _tidy(self, url: str, saved: bool) -> None:
        """Free the space of a failed save, or of what a whole one makes needless."""
        newest = url.rsplit("/", 1)[-1]
        try:
            self._require_lock()
            if not saved:
                if not manifest.has_manifest(url):
                    remove_own(url, CHECKPOINT_FILES)
                return
            self._damaged.discard(newest)
            whole = [name for name in saved_names(self._folder) if name not in self._damaged]
            remove_checkpoints(self._folder, whole[-self._settings.keep :])
        except Exception as error:
            log.warning(f"Could not remove old checkpoints: {error}")

    def _say(self, level: int, message: str) -> None:
        if self._group.rank == 0:
            log.log(level, message)
