"""Updating a model with later documents and new words."""

import numpy as np
import pandas as pd
import pytest
from planted import Planted, trend, trending_corpus
from planted_events import DAY, dated_corpus, share_at, topic_of

from mist_dist import KernelTopicModel, Mist, load

CUT = 2016


def periods(count, seed):
    """Before and after the cut. After it, topic 0 says `novel` instead of its leading word."""
    documents, times = trending_corpus(count, seed, length=30)
    old = [words for words, time in zip(documents, times, strict=True) if time <= CUT]
    new = [words for words, time in zip(documents, times, strict=True) if time > CUT]
    new = [["novel" if word == "t0_0" else word for word in words] for words in new]
    return (old, times[times <= CUT]), (new, times[times > CUT])


(OLD, NEW), (OLD_TEST, NEW_TEST) = periods(2500, 0), periods(1500, 1)


@pytest.mark.parametrize("likelihood", ["mixture", "product"])
def test_an_update_learns_the_new_period_and_keeps_the_old(likelihood):
    base = Mist(4, epochs=6, likelihood=likelihood).fit(*OLD)
    before, order = base.transform(*OLD_TEST), Planted().match(base, 2008)[0]
    updated = base.update(*NEW)
    assert (base.transform(*OLD_TEST) == before).all()
    assert updated.vocabulary_ == [*base.vocabulary_, "novel"]
    assert updated.topics == 4  # a new word is no new subject
    assert (Planted().match(updated, 2008)[0] == order).all()
    assert base.score(*OLD_TEST) - updated.score(*OLD_TEST) < np.log(1.02)

    retrained = Mist(4, epochs=6, likelihood=likelihood).fit(OLD[0] + NEW[0], [*OLD[1], *NEW[1]])
    assert retrained.score(*NEW_TEST) - updated.score(*NEW_TEST) < np.log(1.03)
    assert "novel" in set(updated.topic_words(at=2019, top=2).query(f"topic == {order[0]}").word)
    assert "novel" not in set(updated.topic_words(at=2008).word)
    years = np.arange(2001, 2020, 2)
    shares = updated.trends(at=years).share.to_numpy().reshape(4, -1)[order].T
    assert np.abs(shares - trend(years)).mean() < 0.03


def test_an_update_can_be_saved_and_updated_again(tmp_path):
    (documents, times), base = NEW, Mist(4, epochs=3).fit(*OLD)
    model = base
    for number, part in enumerate(np.array_split(np.argsort(times), 2)):
        model.update([documents[i] for i in part], times[part]).save(tmp_path / str(number))
        model = load(tmp_path / str(number))
    assert model.trends().time.agg(["min", "max"]).tolist() == [OLD[1].min(), times.max()]
    assert base.score(*OLD_TEST) - model.score(*OLD_TEST) < np.log(1.02)


def test_an_update_learns_a_new_category_and_keeps_the_old_ones():
    planted, rng = Planted(), np.random.default_rng(0)

    def written_by(*authors):
        who = rng.choice(authors, 600)
        shares = np.array([rng.dirichlet(0.2 + 2 * np.eye(4)[author]) for author in who])
        return planted.documents(shares, rng, 20), pd.DataFrame({"author": [f"a{i}" for i in who]})

    documents, metadata = written_by(0, 1, 2)
    base = KernelTopicModel(4, epochs=6).fit(documents, metadata=metadata)
    documents, metadata = written_by(2, 3)
    updated = base.update(documents, metadata=metadata)
    effects = updated.effects().set_index(["value", "topic"]).share
    for author, topic in enumerate(planted.match(updated)[0]):
        assert effects[f"a{author}", topic] == pytest.approx(2.2 / 2.8, abs=0.12)


@pytest.mark.parametrize("kind", [Mist, KernelTopicModel])
@pytest.mark.parametrize("seed", [0, 1])
def test_an_update_adds_a_topic_for_a_new_subject_and_old_ids_keep_theirs(kind, seed, tmp_path):
    def themes(days):
        return np.column_stack([np.ones((len(days), 4)), days >= cut])

    cut = np.datetime64("2017-01-01")
    documents, days = dated_corpus(themes, 4000, seed)
    old, new = (
        ([documents[i] for i in np.flatnonzero(part)], days[part])
        for part in (days < cut, days >= cut)
    )
    base = kind(4, epochs=4, seed=seed).fit(*old)
    base.update(*new).save(tmp_path)
    updated = load(tmp_path)
    assert (base.topics, updated.topics) == (4, 5)
    assert [topic_of(updated, k) for k in range(5)] == [*(topic_of(base, k) for k in range(4)), 4]
    leading = updated.topic_words(at="2018-06-01", top=5).groupby("topic").word
    assert leading.agg(lambda words: {word[:2] for word in words} - {"c_"})[4] == {"t4"}
    shares = share_at(updated, 4, cut - 100 * DAY, cut + 500 * DAY).share
    assert shares.tolist() == pytest.approx([0, 0.2], abs=0.04)
    assert np.abs(updated.transform(*old)[:, :4] - base.transform(*old)).mean() < 0.01
    assert updated.trends(by="year").query("topic == 0").documents.sum() > 0.97 * len(days)
    assert updated.events().topic[0] == 4
    assert updated.update(new[0], new[1] + 1100 * DAY).topics == 5
