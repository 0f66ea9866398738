"""Sentences that are stamped on rows are set aside, and repeated content is not."""

import numpy as np
import pandas as pd
import pytest
from corpus_views import training

from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.encoding import encode
from mist_dist.settings.data import DataSettings

WORDS = [first + second for first in ("flood", "tariff", "nurse") for second in "abcdefghij"]
STAMPS = ["© {year} Acme Press. All rights reserved.", "\n\nSent from my handset", ""]


def abstracts(count=300, length=15):
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(WORDS, length)) + "." for _ in range(count)]
    return pd.DataFrame({"text": texts, "time": 2000 + np.arange(count) // 10})


def stamped():
    frame = abstracts()
    frame["text"] += [f" {STAMPS[row % 3].format(year=y)}" for row, y in enumerate(frame.time)]
    frame.loc[::10, "text"] = "[No abstract available]"
    return frame


def vocabulary(frame, **settings):
    return set(prepare(frame, DataSettings(**settings)).summary.vocabulary.words.to_pylist())


def test_the_dataset_is_that_of_the_clean_text(tmp_path, small_pieces, caplog):
    settings = DataSettings(holdout=0, min_df=2)
    prepare(stamped(), settings, out=tmp_path / "stamped")
    found = Dataset.open(tmp_path / "stamped")
    clean = prepare(abstracts().assign(text=lambda f: f.text.mask(f.index % 10 == 0)), settings)
    for table in "words", "counts", "passage_counts":
        assert list(getattr(found.summary.vocabulary, table)) == list(
            getattr(clean.summary.vocabulary, table)
        )
    assert len(training(found).words) == len(training(clean).words)
    assert found.dropped["reason"].to_pylist() == ["only boilerplate"] * 30
    listed = pd.read_csv(tmp_path / "stamped/boilerplate.csv").set_index("words").rows.to_dict()
    assert listed == {"acme press": 90, "rights reserved": 90, "handset": 90, "abstract": 30}
    assert "Set aside 4 repeated sentences" in caplog.text
    assert {"acme", "abstract"} < vocabulary(stamped(), boilerplate="keep")


def test_a_sentence_is_listed_without_its_phrases():
    listed = prepare(stamped(), DataSettings(phrases=2)).summary.listed_boilerplate()
    assert "rights reserved" in listed["words"].to_pylist()


def test_new_text_loses_the_same_sentences_and_keeps_their_words_elsewhere():
    frame = stamped()
    frame.loc[1, "text"] += ". The acme of floods."
    summary = prepare(frame, DataSettings(min_df=1)).summary.without_text()
    new = pd.DataFrame({"text": ["Acme floods. © 2031 Acme Press."], "time": [2031]})
    (encoded,) = encode(summary, new)
    assert summary.vocabulary.words.take(encoded.documents.words).to_pylist() == ["acme", "floods"]


def test_a_message_that_everyone_repeats_for_a_while_is_an_event():
    frame = abstracts()
    frame.loc[100:119, "text"] = "Volcano erupts near the village!"
    assert "volcano" in vocabulary(frame)


def test_a_common_short_answer_is_content():
    frame = abstracts(length=4)
    frame.loc[::4, "text"] = "Flooda tariffb."
    assert len(prepare(frame, DataSettings()).dropped) == 0


@pytest.mark.parametrize(
    "texts", [["Rivers flood.", "Prices rise.", "Nurses strike."], ["Floods."]]
)
def test_a_corpus_of_nothing_but_repeats_keeps_them(texts):
    frame = pd.DataFrame({"text": texts * 20}).assign(time=lambda f: f.index)
    assert len(prepare(frame, DataSettings()).dropped) == 0
