"""Stopping a run in good order on SIGTERM or Ctrl-C."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

log = logging.getLogger("mist_dist")


def stop_on_signals(stop: threading.Event) -> AbstractContextManager[None]:
    """Set `stop` on SIGTERM or Ctrl-C. A second Ctrl-C gives up the save."""

    def request_stop(number: int, frame: FrameType | None) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()
        log.info("Stopping after a save. Ctrl-C now exits without it.")

    return _handled(request_stop, signal.SIGINT, signal.SIGTERM)


def interrupt_on_sigterm() -> AbstractContextManager[None]:
    """Where there is nothing to save, end as on Ctrl-C. Ray's own handler prints a C++ stack."""
    return _handled(signal.default_int_handler, signal.SIGTERM)


@contextmanager
def _handled(handler: Callable[[int, FrameType | None], object], *numbers: int) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        numbers = ()
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier or signal.SIG_DFL)
