"""Run a function on several ranks of a real process group on loopback, for tests and benchmarks."""

import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta

import torch
import torch.distributed as dist

from mist_dist.parallel.group import Group


def on_ranks(size, function, *arguments, device="cpu"):
    """Each rank's `function(group, *arguments)`. Results must be plain values or numpy arrays."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mist_dist.api"])  # pay for importing torch once
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(size, context) as pool:
        shared = size, folder, device, function, arguments
        results = [pool.submit(_as_rank, rank, *shared) for rank in range(size)]
        return [result.result() for result in results]


def _as_rank(rank, size, folder, kind, function, arguments):
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    device = torch.device("cuda", rank) if kind == "cuda" else torch.device("cpu")
    if kind == "cuda":
        torch.cuda.set_device(device)
    backend, meeting = "nccl" if kind == "cuda" else "gloo", f"file://{folder}/meeting"
    dist.init_process_group(backend, meeting, timedelta(minutes=4), size, rank)
    try:
        return function(Group.joined(device), *arguments)
    finally:
        dist.destroy_process_group()
