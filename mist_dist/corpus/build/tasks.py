"""Running a function over the pieces of a corpus, here or on a Ray cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from mist_dist.errors import InputError

Result = TypeVar("Result")


def map_in_order(
    function: Callable[[Any], Result], items: Iterable[Any], workers: int
) -> Iterator[Result]:
    """Like `map`. Items and results travel through Ray, so tasks need no files or credentials."""
    if workers == 1:
        yield from map(function, items)
        return
    import ray

    if not ray.is_initialized():
        raise InputError("preparing with several workers needs a Ray cluster: call ray.init first")
    task: Any = ray.remote(_call)
    running: deque[Any] = deque()
    try:
        for item in items:
            running.append(task.remote(function, item))
            if len(running) > workers:
                yield ray.get(running.popleft())
        while running:
            yield ray.get(running.popleft())
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError):
            raise error.cause from None
        raise


def _call(function: Callable[[Any], Result], item: Any) -> Result:
    return function(item)
