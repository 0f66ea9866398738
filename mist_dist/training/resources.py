"""This machine's device and memory, and whether a run fits in them."""

import logging
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from mist_dist.errors import InputError
from mist_dist.parallel.group import Group
from mist_dist.training.agreement import gather_json

log = logging.getLogger("mist_dist")

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def local_device(choice: str) -> torch.device:
    """The device that `cluster.device` means in this process."""
    if choice == "cuda" and not torch.cuda.is_available():
        raise InputError("cluster.device is cuda, but PyTorch finds no GPU on this machine")
    return torch.device("cuda" if choice != "cpu" and torch.cuda.is_available() else "cpu")


def require_memory(needed: int, group: Group, workers_here: int) -> None:
    """Show the bytes `needed` per worker, and refuse on all workers if any has too few."""
    room = min(gather_json(group, _room(group.device, workers_here)))
    kind = "GPU memory" if group.device.type == "cuda" else "memory"
    sizes = f"about {needed / 1e9:.1f} GB of {kind} per worker, of {room / 1e9:.1f} GB available"
    if needed > room:
        raise InputError(
            f"this run needs {sizes}. Raise data.min_df for fewer words, lower model.topics, "
            "or raise cluster.workers to spread the words over more machines."
        )
    if group.rank == 0:
        log.info(f"Training needs {sizes}")


def _room(device: torch.device, workers_here: int) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    limits = [psutil.virtual_memory().available + workers_here * psutil.Process().memory_info().rss]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits) // workers_here
