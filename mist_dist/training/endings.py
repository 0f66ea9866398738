"""The ways in which a run ends early."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from mist_dist import storage
from mist_dist.errors import InputError
from mist_dist.training.environment import environment

log = logging.getLogger("mist_dist")

FEW_ATTEMPTS = {"AWS_MAX_ATTEMPTS": "2"}


class RunError(RuntimeError):
    """A run could not go on. The message says why; commands show it and exit with status 1."""


class Interrupted(KeyboardInterrupt):
    """A run was asked to stop, and has saved. Commands show the message and exit with 130."""


@contextmanager
def first_contact(url: storage.Url) -> Iterator[None]:
    """Before any work, a place that cannot be used is bad input, not an outage to wait out."""
    try:
        with environment(**FEW_ATTEMPTS):
            yield
    except InputError:
        raise
    except Exception as error:  # object stores raise their own kinds
        raise InputError(
            f"cannot use {storage.redact(url)}: {storage.redact(str(error))}"
        ) from None


@contextmanager
def stop_on_signals(stop: threading.Event) -> Iterator[None]:
    """Set `stop` on SIGTERM or Ctrl-C. A second Ctrl-C gives up the save."""

    def request_stop(number: int, frame: FrameType | None) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()
        log.info("Stopping after a save. Ctrl-C now exits without it.")

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, request_stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
