"""`mist prepare`, and the first phase of `mist train`. In one process it needs no torch."""

from mist_dist import storage
from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.progress import phase
from mist_dist.settings import Settings
from mist_dist.storage import first_contact


def prepare_dataset(corpus: storage.Url, out: storage.Url, settings: Settings) -> Dataset:
    """Write the DATASET `out`, with Ray tasks if the settings ask for workers."""
    for url in (corpus, out):
        with first_contact(url):
            storage.list_names(url)
    corpus, out = storage.absolute(corpus), storage.absolute(out)
    if not settings.cluster.uses_ray:
        return write_dataset(corpus, out, settings, 1)
    from mist_dist.service.ray.cluster import connected

    with connected(settings.cluster) as cluster:
        return write_dataset(corpus, out, settings, cluster.workers or 1)


def write_dataset(
    corpus: str, out: str, settings: Settings, workers: int, base: CorpusSummary | None = None
) -> Dataset:
    with phase("preparing the corpus"):
        return prepare(
            corpus,
            settings.data,
            out=out,
            seed=settings.train.seed,
            needs_time=settings.model.kind != "ktm",
            workers=workers,
            base=base,
        )
