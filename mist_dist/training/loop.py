"""The one training loop, for one process or many."""

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import torch

from mist_dist.background import repeating
from mist_dist.errors import Interrupted, RunError
from mist_dist.parallel.group import Group
from mist_dist.progress import HEARTBEAT_SECONDS, phase
from mist_dist.training.pace import Pace
from mist_dist.training.saves import Saves
from mist_dist.training.trainer import Trainer

MEETING_SECONDS = 0.25

Record = Callable[[int, dict[str, float]], None]


def run_loop(
    trainer: Trainer,
    group: Group | None = None,
    *,
    saves: Saves | None = None,
    record: Record | None = None,
    stop: threading.Event | None = None,
) -> dict[str, float]:
    """Train to the end on all workers together, and return the final metrics.

    Args:
        saves: Where to keep checkpoints; none are written without it.
        record: Takes the step and its metrics on rank 0, as `Tracker.record` does.
        stop: Once set on any worker, all of them save and raise `Interrupted`. Needs `saves`.
    """
    group = group or Group()
    leads = group.rank == 0
    pace, meetings = Pace(trainer), Meetings(group)
    with repeating(pace.report_silence, HEARTBEAT_SECONDS / 2) if leads else nullcontext():
        while not trainer.done:
            if metrics := trainer.advance():
                metrics = pace.with_rates(metrics)
                if leads and record:
                    record(trainer.step, metrics)
            if leads:
                pace.report()
            if saves and meetings.due():
                wishes = Wishes(bool(stop and stop.is_set()), saves.writing, leads and saves.due)
                _act(meetings.agree(wishes), trainer, saves)
    if leads:
        pace.report_end()
    if saves:
        with phase("saving a checkpoint", leads):
            saves.wait()
    with phase("computing the exact normalisers", leads):
        return trainer.finish()


class Wishes(NamedTuple):
    stop: bool
    keep_writing: bool
    save: bool


def _act(agreed: Wishes, trainer: Trainer, saves: Saves) -> None:
    if agreed.stop:
        if not saves.save_now(trainer.step, trainer.state()):
            raise RunError(f"stopped at step {trainer.step}, which could not be saved")
        raise Interrupted(f"Stopped and saved at step {trainer.step}. The same command resumes.")
    if not agreed.keep_writing:
        saves.seal()
    if agreed.save:
        saves.begin(trainer.step, trainer.state())


class Meetings:
    """Workers have their own clocks and signals, so they compare wishes a few times a second."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._steps_apart = self._steps_left = 1
        self._last = time.monotonic()

    def due(self) -> bool:
        self._steps_left -= 1
        return self._steps_left <= 0

    def agree(self, wishes: Wishes) -> Wishes:
        """What any worker wishes. Also sets the number of steps until the next meeting."""
        if self._group.size == 1:
            return wishes
        now = time.monotonic()
        votes = torch.tensor([*wishes, now - self._last], device=self._group.device)
        *agreed, seconds = self._group.gather(votes).amax(0).tolist()
        fitting = int(self._steps_apart * MEETING_SECONDS / max(seconds, 1e-3))
        self._steps_apart = self._steps_left = max(1, min(fitting, 2 * self._steps_apart))
        self._last = now
        return Wishes(*map(bool, agreed))
