from datetime import date

import numpy as np
import pytest
from report_models import timed_model

from mist_dist.errors import InputError


@pytest.fixture(scope="module")
def model():
    return timed_model()


def test_trends_are_the_table_with_dates_and_the_models_topic_ids(model):
    table = model.trends().query("topic == 2")
    lower, upper, share, dots, bars = model.plots.trends(2).data
    months = model.trends(by="month").query("topic == 2 and documents > 0")
    np.testing.assert_allclose(dots.y, months.observed, rtol=1e-3)
    assert list(bars.y) == months.documents.tolist()
    assert share.name.startswith("2 · ") and share.meta == 2
    assert list(share.x) == [str(time) for time in table["time"]]
    for trace, column in (lower, "lower"), (upper, "upper"), (share, "share"):
        np.testing.assert_allclose(trace.y, table[column], rtol=1e-3)


def test_the_overview_stacks_every_topic_under_its_label(model):
    plots = model.plots
    layers = plots.overview().data
    assert sorted(layer.meta for layer in layers) == [0, 1, 2, 3]
    np.testing.assert_allclose(np.sum([layer.y for layer in layers], 0), 1, atol=1e-3)
    for topic, label in enumerate(plots.labels):
        leading = model.topic_words(top=6).query(f"topic == {topic}")["word"]
        assert label.split(", ")[0] in set(leading)


def test_words_at_any_time_are_the_table(model):
    table = model.topic_words("2013-05-06", top=14, relevance=0.6).query("topic == 1")
    (bars,) = model.plots.words(1, at="2013-05-06").data
    assert list(bars.y) == list(table["word"])
    np.testing.assert_allclose(bars.x, table["probability"], rtol=1e-3)


def test_a_planted_word_rises_and_its_forerunner_falls(model):
    topic = int(model.word_trajectory("internet")["topic"][0])
    rising, falling = model.plots.changes(topic).data
    assert (rising.y[0], falling.y[-1]) == ("internet", "telegraph")
    start, end = date(2018, 1, 1), date(2002, 1, 1)
    rising, _ = model.plots.changes(topic, start, end).data
    change = (model.word_distributions(end) - model.word_distributions(start))[topic]
    assert rising.y[0] == "telegraph"
    assert rising.x[0] == pytest.approx(change[model.vocabulary_.index("telegraph")], rel=1e-3)


def test_a_words_trajectory_and_its_use(model):
    table = model.word_trajectory("internet")
    np.testing.assert_allclose(
        model.plots.trajectory("Internet").data[2].y, table["probability"], rtol=1e-3
    )
    layers = model.plots.usage("internet").data
    last = layers[0].x[-1]
    chances = model.word_distributions(last)[:, model.vocabulary_.index("internet")]
    expected = model.trends(last)["share"] @ chances
    assert sum(layer.y[-1] for layer in layers) == pytest.approx(expected, rel=1e-3)


def test_correlations_keep_topic_ids_in_any_order(model):
    table = model.correlations("2010-01-01").set_index(["topic", "other"])["correlation"]
    (matrix,) = model.plots.correlations("2010-01-01").data
    ids = [int(tick) for tick in model.plots.correlations().layout.xaxis.ticktext]
    assert matrix.x == matrix.y
    assert [int(name.split()[0]) for name in matrix.y] == ids
    assert matrix.z[0][0] is None
    assert matrix.z[0][3] == pytest.approx(table[ids[0], ids[3]], abs=0.006)
    assert sorted(line.meta for line in model.plots.partners(0).data) == [1, 2, 3]


def test_training_curves(model):
    assert list(model.plots.training().data[0].y) == list(model.history_["perplexity"])
    assert list(model.plots.training("elbo").data[0].y) == list(model.history_["elbo"])


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("words", [4], "topic must be from 0 to 3, not 4"),
        ("trends", [[0, -1]], "topic must be from 0 to 3, not -1"),
        ("words", [0, ["2001-01-01", "2002-01-01"]], "at must be one time"),
        ("usage", ["zebra"], "'zebra' is not in the vocabulary"),
        ("training", ["loss"], "metric must be one of perplexity, elbo"),
        ("effects", [0], "without data.features"),
    ],
)
def test_bad_arguments_are_named(model, method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(model.plots, method)(*arguments)
