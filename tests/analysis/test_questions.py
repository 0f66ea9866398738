"""Finding documents and topics, and editing topics."""

import numpy as np
import pandas as pd
import pytest
from planted_metadata import party_and_age
from report_models import corpus, timed_model

from mist_dist import KernelTopicModel, Mist, load
from mist_dist.cli import main
from mist_dist.errors import InputError
from mist_dist.report import render

AT = "2012-01-01"


def mist(*arguments):
    return main([str(argument) for argument in arguments])


def test_documents_are_those_with_the_highest_shares_and_follow_the_time():
    model, rows = timed_model(), corpus()
    table = model.documents(rows, 2, top=5)
    shares = model.transform(rows)[:, 2]
    assert table["id"].tolist() == rows["id"][np.argsort(-shares)[:5]].tolist()
    assert table["passage"][0] == " ".join(rows["text"][shares.argmax()])
    near = model.documents(rows, 2, at=AT, top=3)
    assert (abs(pd.to_datetime(near["time"]) - pd.Timestamp(AT)).dt.days < 200).all()
    assert near["share"].min() > 0.5


def test_the_passage_is_the_part_of_a_long_document_that_shows_the_topic(tmp_path, capsys):
    texts = corpus()["text"].map(lambda words: " ".join(words).replace("_", "x"))
    model = Mist(4, epochs=3, settings={"data.passage": 40}).fit(texts, corpus()["time"])
    model.save(tmp_path / "run")
    best = model.transform(texts, corpus()["time"]).argmax(0)
    pd.DataFrame({"text": [" ".join(texts[best])], "time": AT}).to_csv(tmp_path / "long.csv")
    assert mist("documents", tmp_path / "run", tmp_path / "long.csv", "--topic", 1) == 0
    assert f"…{texts[best[1]]}…" in capsys.readouterr().out


def test_search_finds_the_topic_of_a_phrase(caplog):
    model = timed_model()
    topic = model.word_trajectory("internet")["topic"][0]
    table = model.search("The Internet and telegraphs!")
    assert list(table) == ["rank", "topic", "score", "words"] and table["topic"][0] == topic
    assert table["score"][0] > 0.8 and table["score"].sum() == pytest.approx(1)
    assert "Taking 'telegraphs' for 'telegraph'" in caplog.text
    with pytest.raises(InputError, match="knows no word of 'zebra'"):
        model.search("zebra")


def test_a_merged_topic_is_the_mixture_of_its_members():
    model = timed_model()
    merged = model.edit(merge=[3, 1], name={3: "Both"})
    shares, members = model.trends(AT)["share"].to_numpy(), [3, 1]
    assert merged.trends(AT)[["topic", "name"]].to_numpy().tolist()[2] == [3, "Both"]
    assert merged.trends(AT)["share"][2] == pytest.approx(shares[members].sum())
    mixture = shares[members] @ model.word_distributions(AT)[members] / shares[members].sum()
    assert merged.word_distributions(AT)[2] == pytest.approx(mixture, rel=1e-3)
    words = merged.topic_words(AT, top=3).query("topic == 3")
    assert words["probability"].tolist() == pytest.approx(np.sort(mixture)[:-4:-1], rel=1e-3)
    path = merged.word_trajectory("internet", "Both", AT)["probability"][0]
    assert path == pytest.approx(mixture[model.vocabulary_.index("internet")], rel=1e-2)
    before, after = model.transform(corpus()), merged.transform(corpus())
    assert after[:, 2] == pytest.approx(before[:, members].sum(1), abs=1e-6)
    assert len(model.trends(AT)) == 4 and "name" not in model.trends(AT)


@pytest.mark.parametrize("kind", [Mist, KernelTopicModel])
def test_every_answer_follows_an_edit(kind, tmp_path):
    documents, metadata = party_and_age(400)
    rows = metadata.assign(text=documents, time=np.arange(400) % 20 + 2000)
    model = kind(5, epochs=2, settings={"data.features": ["party"]}).fit(rows)
    model.save(tmp_path / "run")
    edit = "--name", "4=Oil <b>", "--merge", "4,1", "--drop", 0, "tracking.enabled=false"
    assert mist("edit", tmp_path / "run", "--out", tmp_path / "new", *edit) == 0
    edited = load(tmp_path / "new")
    updated = edited.update(rows.assign(time=rows["time"] + 20), epochs=1)
    for each in edited, updated:
        tables = [
            *(each.topic_words(), each.trends(by="year"), each.trends(per="party")),
            *(each.correlations(), each.effects(), each.contrast("party", "red", "blue")),
            *(each.search("t0_0"), each.predict_shares(2005, metadata[:1])),
        ]
        for table in tables:
            names = dict(zip(table["topic"], table["name"], strict=True))
            assert names == {2: "Topic 2", 3: "Topic 3", 4: "Oil <b>"}
        assert each.transform(rows).sum(1) == pytest.approx(1, abs=1e-5)
        assert each.get_feature_names_out().tolist() == ["topic_2", "topic_3", "topic_4"]
        assert each.trends(2005)["share"].sum() == pytest.approx(1, abs=1e-5)
        assert "Oil <b>" in each.describe() and each.plots.labels[2] == "Oil <b>"
        assert "Oil &lt;b&gt;" in render(each.fitted_)
    assert edited.plots.trends(4).data[2].meta == 4


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"name": {9: "x"}}, "topic must be from 0 to 3, not 9"),
        ({"name": {1: " "}}, "name must be 1 to 200 characters"),
        ({"merge": [[1, 1]]}, "two or more topics"),
        ({"merge": [[0, 1]], "drop": 1}, "topic 1 has been merged into topic 0"),
        ({"drop": [0, 1, 2]}, "at least two topics must remain"),
    ],
)
def test_bad_edits_are_named(edit, message):
    with pytest.raises(InputError, match=message):
        timed_model().edit(**edit)


def test_assigning_a_label_says_what_to_do():
    with pytest.raises(InputError, match=r"model\.edit\(name="):
        timed_model().plots.labels[0] = "Oil"
