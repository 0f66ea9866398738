"""Contrasts, trends and words of groups, against planted truth."""

import numpy as np
import pandas as pd
import pytest
from planted import Planted
from planted_metadata import columns_of, documents_with, party_and_age, party_and_age_logits
from ranks import on_ranks
from scipy.special import softmax

from mist_dist import KernelTopicModel, Mist, load
from mist_dist.cli import main
from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.read.sources import InMemory
from mist_dist.errors import InputError
from mist_dist.parallel.group import Group
from mist_dist.settings.data import DataSettings
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.training.loop import run_loop
from mist_dist.training.trainer import Trainer

KINDS = pytest.mark.parametrize("kind", [Mist, KernelTopicModel])


def test_intervals_cover_a_difference_nine_times_in_ten_and_a_coin_shows_nothing():
    covered, alarms = [], []
    for seed in range(12):
        documents, metadata = party_and_age(600, seed)
        model = KernelTopicModel(4, epochs=5, seed=seed).fit(documents, metadata=metadata)
        red, green = (
            softmax(party_and_age_logits([party] * 600, metadata.age), 1).mean(0)
            for party in ("red", "green")
        )
        table = model.contrast("party", "red", "green").iloc[Planted().match(model)[0]]
        covered.append((table.lower <= red - green) & (red - green <= table.upper))
        coin = model.contrast("coin", True, False)
        alarms.append((coin.lower > 0) | (coin.upper < 0))
    assert 0.8 <= np.mean(covered) <= 0.98 and np.mean(alarms) <= 0.12
    first, second = model.effect_draws("party", ["red", "Green"])
    assert (first - second).mean(0) == pytest.approx(table.sort_index().difference, abs=1e-6)
    with pytest.raises(InputError, match=r"party has no value 'pink'\. It has such as"):
        model.contrast("party", "red", "pink")
    with pytest.raises(InputError, match=r"no feature 'size'\. It has party, age, coin"):
        model.contrast("size", 1, 2)


@KINDS
def test_one_group_rises_while_the_other_stays(kind, tmp_path):
    rng = np.random.default_rng(0)
    years, side = rng.integers(2000, 2020, 2400), rng.choice(["east", "west"], 2400)
    logits = np.outer((side == "west") & (years >= 2015), [1.6, 0, 0, 0])
    model = kind(4, epochs=6).fit(documents_with(logits, rng), years, metadata={"side": side})
    topic = Planted().match(model)[0][0]
    truth = {("east", 2005): 0.25, ("east", 2018): 0.25, ("west", 2005): 0.25, ("west", 2018): 0.62}

    model.save(tmp_path / "run")
    out = str(tmp_path / "trends.csv")
    assert (
        main(["trends", str(tmp_path / "run"), "--per", "side", "--by", "year", "--out", out]) == 0
    )
    table = pd.read_csv(out).query(f"topic == {topic}").set_index(["value", "time"])
    assert table.share[list(truth)].tolist() == pytest.approx(list(truth.values()), abs=0.05)
    assert table.documents.sum() == pytest.approx(2400, rel=0.05)
    sides, times = zip(*truth, strict=True)
    predicted = model.predict_shares(list(times), {"side": sides}).query(f"topic == {topic}")
    assert predicted.share.tolist() == pytest.approx(list(truth.values()), abs=0.08)


def test_each_of_many_rare_categories_has_its_effect():
    rng = np.random.default_rng(0)
    authors = np.repeat(np.arange(500), 6)
    logits = 2.0 * np.eye(4)[authors % 4]
    metadata = pd.DataFrame({"author": [f"a{author:03}" for author in authors]})
    model = KernelTopicModel(4, epochs=4).fit(documents_with(logits, rng), metadata=metadata)
    order = Planted().match(model)[0]
    share, lower, upper = columns_of(model.effects(), order)
    assert len(share) == 500 and np.mean(share.argmax(1) == np.arange(500) % 4) > 0.97
    truth = softmax(logits[::6], 1)
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.75
    predicted = columns_of(model.predict_shares(metadata=metadata[::6]), order)[0]
    assert predicted == pytest.approx(share, abs=0.05)


def dialects(count=1800):
    """In topic 0 the north says lorry, and the south truck. Six lands also name themselves."""
    rng = np.random.default_rng(0)
    lands = rng.integers(6, size=count)
    documents = documents_with(np.outer(lands == 0, [0, 1.5, 0, 0]), rng)
    for words, land in zip(documents, lands, strict=True):
        words[:] = [["lorry", "truck"][land % 2] if word == "t0_0" else word for word in words]
        words += [f"name{land}_{each}" for each in rng.integers(4, size=12)]
    return documents, rng.uniform(2000, 2020, count), {"land": [f"L{land}" for land in lands]}


@KINDS
def test_groups_word_a_topic_in_their_own_way_and_their_names_make_no_topic(kind, tmp_path):
    documents, times, metadata = dialects()
    model = kind(4, epochs=6, settings={"data.wording": "land"})
    model.fit(documents, times, metadata=metadata).save(tmp_path)
    words = load(tmp_path).topic_words(2010, top=4, relevance=0.3)
    subjects = words.groupby("topic").word.agg(lambda each: each.str[:2].mode()[0])
    assert sorted(subjects) == ["t0", "t1", "t2", "t3"]
    transport, column = subjects.tolist().index("t0"), model.vocabulary_.index
    north, south = (
        model.word_distributions(2010, {"land": each})[transport] for each in ("L2", "L3")
    )
    assert north[column("lorry")] > 20 * north[column("truck")]
    assert south[column("truck")] > 20 * south[column("lorry")]
    assert "lorry" in set(load(tmp_path).topic_words(2010, where="land=L2").word)
    assert len(model.fitted_.wording.logs) < 0.2 * 6 * len(model.vocabulary_)
    favoured = model.contrast("land", "L0", "L1").difference[subjects.tolist().index("t1")]
    assert favoured == pytest.approx(0.35, abs=0.08)  # so its words were not taken for names


def test_where_needs_wording():
    documents, metadata = party_and_age(200)
    model = KernelTopicModel(2, epochs=0.5).fit(documents, metadata=metadata)
    with pytest.raises(InputError, match=r"only under data\.wording=party"):
        model.topic_words(where="party=red")


def worded_results(group):
    documents, times, metadata = dialects(300)
    dataset = prepare(InMemory(documents, times, metadata), DataSettings(wording="land"))
    train = TrainSettings(epochs=1, batch_tokens=2000, micro_batches=2, precision="float32")
    trainer = Trainer(dataset, ModelSettings(topics=4), train, group)
    run_loop(trainer, group)
    ledger = trainer.summary.table("ledger")
    return np.ravel(ledger["shares"].to_pylist()), ledger["metadata"].to_pylist()


def test_two_ranks_give_the_ledger_of_one():
    shares, metadata = worded_results(Group())
    for found in on_ranks(2, worded_results):
        assert found[0] == pytest.approx(shares, abs=0.02) and found[1] == metadata
