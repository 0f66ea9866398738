"""What the first release stored opens whole, answers the same, resumes and updates."""

import json
import logging
import shutil

import numpy as np
import pytest
from stored import FORMAT_1, MODELS, answers, read_corpus

from mist_dist import load
from mist_dist.cli import main
from mist_dist.corpus.dataset import Dataset, digest, fingerprint
from mist_dist.training.checkpoint import Checkpoint

EXPECTED = json.loads((FORMAT_1 / "answers.json").read_text())
CORPUS, LATER = str(FORMAT_1 / "corpus.csv"), str(FORMAT_1 / "later.csv")


def assert_same_answers(run, name, tolerance=1e-3):
    found = answers(load(run), LATER)
    for question, expected in EXPECTED[name].items():
        if isinstance(expected[0], float):
            expected = pytest.approx(expected, rel=tolerance, abs=tolerance / 10, nan_ok=True)
        assert found[question] == expected, question


def test_the_dataset_opens_whole_and_trains(tmp_path):
    dataset = Dataset.open(FORMAT_1 / "dataset")
    blocks = list(dataset.blocks())
    content = fingerprint(dataset.summary, dataset.validation, list(map(digest, blocks)))
    assert content == dataset.fingerprint == EXPECTED["dataset"]["fingerprint"]
    assert sum(len(block.words) for block in blocks) == EXPECTED["dataset"]["tokens"]
    assert len(dataset.summary.sample()) == dataset.summary.passages

    settings = ["model.topics=3", "train.epochs=4", "tracking.enabled=false"]
    assert main(["train", dataset.url, "--out", str(tmp_path / "run"), *settings]) == 0
    leading = load(tmp_path / "run").topic_words(at="2010-01-01", top=1).word
    assert sorted(word[0] for word in leading) == ["k", "m", "p"]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_answers_as_it_did_and_so_does_its_copy(name, tmp_path):
    assert_same_answers(FORMAT_1 / name, name)
    load(FORMAT_1 / name).save(tmp_path / "copy")
    assert_same_answers(tmp_path / "copy", name)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_still_gives_a_report(name, tmp_path):
    model = load(FORMAT_1 / name)
    model.report(tmp_path / "report.html")
    assert model.plots.labels[0] in (tmp_path / "report.html").read_text()


def test_the_stopped_run_resumes_to_the_model_of_the_unbroken_one(tmp_path, caplog, monkeypatch):
    run, stopped = shutil.copytree(FORMAT_1 / "stopped", tmp_path / "run"), EXPECTED["stopped"]
    (folder,) = (run / "checkpoints").iterdir()
    assert Checkpoint.open(folder).meta["step"] == stopped["step"]
    monkeypatch.setattr(logging.getLogger("mist_dist"), "handlers", [caplog.handler])
    assert main(["train", CORPUS, "--out", str(run), *stopped["settings"]]) == 0
    assert f"Resuming from step {stopped['step']} " in caplog.text

    resumed, unbroken = load(run), load(FORMAT_1 / "mixture")
    assert resumed.history_.step.tolist() == unbroken.history_.step.tolist()
    assert np.abs(resumed.word_distributions() - unbroken.word_distributions()).max() < 0.005


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_updated_and_its_topics_keep_their_ids(name, tmp_path):
    run, base = str(tmp_path / "run"), load(FORMAT_1 / name)
    arguments = ["update", str(FORMAT_1 / name), LATER, "--out", run, "tracking.enabled=false"]
    assert main(arguments) == 0
    updated = load(run)
    assert updated.vocabulary_ == [*base.vocabulary_, "novel"]
    before, after = (
        [word[0] for word in model.topic_words(at="2010-01-01", top=1).word]
        for model in (base, updated)
    )
    assert before == after
    late = updated.word_distributions("2022-01-01")[:, -1]
    assert late.argmax() == before.index("k")
    documents, context = read_corpus(CORPUS)
    context = context if name == "ktm" else {}
    assert base.score(*documents, **context) - updated.score(*documents, **context) < 0.05
