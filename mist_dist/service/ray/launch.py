"""Training under Ray Train. The driver keeps the terminal, the signals and the tracking."""

import logging
import os
import socket
import tempfile
import threading
from concurrent.futures import Future, wait
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import psutil
import ray
import ray.train
import torch
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.v2.api.config import FailureConfig, ScalingConfig
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mist_dist import storage
from mist_dist.background import in_background, repeating
from mist_dist.errors import InputError, Interrupted, RunError
from mist_dist.parallel.group import Group
from mist_dist.progress import phase
from mist_dist.service.environment import environment
from mist_dist.service.ray.relay import Relay
from mist_dist.service.resources import on_cores
from mist_dist.service.worker import Observer, Task, work
from mist_dist.settings import Settings

log = logging.getLogger("mist_dist")

POLL_SECONDS = 0.5
RESIZE_SECONDS = 15  # between looks for room to grow
START_SECONDS = 60  # that workers may take to start, once they have their resources


def work_on_ray(task: Task, observer: Observer, stop: threading.Event) -> None:
    """Do `work` on the workers of the connected cluster, restarting them all if one dies."""
    cluster = task.settings.cluster
    assert cluster.workers and cluster.threads  # see `connected`
    fewest = min(cluster.min_workers, cluster.workers) if cluster.address else cluster.workers
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    relay = ray.remote(Relay).options(num_cpus=0, scheduling_strategy=here).remote()
    # Ray Train wants a folder, but only its controller, which is on this node, touches it.
    with (
        tempfile.TemporaryDirectory(prefix="mist-ray-", ignore_cleanup_errors=True) as scratch,
        environment(RAY_CHDIR_TO_TRIAL_DIR="0"),
    ):
        trainer = TorchTrainer(
            partial(_work_as_rank, task, relay),
            torch_config=_SelfJoining(),
            scaling_config=ScalingConfig(
                num_workers=(fewest, cluster.workers) if fewest < cluster.workers else fewest,
                elastic_resize_monitor_interval_s=RESIZE_SECONDS,
                use_gpu=cluster.device == "cuda",
                resources_per_worker={"CPU": cluster.threads},
                placement_strategy="PACK" if cluster.device == "cuda" else "SPREAD",
            ),
            run_config=ray.train.RunConfig(
                storage_path=scratch,
                # Ray's limit on failures to start is one for the whole run; `_follow` times each.
                failure_config=FailureConfig(cluster.retries, controller_failure_limit=-1),
            ),
        )
        patience = cluster.timeout_seconds + START_SECONDS
        _follow(in_background(trainer.fit), relay, observer, stop, patience)


def _follow(
    fitting: Future[Any], relay: Any, observer: Observer, stop: threading.Event, patience: float
) -> None:
    """Pass the workers' messages on until Ray Train ends, then raise what ended them.

    Each wait for workers, at the start or after a failure, may last `patience` seconds.
    """
    ending: BaseException | None = None
    attempts, working, ended = 0, False, False
    with ExitStack() as waiting:
        waiting.enter_context(phase("waiting for the workers"))
        while not ended:
            ended = bool(wait([fitting], POLL_SECONDS).done)
            messages, silence = ray.get(relay.collect.remote(stop.is_set()))
            for kind, content in messages:
                if kind == "log":
                    log.log(*content)
                elif kind == "joined":
                    attempts, working = attempts + 1, True
                    waiting.close()
                    if attempts > 1:
                        log.warning(f"A worker failed or came. All have restarted ({attempts}).")
                elif kind == "failed" and working:
                    working = False
                    log.warning(content[0])
                    waiting.enter_context(phase("waiting for the workers"))
                elif kind == "ended":
                    ending = ending or content[0]
                elif kind != "failed":
                    getattr(observer, kind)(*content)
            if stop.is_set() and not working:
                raise Interrupted("Stopped while waiting for workers. The same command resumes.")
            if silence > patience and not ended:
                raise RunError(
                    f"the cluster gave no workers for {silence:.0f} s (see "
                    "cluster.timeout_seconds and Ray's logs). The same command resumes the run."
                )
    if ending:
        raise ending
    if error := fitting.exception():
        reason = " ".join(str(error).splitlines()[:3])[:400]
        raise RunError(
            f"Ray Train gave up (see cluster.retries and Ray's logs). "
            f"The same command resumes the run. {reason}"
        ) from error


class _Postman(logging.Handler):
    """A worker's observer and log handler, which pass everything to the driver without waiting."""

    def __init__(self, relay: Any) -> None:
        super().__init__()
        self.post = relay.post.remote

    def emit(self, record: logging.LogRecord) -> None:
        self.post("log", record.levelno, record.getMessage())

    def began(self, resolved: Settings) -> None:
        self.post("began", resolved)

    def stepped(self, step: int, metrics: dict[str, float]) -> None:
        self.post("stepped", step, metrics)

    def finished(self, step: int, metrics: dict[str, float]) -> None:
        ray.get(self.post("finished", step, metrics))


def _work_as_rank(task: Task, relay: Any) -> None:
    cluster, stop, postman = task.settings.cluster, threading.Event(), _Postman(relay)
    log.handlers, log.propagate = [postman], False
    log.setLevel(logging.INFO)
    group = _join(cluster.device, timedelta(seconds=cluster.timeout_seconds))

    def ask_driver() -> None:
        if ray.get(relay.stopping.remote()):
            stop.set()

    if group.rank == 0:
        postman.post("joined")
    try:
        asking = repeating(ask_driver, POLL_SECONDS) if group.rank == 0 else nullcontext()
        with asking, on_cores(cluster.threads):
            work(task, group, postman, stop, ray.train.get_context().get_local_world_size())
    except (InputError, RunError, Interrupted) as ending:  # a restart would end the same way
        ray.get(postman.post("ended", ending))
    except Exception as error:
        reason = storage.redact(repr(error))[:300]
        ray.get(postman.post("failed", f"Worker {group.rank} cannot go on: {reason}"))
        raise
    dist.destroy_process_group()


def _join(device_type: str, timeout: timedelta) -> Group:
    """Form the process group on each node's Ray address. Ray Train's own listens on all."""
    context, address = ray.train.get_context(), ray.util.get_node_ip_address()
    rank, size = context.get_world_rank(), context.get_world_size()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(found.address == address for found in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            if interface.startswith("lo"):  # on a real network NCCL finds the fastest itself
                os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    port = descriptor = None
    if rank == 0:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = socket.create_server((address, 0), family=family)
        port, descriptor = listener.getsockname()[1], listener.detach()
    host, shared_port = broadcast_from_rank_zero((address, port))
    store = dist.TCPStore(host, shared_port, size, rank == 0, timeout, master_listen_fd=descriptor)
    device = get_device() if device_type == "cuda" else torch.device("cpu")
    backend = "cpu:gloo,cuda:nccl" if device_type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timeout)
    return Group.joined(device)


class _PeerVisibleGpus(Backend):
    share_cuda_visible_devices = True  # NCCL's direct copies need it


@dataclass
class _SelfJoining(TorchConfig):
    """Leaves the process group to `_join`."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _PeerVisibleGpus
