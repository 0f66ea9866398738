"""The Python interface."""

import pickle
from datetime import date

import numpy as np
import pandas as pd
import pytest
from planted import Planted, trending_corpus
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from mist_dist import InputError, Mist, load

DOCUMENTS, TIMES = trending_corpus(800, length=20)
NEW = trending_corpus(60, seed=1, length=20)


@pytest.fixture(scope="module", params=["mixture", "product"])
def model(request):
    return Mist(4, epochs=2, likelihood=request.param).fit(DOCUMENTS, TIMES)


def test_every_distribution_sums_to_one_at_any_time(model):
    times = [1900, 2000, 2007.3, 2020, 2500]
    for array in (
        model.transform(DOCUMENTS[:5], times),
        model.predict_words(DOCUMENTS[:5], times),
        *map(model.word_distributions, times),
    ):
        assert array.min() >= 0
        assert array.sum(1) == pytest.approx(1, abs=1e-4)
    assert model.trends(at=times).groupby("time").share.sum().tolist() == pytest.approx([1] * 5)


def test_topic_words_are_the_head_of_the_distribution(model):
    table, distributions = model.topic_words(at=2010, top=3), model.word_distributions(2010)
    assert list(table) == ["topic", "time", "rank", "word", "probability"]
    best = np.argsort(-distributions)[:, :3]
    assert table.word.tolist() == np.array(model.vocabulary_)[best].ravel().tolist()
    expected = np.take_along_axis(distributions, best, 1).ravel()
    assert table.probability.to_numpy() == pytest.approx(expected, rel=1e-4)


def test_the_default_trend_holds_the_first_and_the_last_time(model):
    table = model.trends()
    assert (table.time.min(), table.time.max()) == (TIMES.min(), TIMES.max())
    assert ((table.lower < table.share) & (table.share < table.upper)).all()


def test_perplexity_is_that_of_the_predicted_words(model):
    """Both halves of a document that repeats one word are known, whichever way it is split."""
    words, times = model.vocabulary_[::9], np.linspace(1999, 2021, len(model.vocabulary_[::9]))
    chances = model.predict_words([[word] * 2 for word in words], times)[:, ::9].diagonal()
    found = model.evaluate([[word] * 4 for word in words], times)["perplexity"]
    assert found == pytest.approx(np.exp(-np.log(chances).mean()), rel=1e-3)


def test_a_documents_shares_do_not_depend_on_its_company(model):
    documents, times = NEW
    alone = model.transform(documents[7:8], times[7:8])
    assert alone == pytest.approx(model.transform(documents, times)[7:8], abs=1e-4)


def test_a_row_without_known_words_gets_what_its_time_predicts(model):
    shares = model.transform([[], ["unheard"], DOCUMENTS[0]], [2018] * 3)
    expected = model.trends(at=2018).share.to_numpy()
    assert shares[:2] == pytest.approx(np.stack([expected] * 2), abs=1e-5)


def test_a_loaded_model_gives_the_same_answers(model, tmp_path):
    model.save(tmp_path / "run")
    loaded = load(tmp_path / "run")
    assert loaded.vocabulary_ == model.vocabulary_
    assert loaded.evaluate(*NEW) == model.evaluate(*NEW)
    assert (loaded.transform(*NEW) == model.transform(*NEW)).all()
    for question in "topic_words", "trends", "correlations":
        pd.testing.assert_frame_equal(getattr(loaded, question)(), getattr(model, question)())
    loaded.save(tmp_path / "copy")
    assert load(tmp_path / "copy").score(*NEW) == model.score(*NEW)
    with pytest.raises(InputError, match="never overwritten"):
        model.save(tmp_path / "run")


def test_scikit_learns_conventions(model):
    copy = clone(model)
    assert copy.get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        copy.transform(*NEW)
    shares = copy.fit_transform(iter(DOCUMENTS), TIMES)
    assert (shares == model.transform(DOCUMENTS, TIMES)).all()
    assert copy.set_params(topics=2).fit(DOCUMENTS, TIMES).score(*NEW) < model.score(*NEW)


def test_a_fitted_model_can_go_to_another_process(model):
    assert (pickle.loads(pickle.dumps(model)).transform(*NEW) == model.transform(*NEW)).all()


def test_dates_go_in_and_dates_come_out():
    days = np.datetime64("1601-01-31") + np.rint((TIMES - 2000) * 6).astype("m8[D]")
    model = Mist(4, epochs=1).fit(pd.DataFrame({"Text": DOCUMENTS, "Time": days.tolist()}))
    months = {f"{day:%Y-%m}" for day in model.trends(by="month").time}
    assert sorted(months) == [f"1601-0{month}" for month in range(1, 6)]
    assert set(model.topic_words(at="March 2, 1601").time) == {date(1601, 3, 2)}
    assert "from 1601-01-31 to 1601-05-31" in model.describe()


def test_latents_start_from_a_file_of_word_vectors(tmp_path):
    """The file pairs words of different topics, which the corpus alone never would."""
    rng, file = np.random.default_rng(0), tmp_path / "vectors.txt"
    vectors = rng.normal(size=(40, 12)).round(3)
    lines = [
        " ".join([word, *map(str, vectors[int(word.split("_")[1])])])
        for word in Planted().words
        if word.startswith(("t0", "t1"))
    ]
    file.write_text("\n".join(["80 12", *lines]))
    settings = {"model.embeddings": str(file), "train.word_rate": 1e-3}
    model = Mist(4, epochs=0.2, settings=settings).fit(DOCUMENTS, TIMES)
    assert model.nearest_words("t0_5", top=1).word[0] == "t1_5"

    file.write_text("t0_1 1 2\nt0_2 1 two\n")
    with pytest.raises(InputError, match=r"model\.embeddings"):
        clone(model).fit(DOCUMENTS, TIMES)


@pytest.mark.parametrize("likelihood", ["mixture", "product"])
def test_the_smallest_corpus_trains(likelihood):
    model = Mist(5, epochs=3, min_df=1, likelihood=likelihood).fit(["apples", "pears"], [1, 1])
    assert model.transform(["apples"], [2]).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"topics": 1}, "model.topics"),
        ({"epochs": 0}, "train.epochs"),
        ({"likelihood": "sum"}, "one of mixture, product"),
        ({"settings": {"model.topic": 3}}, "Did you mean model.topics"),
        ({"settings": {"model.topics": 3}}, "as an argument"),
        ({"settings": {"cluster.workers": 2}}, "in this process"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Mist(**arguments).fit(DOCUMENTS, TIMES)


def test_a_long_text_is_judged_by_its_passages_together():
    planted, rng = Planted(), np.random.default_rng(0)
    shares = rng.dirichlet([0.5] * 4, 400)
    documents = planted.documents(shares, rng, 100)
    model = Mist(4, epochs=5, min_df=1, settings={"data.passage": 10}).fit(documents, [2000] * 400)
    truth = (shares @ planted.distributions)[:50, np.argsort(planted.words)]
    order = np.argsort(model.vocabulary_)
    whole = model.predict_words(documents[:50], [2000] * 50)
    passages = [text[at : at + 10] for text in documents[:50] for at in range(0, 100, 10)]
    apart = model.predict_words(passages, [2000] * 500).reshape(50, 10, -1).mean(1)
    errors = [np.abs(each[:, order] - truth).sum(1).mean() for each in (whole, apart)]
    assert errors[0] < 0.9 * errors[1]
