"""Training recovers planted effects of metadata and links."""

import numpy as np
import pandas as pd
import pytest
from planted import Planted, trend, trending_corpus
from planted_metadata import (
    SHIFTS,
    columns_of,
    communities,
    documents_with,
    party_and_age,
    party_and_age_logits,
)
from scipy.special import softmax

from mist_dist import KernelTopicModel, Mist
from mist_dist.errors import InputError
from mist_dist.model.prevalence.design import FIRST_SCALE


@pytest.fixture(scope="module")
def parties():
    documents, metadata = party_and_age()
    model = KernelTopicModel(4, epochs=6).fit(documents, metadata=metadata)
    return model, metadata, Planted().match(model)[0]


@pytest.fixture(scope="module")
def linked():
    documents, ids, links = communities()
    model = KernelTopicModel(4, epochs=6).fit(documents, metadata=ids, links=links)
    return model, Planted().match(model)[0]


def test_effects_of_a_category_and_a_smooth_feature_are_recovered(parties):
    model, metadata, order = parties
    table = model.effects()
    assert list(table) == ["feature", "value", "topic", "share", "lower", "upper"]
    assert set(table.feature) == {"party", "age", "coin"}
    covered = []
    for feature, rows in table.groupby("feature"):
        versions = [metadata.assign(**{feature: value}) for value in rows.value.unique()]
        truth = [softmax(party_and_age_logits(v.party, v.age), 1).mean(0) for v in versions]
        share, lower, upper = columns_of(rows, order)
        assert np.abs(share - truth).max() < 0.05
        assert (upper - lower).max() < 0.1
        covered += ((lower < truth) & (truth < upper)).ravel().tolist()
    assert np.mean(covered) > 0.75


def test_the_scale_of_a_feature_rises_with_an_effect_and_falls_without(parties):
    party, _, coin = parties[0].fitted_.network.prevalence.design.factors
    assert coin.raw_scale.exp() < FIRST_SCALE < party.raw_scale.exp()


def test_shares_are_predicted_from_metadata_alone_and_more_vaguely_if_it_is_new(parties):
    model, _, order = parties
    new = pd.DataFrame({"party": ["red", "blue", "pink", None], "age": 50, "coin": True})
    share, lower, upper = columns_of(model.predict_shares(metadata=new), order)
    truth = softmax(party_and_age_logits(["red", "blue"], [50, 50]), 1)
    assert np.abs(share[:2] - truth).max() < 0.05
    assert (upper - lower)[2:].mean() > 4 * (upper - lower)[:2].mean()
    assert model.transform([[]] * 4, metadata=new)[:, order] == pytest.approx(share, abs=1e-5)


def test_metadata_helps_to_predict_the_words_of_short_texts(parties):
    documents, metadata = party_and_age(1000, seed=1)
    short, shuffled = [words[:2] for words in documents], metadata.sample(frac=1, random_state=0)
    assert parties[0].score(short, metadata=metadata) > parties[0].score(short, metadata=shuffled)


def test_a_new_document_takes_after_the_community_that_it_links_to(linked):
    model, order = linked
    links = [(f"new{c}", f"d{c + 3 * i}") for c in range(3) for i in range(8)]
    new = pd.DataFrame({"id": ["new0", "new1", "new2", "alone"]})
    share, lower, upper = columns_of(model.predict_shares(metadata=new, links=links), order)
    assert np.abs(share[:3] - softmax(2.0 * np.eye(4)[:3], 1)).max() < 0.15
    assert (upper - lower)[3].mean() > (upper - lower)[:3].mean()
    assert columns_of(model.predict_shares(links=links), order)[0] == pytest.approx(share[:3])

    numbered = [(int(source[3]), target) for source, target in links]
    assert model.transform([[]] * 3, links=numbered)[:, order] == pytest.approx(share[:3])


def test_known_documents_keep_their_place_in_the_graph(linked):
    model, order = linked
    share = columns_of(model.predict_shares(metadata=communities()[1]), order)[0]
    assert (share.argmax(1) == np.arange(len(share)) % 3).mean() > 0.95
    table = model.effects()
    hubs = [int(name[1:]) % 3 for name in table.value.unique()]
    assert columns_of(table, order)[0].argmax(1).tolist() == hubs


def test_a_link_to_an_unknown_id_is_named(linked):
    with pytest.raises(InputError, match="'nobody'"):
        linked[0].predict_shares(metadata={"id": ["new"]}, links=[("new", "nobody")])
    with pytest.raises(InputError, match="'5'"):
        linked[0].transform([["t0_0"]], links=[(5, "d1")])


def test_row_numbers_are_the_training_documents_only_with_the_training_links():
    documents, _, links = communities(300)
    links = links.map(lambda name: int(name[1:]))
    model = KernelTopicModel(4, epochs=3).fit(documents, links=links)
    empty = [[]] * len(documents)
    assert model.transform(empty, links=links).std(0).max() > 0.1
    assert model.transform(empty).std(0).max() < 1e-5


@pytest.mark.parametrize(("likelihood", "kernel"), [("mixture", None), ("product", "time + party")])
def test_mist_tells_a_change_of_authors_from_a_change_over_time(likelihood, kernel):
    rng = np.random.default_rng(0)
    times = rng.uniform(2000, 2020, 2000)
    party = np.where(rng.random(2000) < (times - 2000) / 20, "red", "blue")
    documents = documents_with(np.array([SHIFTS[name] for name in party], float), rng)
    model = Mist(4, epochs=10, likelihood=likelihood, kernel=kernel)
    model.fit(documents, times, metadata={"party": party})
    order, (red, blue) = Planted().match(model)[0], softmax([SHIFTS["red"], SHIFTS["blue"]], 1)
    assert model.fitted_.moves

    trend = model.trends(at=[2001, 2010, 2019]).share.to_numpy().reshape(4, 3)[order].T
    assert np.abs(trend - [blue + (red - blue) * x for x in (0.05, 0.5, 0.95)]).max() < 0.07
    table = model.effects()
    assert np.ptp(columns_of(table[table.feature == "time"], order)[0], axis=0).max() < 0.08
    assert np.abs(columns_of(table[table.feature == "party"], order)[0] - [blue, red]).max() < 0.06


def test_undated_documents_do_not_flatten_the_trend():
    documents, times = trending_corpus(2000)
    times[::2], years = np.nan, np.linspace(2001, 2019, 10)
    model = KernelTopicModel(4, epochs=5).fit(documents, times)
    shares = model.trends(at=years).share.to_numpy().reshape(4, -1)[Planted().match(model)[0]]
    assert np.abs(shares.T - trend(years)).mean() < 0.025


def test_a_product_finds_what_a_sum_cannot():
    rng = np.random.default_rng(0)
    metadata = pd.DataFrame({"side": rng.choice(["a", "b"], 1200), "x": rng.uniform(-1, 1, 1200)})
    logits = np.outer(1.5 * metadata.x * np.where(metadata.side == "a", 1, -1), [1, 0, 0, 0])
    documents, errors = documents_with(logits, rng), {}
    for kernel in "side + x", "side * x":
        model = KernelTopicModel(4, epochs=5, kernel=kernel).fit(documents, metadata=metadata)
        share = columns_of(model.predict_shares(metadata=metadata), Planted().match(model)[0])[0]
        errors[kernel] = np.abs(share - softmax(logits, 1))[:, 0].mean()
    assert errors["side * x"] < 0.04 < 0.1 < errors["side + x"]


def test_passages_of_one_text_do_not_count_as_separate_texts():
    """Eight passages with the same shares tell hardly more about the mean than one."""
    rng, widths = np.random.default_rng(0), []
    documents = documents_with(np.zeros((200, 4)), rng, length=320)
    for passage in 0, 40:
        model = KernelTopicModel(4, epochs=5, settings={"data.passage": passage})
        table = model.fit(documents, metadata={"side": ["a", "b"] * 100}).effects()
        widths.append((table.upper - table.lower).mean())
    assert 5 < model.fitted_.network.prevalence.redundancy < 10
    assert widths[1] == pytest.approx(widths[0], rel=0.25)
