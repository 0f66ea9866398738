"""The mailbox between a job's driver and its Ray workers."""

import time
from typing import Any

type Message = tuple[str, tuple[Any, ...]]


class Relay:
    """Runs as an actor beside the driver, so it outlives any worker."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._stopping = False
        self._heard = time.monotonic()

    def post(self, kind: str, *content: Any) -> None:
        self._messages.append((kind, content))

    def collect(self, stopping: bool) -> tuple[list[Message], float]:
        """The new messages, and the seconds since a worker last asked whether it is `stopping`."""
        self._stopping = stopping
        messages, self._messages = self._messages, []
        return messages, time.monotonic() - self._heard

    def stopping(self) -> bool:
        self._heard = time.monotonic()
        return self._stopping
