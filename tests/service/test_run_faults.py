"""Faults in a one-worker `mist train`. Each run must end with the unbroken run's model."""

import os
import resource
import shutil
import signal
import sys

import pandas as pd
import pytest
import torch
from harness import CHARTED, Command, Gate, braked, logged_steps, mist, tracked_run, until

from mist_dist import storage
from mist_dist.config import load_settings
from mist_dist.errors import InputError, RunError
from mist_dist.service import recipe, trainers
from mist_dist.service.run import train
from mist_dist.training.checkpoint import Checkpoint
from mist_dist.training.memory import Memory
from mist_dist.training.saves import saved_names

SETTINGS = [
    *("model.topics=4", "train.epochs=2", "train.batch_tokens=2000"),
    *("cluster.device=cpu", "cluster.threads=1"),
    *("checkpoint.every_seconds=0.1", "tracking.enabled=false"),
]


def train_here(corpus, run, *more):
    return train(corpus, run, load_settings(None, [*SETTINGS, *more]))


def start(corpus, run, *more, **variables):
    return Command("train", corpus, "--out", run, *SETTINGS, *more, **variables)


def weights(url):
    checkpoint = Checkpoint.open(url)
    return checkpoint.dense() | {"rows": checkpoint.rows(torch.arange(checkpoint.words))}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def unbroken(planted_file, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken") / "run"
    train_here(planted_file, run)
    return run


def assert_same_model(run, unbroken):
    found, expected = (weights(storage.join(url, "model")) for url in (run, unbroken))
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


@pytest.fixture(scope="module")
def stopped_once(planted_file, tmp_path_factory):
    run = tmp_path_factory.mktemp("stopped") / "run"
    with braked(), start(planted_file, run) as command:
        command.expect(r"(?s)Saved step.*Saved step")
        command.process.terminate()
        assert command.wait() == 130
    return run, int(command.expect(r"Stopped and saved at step (\d+)")[1])


@pytest.fixture
def stopped(stopped_once, tmp_path):
    """A copy of a RUN that SIGTERM stopped, with two checkpoints."""
    return shutil.copytree(stopped_once[0], tmp_path / "run")


def test_sigterm_saves_and_the_same_command_resumes(
    planted_file, stopped_once, stopped, unbroken, caplog
):
    caplog.set_level("INFO", "mist_dist")
    train_here(planted_file, stopped)
    assert f"Resuming from step {stopped_once[1]} " in caplog.text
    assert_same_model(stopped, unbroken)
    kept = {path.name for path in stopped.iterdir()}
    assert kept == {"dataset", "model", "run.json", "settings.yaml"}


def test_ctrl_c_saves_although_no_save_is_due(planted_file, tmp_path):
    rarely = "checkpoint.every_seconds=1000"
    with braked(), start(planted_file, tmp_path / "run", rarely) as command:
        command.expect("Training on")
        command.process.send_signal(signal.SIGINT)
        assert command.wait() == 130
    step = int(command.expect(r"Stopped and saved at step (\d+)")[1])
    assert saved_names(f"{tmp_path}/run/checkpoints") == [f"step-{step:09d}"]
    assert "Traceback" not in command.log


@pytest.mark.services
def test_a_kill_during_a_save_leaves_one_run_with_one_curve(
    planted_file, unbroken, mlflow_server, tmp_path
):
    run = tmp_path / "run"
    tracked = ["tracking.enabled=true", f"tracking.uri={mlflow_server}", "tracking.experiment=kill"]

    def frozen_in_a_save():
        command.process.suspend()
        until(lambda: command.process.status() in ("stopped", "zombie"), "the process to stop")
        assert command.process.poll() is None
        if len(storage.list_names(run / "checkpoints")) > len(saved_names(f"{run}/checkpoints")):
            return True
        command.process.resume()

    always = "checkpoint.every_seconds=0"
    with braked(CHARTED), start(planted_file, run, *tracked, always) as command:
        command.expect_save(CHARTED)
        until(frozen_in_a_save, "a save under way")
        command.process.kill()
        command.wait()
    assert storage.list_names(run / "lock")  # the dead job's, which must not hold up the next
    metrics = train_here(planted_file, run, *tracked)
    assert_same_model(run, unbroken)
    client, found = tracked_run(mlflow_server, "kill")
    steps = logged_steps(client, found, "elbo")
    assert len(steps) == len(set(steps)) > 1
    assert found.data.metrics["perplexity"] == pytest.approx(metrics["perplexity"])


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: data[:-4] + b"oops"])
def test_a_damaged_shard_falls_back_and_says_so(planted_file, stopped, unbroken, damage, caplog):
    caplog.set_level("INFO", "mist_dist")
    older, newest = sorted((stopped / "checkpoints").iterdir())
    shard = next(newest.glob("rows-*"))
    shard.write_bytes(damage(shard.read_bytes()))
    train_here(planted_file, stopped)
    assert f"{shard} is damaged" in caplog.text
    assert f"Resuming from step {int(older.name.removeprefix('step-'))} " in caplog.text
    assert_same_model(stopped, unbroken)


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_full_disk_harms_no_checkpoint(planted_file, unbroken, tmp_path):
    run = tmp_path / "run"
    with start(planted_file, run) as command:
        with braked():
            command.expect_save()
            command.process.rlimit(resource.RLIMIT_FSIZE, (1000, 1000))
            command.expect("Could not save step")
        assert command.wait() == 1
    assert "could not save the model" in command.log
    assert "Traceback" not in command.log
    assert storage.list_names(run / "checkpoints") == saved_names(f"{run}/checkpoints") != []
    train_here(planted_file, run)
    assert_same_model(run, unbroken)


def test_a_non_finite_loss_reaches_no_checkpoint(planted_file, unbroken, tmp_path, monkeypatch):
    class Diverging(trainers.Trainer):
        def advance(self):
            if self.step == 10:
                self.state().table["rows"].fill_(torch.nan)
            return super().advance()

    run = tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(RunError, match="finite"):
        patch.setattr(trainers, "Trainer", Diverging)
        train_here(planted_file, run, "checkpoint.every_seconds=0")
    saved = [weights(folder)["rows"] for folder in (run / "checkpoints").iterdir()]
    assert saved and all(rows.isfinite().all() for rows in saved)
    train_here(planted_file, run)
    assert_same_model(run, unbroken)


def test_a_second_job_on_one_run_is_refused(planted_file, unbroken, tmp_path):
    run = tmp_path / "run"
    with start(planted_file, run) as first:
        with braked():
            first.expect("Training on")
            with pytest.raises(InputError, match=f"another job .*process {first.process.pid} "):
                train_here(planted_file, run)
        assert first.wait() == 0
    assert_same_model(run, unbroken)


@pytest.mark.services
def test_a_run_outlasts_a_store_that_is_away(planted_file, unbroken, s3_server, s3_bucket):
    corpus, run = f"{s3_bucket}/corpus.parquet", f"{s3_bucket}/run"
    storage.write_bytes(corpus, planted_file.read_bytes())
    with Gate(s3_server) as gate, start(corpus, run, AWS_ENDPOINT_URL=gate.url) as command:
        with braked():
            command.expect("Training on")
            with gate.shut():
                until(lambda: gate.turned_away >= 4, "several attempts")
        assert command.wait() == 0
    assert_same_model(run, unbroken)


@pytest.mark.services
def test_what_mlflow_missed_is_sent_later(planted_file, mlflow_server, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with Gate(mlflow_server) as gate:
        more = ["tracking.enabled=true", f"tracking.uri={gate.url}", "tracking.experiment=late"]
        with gate.shut():
            metrics = train_here(planted_file, tmp_path / "run", *more, "tracking.wait_seconds=0")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("mist_dist.service.run.attach_results", interrupt)
            train_here(planted_file, tmp_path / "run", *more)
        with pytest.raises(InputError, match="finished"):
            train_here(planted_file, tmp_path / "run", *more)
    client, found = tracked_run(mlflow_server, "late")
    assert found.info.status == "FINISHED"
    assert found.data.metrics["perplexity"] == pytest.approx(metrics["perplexity"])
    assert "topics.txt" in [file.path for file in client.list_artifacts(found.info.run_id)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("model.topics=5", "model.topics was 4 and is now 5"),
        ("data.min_df=77", "data.min_df was None and is now 77"),
        ("train.seed=1", "train.seed was 0 and is now 1"),
    ],
)
def test_a_resume_with_other_settings_is_refused(planted_file, stopped, change, message):
    before = contents(stopped)
    with pytest.raises(InputError, match=message):
        train_here(planted_file, stopped, change)
    assert contents(stopped) == before


def test_a_resume_takes_the_same_data_from_anywhere_and_no_other(
    planted_file, stopped, unbroken, tmp_path
):
    other = tmp_path / "other.parquet"
    pd.read_parquet(planted_file)[1:].to_parquet(other)
    with pytest.raises(InputError, match=r"other\.parquet is not the data of .*corpus\.parquet"):
        train_here(other, stopped)
    shutil.copy(planted_file, other)
    train_here(other, stopped)
    assert_same_model(stopped, unbroken)


def test_nothing_on_disk_is_overwritten(planted_file, unbroken, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(unbroken) | contents(tmp_path)
    for out, message in [
        (unbroken, "finished run"),
        (tmp_path, "not empty and is not a RUN"),
        (tmp_path / "notes.txt", "is a file"),
    ]:
        with pytest.raises(InputError, match=message):
            train_here(planted_file, out)
    assert contents(unbroken) | contents(tmp_path) == before


def test_bad_input_does_not_block_the_corrected_command(
    planted_file, unbroken, tmp_path, monkeypatch
):
    run = tmp_path / "run"
    status, log = mist("train", planted_file, "--out", run, "data.text=body")
    assert (status, "body" in log, run.exists()) == (2, True, False)
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"GB.*model\.topics"):
        patch.setattr(trainers, "estimate_memory", lambda *_: Memory(10**9, 10**15))
        train_here(planted_file, run, "model.topics=900")
    train_here(planted_file, run)
    assert_same_model(run, unbroken)


def test_a_job_that_lost_its_lock_writes_and_removes_nothing(planted_file, tmp_path):
    run = tmp_path / "run"
    with braked(), start(planted_file, run, "checkpoint.every_seconds=0.5") as command:
        command.expect_save()
        command.process.suspend()
        storage.write_json(run / "lock/000001", {"processes": "another machine"})
        for step in 900_001, 900_002, 900_003:
            storage.write_json(run / f"checkpoints/step-{step:09d}/manifest.json", {})
        before = contents(run)
        command.process.resume()
        assert command.wait() == 1
    assert "another job has taken over" in command.log
    del before[run / "lock/000000"]
    assert contents(run) == before


def test_an_edit_in_the_middle_of_a_large_corpus_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "BLOCK_BYTES", 16)
    path, settings = tmp_path / "a.csv", load_settings()
    path.write_text("text,time\n" + "war,2000\n" * 99)
    first, stamp = recipe.Recipe.of(str(path), settings, None, None), path.stat().st_mtime_ns
    path.write_text("text,time\n" + "war,2000\n" * 49 + "tax,2000\n" + "war,2000\n" * 49)
    os.utime(path, ns=(stamp, stamp))
    second = recipe.Recipe.of(str(path), settings, None, first)
    assert first.differences(second) == [f"the data in {path} has changed"]
