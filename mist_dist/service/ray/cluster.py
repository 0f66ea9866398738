"""Joining a Ray cluster or starting a private one, and sizing workers to it."""

import logging
import math
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import ray
import torch
from ray._private import ray_constants
from ray._private.state import state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mist_dist import storage
from mist_dist.errors import InputError, RunError
from mist_dist.progress import phase
from mist_dist.service.environment import environment
from mist_dist.settings.service import ClusterSettings
from mist_dist.threads import default_threads, usable_cores

log = logging.getLogger("mist_dist")

PRIVATE_ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",  # or any user of this machine could run code as ours
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: listen on loopback only
    "RAY_worker_niceness": "0",  # at Ray's usual 15, any other busy program starves the workers
}
START_ATTEMPTS = 3


@contextmanager
def connected(settings: ClusterSettings) -> Iterator[ClusterSettings]:
    """Be connected to Ray within the block. Yields the settings with nothing left to `auto`."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            with phase("connecting to Ray"):
                stack.enter_context(_joined(settings) if settings.address else _private(settings))
        yield _fitted(settings)


@contextmanager
def _joined(settings: ClusterSettings) -> Iterator[None]:
    address = storage.redact(settings.address or "")
    if address.startswith(("http://", "https://")):
        raise InputError(f"{address} is a Jobs server, which is for `mist submit --address`")
    try:
        context = ray.init(settings.address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"cannot join Ray at cluster.address={address}: {error}") from None
    with context:
        yield


@contextmanager
def _private(settings: ClusterSettings) -> Iterator[None]:
    log.info("Starting a private Ray cluster on this machine")
    wanted = (settings.workers or 1) * (settings.threads or 1)
    ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read its variable when it was imported
    with _quiet_home() as home:
        with environment(HOME=home, **PRIVATE_ENVIRONMENT, **_token_environment()):
            context = _start_ray(max(usable_cores(), wanted))
        with context:
            yield


def _start_ray(cpus: int) -> AbstractContextManager[object]:
    """Ray gives up if its agents take 15 s to start, as they may on a busy machine."""
    for _ in range(START_ATTEMPTS):
        try:
            return ray.init(
                "local",
                num_cpus=cpus,
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
        except Exception as error:  # Ray raises the base class
            problem = f"Ray did not start on this machine: {error}"
            log.warning(problem)
            ray.shutdown()
    raise RunError(f"{problem} With cluster.workers=1 it is not needed.")


@contextmanager
def _quiet_home() -> Iterator[str]:
    """A mirror of the home folder, plus the file without which Ray probes cloud metadata."""
    with tempfile.TemporaryDirectory(prefix="mist-home-") as home:
        config = Path(home, "ray_bootstrap_config.yaml")
        config.write_text("{}\n")
        for entry in Path.home().glob(".*"):  # credentials, user site-packages
            if entry.name != ".ray":
                Path(home, entry.name).symlink_to(entry)
        yield home


@cache  # Ray reads its token once per process
def _token_environment() -> dict[str, str]:
    """The user's own Ray token if there is one, else a new one that is written nowhere."""
    saved = Path.home() / ".ray" / "auth_token"
    if os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH"):
        return {}
    if saved.exists():
        return {"RAY_AUTH_TOKEN_PATH": str(saved)}
    return {"RAY_AUTH_TOKEN": secrets.token_hex(32)}


def _best_device(settings: ClusterSettings) -> str:
    """CUDA if the cluster has GPU nodes or may start some, and their torch can use it."""
    with_gpus = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
    if with_gpus:  # asking for no GPU, since other jobs may hold them all just now
        place = NodeAffinitySchedulingStrategy(with_gpus[0]["NodeID"], soft=False)
        options: dict[str, Any] = {"scheduling_strategy": place}
    elif (state.get_max_resources_from_cluster_config() or {}).get("GPU"):
        options = {"num_gpus": 1}  # has the autoscaler start a node
    else:
        return "cpu"
    asked = ray.remote(_torch_has_cuda).options(num_cpus=0, **options).remote()
    try:
        with phase("waiting for a GPU node"):
            if ray.get(asked, timeout=settings.timeout_seconds):
                return "cuda"
    except ray.exceptions.GetTimeoutError:
        raise RunError(
            f"no GPU node answered within cluster.timeout_seconds={settings.timeout_seconds}. "
            "To train without one, set cluster.device=cpu."
        ) from None
    log.warning("The cluster has GPUs, but its torch was built without CUDA, so CPUs are used")
    return "cpu"


def _torch_has_cuda() -> bool:
    return torch.backends.cuda.is_built()


def _fitted(settings: ClusterSettings) -> ClusterSettings:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    device = _best_device(settings) if settings.device == "auto" else settings.device
    usable = [node for node in nodes if node.get("CPU") and (device == "cpu" or node.get("GPU"))]
    workers = settings.workers or max(1, gpus if device == "cuda" else len(usable))
    if device == "cuda" and workers > gpus and not settings.address:
        raise InputError(
            f"cluster.workers={workers} needs a GPU for each, and this machine has {gpus}. "
            "Lower it, or set cluster.device=cpu."
        )
    spread = math.ceil(workers / max(1, len(usable)))
    shares = [
        default_threads(node["CPU"], int(node["GPU"]) if device == "cuda" else spread)
        for node in usable
    ]
    threads = settings.threads or min(shares, default=1)
    places = sum(
        min(node["CPU"] // threads, node["GPU"] if device == "cuda" else workers) for node in usable
    )
    if places < workers:
        log.warning(
            f"The cluster has room for {places:.0f} of {workers} {device} workers. A run begins "
            f"with cluster.min_workers={settings.min_workers}, and grows with the cluster."
        )
    return replace(settings, workers=workers, device=device, threads=threads)
