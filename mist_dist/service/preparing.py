"""`mist prepare`, and the first phase of `mist train`. In one process it needs no torch."""

from collections.abc import Callable
from dataclasses import replace

from mist_dist import storage
from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.build.tasks import Tasks
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.progress import phase
from mist_dist.service.signals import interrupt_on_sigterm
from mist_dist.settings import Settings
from mist_dist.storage import first_contact
from mist_dist.threads import default_threads, usable_cores, using


def prepare_dataset(corpus: storage.Url, out: storage.Url, settings: Settings) -> Dataset:
    """Write the DATASET `out`, with Ray tasks if the settings ask for workers."""
    for url in (corpus, out):
        with first_contact(url):
            storage.list_names(url)
    corpus, out = storage.absolute(corpus), storage.absolute(out)
    if not settings.cluster.uses_ray:
        with using(settings.cluster.threads or default_threads(usable_cores())):
            return write_dataset(corpus, out, settings)
    from mist_dist.service.ray.cluster import connected

    with connected(settings.cluster) as cluster:
        return write_dataset(corpus, out, replace(settings, cluster=cluster))


def write_dataset(
    corpus: str,
    out: str,
    settings: Settings,
    base: CorpusSummary | None = None,
    require_lock: Callable[[], None] = lambda: None,
) -> Dataset:
    cluster = settings.cluster
    at_once = (cluster.workers or 1) * (cluster.threads or 1) if cluster.uses_ray else 1
    with phase("preparing the corpus"), interrupt_on_sigterm():
        return prepare(
            corpus,
            settings.data,
            out=out,
            seed=settings.train.seed,
            needs_time=settings.model.kind != "ktm",
            tasks=Tasks(at_once, cluster.timeout_seconds),
            base=base,
            require_lock=require_lock,
        )
