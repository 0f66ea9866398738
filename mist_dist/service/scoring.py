"""`mist infer` and `mist evaluate`: on this machine's threads, on a GPU, or on Ray workers."""

from collections import Counter
from collections.abc import Callable, Generator
from functools import lru_cache, partial
from typing import Any

import torch

from mist_dist import storage
from mist_dist.corpus.build.tasks import Tasks
from mist_dist.corpus.encoding import Arrivals, Encoded, Piece, encode
from mist_dist.errors import require
from mist_dist.service.placing import workers_of
from mist_dist.service.resources import on_cores
from mist_dist.settings.service import ClusterSettings
from mist_dist.training.fitted import Fitted

type Score[Result] = Callable[[Fitted, Encoded], Result]


def scored[Result](
    run: str, corpus: str, score: Score[Result], cluster: ClusterSettings, layout: dict[str, Any]
) -> Generator[Result]:
    """The result of `score` for each piece of the corpus, in order.

    A Ray worker reads the RUN itself, and maps only those parts of the word table that it needs.
    """
    with workers_of(cluster) as own, on_cores(own.threads):
        if not cluster.uses_ray:
            fitted = Fitted.load(run, torch.device(own.device))
            yield from map(partial(score, fitted), encode(fitted.summary, corpus, **layout))
            return
        reading, tally = Arrivals(Fitted.load(run).summary, corpus, **layout), Counter[str]()
        require(reading.links is None, "cluster.workers", "1 with data.links", cluster.workers)
        on_gpu = own.device == "cuda"
        at_once = (own.workers or 1) * (1 if on_gpu else own.threads or 1)
        tasks = Tasks(at_once, own.timeout_seconds, on_ray=True, gpus=int(on_gpu))
        work = partial(_score_piece, storage.absolute(run), own.device, score)
        for result, counts in tasks.map(work, reading.pieces()):
            tally += counts
            yield result
        reading.check(tally)


def _score_piece[Result](
    run: str, device: str, score: Score[Result], piece: Piece
) -> tuple[Result, Counter[str]]:
    fitted = _loaded(run, device)
    encoded = piece.encoded(fitted.summary)
    return score(fitted, encoded), encoded.tally


@lru_cache(1)
def _loaded(run: str, device: str) -> Fitted:
    return Fitted.load(run, torch.device(device))
