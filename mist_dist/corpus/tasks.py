"""Running a function over the pieces of a corpus, here or on a Ray cluster."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from mist_dist.errors import InputError

Result = TypeVar("Result")
LOG_SECONDS = 10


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


class Progress:
    """Logs a line every few seconds, and tells `listener` (phase, done, total) at every piece."""

    def __init__(self, listener: Callable[[str, int, int | None], None] | None = None) -> None:
        self._listener = listener
        self._phase = ""
        self._began = self._logged = self._reported = time.monotonic()

    def __call__(self, phase: str, done: int, total: int | None = None) -> None:
        now = time.monotonic()
        if phase != self._phase:
            self._phase, self._began = phase, self._reported
        self._reported = now
        if self._listener is not None:
            self._listener(phase, done, total)
        if now - self._logged >= LOG_SECONDS and done:
            self._logged = now
            rate = done / max(now - self._began, 1e-9)
            left = "" if total is None else f" of {total:,}, {(total - done) / rate:.0f} s left"
            logging.getLogger("mist_dist").info(f"{phase}: {done:,}{left} ({rate:,.0f} a second)")
