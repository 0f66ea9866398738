"""One job per RUN, on a disk or an object store.

A claim is a numbered file that only one job can create, and the highest number holds the lock.
The holder rewrites its claim every few seconds. No clocks are compared: a claim from another
machine is dead when it has not changed during a lease.
"""

import json
import logging
import os
import re
import socket
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from mist_dist import storage
from mist_dist.background import repeating
from mist_dist.errors import InputError
from mist_dist.training.layout import RunFolder

log = logging.getLogger("mist_dist")

RENEW_SECONDS = 5.0
LEASE_SECONDS = 30.0


@dataclass(frozen=True)
class Claim:
    """A job's hold on a RUN, which its workers check before they write there."""

    run: RunFolder
    url: str
    token: str  # numbers are used again once a lock is free

    @property
    def held(self) -> bool:
        return _claims(self.run)[-1:] == [self.url] and self.written

    @property
    def written(self) -> bool:
        return (_read(self.url) or {}).get("token") == self.token

    def require(self) -> None:
        if not self.held:
            raise PermissionError(f"another job has taken over {self.run}")


@contextmanager
def locked(run: RunFolder, on_lost: Callable[[], None]) -> Iterator[Claim]:
    """Hold the run's lock. `on_lost` is called if another job takes it during a long outage."""
    holder = {
        "token": uuid.uuid4().hex,
        "host": socket.gethostname(),
        "processes": _process_space(),
        "pid": os.getpid(),
        "started": psutil.Process().create_time(),
    }
    claim = _claim(run, holder)
    held = True

    def renew() -> None:
        nonlocal held
        with suppress(Exception):  # the store is away; the next renewal may get through
            if held and not claim.held:
                held = False
                on_lost()
            if held:
                storage.write_json(claim.url, holder | {"renewed": time.time()})

    try:
        with repeating(renew, RENEW_SECONDS):
            yield claim
    finally:
        held = False
        with suppress(Exception):  # a claim that is left behind expires
            if claim.written:
                storage.remove(claim.url)
                storage.remove_if_empty(run.lock)


def _claims(run: RunFolder) -> list[str]:
    names = storage.list_names(run.lock)
    return [storage.join(run.lock, name) for name in names if re.fullmatch(r"\d{6}", name)]


def _claim(run: RunFolder, holder: dict[str, Any]) -> Claim:
    earlier = _claims(run)
    if earlier:
        _require_dead(run, earlier[-1])
    number = int(earlier[-1].rsplit("/", 1)[1]) + 1 if earlier else 0
    claim = Claim(run, storage.join(run.lock, f"{number:06d}"), holder["token"])
    fs, path = storage.resolve(claim.url)
    try:
        storage.make_parent(claim.url)
        if storage.is_local(claim.url):
            with open(path, "x") as file:
                json.dump(holder, file)
        else:
            fs.pipe_file(path, json.dumps(holder).encode(), mode="create")
    except OSError as error:
        if not claim.written:  # a write that lost its reply is refused when it is repeated
            if _read(claim.url):
                raise InputError(f"another job has just begun on {run}") from None
            if not isinstance(error, FileExistsError):
                with suppress(OSError):
                    storage.remove(claim.url)
            raise InputError(f"cannot write to {run}: {error}") from None
    for dead in earlier:
        storage.remove(dead)
    return claim


def _require_dead(run: RunFolder, claim: str) -> None:
    seen = _read(claim)
    if seen is None:
        return
    if seen.get("processes") == _process_space():
        alive = _is_running(seen["pid"], seen["started"])
    else:
        log.info(
            f"Waiting up to {LEASE_SECONDS:.0f} s to see if the job that locked {run} is alive"
        )
        deadline = time.monotonic() + LEASE_SECONDS
        while (latest := _read(claim)) == seen and time.monotonic() < deadline:
            time.sleep(1)
        alive = latest not in (seen, None)
    if alive:
        raise InputError(
            f"another job is training {run} (process {seen.get('pid')} on {seen.get('host')}). "
            "Stop it, or choose another RUN."
        )


def _read(claim: str) -> dict[str, Any] | None:
    try:
        return storage.read_json(claim)
    except FileNotFoundError, NotADirectoryError:
        return None
    except ValueError:
        return {}  # being written, or cut short


def _process_space() -> str:
    """Equal for two processes only if they see the same process ids; containers do not."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def _is_running(pid: int, started: float) -> bool:
    try:
        process = psutil.Process(pid)
        # Start times move a little when the clock is set; a reused id's is much later.
        same = abs(process.create_time() - started) < 10
        return same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
