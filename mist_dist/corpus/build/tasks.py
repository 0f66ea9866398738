"""Running a function over the pieces of a corpus, here or on a Ray cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from mist_dist.errors import InputError, RunError
from mist_dist.threads import side_by_side

Result = TypeVar("Result")


@dataclass(frozen=True)
class Tasks:
    """With several `workers`, that many Ray tasks at once, each waited for so many seconds."""

    workers: int = 1
    timeout_seconds: float = 600
    on_ray: bool = False  # even with one worker
    gpus: int = 0  # for each task

    def map(self, function: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
        """In order. Items and results travel through Ray, so tasks need no files or credentials."""
        if self.workers == 1 and not self.on_ray:
            yield from side_by_side(function, items)
            return
        import ray

        if not ray.is_initialized():
            raise InputError("several workers need a Ray cluster: call ray.init first")
        task: Any = ray.remote(_call).options(num_gpus=self.gpus)
        running: deque[Any] = deque()
        try:
            for item in items:
                running.append(task.remote(function, item))
                if len(running) > self.workers:
                    yield ray.get(running.popleft(), timeout=self.timeout_seconds)
            while running:
                yield ray.get(running.popleft(), timeout=self.timeout_seconds)
        except ray.exceptions.GetTimeoutError:
            raise RunError(
                f"the cluster ran no task within cluster.timeout_seconds={self.timeout_seconds}: "
                "it may have no free CPU"
            ) from None
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, InputError):
                raise error.cause from None
            raise


def _call(function: Callable[[Any], Result], item: Any) -> Result:
    return function(item)
