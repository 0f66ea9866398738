"""Shares and words over time are as sharp as what was planted, and no sharper."""

import numpy as np
import pandas as pd
import pytest
from planted import Planted
from planted_events import (
    DAY,
    DAYS,
    FIRST_DAY,
    SHOCK,
    dated_corpus,
    flat,
    relay,
    share_at,
    shock,
    topic_of,
)

from mist_dist import KernelTopicModel, Mist

WEEK = np.timedelta64(7, "D")
MIDDLE = SHOCK[0] + np.timedelta64(10, "D")


@pytest.fixture(scope="module")
def shocked():
    corpus = dated_corpus(shock, 16_000, 0)
    return Mist(5, epochs=4).fit(*corpus), corpus


def assert_shows_the_shock(model):
    path = share_at(model, topic_of(model, 4), SHOCK[0] - 8 * WEEK, MIDDLE, SHOCK[1] + 8 * WEEK)
    assert 0.7 <= path.share[1] / 0.5 <= 1.3
    assert 0.1 < path.upper[1] - path.lower[1] < 0.35  # some 46 documents say how high it is
    assert path.share[0] < 0.025 > path.share[2]


def test_a_three_week_shock_has_its_height_and_is_gone_two_months_later(shocked):
    model = shocked[0]
    assert_shows_the_shock(model)
    other = share_at(model, topic_of(model, 0), SHOCK[0] - 8 * WEEK, MIDDLE).share
    assert other.tolist() == pytest.approx([0.25, 0.125], abs=0.04)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_theme_that_exists_only_in_a_shock_gets_a_topic(seed):
    corpus = dated_corpus(lambda days: shock(days, usual=0), 16_000, seed)
    model = Mist(5, epochs=3, seed=seed).fit(*corpus)
    assert_shows_the_shock(model)
    assert "alive 2011-03 to 2011-03\n    2011-03  t4_" in model.describe()


@pytest.mark.parametrize("kind", [Mist, KernelTopicModel])
def test_a_shock_shows_beside_metadata(kind, shocked):
    documents, days = shocked[1]
    metadata = pd.DataFrame({"desk": np.arange(len(days)) % 3 == 0})
    assert_shows_the_shock(kind(5, epochs=3).fit(documents, days, metadata=metadata))


def test_the_shock_is_the_first_event_with_its_days_and_words(shocked):
    model = shocked[0]
    first = model.events().iloc[0]
    assert (first.topic, first.kind) == (topic_of(model, 4), "burst")
    assert (
        abs(np.datetime64(first.start) - SHOCK[0])
        <= WEEK
        >= abs(np.datetime64(first.end) - SHOCK[1])
    )
    assert first.start <= first.peak <= first.end
    assert (first.share, first.usual) == pytest.approx((0.5, 0.01), rel=0.6)
    assert {word[:2] for word in first.words.split(", ")} == {"t4"}
    assert len(model.events()) == 1
    assert model.trends().query("topic == @first.topic").share.max() == pytest.approx(
        first.share, rel=0.1
    )


@pytest.mark.parametrize(("by", "code"), [("week", "W"), ("quarter", "Q"), ("year", "Y")])
def test_observed_shares_are_those_of_each_periods_documents(by, code):
    documents, days = dated_corpus(shock, 1500, 0)
    documents = [
        words * (1 + 9 * (row % 7 == 0)) for row, words in enumerate(documents)
    ]  # long ones
    model = Mist(5, epochs=2, settings={"data.holdout": 0}).fit(documents, days)
    shares = pd.DataFrame(model.transform(documents, days))
    groups = shares.groupby(pd.DatetimeIndex(days).to_period(code).start_time.date)
    table = model.trends(by=by)
    found = table[table.documents > 0].pivot(index="time", columns="topic")
    assert found.index.tolist() == list(groups.groups)
    assert found.documents[0].tolist() == groups.size().tolist()
    assert found.observed.to_numpy() == pytest.approx(groups.mean().to_numpy(), abs=1e-4)
    assert table.observed[table.documents == 0].isna().all()
    overall = np.average(found.share, 0, groups.size())
    assert overall == pytest.approx(shares.mean(), abs=0.003)
    for topic, share in enumerate(shares.mean()):
        assert f"Topic {topic:<3} {share:5.1%}" in model.describe()


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_flat_data_gives_flat_trends_and_no_events(seed):
    model = Mist(4, epochs=4, seed=seed).fit(*dated_corpus(flat, 4000, seed))
    shares = model.trends(by="month").groupby("topic").share
    assert (shares.max() / shares.min()).max() < 1.1
    assert model.events().empty
    assert len(model.fitted_.factors.changing) <= 3
    assert "alive" not in model.describe()


@pytest.mark.parametrize("seed", [0, 1, 2, 3])
def test_subjects_that_die_and_are_born_get_their_own_topics(seed):
    model = Mist(6, seed=seed).fit(*dated_corpus(relay, 4000, seed))
    topics = [topic_of(model, subject) for subject in range(6)]
    assert sorted(topics) == list(range(6))
    shares = share_at(model, topics[2], np.datetime64("2007-09-01"), np.datetime64("2008-05-01"))
    assert shares.share[0] < 0.02
    assert shares.share[1] == pytest.approx(0.25, abs=0.05)
    lines = {
        int(line.split()[1]): line for line in model.describe().splitlines() if line[:5] == "Topic"
    }
    assert "alive 2000-01 to 200" in lines[topics[0]]
    assert "alive" not in lines[topics[4]]
    events = model.events().set_index("topic")
    assert events.kind[topics[:4]].tolist() == ["fall", "fall", "rise", "rise"]
    starts = pd.to_datetime(events.start[topics[:4]]) - pd.to_datetime(["2008", "2013"] * 2)
    assert starts.abs().max() < pd.Timedelta(days=60)
    path = model.word_trajectory("t3_1")
    assert str(path.time[path.probability.idxmax()]) > "2012-11"


def test_a_new_word_has_no_weight_before_its_first_use_and_a_burst_has_its_height():
    documents, days = dated_corpus(flat, 16_000, 0)
    born, burst = np.datetime64("2016-06-01"), (SHOCK[0] <= days) & (days < SHOCK[1])
    for words, day, bursting in zip(documents, days, burst, strict=True):
        own = sum(word.startswith("t0") for word in words)
        words += ["virus"] * int(day >= born and own > 10) + ["quake"] * int(bursting)
    model = Mist(4, epochs=4).fit(documents, days)

    def use(word, day):
        shares = model.trends(at=[day]).share.to_numpy()
        return shares @ model.word_distributions(day)[:, model.vocabulary_.index(word)]

    later = [words for words, day in zip(documents, days, strict=True) if day >= born]
    rate = sum(words.count("virus") for words in later) / sum(map(len, later))
    assert 0.5 * rate < use("virus", born + 8 * WEEK) < 1.2 * rate
    assert use("virus", born + 80 * WEEK) == pytest.approx(rate, rel=0.2)
    assert use("virus", born - 4 * WEEK) < 0.02 * rate
    assert "virus" not in set(model.topic_words(at=born - 4 * WEEK, top=20).word)
    assert use("quake", MIDDLE) > 0.7 / 31
    assert use("quake", MIDDLE - 8 * WEEK) < 0.001 > use("quake", MIDDLE + 8 * WEEK)
    path = model.word_trajectory("quake")
    assert abs(np.datetime64(path.time[path.probability.idxmax()]) - MIDDLE) < 3 * WEEK
    times = [MIDDLE, born - WEEK, born + 99 * WEEK, born + 999 * WEEK]
    assert model.predict_words(documents[:4], times).sum(1) == pytest.approx(1, abs=1e-4)
    # With one word there is nothing to show, so its score is its chance in a wordless document.
    quake = model.predict_words([[]], [MIDDLE])[0, model.vocabulary_.index("quake")]
    assert model.score([["quake"]], [MIDDLE]) == pytest.approx(np.log(quake), abs=1e-4)


def news_of_a_year(seed=0):
    def summer(days):
        swell = np.sin(np.pi * (days - FIRST_DAY).astype(int) / DAYS) ** 8
        return np.column_stack([flat(days)[:, :3], 0.2 + 8 * swell])

    documents, days = dated_corpus(summer, 3000, seed)
    return documents, np.datetime64("2021-01-01") + (days - FIRST_DAY) // 20


@pytest.fixture(scope="module")
def year():
    return Mist(4, epochs=4).fit(*news_of_a_year())


def by_subject(model, **options):
    table = model.trends(**options).pivot(index="time", columns="topic", values="share")
    return table[Planted(leak=0).match(model)[0]]


@pytest.mark.parametrize("stray", ["1900-01-01", "1970-01-01", "9999-12-31"])
def test_a_stray_date_changes_nothing(stray, year):
    documents, days = news_of_a_year()
    model = Mist(4, epochs=4).fit([*documents, documents[0]], np.append(days, np.datetime64(stray)))
    found, expected = by_subject(model, by="week"), by_subject(year, by="week")
    assert found.index.equals(expected.index)
    assert np.abs(found.to_numpy() - expected.to_numpy()).max() < 0.02
    for table in model.trends(), model.topic_words(), model.word_trajectory("t3_0"):
        assert {time.year for time in table.time} <= {2021, 2022}
    assert stray[:4] not in model.describe()
    assert year.score(documents, days) - model.score(documents, days) < 0.005


def test_a_long_gap_costs_neither_side_anything(year):
    (documents, days), (more, other_days) = news_of_a_year(), news_of_a_year(1)
    model = Mist(4, epochs=4).fit(documents + more, np.append(days, other_days - 36_525 * DAY))
    found, expected = by_subject(model, by="month"), by_subject(year, by="month")
    assert len(found) <= 2 * len(expected) + 1
    assert np.abs(found.loc[expected.index].to_numpy() - expected.to_numpy()).max() < 0.05
    assert len(model.plots.trends().layout.xaxis.rangebreaks) == 1
    assert not any(1923 < time.year < 2020 for time in model.trends().time)
