"""A model among scikit-learn's tools, and input that once gave wrong answers in silence."""

import numpy as np
import pandas as pd
import pytest
from planted import trending_corpus
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from mist_dist import InputError, KernelTopicModel, Mist, load

DOCUMENTS, TIMES = trending_corpus(300, length=20)
FRAME = pd.DataFrame({"text": DOCUMENTS, "time": TIMES}, index=range(1000, 1300))
LABELS = np.array([sum(word.startswith("t0") for word in words) > 5 for words in DOCUMENTS]) * 1


def small(kind=Mist, **options):
    return kind(4, epochs=3, **options)


def test_a_pipeline_on_a_dataframe_never_trains_on_y():
    pipeline = make_pipeline(small(), LogisticRegression(C=100)).set_output(transform="pandas")
    shares = clone(pipeline).fit(FRAME, LABELS)[:-1].transform(FRAME)
    assert (shares.to_numpy() == small().fit_transform(FRAME)).all()
    assert list(shares) == [f"topic_{topic}" for topic in range(4)]
    assert shares.index.equals(FRAME.index)
    assert cross_val_score(pipeline, FRAME, LABELS, cv=2).min() > 0.85
    search = GridSearchCV(pipeline, {"mist__topics": [2, 4]}, cv=2, error_score="raise")
    assert search.fit(FRAME, LABELS).score(FRAME, LABELS) > 0.85


@pytest.mark.parametrize("wrapped", [make_pipeline, lambda m: make_column_transformer((m, "text"))])
def test_nor_does_one_on_bare_texts(wrapped):
    texts = DOCUMENTS if wrapped is make_pipeline else FRAME
    with pytest.raises(InputError, match="never taken for times"):
        wrapped(small()).fit(texts, LABELS)
    shares = wrapped(small(KernelTopicModel)).fit_transform(texts, LABELS)
    assert (shares == small(KernelTopicModel).fit_transform(DOCUMENTS)).all()


def test_outside_a_pipeline_the_second_argument_is_still_times():
    expected = small().fit(FRAME).transform(documents=DOCUMENTS, times=TIMES)
    assert (small().fit_transform(DOCUMENTS, TIMES) == expected).all()
    assert (small().fit_transform(FRAME[["text"]], TIMES) == expected).all()
    search = GridSearchCV(small(), {"topics": [4]}, cv=2).fit(DOCUMENTS, TIMES)
    assert (search.transform(FRAME) == expected).all()


def test_a_matrix_keeps_the_words_of_its_columns(tmp_path):
    counter = CountVectorizer(analyzer=list)
    counts, words = counter.fit_transform(DOCUMENTS), counter.get_feature_names_out()
    model = small().fit(counts, TIMES, vocabulary=words)
    model.save(tmp_path / "run")
    expected = model.transform(counts, TIMES, vocabulary=words)
    for each in model, load(tmp_path / "run"):
        assert (each.transform(counts, TIMES) == expected).all()
    assert set(model.update(counts, TIMES + 5).vocabulary_) <= set(words)
    with pytest.raises(InputError, match="vocabulary="):
        model.transform(counts[:, 1:], TIMES)


def test_input_of_which_hardly_a_word_is_known_is_refused():
    model = small().fit(FRAME)
    shouted = [[word.upper() for word in words] for words in DOCUMENTS]
    counts = CountVectorizer(analyzer=list).fit_transform(DOCUMENTS)
    for ask in model.transform, model.evaluate, model.update:
        for foreign in shouted, counts:
            with pytest.raises(InputError, match="knows only 0 of"):
                ask(foreign, TIMES)
    with pytest.raises(InputError, match="none of the 300 rows has a word"):
        model.transform(["12345"] * 300, TIMES)
    assert model.transform([["unheard"]], [2000]).sum() == pytest.approx(1)
    assert small(settings={"data.max_words": 3}).fit_transform(FRAME).shape == (300, 4)


def test_token_lists_obey_the_settings_that_were_given():
    documents = [["The", "Oil", "price", "of", "War", "über"]] * 30

    def words(**settings):
        model = Mist(2, epochs=1, settings={f"data.{k}": v for k, v in settings.items()})
        return set(model.fit(documents, range(30)).vocabulary_)

    assert words() == set(documents[0])
    assert words(stop_words=["oil"]) == set(documents[0]) - {"Oil"}
    assert words(language="en", keep_words=["of"]) == set(documents[0]) - {"The"}
    assert words(language="en,de", phrases=2) == {"Oil", "price", "Oil price"}


def test_a_loaded_model_has_its_arguments_and_its_dropped_rows(tmp_path):
    settings = {"data.stop_words": ["t0_1"], "model.correlations": False, "train.sweeps": 2}
    model = small(seed=3, settings=settings).fit([[], *DOCUMENTS], [2000, *TIMES])
    model.save(tmp_path / "run")
    loaded = load(tmp_path / "run")
    assert loaded.get_params() == model.get_params()
    assert loaded.dropped_.to_dict("list") == {"id": ["0"], "reason": ["no words"]}


def test_a_link_may_name_any_training_document(tmp_path, monkeypatch):
    monkeypatch.setattr("mist_dist.corpus.build.passages.SAMPLE_PASSAGES", 20)
    ids = [f"d{row}" for row in range(300)]
    links = [(ids[row], ids[row + 1]) for row in range(10)]
    small(KernelTopicModel).fit(DOCUMENTS, metadata={"id": ids}, links=links).save(tmp_path / "run")
    model, new = load(tmp_path / "run"), {"metadata": {"id": ["new"]}}
    every = [("new", each) for each in ids]
    assert model.transform(DOCUMENTS[:1], links=every, **new).shape == (1, 4)
    assert model.update(DOCUMENTS[:1], links=every, **new).topics >= 4
    with pytest.raises(InputError, match="'d300'"):
        model.transform(DOCUMENTS[:1], links=[("new", "d300")], **new)
