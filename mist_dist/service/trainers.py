"""From a run's settings to its trainer, for the commands and for Python alike."""

from dataclasses import replace

from mist_dist.config import chosen
from mist_dist.corpus.dataset import Dataset
from mist_dist.model.keywords import unknown_keywords
from mist_dist.parallel.group import Group
from mist_dist.progress import log
from mist_dist.service.resources import require_memory
from mist_dist.settings import Settings
from mist_dist.training.checkpoint import Checkpoint
from mist_dist.training.fitted import Fitted
from mist_dist.training.memory import estimate_memory
from mist_dist.training.trainer import Trainer


def build_trainer(
    dataset: Dataset,
    settings: Settings,
    group: Group,
    saved: Checkpoint | None = None,
    base: Fitted | None = None,
    workers_here: int = 1,
) -> tuple[Trainer, Settings]:
    """The trainer, if it fits in memory, and the settings with all that was chosen filled in.

    Args:
        saved: A checkpoint to resume from.
        base: A finished model to update.
        workers_here: How many workers share this machine's memory.
    """
    summary, on_gpu = dataset.summary, group.device.type == "cuda"
    needed = estimate_memory(
        summary, settings.model, settings.train, group.size, on_gpu, bool(base)
    )
    require_memory(needed, group, workers_here)
    trainer = Trainer(
        dataset, settings.model, settings.train, group, saved, base, settings.cluster.workers
    )
    if group.rank == 0 and (message := unknown_keywords(trainer.summary, settings.model.keywords)):
        log.warning(message)
    plan, trainer.given = trainer.plan, base.given if base else chosen(settings)
    return trainer, replace(settings, data=summary.settings, model=plan.model, train=plan.train)
