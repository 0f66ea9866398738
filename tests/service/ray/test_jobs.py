"""Training on Ray: a private cluster, and jobs submitted to a running one."""

import ipaddress
import os
import re
import signal
from contextlib import suppress

import psutil
import pytest
from harness import CHARTED, Command, Gate, braked, logged_steps, mist, tracked_run, until

from mist_dist import storage
from mist_dist.config import load_settings
from mist_dist.errors import InputError
from mist_dist.service.ray.submit import show_job, stop_job, submit
from mist_dist.service.run import train
from mist_dist.training.checkpoint import Checkpoint
from mist_dist.training.saves import saved_names

pytestmark = pytest.mark.services

SETTINGS = [
    "model.topics=4",
    "train.batch_tokens=2000",
    "cluster.device=cpu",
    "checkpoint.every_seconds=0.5",
]
JOB = [*SETTINGS, "train.epochs=10", "cluster.threads=1"]


def descendants(process, title=""):
    found = []
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if title in " ".join(child.cmdline()) and child.status() != "zombie":
                found.append(child)
    return found


def listening_addresses(processes):
    found = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found |= {
                each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"
            }
    return {ipaddress.ip_address(address.removeprefix("::ffff:")) for address in found}


def test_two_workers_on_a_private_cluster(planted_file, tmp_path):
    """Ctrl-C reaches the whole process group, as from a terminal. One process then finishes."""
    arguments = ["train", planted_file, "--out", "run", *SETTINGS, "train.epochs=5"]
    unset = ["GLOO_SOCKET_IFNAME", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_AUTH_TOKEN"]
    users = dict.fromkeys([*unset, "RAY_AUTH_MODE", "MLFLOW_TRACKING_URI"])  # as a user has them
    options = {"cwd": tmp_path, "HOME": str(tmp_path), **users}
    with braked(CHARTED), Command(*arguments, "cluster.workers=2", **options) as command:
        command.expect_save(CHARTED)
        family = descendants(command.process)
        addresses = listening_addresses([command.process, *family])
        os.killpg(command.process.pid, signal.SIGINT)
        assert command.wait() == 130
    assert addresses and all(address.is_loopback for address in addresses)
    assert "Training on 2 cpu workers" in command.log
    step = command.expect(r"Stopped and saved at step (\d+)")[1]
    until(lambda: not any(map(is_alive, family)), "the cluster to end")

    status, log = mist(*arguments, "cluster.threads=1", **options)
    assert status == 0
    assert f"Resuming from step {step} on 1 cpu worker" in log
    store = f"sqlite:///{tmp_path}/mlflow.db"
    assert f"mlflow ui --backend-store-uri {store}" in log
    client, run = tracked_run(store, "mist")
    assert (run.info.status, run.info.run_name) == ("FINISHED", "run")
    assert (run.data.params["cluster.workers"], run.data.params["model.topics"]) == ("2", "4")
    assert {"elbo", "perplexity", "tokens_per_second"} <= set(run.data.metrics)
    steps = logged_steps(client, run, "elbo")
    assert len(steps) == len(set(steps))
    assert "topics.txt" in [file.path for file in client.list_artifacts(run.info.run_id)]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != "zombie"
    return False


def test_a_job_survives_its_workers_and_driver(
    planted_file, ray_cluster, s3_bucket, mlflow_server, tmp_path
):
    corpus, out = f"{s3_bucket}/corpus.parquet", f"{s3_bucket}/run"
    storage.write_bytes(corpus, planted_file.read_bytes())
    at = ["--address", ray_cluster.jobs]
    tracking = [f"tracking.uri={mlflow_server}", "tracking.experiment=job"]
    arguments = ["submit", corpus, "--out", out, *at, *JOB, *tracking]

    def workers():
        return descendants(ray_cluster.process, "ray::RayTrainWorker")

    with braked(CHARTED), Command(*arguments, "cluster.workers=3") as first:
        first.expect_save(CHARTED)
        workers()[-1].kill()
        restart = first.expect(r"Resuming from step \d+ on 3 cpu workers").end()
        first.expect_save(after=restart)
        (driver,) = descendants(ray_cluster.process, "-m mist_dist train")
        driver.kill()
        assert first.wait() == 1
    until(lambda: not workers(), "the workers to follow their driver")
    assert saved_names(f"{out}/checkpoints")

    # With a fixed number, Ray does not wait for the dead run's reservation to expire.
    fixed = "cluster.workers=2", "cluster.min_workers=2"
    with Command(*arguments, *fixed, "checkpoint.every_seconds=10") as second:
        assert second.wait() == 0
    assert re.search(r"Resuming from step \d+ on 2 cpu workers", second.log)
    assert "rows-0001-000000000.safetensors" in Checkpoint.open(f"{out}/model").files

    alone = [*JOB, "train.micro_batches=3", "tracking.enabled=false"]
    unbroken = train(planted_file, tmp_path / "run", load_settings(None, alone))
    client, run = tracked_run(mlflow_server, "job")
    assert run.info.status == "FINISHED"
    assert run.data.metrics["perplexity"] == pytest.approx(unbroken["perplexity"], rel=0.01)
    steps = logged_steps(client, run, "elbo")
    assert len(steps) == len(set(steps)) > 1
    assert run.data.metrics["tokens_per_second"] > 0
    assert run.data.tags["resumed.cluster.workers"] == "2"
    assert "topics.csv" in [file.path for file in client.list_artifacts(run.info.run_id)]

    from ray.job_submission import JobSubmissionClient

    shown = [first.log, second.log, run.data, JobSubmissionClient(ray_cluster.jobs).list_jobs()]
    store, folder = storage.resolve(out)
    shown += [store.cat_file(path) for path in store.find(folder)]
    shown += [path.read_bytes() for path in ray_cluster.logs.rglob("*") if path.is_file()]
    secrets = "AWS_SECRET_ACCESS_KEY", "RAY_AUTH_TOKEN"
    assert not [name for name in secrets if os.environ[name] in repr(shown)]


def test_a_detached_job_is_shown_and_saves_when_stopped(
    planted_file, ray_cluster, tmp_path, capsys
):
    endless = ["train.epochs=100000", "checkpoint.every_seconds=1000", "tracking.enabled=false"]
    run = tmp_path / "run"
    settings = load_settings(None, [*JOB, *endless])
    assert submit(planted_file, run, settings, ray_cluster.jobs, detach=True) == 0
    job = capsys.readouterr().out.strip()

    def training():
        assert show_job(ray_cluster.jobs, job) == 0
        return "Training on 1 cpu worker" in capsys.readouterr().out  # one per node

    try:
        until(training, "the job to train", pause=1)
    finally:
        status, log = mist("job", "stop", job, "--address", ray_cluster.jobs)
    assert (status, f"{job}: STOPPED" in log) == (0, True)
    assert show_job(ray_cluster.jobs, job) == 130
    assert "Stopped and saved" in capsys.readouterr().out
    assert len(saved_names(f"{run}/checkpoints")) == 1
    with pytest.raises(InputError, match="no job nonesuch"):
        stop_job(ray_cluster.jobs, "nonesuch")


def test_places_out_of_reach_are_refused_before_the_job(
    planted_file, ray_cluster, mlflow_server, tmp_path
):
    def refusal(corpus, out, *overrides):
        with pytest.raises(InputError) as raised:
            submit(corpus, out, load_settings(None, overrides), ray_cluster.jobs)
        return str(raised.value)

    run = tmp_path / "run"
    assert "finds nothing at" in refusal(tmp_path / "absent.parquet", run)
    assert "does not see the same memory://run" in refusal(planted_file, "memory://run")
    with Gate(mlflow_server) as gate, gate.shut():
        assert "cannot reach MLflow" in refusal(planted_file, run, f"tracking.uri={gate.url}")
    with_password = mlflow_server.replace("://", "://me:hunter2@")
    message = refusal(planted_file, run, f"tracking.uri={with_password}")
    assert "holds credentials" in message
    assert "hunter2" not in message
    assert not run.exists()


def test_a_wrong_token_is_named(planted_file, ray_cluster, tmp_path):
    arguments = ["submit", planted_file, "--out", tmp_path / "run", "--address", ray_cluster.jobs]
    status, log = mist(*arguments, RAY_AUTH_TOKEN="not-the-token")
    assert status == 2
    assert "RAY_AUTH_TOKEN" in log
