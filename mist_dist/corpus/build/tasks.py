"""Running a function over the pieces of a corpus, here or on a Ray cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain, islice
from logging import LogRecord
from typing import Any

from mist_dist import storage
from mist_dist.errors import InputError, RunError
from mist_dist.progress import log, withheld
from mist_dist.threads import side_by_side

LARGEST_BUNDLE = 16
ENDING_SECONDS = 10  # that cancelled tasks are waited for


@dataclass(frozen=True)
class Tasks:
    """With several `workers`, that many Ray tasks at once, each waited for so many seconds."""

    workers: int = 1
    timeout_seconds: float = 600
    bundle: int = 1  # items in each

    def map[Result](
        self, function: Callable[[Any], Result], items: Iterable[Any]
    ) -> Generator[Result]:
        """In order. Items and results travel through Ray."""
        if self.workers == 1:
            yield from side_by_side(function, items)
            return
        bundles = batched(items, self.bundle, strict=False)
        with closing(self.streams(partial(_bundled, function), bundles)) as streams:
            for results in streams:
                yield from chain.from_iterable(results)

    def streams[Result](
        self, function: Callable[[Any], Iterator[Result]], items: Iterable[Any]
    ) -> Generator[Iterator[Result]]:
        """What a Ray task yields for each item. The timeout is for each result, not for all.

        Closing it ends the tasks, so that none writes into a folder that has been tidied.
        """
        ray, running = _joined_ray(), deque[Any]()
        task = ray.remote(outcomes)
        started = (task.remote(function, item) for item in items)
        try:
            running.extend(islice(started, self.workers))
            while running:
                running.extend(islice(started, 1))
                yield self._results(running[0])
                running.popleft()
        finally:
            for stream in running:
                ray.cancel(stream, force=True)
            ends = [stream.completed() for stream in running]
            ray.wait(ends, num_returns=len(ends), timeout=ENDING_SECONDS)

    def starmap[Result](
        self, function: Callable[..., Result], calls: Iterable[Any]
    ) -> Iterator[Result]:
        return self.map(partial(_call_with_all, function), calls)

    def for_light(self, items: int) -> Tasks:
        """For so many items, each of which costs about as much to send off as to do."""
        return replace(self, bundle=max(1, min(items // (4 * self.workers), LARGEST_BUNDLE)))

    def reaching(self, url: str) -> Tasks:
        """These tasks if every node sees the file at `url`, and otherwise this machine's."""
        if self.workers == 1 or self.see_alike(partial(storage.exists, url)):
            return self
        log.warning(f"Not every node sees {storage.redact(url)}, so this machine works alone")
        return Tasks()

    def see_alike(self, look: Callable[[], object]) -> bool:
        """Whether `look` gives on every node what it gives here."""
        ray, own = _joined_ray(), look()
        at_node = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        task = ray.remote(num_cpus=0)(_look)
        answers = [
            task.options(scheduling_strategy=at_node(node["NodeID"], soft=False)).remote(look)
            for node in ray.nodes()
            if node["Alive"]
        ]
        with suppress(ray.exceptions.RayError):
            return all(each == own for each in ray.get(answers, timeout=self.timeout_seconds))
        return False

    def _results(self, stream: Any) -> Iterator[Any]:
        ray = _joined_ray()
        while ray.wait([stream], timeout=self.timeout_seconds)[0]:
            if (reference := next(stream, None)) is None:
                return
            yield ray.get(reference).opened()
        raise no_progress(self.timeout_seconds)


@dataclass(frozen=True)
class Outcome[Result]:
    """What a worker has to tell: a result, or an error for the user, and what it has logged."""

    result: Result | Exception
    messages: list[LogRecord]

    def opened(self) -> Result:
        for message in self.messages:
            log.handle(message)
        if isinstance(self.result, Exception):
            raise self.result
        return self.result


def outcomes[Result](
    function: Callable[[Any], Iterator[Result]], item: Any
) -> Iterator[Outcome[Result]]:
    """Of all that `function` yields. Nothing is logged here."""
    results, end = function(item), object()
    while True:
        with withheld() as messages:
            try:
                result: Any = next(results, end)
            except (InputError, RunError, OSError) as error:
                result = error
        if result is end:
            return
        yield Outcome(result, messages)


def no_progress(seconds: float) -> RunError:
    return RunError(
        f"the cluster ran no task within cluster.timeout_seconds={seconds}: it may have no free CPU"
    )


def _joined_ray() -> Any:
    import ray

    if not ray.is_initialized():
        raise InputError("several workers need a Ray cluster: call ray.init first")
    return ray


def _look(look: Callable[[], object]) -> object:
    return look()


def _bundled[Result](
    function: Callable[[Any], Result], items: Iterable[Any]
) -> Iterator[list[Result]]:
    yield list(map(function, items))


def _call_with_all[Result](function: Callable[..., Result], arguments: Iterable[Any]) -> Result:
    return function(*arguments)
