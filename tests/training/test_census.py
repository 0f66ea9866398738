"""The census and what is fitted to it, on several ranks and across a stop."""

import threading

import numpy as np
import pytest
from planted_events import DAY, SHOCK, dated_corpus, shock
from ranks import on_ranks

from mist_dist import Mist
from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.read.sources import InMemory
from mist_dist.errors import Interrupted
from mist_dist.parallel.group import Group
from mist_dist.settings.data import DataSettings
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.settings.service import CheckpointSettings
from mist_dist.training.census import reading
from mist_dist.training.fitted import Fitted
from mist_dist.training.loop import run_loop
from mist_dist.training.saves import Saves
from mist_dist.training.trainer import Trainer

RESULTS = "census.", "trend.", "wordfactors."


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Documents of three passages, over several blocks, with a word that is born."""
    documents, days = dated_corpus(shock, 1500, 0)
    documents = [
        words + ["born"] * int(day > SHOCK[0]) for words, day in zip(documents, days, strict=True)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mist_dist.corpus.build.shards.BLOCK_TOKENS", 10_000)
        folder = tmp_path_factory.mktemp("census")
        return prepare(InMemory(documents, days), DataSettings(passage=10), out=folder).url


def trainer_on(group, url, saved=None, base=None):
    reading.ROUND_TOKENS = 5000
    train = TrainSettings(1, batch_tokens=3000, micro_batches=2, precision="float32")
    return Trainer(Dataset.open(url), ModelSettings(topics=5), train, group, saved, base)


def results(trainer):
    dense = trainer.state().dense
    return {name: dense[name].numpy() for name in dense if name.startswith(RESULTS)}


def finished(group, url, base=None):
    trainer = trainer_on(group, url, base=base and Fitted.load(base))
    run_loop(trainer, group)
    return results(trainer)


@pytest.fixture(autouse=True)
def restore_rounds(monkeypatch):
    monkeypatch.setattr(reading, "ROUND_TOKENS", reading.ROUND_TOKENS)


def assert_alike(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert found[name] == pytest.approx(values, rel=0.01, abs=1e-3), name


@pytest.mark.parametrize("size", [2, 3])
def test_several_ranks_equal_one(dataset, size):
    alone = finished(Group(), dataset)
    born = Dataset.open(dataset).summary.vocabulary.lookup(["born"])
    assert born in alone["wordfactors.words"]
    assert alone["census.read"] == pytest.approx(alone["census.documents"], abs=1e-4)
    for found in on_ranks(size, finished, dataset):
        assert_alike(found, alone)


def test_two_ranks_add_the_same_topic_in_an_update(tmp_path):
    base = Mist(5, epochs=3).fit(*dated_corpus(lambda days: np.ones((len(days), 5)), 1000, 0))
    base.save(tmp_path / "base")
    documents, days = dated_corpus(lambda days: np.ones((len(days), 6)), 600, 1)
    source = InMemory(documents, days + 7305 * DAY)
    later = prepare(source, DataSettings(), out=tmp_path / "data", base=base.fitted_.summary).url
    alone = finished(Group(), later, tmp_path / "base")
    assert alone["trend.shares"].shape[1] == 6
    for found in on_ranks(2, finished, later, tmp_path / "base"):
        assert_alike(found, alone)


def test_a_run_that_is_stopped_in_its_census_resumes_to_the_same_result(
    dataset, tmp_path, monkeypatch
):
    def saves():
        return Saves(str(tmp_path), CheckpointSettings(), Group())

    expected, stop = finished(Group(), dataset), threading.Event()
    with monkeypatch.context() as patch, pytest.raises(Interrupted, match="saved at step 7"):
        patch.setattr(reading.Roll, "add", lambda *_: stop.set())
        run_loop(trainer_on(Group(), dataset), saves=saves(), stop=stop)
    again = saves()
    resumed = trainer_on(Group(), dataset, again.latest())
    run_loop(resumed, saves=again)
    np.testing.assert_equal(results(resumed), expected)


def test_a_short_run_reads_a_sample_and_still_counts_every_document(monkeypatch):
    monkeypatch.setattr(reading, "FEWEST_TOKENS", 1)
    model = Mist(5, epochs=1, settings={"data.holdout": 0}).fit(*dated_corpus(shock, 2000, 0))
    assert model.fitted_.census.read.sum() == pytest.approx(1000)
    assert model.trends(by="year").query("topic == 0").documents.sum() == 2000
