"""Progress lines on the logger "mist_dist"."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from mist_dist.background import repeating

log = logging.getLogger("mist_dist")

REPORT_SECONDS = 5.0  # between two lines about work that advances
HEARTBEAT_SECONDS = 30.0  # between two lines about work that has nothing to count


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def phase(activity: str, shown: bool = True) -> AbstractContextManager[None]:
    """Say twice a minute that the block is still at work, so that slow is told from stalled."""
    started = time.monotonic()

    def remind() -> None:
        log.info(f"Still {activity} ({duration(time.monotonic() - started)} so far)")

    return repeating(remind, HEARTBEAT_SECONDS) if shown else nullcontext()


@contextmanager
def withheld() -> Iterator[list[logging.LogRecord]]:
    """What this thread logs within the block goes into the list instead."""
    messages, thread = list[logging.LogRecord](), threading.get_ident()

    def passes(message: logging.LogRecord) -> bool:
        if message.thread == thread:
            messages.append(message)
        return message.thread != thread

    log.addFilter(passes)
    try:
        yield messages
    finally:
        log.removeFilter(passes)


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
        if now - self._logged >= REPORT_SECONDS and done:
            self._logged = now
            rate = done / max(now - self._began, 1e-9)
            left = "" if total is None else f" of {total:,}, {duration((total - done) / rate)} left"
            log.info(f"{phase}: {done:,}{left} ({rate:,.{2 * (rate < 10)}f} a second)")
