"""This machine's cores, device and memory, and whether a run fits in them."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch

from mist_dist import threads
from mist_dist.errors import InputError
from mist_dist.parallel.agreement import gather_json
from mist_dist.parallel.group import Group
from mist_dist.threads import MOST_THREADS, usable_cores
from mist_dist.training.memory import Memory

log = logging.getLogger("mist_dist")

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@contextmanager
def on_cores(count: int | None = None) -> Iterator[None]:
    """Share work among our own threads, in place of torch's. By default as many as it has."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threads.using(count or min(before, usable_cores(), MOST_THREADS)):
            yield
    finally:
        torch.set_num_threads(before)


def local_device(choice: str) -> torch.device:
    """The device that `cluster.device` means in this process."""
    if choice == "cuda" and not torch.cuda.is_available():
        raise InputError("cluster.device is cuda, but PyTorch finds no GPU on this machine")
    return torch.device("cuda" if choice != "cpu" and torch.cuda.is_available() else "cpu")


def require_memory(needed: Memory, group: Group, workers_here: int) -> None:
    """Show the bytes `needed` per worker, and refuse on all workers if any has too few."""
    demands = {"memory": (sum(needed), _host_room(workers_here))}
    if group.device.type == "cuda":
        free = torch.cuda.mem_get_info(group.device)[0] + torch.cuda.memory_reserved(group.device)
        demands = {
            "memory": (needed.host, _host_room(workers_here)),
            "GPU memory": (needed.device, free),
        }
    for kind, (size, own_room) in demands.items():
        room = min(gather_json(group, own_room))
        sizes = f"about {size / 1e9:.1f} GB of {kind} per worker, of {room / 1e9:.1f} GB available"
        if size > room:
            raise InputError(
                f"this run needs {sizes}. Raise data.min_df for fewer words, lower model.topics "
                "or train.batch_tokens, or raise cluster.workers to spread the words over more "
                "machines."
            )
        if group.rank == 0:
            log.info(f"Training needs {sizes}")


def peak_memory() -> int:
    """The most bytes that this process has held, or those it holds where that is not recorded."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return 1024 * int(found[1])
    return psutil.Process().memory_info().rss


def report_memory(group: Group) -> None:
    peak = max(gather_json(group, peak_memory()))
    if group.rank == 0:
        log.info(f"Memory peaked at {peak / 1e9:.2f} GB per worker")


def _host_room(workers_here: int) -> int:
    limits = [psutil.virtual_memory().available + workers_here * psutil.Process().memory_info().rss]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits) // workers_here
