"""The whole of `mist train`."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import torch

from mist_dist import storage
from mist_dist.analysis.overview import describe
from mist_dist.analysis.topics import topic_words
from mist_dist.config import flatten, to_yaml
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.errors import InputError, RunError
from mist_dist.parallel.group import Group
from mist_dist.progress import phase
from mist_dist.report import render
from mist_dist.service.lock import Claim, locked
from mist_dist.service.placing import workers_of
from mist_dist.service.preparing import write_dataset
from mist_dist.service.recipe import SHAPING_DATASET, Recipe, fixed, with_absolute_paths
from mist_dist.service.resources import on_cores
from mist_dist.service.signals import stop_on_signals
from mist_dist.service.tracking.serving import description
from mist_dist.service.tracking.tracker import Tracker, has_unsent
from mist_dist.service.worker import Task, work
from mist_dist.settings import Settings
from mist_dist.settings.data import DataSettings
from mist_dist.settings.service import TrackingSettings
from mist_dist.storage import first_contact
from mist_dist.storage.ownership import DATASET_FILES, has_work, remove_own
from mist_dist.training.fitted import Fitted
from mist_dist.training.layout import RunFolder
from mist_dist.training.saves import remove_checkpoints, saved_names

log = logging.getLogger("mist_dist")


def train(
    corpus: storage.Url, out: storage.Url, settings: Settings, base: storage.Url | None = None
) -> dict[str, float]:
    """Train on a CORPUS or DATASET into the RUN `out`, or resume it. Returns the final metrics.

    Args:
        base: A finished RUN to warm start from.

    Raises:
        InputError: Before training, if the input, the settings or `out` cannot be used.
        Interrupted: After SIGTERM or Ctrl-C, once a checkpoint is saved.
        RunError: If training cannot go on.
    """
    corpus, run = storage.absolute(corpus), RunFolder(storage.absolute(out))
    settings, base = with_absolute_paths(settings), storage.absolute(base) if base else None
    with first_contact(out):
        _send_late_metrics(run, settings.tracking)
        run.require_writable()
    with first_contact(corpus):
        wanted = Recipe.of(corpus, settings, base, Recipe.load(run.record))
    if base:
        _require_updatable(RunFolder(base), corpus)
    stop = threading.Event()
    with _claimed(run, stop) as claim:
        recipe = _reconcile(run, wanted)
        with Tracker(settings.tracking, run.name, run.tracking, lambda: claim.held) as tracker:
            observer = _Recorder(claim, recipe, tracker)
            with workers_of(settings.cluster) as cluster, on_cores(cluster.threads):
                settings = replace(settings, cluster=cluster)
                dataset = _dataset(corpus, claim, recipe, settings, base)
                if dataset.url == storage.join(corpus):
                    settings = replace(settings, data=dataset.summary.settings)
                with stop_on_signals(stop):
                    _work(Task(claim, str(dataset.url), settings, base), observer, stop)
            remove_checkpoints(run.checkpoints)
            if settings.tracking.enabled:
                attach_results(tracker, run)
    return observer.metrics


def attach_results(tracker: Tracker, run: RunFolder) -> None:
    """Give MLflow the topics and the model of a finished RUN, and none of its documents' text."""
    with phase("listing the topics"):
        fitted = Fitted.load(run.url)
        tracker.attach("model", description(fitted))
        tracker.attach("topics.txt", describe(fitted))
        tracker.attach("topics.csv", topic_words(fitted).to_csv(index=False))
        tracker.attach("report.html", render(fitted, quote=False))


def _send_late_metrics(run: RunFolder, tracking: TrackingSettings) -> None:
    """Complete the MLflow run of a RUN that finished while MLflow was away."""
    if tracking.enabled and run.finished and has_unsent(run.tracking):
        with Tracker(tracking, run.name, run.tracking) as tracker:
            tracker.begin({})
            attach_results(tracker, run)


def _require_updatable(base: RunFolder, corpus: str) -> None:
    with first_contact(base.url):
        base.require_finished()
    if Dataset.is_dataset(corpus):
        raise InputError("an update needs a CORPUS: a DATASET has word ids of its own")


@contextmanager
def _claimed(run: RunFolder, stop: threading.Event) -> Iterator[Claim]:
    """Lock the RUN, and leave no trace of one that has nothing to go on from."""
    existed = storage.exists(run.url)
    try:
        with locked(run, on_lost=stop.set) as claim:
            run.require_writable()  # the job that held the lock may have finished
            try:
                yield claim
            except BaseException:
                with suppress(InputError), first_contact(run.url):  # the store may be the fault
                    if not claim.held:
                        raise RunError(
                            f"another job has taken over {run}, so this one ends"
                        ) from None
                    recipe = Recipe.load(run.record)
                    if recipe and recipe.dataset is None and not has_work(run.dataset):
                        remove_own(run.dataset, DATASET_FILES)
                        storage.remove(run.record)
                raise
    except OSError as error:
        raise RunError(
            f"{error}. Once that is put right, the same command resumes {run}."
        ) from error
    finally:
        if not existed:
            storage.remove_if_empty(run.url)


def _reconcile(run: RunFolder, wanted: Recipe) -> Recipe:
    """The recipe to go on with. Only a run with a checkpoint has something to protect."""
    if earlier := Recipe.load(run.record):
        if wanted.resumes(earlier, run, has_work=bool(saved_names(run.checkpoints))):
            return earlier
        if not earlier.differences(wanted, SHAPING_DATASET):
            wanted.dataset = earlier.dataset
        storage.remove(run.tracking)
        storage.remove(run.settings)
    wanted.save(run.record)
    return wanted


def _dataset(
    corpus: str, claim: Claim, recipe: Recipe, settings: Settings, base: str | None
) -> Dataset:
    run = claim.run
    url = corpus if Dataset.is_dataset(corpus) else run.dataset
    if url == corpus or (recipe.dataset and Dataset.is_dataset(url)):
        dataset = Dataset.open(url)
    else:
        if not has_work(url):
            remove_own(url, DATASET_FILES)
        old = CorpusSummary.load(RunFolder(base).corpus) if base else None
        dataset = write_dataset(corpus, url, settings, old, claim.require)
    if recipe.dataset not in (None, dataset.fingerprint) and saved_names(run.checkpoints):
        raise InputError(f"cannot resume {run}: its dataset is not the one it was trained on")
    if url == corpus and settings.data not in (DataSettings(), dataset.summary.settings):
        log.warning("A DATASET keeps the data.* settings that it was prepared with")
    recipe.dataset = dataset.fingerprint
    claim.require()
    recipe.save(run.record)
    return dataset


def _work(task: Task, observer: _Recorder, stop: threading.Event) -> None:
    cluster = task.settings.cluster
    if cluster.uses_ray:
        from mist_dist.service.ray.launch import work_on_ray

        work_on_ray(task, observer, stop)
    else:
        work(task, Group(device=torch.device(cluster.device)), observer, stop)


@dataclass
class _Recorder:
    """Keeps what the workers report, in the RUN and in MLflow."""

    claim: Claim
    recipe: Recipe
    tracker: Tracker
    metrics: dict[str, float] = field(default_factory=dict)

    def began(self, resolved: Settings) -> None:
        run, self.recipe.resolved = self.claim.run, fixed(resolved)
        self.claim.require()
        self.recipe.save(run.record)
        storage.write_bytes(run.settings, to_yaml(resolved).encode())
        places = {"corpus": self.recipe.corpus, "run": str(run), "base": self.recipe.base}
        self.tracker.begin(flatten(resolved) | places)

    def stepped(self, step: int, metrics: dict[str, float]) -> None:
        self.tracker.record(step, metrics)

    def finished(self, step: int, metrics: dict[str, float]) -> None:
        self.metrics = metrics
        self.tracker.record_final(step, metrics)
