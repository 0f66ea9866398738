"""The model that `mist train` logs, through MLflow's registry and a real scoring server."""

import json
import urllib.request
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from report_models import corpus

from mist_dist import load
from mist_dist.cli import main
from mist_dist.service.tracking import serving as logged


@pytest.fixture
def rows():
    text = corpus()["text"].map(lambda words: " ".join(words).replace("_", "x"))
    return corpus().assign(text=text, time=corpus()["time"].map(str), side=["a", "b"] * 400)


def trained(folder, rows, uri):
    """The URI of the model of a RUN that was trained and then edited."""
    rows.to_csv(folder / "rows.csv")
    settings = "model.topics=4", "train.epochs=1", "data.features=side", f"tracking.uri={uri}"
    assert main(["train", str(folder / "rows.csv"), "--out", str(folder / "run"), *settings]) == 0
    edit = "--out", str(folder / "edited"), "--merge", "2,0", settings[-1]
    assert main(["edit", str(folder / "run"), *edit]) == 0
    mlflow.set_tracking_uri(uri)
    runs = mlflow.search_runs(experiment_names=["mist"]).set_index("tags.mlflow.runName")["run_id"]
    return [f"runs:/{runs[name]}/model" for name in ("run", "edited")]


@pytest.mark.services
def test_the_registry_and_a_scoring_server_give_the_models_shares(
    tmp_path, rows, mlflow_server, scoring_server
):
    plain, edited = trained(tmp_path, rows, mlflow_server)
    new = rows[["text", "time", "side"]][:5]
    found = mlflow.pyfunc.load_model(plain).predict(new.assign(time=pd.to_datetime(new["time"])))
    assert found.to_numpy() == pytest.approx(load(tmp_path / "run").transform(new))

    version = mlflow.register_model(edited, "topics").version
    with scoring_server(f"models:/topics/{version}", mlflow_server) as url:
        body = json.dumps({"dataframe_records": new.to_dict("records")}).encode()
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        answer = pd.DataFrame(json.load(urllib.request.urlopen(request))["predictions"])
    assert list(answer) == ["topic_1", "topic_2", "topic_3"]
    assert answer.to_numpy() == pytest.approx(load(tmp_path / "edited").transform(new))

    files = Path(mlflow.artifacts.download_artifacts(plain))
    assert not [*files.rglob("*.pkl")] and "torch==" in (files / "requirements.txt").read_text()


def test_a_large_model_is_logged_by_reference(tmp_path, rows, monkeypatch):
    monkeypatch.setattr(logged, "LARGEST_COPY", 0)
    plain, _ = trained(tmp_path, rows, f"sqlite:///{tmp_path}/mlflow.db")
    model = mlflow.pyfunc.load_model(plain)
    assert model.metadata.get_input_schema().required_input_names() == ["text", "side", "time"]
    assert model.predict(rows).to_numpy() == pytest.approx(load(tmp_path / "run").transform(rows))
    assert not [*(tmp_path / "mlruns").rglob("*.safetensors")]
