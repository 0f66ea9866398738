import pandas as pd
import pytest
from mlflow import MlflowClient
from report_models import corpus

from mist_dist import load
from mist_dist.cli import main
from mist_dist.config import load_settings
from mist_dist.errors import InputError
from mist_dist.service import run
from mist_dist.sweep import recommend, sweep

UNTRACKED = ["train.epochs=1", "tracking.enabled=false"]


@pytest.fixture
def file(tmp_path):
    corpus().to_parquet(tmp_path / "rows.parquet")
    return tmp_path / "rows.parquet"


def test_a_sweep_finds_the_planted_number_as_nested_runs(tmp_path, file, capsys):
    out, uri = tmp_path / "sweep", f"sqlite:///{tmp_path}/mlflow.db"
    settings = ["train.epochs=3", "data.holdout=0.1", f"tracking.uri={uri}"]
    assert main(["sweep", str(file), "--out", str(out), "--topics", "4,2", *settings]) == 0
    assert "Recommended: 4 topics. Rule: of the models" in capsys.readouterr().out
    table = pd.read_csv(out / "sweep.csv")
    assert list(table) == ["topics", "perplexity", "npmi", "diversity", "recommended", "run"]
    assert list(table["recommended"]) == [False, True]
    assert table["perplexity"][1] == pytest.approx(
        load(out / "topics-4").history_["perplexity"].iloc[-1]
    )
    assert "Recommended: 4 topics" in (out / "sweep.html").read_text()
    assert list(out.rglob("dataset.json")) == [out / "dataset" / "dataset.json"]  # so one split

    client = MlflowClient(uri)
    found = client.search_runs([client.get_experiment_by_name("mist").experiment_id])
    runs = {each.info.run_name: each for each in found}
    assert sorted(runs) == ["sweep", "sweep/topics-2", "sweep/topics-4"]
    parent, child = runs["sweep"].info.run_id, runs["sweep/topics-4"]
    assert child.data.tags["mlflow.parentRunId"] == parent
    assert [point.step for point in client.get_metric_history(parent, "npmi")] == [2, 4]
    assert "sweep.html" in [each.path for each in client.list_artifacts(parent)]
    assert "report.html" in [each.path for each in client.list_artifacts(child.info.run_id)]


def test_the_same_command_resumes_and_another_is_refused(tmp_path, file, monkeypatch):
    out, settings, train, trained = (
        tmp_path / "sweep",
        load_settings(None, UNTRACKED),
        run.train,
        [],
    )

    def stop_once(dataset, child, own):
        trained.append(own.model.topics)
        if len(trained) == 2:
            raise KeyboardInterrupt
        return train(dataset, child, own)

    monkeypatch.setattr(run, "train", stop_once)
    with pytest.raises(KeyboardInterrupt):
        sweep(file, out, [2, 3], settings)
    table, _ = sweep(file, out, [2, 3], settings)
    assert trained == [2, 3, 3]
    assert sweep(file, out, [2], settings)[0]["perplexity"][0] == table["perplexity"][0]
    with pytest.raises(InputError, match=r"cannot resume .* train.seed was 0 and is now 1"):
        sweep(file, out, [2, 3], load_settings(None, [*UNTRACKED, "train.seed=1"]))


def test_bad_input_is_refused_before_any_training(tmp_path, file):
    def attempt(out, topics, *settings):
        return sweep(file, tmp_path / out, topics, load_settings(None, [*UNTRACKED, *settings]))

    with pytest.raises(InputError, match=r"model.topics must be .* not 1"):
        attempt("out", [1, 2])
    with pytest.raises(InputError, match="not empty and is not a sweep"):
        attempt(".", [2])
    with pytest.raises(InputError, match="no column 'body'"):
        attempt("out", [2], "data.text=body")
    with pytest.raises(InputError, match=r"data.holdout above 0"):
        attempt("out", [2], "data.holdout=0")
    assert len(attempt("out", [2])[0]) == 1  # the corrected command may use the same folder


@pytest.mark.parametrize(
    ("perplexity", "npmi", "diversity", "best", "warning"),
    [
        ([120, 101, 100], [0.3, 0.2, 0.2], [1, 0.9, 0.6], 20, None),
        ([120, 110, 100], [0.3, 0.2, 0.1], [1, 0.9, 0.6], 40, "more may be better"),
        ([100, 100, 100], [0.2, 0.2, 0.2], [1, 1, 1], 10, "fewer may be better"),
        ([100, 100, 100], [-0.3, -0.1, -0.2], [1, 1, 0.1], 20, None),
    ],
)
def test_the_rule(perplexity, npmi, diversity, best, warning):
    scores = {"perplexity": perplexity, "npmi": npmi, "diversity": diversity}
    found, advice = recommend(pd.DataFrame({"topics": [10, 20, 40], **scores}))
    assert found == best
    assert warning in advice if warning else "may be better" not in advice


def test_seeds_tell_planted_topics_from_spare_ones(tmp_path, file, capsys):
    options = ["--topics", "4,12", "--seeds", "2", "train.epochs=3", "tracking.enabled=false"]
    assert main(["sweep", str(file), "--out", str(tmp_path / "out"), *options]) == 0
    assert "trend_stability" in capsys.readouterr().out
    each = pd.read_csv(tmp_path / "out" / "stability.csv")
    planted, spare = (each[each["topics"] == count] for count in (4, 12))
    assert planted["stability"].min() > 0.98 > 0.9 > spare["stability"].min()
    assert planted["trend_stability"].min() > 0.8
    means = pd.read_csv(tmp_path / "out" / "sweep.csv")["stability"].tolist()
    assert means == pytest.approx([planted["stability"].mean(), spare["stability"].mean()])
