"""Running a function over the pieces of a corpus, here or on a Ray cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any

from mist_dist import storage
from mist_dist.errors import InputError, RunError
from mist_dist.progress import log
from mist_dist.threads import side_by_side

LARGEST_BUNDLE = 16


@dataclass(frozen=True)
class Tasks:
    """With several `workers`, that many Ray tasks at once, each waited for so many seconds."""

    workers: int = 1
    timeout_seconds: float = 600
    on_ray: bool = False  # even with one worker
    gpus: int = 0  # for each task
    bundle: int = 1  # items in each

    def map[Result](
        self, function: Callable[[Any], Result], items: Iterable[Any]
    ) -> Iterator[Result]:
        """In order. Items and results travel through Ray."""
        if self._here:
            yield from side_by_side(function, items)
            return
        ray = _joined_ray()
        task: Any = ray.remote(_call).options(num_gpus=self.gpus)
        running: deque[Any] = deque()
        try:
            for bundle in batched(items, self.bundle, strict=False):
                running.append(task.remote(function, bundle))
                if len(running) > self.workers:
                    yield from ray.get(running.popleft(), timeout=self.timeout_seconds)
            while running:
                yield from ray.get(running.popleft(), timeout=self.timeout_seconds)
        except ray.exceptions.GetTimeoutError:
            raise RunError(
                f"the cluster ran no task within cluster.timeout_seconds={self.timeout_seconds}: "
                "it may have no free CPU"
            ) from None
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, InputError | RunError | OSError):
                raise error.cause from None
            raise

    def starmap[Result](
        self, function: Callable[..., Result], calls: Iterable[Any]
    ) -> Iterator[Result]:
        return self.map(partial(_call_with_all, function), calls)

    def for_light(self, items: int) -> Tasks:
        """For so many items, each of which costs about as much to send off as to do."""
        return replace(self, bundle=max(1, min(items // (4 * self.workers), LARGEST_BUNDLE)))

    def reaching(self, url: str) -> Tasks:
        """These tasks if every node sees the file at `url`, and otherwise this machine's."""
        if self._here:
            return self
        ray = _joined_ray()
        at_node = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        look = ray.remote(num_cpus=0)(storage.exists)
        answers = [
            look.options(scheduling_strategy=at_node(node["NodeID"], soft=False)).remote(url)
            for node in ray.nodes()
            if node["Alive"]
        ]
        with suppress(ray.exceptions.RayError):
            if all(ray.get(answers, timeout=self.timeout_seconds)):
                return self
        log.warning(f"Not every node sees {storage.redact(url)}, so this machine works alone")
        return Tasks()

    @property
    def _here(self) -> bool:
        return self.workers == 1 and not self.on_ray


def _joined_ray() -> Any:
    import ray

    if not ray.is_initialized():
        raise InputError("several workers need a Ray cluster: call ray.init first")
    return ray


def _call[Result](function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    return list(map(function, items))


def _call_with_all[Result](function: Callable[..., Result], arguments: Iterable[Any]) -> Result:
    return function(*arguments)
