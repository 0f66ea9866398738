"""Under the defaults no one's file is lost, and no document's text leaves with a model."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from mist_dist import InputError, KernelTopicModel, Mist, load
from mist_dist.cli import main
from mist_dist.report import render
from mist_dist.service.run import attach_results
from mist_dist.training.layout import RunFolder

SETTINGS = "model.topics=3 train.epochs=2 tracking.enabled=false cluster.threads=1"
WORDS = [[stem + letter for letter in "abcdefgh"] for stem in ("flood", "tariff", "nurse")]
MARK = "Of The Which"  # in every text, and in no vocabulary


def corpus(count=150):
    random = np.random.default_rng(0)
    texts = [f"{MARK} {' '.join(random.choice(WORDS[row % 3], 12))}" for row in range(count)]
    ids = [f"person{row}" for row in range(count)]
    return pd.DataFrame({"id": ids, "text": texts, "time": 2000 + np.arange(count) % 20})


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("safekeeping")
    (folder / "data").mkdir()
    corpus().to_parquet(folder / "data/c.parquet")
    assert main(f"train {folder}/data --out {folder}/run {SETTINGS}".split()) == 0
    return folder


@pytest.fixture
def here(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "here"))
    return Path.cwd()


@pytest.mark.parametrize(
    "command",
    [
        "infer run data/c.parquet --out data/c.parquet",
        "infer run data/c.parquet --out run/../data/./c.parquet",
        "infer run data/c.parquet --out file://{here}/data/c.parquet",
        "infer run data --out linked/c.parquet",
        "infer run alias.parquet --out data/c.parquet",
        "infer run data/*.parquet --out hard.parquet",
        "predict run data/c.parquet --out alias.parquet",
        "topics run --out run/model/corpus/vocabulary.parquet",
        "trends run --out inside/corpus/new/trends.csv",
        "events run --out run/dataset/dropped.csv",
        "report run --out run/model/report.html",
        "prepare data --out run/model/more",
        "train data --out run/dataset/run",
        "sweep data --topics 2 --out inside/sweep",
    ],
)
def test_no_output_replaces_an_input_or_lands_in_a_model_or_dataset(here, command, capsys):
    for link, target in {
        "linked": "data",
        "alias.parquet": "data/c.parquet",
        "inside": "run/model",
    }.items():
        Path(link).symlink_to(target)
    os.link("data/c.parquet", "hard.parquet")
    before = contents(here)
    assert main(command.format(here=here).split()) == 2
    assert contents(here) == before
    message = capsys.readouterr().err
    assert "is an input" in message or "inside the saved" in message


def test_a_result_may_lie_beside_the_model_and_replace_an_earlier_one(here):
    for _ in range(2):
        assert main(["infer", "run", "data", "--out", "run/shares.csv"]) == 0
    assert len(pd.read_csv("run/shares.csv")) == 150


@pytest.mark.parametrize("name", ["run.json", "unfinished", "sweep.json"])
def test_someones_file_of_one_of_our_names_makes_no_folder_ours(here, name):
    for path in name, "model/dense.safetensors", "shards/00000.parquet", "dataset/summary.json":
        Path("mine", path).parent.mkdir(parents=True, exist_ok=True)
        Path("mine", path).write_text("{}")
    before = contents("mine")
    with pytest.raises(InputError, match="not empty"):
        load("run").save("mine")
    for command in "prepare data", "train data", "sweep data --topics 2":
        assert main(f"{command} --out mine".split()) == 2
    assert contents("mine") == before


def test_a_resume_leaves_the_files_that_someone_put_in_its_run(here):
    Path("run/model/manifest.json").unlink()
    Path("run/dataset/dataset.json").unlink()
    notes = [Path("run/model/notes.txt"), Path("run/checkpoints/best/manifest.json")]
    for note in notes:
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text("mine")
    with pytest.raises(InputError, match="another run, still unfinished"):
        Mist(3, epochs=1).fit(corpus()).save("run")
    assert main(f"train data --out run {SETTINGS}".split()) == 0
    assert [note.read_text() for note in notes] == ["mine", "mine"]


def test_runs_inside_the_corpus_folder_are_not_data(here, capsys):
    shutil.copytree("run", "data/runs/first")
    load("run").save("data/saved")
    assert main(["trends", "run", "--out", "data/runs/first/trends.csv"]) == 0
    for number, source in enumerate(["data", "data/**/*.parquet"]):
        assert main(["prepare", source, "--out", f"data/prepared{number}"]) == 0
        assert json.loads(capsys.readouterr().out)["rows"] == 150


def assert_no_text(folder):
    for path in Path(folder).rglob("*.parquet"):
        cells = str(pq.read_table(path).to_pydict())
        assert MARK not in cells and "person" not in cells, path
    assert not any(pq.read_table(Path(folder, "corpus/sample.parquet"))["words"].to_pylist())


@pytest.mark.parametrize("epochs", [0.5, 2])
def test_no_saved_model_holds_text_ids_or_the_words_of_a_passage(here, epochs):
    assert_no_text("run/model")
    model = KernelTopicModel(3, epochs=epochs, settings={"data.features": ["side"]})
    model.fit(corpus().assign(side=list("ab") * 75)).save("saved")
    assert_no_text("saved/model")
    pickled = pickle.dumps(model)
    assert MARK.encode() not in pickled
    for copy in load("saved"), pickle.loads(pickled):
        pd.testing.assert_frame_equal(copy.effects(), model.effects())
        pd.testing.assert_frame_equal(copy.trends(by="year"), model.trends(by="year"))
    load("saved").update(corpus(60).assign(side="a", time=2021)).save("updated")
    assert_no_text("updated/model")
    assert load("updated").trends(by="year").query("topic == 0").documents.sum() > 200


def test_the_vocabulary_does_not_follow_the_order_of_a_text():
    model = Mist(2, epochs=1).fit(["zebra quietly ate mangoes", "kettles boil"], [1, 2])
    assert model.vocabulary_ == sorted(model.vocabulary_)


def test_only_a_report_that_is_asked_for_quotes_documents(here):
    class Attachments(dict):
        attach = dict.__setitem__

    attach_results(sent := Attachments(), RunFolder("run"))
    assert "report.html" in sent and not any(MARK in text for text in sent.values())
    assert main(f"train run/dataset --out second {SETTINGS}".split()) == 0
    assert MARK in render(load("run").fitted_) and MARK in render(load("second").fitted_)
    shutil.rmtree("run/dataset")
    assert main(["report", "second", "--out", "report.html"]) == 0
    assert MARK not in Path("report.html").read_text()


DYING = """
import os, sys, time
from mist_dist.cli import main
from mist_dist.corpus.build import prepare

prepare.deal = lambda *_, **__: os.kill(os.getpid(), int(sys.argv[1])) or time.sleep(60)
sys.exit(main(["prepare", "data", "--out", "prepared"]))
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_prepare_leaves_text_only_in_its_own_folder(here, number, monkeypatch):
    (scratch := here / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    ended = subprocess.run([sys.executable, "-c", DYING, str(int(number))], check=False)
    assert ended.returncode == (130 if number == signal.SIGTERM else -9)
    assert list(scratch.iterdir()) == [] and contents(here / "prepared/work")
    assert main(["prepare", "data", "--out", "prepared"]) == 0
    assert not (here / "prepared/work").exists()


@pytest.mark.parametrize(
    ("name", "cause"), [("c.csv", "set TMPDIR"), ("data/c.parquet", "cannot write ")]
)
def test_a_full_disk_is_not_blamed_on_the_corpus(here, name, cause):
    corpus().to_csv("c.csv")
    limited = ["bash", "-c", f"trap '' XFSZ; ulimit -f 4; exec mist prepare {name} --out d"]
    ended = subprocess.run(limited, capture_output=True, text=True, check=False)
    assert ended.returncode == 1 and cause in ended.stderr and name not in ended.stderr


def test_only_files_open_for_writing_are_synced_as_windows_demands(here, monkeypatch):
    import fcntl

    def as_on_windows(descriptor):
        assert fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY

    monkeypatch.setattr(os, "fsync", as_on_windows)
    load("run").save("copy")
    assert load("copy").vocabulary_ == load("run").vocabulary_


def test_a_terminal_without_the_bars_still_gets_the_topics(here):
    ended = subprocess.run(
        ["mist", "train", "data", "--out", "plain", *SETTINGS.split()],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=True,
    )
    assert ended.stdout.isascii() and b"flood" in ended.stdout and b"#" in ended.stdout
