"""Reading and scoring the sections of new input with Ray Data."""

import logging
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.data.exceptions import ExecutionTimeoutError

from mist_dist.corpus.build.tasks import Outcome, no_progress, outcomes
from mist_dist.corpus.sections import Glance, Piece, Section
from mist_dist.settings.service import ClusterSettings


@dataclass(frozen=True)
class Pipeline:
    """Tasks read and actors score. Each row of a Ray dataset is one pickled `Outcome`."""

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
        scored = self._read(sections, Section.pieces).map_batches(
            _Scoring,
            fn_constructor_args=[scorer],
            compute=ray.data.ActorPoolStrategy(max_size=self._width, initial_size=self._width),
            num_cpus=1,
            num_gpus=(self.cluster.device == "cuda") / (self.cluster.threads or 1),
            batch_size=None,
            batch_format="pyarrow",
        )
        return map(Outcome.opened, self._run(scored))

    @property
    def _width(self) -> int:
        return (self.cluster.workers or 1) * (self.cluster.threads or 1)

    def _read(self, sections: list[Section], read: Callable[[Section], Any]) -> ray.data.Dataset:
        self._configure()
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        items = list(map(pickle.dumps, sections))
        return ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
            _reading,
            fn_args=[read],
            compute=ray.data.TaskPoolStrategy(self._width),
            num_cpus=0,  # or the actors could leave none
            label_selector=None if self.shared else here,
            batch_size=None,
            batch_format="pyarrow",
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
            for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
                yield from _unpacked(block)
        except ExecutionTimeoutError:
            raise no_progress(self.cluster.timeout_seconds) from None


class _Scoring:
    def __init__(self, scorer: Callable[[], Callable[[Piece], Any]]) -> None:
        self._scorer = cache(scorer)

    def __call__(self, block: pa.Table) -> Iterator[pa.Table]:
        for read in _unpacked(block):
            yield from map(_packed, outcomes(self._score, read))

    def _score(self, read: Outcome[Piece]) -> Iterator[Any]:
        yield self._scorer()(read.opened())


def _reading(block: pa.Table, read: Callable[[Section], Iterator[Any]]) -> Iterator[pa.Table]:
    for section in _unpacked(block):
        yield from map(_packed, outcomes(read, section))


def _packed(item: object) -> pa.Table:
    return pa.table({"item": pa.array([pickle.dumps(item)], pa.large_binary())})


def _unpacked(block: pa.Table) -> Iterator[Any]:
    for column in block.columns:  # an empty block has none
        yield from (pickle.loads(item.as_buffer()) for item in column)
