"""The tracker against a real MLflow server."""

import logging
import time

import pytest
from harness import Gate, logged_steps, tracked_run, until
from mlflow import MlflowClient

from mist_dist import storage
from mist_dist.service.ray.reach import server_problem
from mist_dist.service.tracking.tracker import Tracker, has_unsent
from mist_dist.settings.service import TrackingSettings

pytestmark = pytest.mark.services


def test_an_outage_delays_metrics_but_not_training(mlflow_server, tmp_path, caplog):
    caplog.set_level(logging.INFO, "mist_dist")
    with Gate(mlflow_server) as gate:
        uri = gate.url.replace("://", "://user:hunter2@")
        spool = tmp_path / "spool.json"
        with Tracker(TrackingSettings(uri=uri, experiment="outage"), "run", str(spool)) as tracker:
            tracker.begin({"model.topics": 3})
            tracker.record(0, {"elbo": 0.0})
            assert tracker.run_id()
            with gate.shut():
                tracker.record(1, {"elbo": 1.0})
                until(lambda: "is not taking metrics" in caplog.text, "the warning")
                started = time.monotonic()
                for step in range(2, 1500):
                    tracker.record(step, {"elbo": float(step)})
                assert time.monotonic() - started < 2
    client, run = tracked_run(mlflow_server, "outage")
    assert logged_steps(client, run, "elbo") == list(range(1500))
    assert run.info.status == "FINISHED"
    assert f"{gate.url}/#/experiments/" in caplog.text
    assert "hunter2" not in caplog.text + spool.read_text()


def test_a_resume_continues_the_run_and_sends_what_was_left(mlflow_server, tmp_path):
    spool = str(tmp_path / "spool.json")
    with Gate(mlflow_server) as gate:
        settings = TrackingSettings(uri=gate.url, experiment="resumed")
        first = Tracker(settings, "run", spool)
        first.begin({"cluster.workers": 2})
        first.record(1, {"elbo": 1.0})
        parent = first.run_id()
        with gate.shut():
            first.record(2, {"elbo": 2.0})
            settings.wait_seconds = 0
            first.close("KILLED")
        assert has_unsent(spool)
    with Tracker(TrackingSettings(uri=mlflow_server, experiment="resumed"), "run", spool) as second:
        second.begin({"cluster.workers": 3})
        for step in (1, 2, 3):
            second.record(step, {"elbo": -1.0})
        second.record_final(3, {"elbo": 9.0})
    client, run = tracked_run(mlflow_server, "resumed")
    curve = sorted((point.step, point.value) for point in client.get_metric_history(parent, "elbo"))
    assert curve == [(1, 1.0), (2, 2.0), (3, -1.0), (4, 9.0)]
    assert run.data.params["cluster.workers"] == "2"
    assert run.data.tags["resumed.cluster.workers"] == "3"
    assert not has_unsent(spool)


def test_a_run_nests_under_its_parent(mlflow_server):
    settings = TrackingSettings(uri=mlflow_server, experiment="nested", parent="a" * 32)
    with Tracker(settings, "child") as tracker:
        tracker.begin({})
    _, run = tracked_run(mlflow_server, "nested")
    assert (run.info.run_name, run.data.tags["mlflow.parentRunId"]) == ("child", "a" * 32)


def test_tracking_that_is_off_writes_nothing(tmp_path):
    settings = TrackingSettings(enabled=False, uri=f"sqlite:///{tmp_path}/mlflow.db")
    with Tracker(settings, "run", str(tmp_path / "spool.json")) as tracker:
        tracker.begin({"model.topics": 3})
        tracker.record(1, {"elbo": 1.0})
        assert tracker.run_id() is None
    assert list(tmp_path.iterdir()) == []


def finished(settings, spool=None, steps=(1,)):
    with Tracker(settings, "run", spool) as tracker:
        tracker.begin({})
        for step in steps:
            tracker.record_at(step, {"elbo": 1.0})
        tracker.attach("topics.txt", "war")


def test_a_deleted_experiment_gives_way_to_a_new_one(mlflow_server):
    client = MlflowClient(mlflow_server)
    client.delete_experiment(client.create_experiment("gone"))
    finished(TrackingSettings(uri=mlflow_server, experiment="gone"))
    assert tracked_run(mlflow_server, "gone-2")[1].info.status == "FINISHED"


def test_a_folder_is_a_store(tmp_path, monkeypatch):
    finished(TrackingSettings(uri=str(tmp_path / "store")))
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    assert tracked_run(str(tmp_path / "store"), "mist")[1].data.metrics == {"elbo": 1.0}


def test_artifacts_go_to_s3(mlflow_server, s3_bucket):
    MlflowClient(mlflow_server).create_experiment("on-s3", s3_bucket)
    finished(TrackingSettings(uri=mlflow_server, experiment="on-s3"))
    info = tracked_run(mlflow_server, "on-s3")[1].info
    assert storage.read_bytes(f"{info.artifact_uri}/topics.txt") == b"war"


def test_a_smaller_number_of_topics_added_to_a_sweep_arrives(mlflow_server, tmp_path):
    for counts in (20, 40), (10, 20, 40):
        finished(
            TrackingSettings(uri=mlflow_server, experiment="sweep"), str(tmp_path / "s"), counts
        )
    assert logged_steps(*tracked_run(mlflow_server, "sweep"), "elbo") == [10, 20, 40]


def test_a_host_name_that_mlflow_refuses_is_found_before_the_job(mlflow_server):
    assert server_problem(mlflow_server) is None
    assert "--allowed-hosts" in server_problem(mlflow_server.replace("127.0.0.1", "127.1"))
