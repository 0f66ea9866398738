"""What a job does when a cluster is slow to give it something, or lacks it."""

import signal
import threading
import time
from concurrent.futures import Future

import pytest
import ray
from harness import Command, until
from ray._private.state import state

from mist_dist.corpus.build.tasks import Tasks
from mist_dist.corpus.read.sources import InMemory
from mist_dist.corpus.sections import Section
from mist_dist.corpus.values.times import TimeAxis
from mist_dist.errors import RunError
from mist_dist.service.ray import cluster
from mist_dist.service.ray.launch import _follow
from mist_dist.service.ray.pipeline import Pipeline
from mist_dist.service.ray.relay import Relay
from mist_dist.settings.data import DataSettings
from mist_dist.settings.service import ClusterSettings

pytestmark = pytest.mark.services


@pytest.fixture
def joined(ray_cluster):
    with ray.init(ray_cluster.address, log_to_driver=False):
        yield


def test_prepare_and_scoring_give_up_on_a_cluster_that_runs_no_task(joined):
    held = ray.util.placement_group([{"CPU": 3}])
    assert held.wait(60)
    with pytest.raises(RunError, match="ran no task"):
        list(Tasks(2, timeout_seconds=1).map(abs, [1, 2]))
    section = Section(0, InMemory(["war"]), DataSettings(), TimeAxis(), False, True)
    with pytest.raises(RunError, match="ran no task"):
        list(Pipeline(ClusterSettings(timeout_seconds=3), False).scored([section], object))
    ray.util.remove_placement_group(held)


def test_each_wait_for_workers_has_the_whole_timeout(joined):
    relay, fitting = ray.remote(Relay).options(num_cpus=0).remote(), Future()
    ray.get(relay.stopping.remote())

    def come_and_go():
        for _ in range(4):
            time.sleep(1.5)
            relay.stopping.remote()
        fitting.set_result(None)

    threading.Thread(target=come_and_go).start()
    _follow(fitting, relay, None, threading.Event(), patience=4)
    with pytest.raises(RunError, match="gave no workers"):
        _follow(Future(), relay, None, threading.Event(), patience=1)


def test_auto_takes_gpus_only_where_torch_can_use_them(joined, monkeypatch):
    settings = ClusterSettings(address="auto", timeout_seconds=60)
    assert cluster._best_device(settings) == "cpu"
    with monkeypatch.context() as patch:
        patch.setattr(state, "get_max_resources_from_cluster_config", lambda: {"GPU": 4})
        with pytest.raises(RunError, match="no GPU node answered"):  # it asked, and none comes
            cluster._best_device(ClusterSettings(address="auto", timeout_seconds=1))
    (node,) = ray.nodes()
    monkeypatch.setattr(ray, "nodes", lambda: [node | {"Resources": {"GPU": 1}}])
    for built in True, False:
        monkeypatch.setattr(cluster, "_torch_has_cuda", lambda built=built: built)
        assert cluster._best_device(settings) == ("cuda" if built else "cpu")


def test_a_job_that_is_stopped_while_it_prepares_ends_quietly(joined, ray_cluster, tmp_path):
    (tmp_path / "a.csv").write_text("text,time\nwar,1\n")
    held = ray.util.placement_group([{"CPU": 3}])
    assert held.wait(60)
    workers = f"cluster.address={ray_cluster.address}", "cluster.workers=2"
    (scratch := tmp_path / "tmp").mkdir()
    arguments = "train", tmp_path / "a.csv", "--out", tmp_path / "run", *workers
    with Command(*arguments, "tracking.enabled=false", TMPDIR=str(scratch)) as command:
        until((tmp_path / "run/dataset/unfinished").exists, "preparing to begin")
        time.sleep(2)
        command.process.send_signal(signal.SIGTERM)
        assert command.wait() == 130
    ray.util.remove_placement_group(held)
    assert command.log.strip().endswith("Stopped.") and "***" not in command.log
    assert not any(scratch.glob("mist-scratch-*")) and not (tmp_path / "run").exists()
