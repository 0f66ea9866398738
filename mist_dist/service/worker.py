"""What every worker does, under Ray or alone: resume or start, train, save the model."""

import logging
import threading
from dataclasses import dataclass
from typing import Protocol

from mist_dist.corpus.dataset import Dataset
from mist_dist.errors import RunError
from mist_dist.parallel.group import Group
from mist_dist.progress import phase
from mist_dist.service.lock import Claim
from mist_dist.service.resources import report_memory
from mist_dist.service.trainers import build_trainer
from mist_dist.settings import Settings
from mist_dist.training.fitted import Fitted
from mist_dist.training.layout import save_model
from mist_dist.training.loop import run_loop
from mist_dist.training.saves import Saves

log = logging.getLogger("mist_dist")


@dataclass(frozen=True)
class Task:
    claim: Claim
    dataset: str
    settings: Settings
    base: str | None


class Observer(Protocol):
    """Hears from rank 0 how training goes."""

    def began(self, resolved: Settings) -> None: ...

    def stepped(self, step: int, metrics: dict[str, float]) -> None: ...

    def finished(self, step: int, metrics: dict[str, float]) -> None: ...


def work(
    task: Task, group: Group, observer: Observer, stop: threading.Event, workers_here: int = 1
) -> None:
    settings, run, leads = task.settings, task.claim.run, group.rank == 0
    with phase("setting up the model", leads):
        dataset = Dataset.open(task.dataset)
        saves = Saves(run.checkpoints, settings.checkpoint, group, task.claim.require)
        saved = saves.latest()
        base = Fitted.load(task.base, group.device) if task.base else None
        trainer, resolved = build_trainer(dataset, settings, group, saved, base, workers_here)
    if leads:
        observer.began(resolved)
        start = f"Resuming from step {trainer.step}" if saved else "Training"
        log.info(f"{start} on {group.size} {group.device.type} worker{'s' * (group.size > 1)}")
    try:
        metrics = run_loop(trainer, group, saves=saves, record=observer.stepped, stop=stop)
    except FloatingPointError as error:
        saves.wait()
        raise RunError(f"{error}. No weight or checkpoint took that step.") from None
    try:
        with phase("saving the model", leads):
            save_model(run.url, trainer.model_state(), group, trainer.summary, task.claim.require)
    except OSError as error:
        raise RunError(
            f"could not save the model in {run}: {error}. "
            "Once that is put right, the same command resumes from the last checkpoint."
        ) from None
    report_memory(group)
    if leads:
        observer.finished(trainer.step, metrics)
