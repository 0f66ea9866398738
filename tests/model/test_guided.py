"""Keywords, vectors and the consensus start, against planted truth."""

import numpy as np
import pandas as pd
import pytest
from planted import Planted
from ranks import on_ranks
from sklearn.metrics import adjusted_rand_score

from mist_dist import Mist, load
from mist_dist.cli import main
from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.read.sources import InMemory
from mist_dist.errors import InputError
from mist_dist.parallel.group import Group
from mist_dist.settings.data import DataSettings
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.training.trainer import Trainer

KEYWORDS = {"third": ["t2_0", "t2_1"], "first": ["T0_0", "zebra"]}


def short_texts(count=1500, seed=0, topics=4, leak=0.45, length=4):
    """Texts of a few telling words each, their times, classes, and vectors that tell more."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(topics, size=count)
    texts = Planted(topics, leak=leak).documents(np.eye(topics)[classes], rng, length)
    vectors = np.eye(16)[classes] + 5 + 0.25 * rng.standard_normal((count, 16))
    return texts, rng.uniform(2000, 2020, count), classes, vectors


def agreement(classes, shares):
    return adjusted_rand_score(classes, shares.argmax(1))


@pytest.fixture(scope="module")
def with_vectors():
    texts, times, _, vectors = short_texts()
    return Mist(4, epochs=3).fit(texts, times, vectors=vectors)


def test_vectors_find_classes_that_the_words_hardly_show(with_vectors, tmp_path):
    texts, times, classes, vectors = short_texts(seed=1)
    shares = with_vectors.transform(texts, times, vectors=vectors)
    words_alone = Mist(4, epochs=3).fit(*short_texts()[:2]).transform(texts, times)
    assert agreement(classes, shares) > 0.9 > 0.5 > agreement(classes, words_alone)
    leading = with_vectors.topic_words(at=2010, top=1)["word"]
    assert sorted(word[:2] for word in leading) == ["t0", "t1", "t2", "t3"]
    with_vectors.save(tmp_path)
    assert load(tmp_path).transform(texts, times, vectors=vectors) == pytest.approx(shares)


def test_input_without_vectors_or_with_others_is_named(with_vectors, caplog):
    texts, times, _, vectors = short_texts(50)
    assert with_vectors.transform(texts, times).sum(1) == pytest.approx(1)
    assert "This input has none" in caplog.text
    with pytest.raises(InputError, match="have 8 numbers, and the model's had 16"):
        with_vectors.transform(texts, times, vectors=vectors[:, :8])


def test_an_update_goes_on_with_vectors(with_vectors):
    texts, times, classes, vectors = short_texts(400, seed=2)
    updated = with_vectors.update(texts, times / 10 + 1821, vectors=vectors, epochs=2)
    before, after = (m.transform(texts, times, vectors=vectors) for m in (with_vectors, updated))
    assert agreement(classes, after) > 0.9 and np.mean(before.argmax(1) == after.argmax(1)) > 0.95


def test_vectors_come_from_a_column_of_a_csv_file(tmp_path):
    texts, times, classes, vectors = short_texts(600)
    cells = [str(row) for row in vectors.round(3).tolist()]
    rows = pd.DataFrame({"text": [" ".join(t).replace("_", "") for t in texts], "time": times})
    rows.assign(embedding=[None, *cells[1:]]).to_csv(file := tmp_path / "rows.csv")
    quick = ["model.topics=4", "train.epochs=2", "tracking.enabled=false", "data.vectors=embedding"]
    assert main(["train", str(file), "--out", str(tmp_path / "run"), *quick]) == 0
    assert main(["infer", str(tmp_path / "run"), str(file), "--out", str(tmp_path / "s.csv")]) == 0
    assert agreement(classes, pd.read_csv(tmp_path / "s.csv").to_numpy()[:, 2:]) > 0.85


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ([[1, 2], [1, 2, 3]], "row 0 has 2 numbers and another 3"),
        ([[1, 2], [1, np.inf]], "row 1 has a number that is not finite"),
        (["[0.1 ... 0.2]"] * 2, "lists of numbers, in full"),
        (np.ones((3, 4)), "3 vectors"),
    ],
)
def test_bad_vectors_are_named(vectors, message):
    with pytest.raises(InputError, match=message):
        Mist(2).fit(["red apples", "green apples"], [1, 2], vectors=vectors)


def test_keywords_take_the_first_topics_under_their_names(caplog):
    texts, times, classes, _ = short_texts(topics=8, leak=0.1, length=8)
    model = Mist(4, epochs=4, settings={"model.keywords": KEYWORDS}).fit(texts, times)
    main_topics = model.transform(texts, times).argmax(1)
    assert np.mean(main_topics[classes == 2] == 0) > 0.9 < np.mean(main_topics[classes == 0] == 1)
    assert model.trends(at=2010)["name"].tolist() == ["third", "first", "Topic 2", "Topic 3"]
    assert "'zebra' of 'first'" in caplog.text and "third" in model.describe()
    with pytest.raises(InputError, match=r"none of the model\.keywords 'zebra' of 'stripes'"):
        Mist(4, settings={"model.keywords": {"stripes": ["zebra"]}}).fit(texts, times)


def test_the_consensus_comes_back_on_another_seed():
    texts, times, classes, _ = short_texts(topics=12, leak=0.2, length=8)
    one, two = (Mist(12, seed=seed).fit_transform(texts, times) for seed in (0, 1))
    assert agreement(one.argmax(1), two) > 0.9 and agreement(classes, one) > 0.8


def guided_steps(group):
    texts, times, _, vectors = short_texts(400)
    dataset = prepare(InMemory(texts, times, vectors=vectors), DataSettings(vectors="vectors"))
    train = TrainSettings(epochs=2, batch_tokens=200, micro_batches=2, precision="float32")
    trainer = Trainer(dataset, ModelSettings(topics=4, keywords=KEYWORDS), train, group)
    for _ in range(3):
        trainer.advance()
    rows = trainer.table.fetch(np.arange(trainer.table.words))[0]
    return np.append(rows, trainer.network.guide.centres)


def test_two_ranks_equal_one():
    alone = guided_steps(Group())
    for found in on_ranks(2, guided_steps):
        assert found == pytest.approx(alone, abs=1e-3)
