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

POLL_SECONDS = 0.25

type Record = Callable[[int, dict[str, float]], None]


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
    pace, poll = Pace(trainer), Poll(group)
    with repeating(pace.report_silence, HEARTBEAT_SECONDS / 2) if leads else nullcontext():
        while not trainer.done:
            if metrics := trainer.advance():
                metrics = pace.with_rates(metrics)
                if leads and record:
                    record(trainer.step, metrics)
            if leads:
                pace.report()
            if saves and poll.due():
                requests = Requests(
                    bool(stop and stop.is_set()), saves.writing, leads and saves.due
                )
                _act(poll.agree(requests), trainer, saves)
    if leads:
        pace.report_end()
    if saves:
        with phase("saving a checkpoint", leads):
            if saves.wait():  # a run that was long enough to save has a long census too
                saves.save_now(trainer.step, trainer.state())

    def between_rounds() -> None:
        if saves:
            _act(poll.agree(Requests(bool(stop and stop.is_set()), False, False)), trainer, saves)

    with phase("counting topics and words over time", leads):
        return trainer.finish(between_rounds)


class Requests(NamedTuple):
    """What a worker needs all workers to do at the same step, since saving is collective."""

    stop: bool  # it has had a signal
    keep_writing: bool  # its files of the last checkpoint are not stored yet
    save: bool  # the next checkpoint is due


def _act(agreed: Requests, trainer: Trainer, saves: Saves) -> None:
    if agreed.stop:
        if not saves.save_now(trainer.step, trainer.state()):
            raise RunError(f"stopped at step {trainer.step}, which could not be saved")
        raise Interrupted(f"Stopped and saved at step {trainer.step}. The same command resumes.")
    if not agreed.keep_writing:
        saves.seal()
    if agreed.save:
        saves.begin(trainer.step, trainer.state())


class Poll:
    """Gathers the workers' requests about every `POLL_SECONDS`.

    Polling at every step would slow short steps. Clocks differ, so the interval is a number of
    steps, which all workers derive from the slowest one's timing.
    """

    def __init__(self, group: Group) -> None:
        self._group = group
        self._steps_apart = self._steps_left = 1
        self._last = time.monotonic()

    def due(self) -> bool:
        self._steps_left -= 1
        return self._steps_left <= 0

    def agree(self, requests: Requests) -> Requests:
        """What any worker requests. Also sets the number of steps until the next poll."""
        if self._group.size == 1:
            return requests
        now = time.monotonic()
        votes = torch.tensor([*requests, now - self._last], device=self._group.device)
        *agreed, seconds = self._group.gather(votes).amax(0).tolist()
        fitting = int(self._steps_apart * POLL_SECONDS / max(seconds, 1e-3))
        self._steps_apart = self._steps_left = max(1, min(fitting, 2 * self._steps_apart))
        self._last = now
        return Requests(*map(bool, agreed))
