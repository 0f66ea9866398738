"""The commands on a model with metadata and links."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted_metadata import communities, party_and_age
from scipy.stats import entropy

from mist_dist import KernelTopicModel, load
from mist_dist.cli import main
from mist_dist.config import load_settings
from mist_dist.errors import InputError
from mist_dist.model.prevalence.formula import parse

QUICK = "model.kind=ktm", "model.topics=4", "train.epochs=1", "tracking.enabled=false"
FEATURES = "party", "age", "coin", "tags", "home", "born"


def mist(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a run that has no time, and features of every type with some missing."""
    folder, rng = tmp_path_factory.mktemp("ktm"), np.random.default_rng(0)
    documents, ids, links = communities(300)
    table = party_and_age(300)[1].assign(
        tags=[rng.choice(list("abcd"), rng.integers(3)).tolist() for _ in range(300)],
        home=rng.uniform(40, 50, (300, 2)).round(1).tolist(),
        born=[f"{year}-03-04" for year in rng.integers(1940, 2000, 300)],
    )
    table = table.astype(object).mask(rng.random(table.shape) < 0.1, None)
    table.assign(id=ids.id, text=documents).to_parquet(folder / "corpus.parquet")
    links.to_csv(folder / "links.csv", index=False)
    data = f"data.features={','.join(FEATURES)}", f"data.links={folder / 'links.csv'}"
    assert mist("train", folder / "corpus.parquet", "--out", folder / "run", *data, *QUICK) == 0
    return folder


def test_effects_cover_every_type_of_feature(folder):
    assert mist("effects", folder / "run", "--out", folder / "effects.parquet") == 0
    table = pd.read_parquet(folder / "effects.parquet")
    values = table.groupby("feature").value.agg(set)
    assert set(values.index) == {*FEATURES, "links"}
    assert all("(missing)" in values[feature] for feature in FEATURES)
    assert values["coin"] == {"true", "false", "(missing)"}
    assert ((table.lower < table.share) & (table.share < table.upper)).all()
    assert table.groupby(["feature", "value"]).share.sum().to_numpy() == pytest.approx(1, abs=1e-4)


def test_predict_needs_no_text_and_takes_new_links(folder, capsys):
    rows, links, out = (folder / name for name in ("new.csv", "new_links.csv", "shares.csv"))
    rows.write_text("id,party,age,coin,tags,home,born\nx,red,33,yes,,,\ny,red,33,yes,,,\n")
    links.write_text("source,target\nx,d0\nd3,x\n")
    assert mist("predict", folder / "run", rows, "--out", out, f"data.links={links}") == 0
    table = pd.read_csv(out)
    assert list(table) == ["id", "time", "topic", "share", "lower", "upper"]
    assert table.id.tolist() == ["x"] * 4 + ["y"] * 4
    assert np.abs(table.share[:4].to_numpy() - table.share[4:].to_numpy()).max() > 0.01

    links.write_text("source,target\nx,d9999\n")
    assert mist("predict", folder / "run", rows, f"data.links={links}") == 2
    assert "'d9999'" in capsys.readouterr().err
    rows.write_text("id,party\nx,red\n")
    assert mist("predict", folder / "run", rows) == 2
    assert "no column 'age'" in capsys.readouterr().err


def test_all_but_trends_works_without_time(folder, capsys):
    run, corpus = folder / "run", folder / "corpus.parquet"
    assert mist("topics", run, "--out", folder / "topics.csv") == 0
    assert len(pd.read_csv(folder / "topics.csv")) == 40
    assert mist("infer", run, corpus, "--out", folder / "inferred.parquet") == 0
    shares = pd.read_parquet(folder / "inferred.parquet").filter(like="topic_")
    assert shares.sum(axis=1).to_numpy() == pytest.approx(np.ones(300), abs=1e-5)
    capsys.readouterr()
    assert mist("evaluate", run, corpus, f"data.links={folder / 'links.csv'}") == 0
    counts = pd.read_parquet(corpus).text.explode().value_counts()
    by_frequency_alone = np.exp(entropy(counts))
    assert json.loads(capsys.readouterr().out)["perplexity"] < 0.8 * by_frequency_alone
    assert load(run).describe().count("Topic") == 4
    assert mist("trends", run) == 2
    assert "without times" in capsys.readouterr().err


def test_a_loaded_model_answers_as_the_fitted_one_when_some_times_are_missing(tmp_path):
    documents, ids, links = communities(300)
    times = np.where(np.arange(300) % 7, np.arange(300.0), np.nan)
    model = KernelTopicModel(4, epochs=1).fit(documents, times, metadata=ids, links=links)
    model.save(tmp_path / "run")
    loaded, new = load(tmp_path / "run"), {"metadata": {"id": ["x"]}, "links": [("x", "d1")]}
    pd.testing.assert_frame_equal(loaded.effects(), model.effects())
    assert np.isfinite(loaded.trends(at=[-50, 100]).share).all()
    for time in 100, None:
        predicted = loaded.predict_shares([time], **new).share.to_numpy()
        assert model.transform([[]], [time], **new)[0] == pytest.approx(predicted, abs=1e-5)


def test_a_model_without_metadata_says_so():
    model = KernelTopicModel(4, epochs=0.2).fit(party_and_age(100)[0], range(100))
    assert len(model.predict_shares(50)) == 4
    with pytest.raises(InputError, match="no effects"):
        model.effects()
    with pytest.raises(InputError, match=r"trained without data\.links"):
        model.predict_shares([50], links=[(0, 1)])


def test_the_example_settings_are_valid():
    settings = load_settings(str(Path(__file__).parents[2] / "conf" / "ktm.yaml"))
    named = {factor.column for term in parse(settings.model.kernel) for factor in term}
    assert named == {"time", *settings.data.features}
