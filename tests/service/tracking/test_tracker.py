"""The tracker against a real MLflow server."""

import logging
import time

import pytest
from harness import Gate, logged_steps, tracked_run, until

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
