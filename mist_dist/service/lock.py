"""One job per RUN, on a disk or an object store.

A claim is a numbered file that only one job can create, and the highest number holds the lock.
The holder rewrites its claim every few seconds. No clocks are compared: a claim from another
machine is dead when it has not changed during a lease.
"""

import json
import logging
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from mist_dist import storage
from mist_dist.background import repeating
from mist_dist.errors import InputError
from mist_dist.training.layout import RunFolder, remove_if_empty

log = logging.getLogger("mist_dist")

RENEW_SECONDS = 5.0
LEASE_SECONDS = 30.0


@contextmanager
def locked(run: RunFolder, on_lost: Callable[[], None]) -> Iterator[None]:
    """Hold the run's lock. `on_lost` is called if another job takes it during a long outage."""
    holder = {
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
            if held and _claims(run)[-1:] != [claim]:
                held = False
                log.warning(f"Another job has taken over {run}")
                on_lost()
            if held:
                storage.write_json(claim, holder | {"renewed": time.time()})

    try:
        with repeating(renew, RENEW_SECONDS):
            yield
    finally:
        if held:
            held = False
            with suppress(Exception):  # a claim that is left behind expires
                storage.remove(claim)
                remove_if_empty(run.lock)


def _claims(run: RunFolder) -> list[str]:
    return [storage.join(run.lock, name) for name in storage.list_names(run.lock) if name.isdigit()]


def _claim(run: RunFolder, holder: dict[str, Any]) -> str:
    earlier = _claims(run)
    if earlier:
        _require_dead(run, earlier[-1])
    number = int(earlier[-1].rsplit("/", 1)[1]) + 1 if earlier else 0
    claim = storage.join(run.lock, f"{number:06d}")
    fs, path = storage.resolve(claim)
    try:
        if storage.is_local(claim):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            with open(path, "x") as file:
                json.dump(holder, file)
        else:
            fs.pipe_file(path, json.dumps(holder).encode(), mode="create")
    except OSError as error:
        if _read(claim):
            raise InputError(f"another job has just begun on {run}") from None
        if not isinstance(error, FileExistsError):
            with suppress(OSError):
                storage.remove(claim)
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
    except (FileNotFoundError, NotADirectoryError):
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
