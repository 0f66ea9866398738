"""The commands, from a CSV file to tables."""

import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pandas as pd
import pytest
from planted import trending_corpus

from mist_dist import load
from mist_dist.cli import main
from mist_dist.config import load_settings

QUIET = "tracking.enabled=false", "cluster.threads=1"
LETTERS = str.maketrans("0123456789_", "abcdefghijx")


def corpus(count, seed, shift=0):
    documents, times = trending_corpus(count, seed, length=20)
    texts = [" ".join(words).translate(LETTERS) for words in documents]
    days = [f"{int(time) + shift}-{int(time % 1 * 12) + 1:02}-15" for time in times]
    return pd.DataFrame({"id": [f"d{i}" for i in range(count)], "body": texts, "time": days})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    corpus(600, 0).to_csv(folder / "corpus.csv", index=False)
    settings = "data.text=body", "model.topics=4", "train.epochs=2", *QUIET
    assert main(["train", str(folder / "corpus.csv"), "--out", str(folder / "run"), *settings]) == 0
    return folder


@pytest.fixture
def mist(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def call(command, status=0):
        assert main(command.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return call


@pytest.mark.parametrize(
    ("command", "columns"),
    [
        ("topics run --at 2010-01-01", "topic time rank word probability"),
        ("trends run", "topic time share lower upper"),
        ("trends run --by quarter", "topic time share lower upper observed documents"),
        ("events run", "topic start peak end share usual words kind documents"),
        ("correlations run --at 2030-01-01", "time topic other correlation"),
        ("trajectory run taxa", "topic time word probability lower upper"),
        ("nearest run TAXA", "rank word correlation"),
        ("word-correlations run taxa tbxa", "word other correlation"),
        ("infer run corpus.csv", "id time topic_0 topic_1 topic_2 topic_3"),
    ],
)
def test_a_table_is_printed_or_saved(mist, command, columns):
    assert columns.split()[0] in mist(command)
    assert mist(f"{command} --out table.csv") == mist(f"{command} --out table.parquet") == ""
    text, binary = pd.read_csv("table.csv"), pd.read_parquet("table.parquet")
    assert list(text) == list(binary) == columns.split()
    assert text.iloc[:, -1].tolist() == pytest.approx(binary.iloc[:, -1].tolist(), rel=1e-5)


def test_commands_and_python_agree(mist):
    model, frame = load("run"), corpus(600, 0)
    assert json.loads(mist("evaluate run corpus.csv")) == model.evaluate(frame.body, frame.time)
    mist("infer run corpus.csv --out shares.parquet")
    shares = pd.read_parquet("shares.parquet").filter(like="topic_").to_numpy()
    assert shares == pytest.approx(model.transform(frame.body, frame.time))


def test_prepare_counts_the_rows_and_its_dataset_trains_to_the_same_model(mist):
    frame = corpus(600, 0)
    unusable = pd.DataFrame(
        {"id": ["blank", "undated"], "body": ["", "taxa"], "time": ["2010-01-01", ""]}
    )
    pd.concat([frame, unusable]).to_csv("flawed.csv", index=False)
    counts = json.loads(
        mist("prepare flawed.csv --out data data.text=body data.holdout=0 data.min_df=1")
    )
    words = frame.body.str.split().explode()
    sizes = {"words": words.nunique(), "passages": 600, "tokens": len(words)}
    assert counts == {"rows": 602, "kept": 600, "dropped": 2, **sizes}
    dropped = pd.read_csv("data/dropped.csv")
    assert dict(dropped.to_numpy()) == {"blank": "no words", "undated": "no time"}
    assert "already holds a dataset" in mist("prepare flawed.csv --out data data.text=body", 2)

    mist("prepare corpus.csv --out same data.text=body")
    mist(f"train same --out prepared model.topics=4 train.epochs=2 {' '.join(QUIET)}")
    assert (load("prepared").word_distributions() == load("run").word_distributions()).all()


def test_infer_keeps_every_row_in_order_and_ids_stay_text(mist):
    rows = {
        "id": ["007", "=1+1", "empty", "undated", "007"],
        "text": ["taxa taxb", "tbxa tbxb", None, "taxa taxb", "unheard"],
        "time": ["2019-05-01", "2001-05-01", "2010-05-01", None, "2010-05-01"],
    }
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    mist("infer run rows.csv data.text=text data.id=id --out shares.csv")
    table = pd.read_csv("shares.csv", dtype={"id": str})
    assert table.id.tolist() == ["007", "'=1+1", "empty", "undated", "007"]
    assert table.time.fillna("").tolist() == [time or "" for time in rows["time"]]
    shares = table.filter(like="topic_").to_numpy()
    assert shares.sum(1) == pytest.approx(1, abs=1e-5)
    assert shares[0].argmax() == shares[3].argmax() != shares[1].argmax()


def test_update_leaves_the_old_run_untouched(mist):
    def contents():
        return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}

    before, later = contents(), corpus(200, 1, shift=20)
    later.assign(body=later.body + " zebra").to_csv("later.csv", index=False)
    assert "model.topics is 4" in mist("update run later.csv --out next model.topics=20", 2)
    assert "to 2039" in mist(f"update run later.csv --out next train.epochs=2 {' '.join(QUIET)}")
    assert contents() == before
    assert load("next").vocabulary_ == [*load("run").vocabulary_, "zebra"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent.csv --out new", "absent.csv"),
        ("train corpus.csv --out new", "body"),
        ("train corpus.csv --out new model.topic=3", "Did you mean model.topics"),
        ("train corpus.csv --out new model.topics=many", "model.topics"),
        ("train corpus.csv --out new data.text=body data.min_df=9999", "data.min_df"),
        ("train corpus.csv --out run data.text=body", "never overwritten"),
        ("topics new", "not a RUN"),
        ("topics run --at teatime", "teatime"),
        ("topics run --out table.txt", ".csv or .parquet"),
        ("trends run --level 90", "between 0 and 1"),
        ("nearest run unheard", "not in the vocabulary"),
        ("trajectory run taxa --topic 4", "from 0 to 3"),
        ("infer run corpus.csv data.phrases=2", "fixed by training"),
        ("report run --out corpus.csv", ".html"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(mist, command, message):
    assert message in mist(command, 2)
    assert not Path("new").exists()


def test_the_example_finds_readable_topics(mist):
    printed = mist(f"example --out example train.epochs=1 {' '.join(QUIET)}")
    assert printed.count("Topic ") == 20
    lines = [set(line.replace(",", "").split()) for line in printed.splitlines()]
    assert any(len(words & {"navy", "naval", "vessels", "ships"}) >= 2 for words in lines)
    assert not any(words & {"the", "and", "of", "that"} for words in lines)
    assert "public domain" in (files("mist_dist") / "data" / "CREDIT.md").read_text()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "mist_dist", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "torch", "omegaconf"))


def test_the_example_settings_load():
    examples = sorted(Path(__file__).parents[2].glob("conf/*.yaml"))
    assert examples
    assert all(load_settings(str(file)) != load_settings() for file in examples)
