"""The mailbox between a job's driver and its Ray workers."""

from typing import Any

Message = tuple[str, tuple[Any, ...]]


class Relay:
    """Runs as an actor beside the driver, so it outlives any worker."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._stopping = False

    def post(self, kind: str, *content: Any) -> None:
        self._messages.append((kind, content))

    def collect(self, stopping: bool) -> list[Message]:
        """The driver takes the new messages, and leaves word of whether to stop."""
        self._stopping = stopping
        messages, self._messages = self._messages, []
        return messages

    def stopping(self) -> bool:
        return self._stopping
