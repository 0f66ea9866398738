"""`mist infer` and `mist evaluate`: on this machine's threads, on a GPU, or with Ray Data."""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import torch

from mist_dist import storage
from mist_dist.corpus.build.tasks import Tasks
from mist_dist.corpus.encoding import Arrivals, Encoded, Tally, encode, encode_piece
from mist_dist.corpus.read.links import NewLinks
from mist_dist.corpus.sections import Piece
from mist_dist.errors import InputError
from mist_dist.service.placing import workers_of
from mist_dist.service.resources import on_cores
from mist_dist.settings.service import ClusterSettings
from mist_dist.training.fitted import Fitted

type Score[Result] = Callable[[Fitted, Encoded], Result]


def scored[Result](
    run: str,
    corpus: str,
    score: Score[Result],
    cluster: ClusterSettings,
    layout: dict[str, Any],
    marker: str | None = None,
) -> Generator[Result]:
    """The result of `score` for each piece of the corpus, in order.

    A Ray worker reads the RUN itself, and maps only those parts of the word table that it needs.
    If `score` writes files, `marker` is one beside them, which every worker must see.
    """
    if not cluster.uses_ray:
        with workers_of(cluster) as own, on_cores(own.threads):
            fitted = Fitted.load(run, torch.device(own.device))
            yield from map(partial(score, fitted), encode(fitted.summary, corpus, **layout))
        return
    arrivals = Arrivals(Fitted.load(run).summary, corpus, **layout)
    with workers_of(cluster) as own:
        from mist_dist.service.ray.pipeline import Pipeline

        nodes = Tasks(timeout_seconds=own.timeout_seconds)
        if marker and not nodes.see_alike(partial(storage.exists, marker)):
            raise InputError("not every node sees the folder of --out: use a shared one, or a file")
        pipeline = Pipeline(own, nodes.see_alike(arrivals.source.facts))
        scorer = partial(_scorer, storage.absolute(run), own.device, score, arrivals.links)
        for result, tally in pipeline.scored(arrivals.sections(pipeline.glances), scorer):
            arrivals.add(tally)
            yield result
        arrivals.check()


def _scorer[Result](
    run: str, device: str, score: Score[Result], links: NewLinks | None
) -> Callable[[Piece], tuple[Result, Tally]]:
    fitted = Fitted.load(run, torch.device(device))

    def score_piece(piece: Piece) -> tuple[Result, Tally]:
        encoded = encode_piece(piece, fitted.summary, links)
        return score(fitted, encoded), encoded.tally

    return score_piece
