"""Reading and scoring the sections of new input with Ray Data."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import ray
import ray.data
from ray.data.exceptions import ExecutionTimeoutError

from mist_dist.corpus.build.tasks import Outcome, no_progress, outcomes
from mist_dist.corpus.sections import Glance, Piece, Section
from mist_dist.settings.service import ClusterSettings

type Record = dict[str, Any]


@dataclass(frozen=True)
class Pipeline:
    """Tasks read and actors score. Each row of a Ray dataset is one Python object."""

    cluster: ClusterSettings
    shared: bool  # every node sees the input. Otherwise the readers stay on this one

    def glances(self, sections: list[Section]) -> Iterator[Glance]:
        """Without the readers' messages, which the next pass repeats."""
        found = self._run(self._read(sections, Section.glances))
        return (replace(each, messages=[]).opened() for each in found)

    def scored[Result](
        self, sections: list[Section], scorer: Callable[[], Callable[[Piece], Result]]
    ) -> Iterator[Result]:
        """In order. Each actor calls `scorer` once, for the function that it applies."""
        scored = self._read(sections, Section.pieces).flat_map(
            _Scoring,
            fn_constructor_args=[scorer],
            compute=ray.data.ActorPoolStrategy(max_size=self._width, initial_size=self._width),
            num_cpus=1,
            num_gpus=(self.cluster.device == "cuda") / (self.cluster.threads or 1),
        )
        return map(Outcome.opened, self._run(scored))

    @property
    def _width(self) -> int:
        return (self.cluster.workers or 1) * (self.cluster.threads or 1)

    def _read(self, sections: list[Section], read: Callable[[Section], Any]) -> ray.data.Dataset:
        self._configure()
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        return ray.data.from_items(sections, override_num_blocks=len(sections)).flat_map(
            partial(_rows, function=read),
            compute=ray.data.TaskPoolStrategy(self._width),
            num_cpus=0,  # or the actors could leave none
            label_selector=None if self.shared else here,
        )

    def _configure(self) -> None:
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.target_max_block_size = 1  # a block for each row, so that one file feeds all actors
        context.execution_no_progress_timeout_s = self.cluster.timeout_seconds
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)

    def _run(self, dataset: ray.data.Dataset) -> Iterator[Outcome[Any]]:
        try:
            yield from (row["item"] for row in dataset.iter_rows())
        except ExecutionTimeoutError:
            raise no_progress(self.cluster.timeout_seconds) from None


class _Scoring:
    def __init__(self, scorer: Callable[[], Callable[[Piece], Any]]) -> None:
        self._scorer = cache(scorer)

    def __call__(self, row: Record) -> Iterator[Record]:
        return _rows(row, self._score)

    def _score(self, read: Outcome[Piece]) -> Iterator[Any]:
        yield self._scorer()(read.opened())


def _rows(row: Record, function: Callable[[Any], Iterator[Any]]) -> Iterator[Record]:
    for outcome in outcomes(function, row["item"]):
        yield {"item": outcome}
