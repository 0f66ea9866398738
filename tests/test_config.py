"""Settings from files and from the command line."""

import subprocess
import sys

import pytest

from mist_dist.config import flatten, load_settings, to_overrides, to_yaml
from mist_dist.errors import InputError

UNUSUAL = [
    "model.topics=7",
    "train.epochs=0.5",
    "data.text=no",
    "data.time=2020",
    'data.features=["party, or none", "state"]',
    "tracking.enabled=false",
    "tracking.name=first: a #1 try",
]


def test_overrides_win_over_the_file(tmp_path):
    path = tmp_path / "run.yaml"
    path.write_text("model: {topics: 5, likelihood: product}\ntrain: {epochs: 2}\ncluster:\n")
    settings = load_settings(str(path), ["model.topics=9", "train.epochs=null"])
    assert (settings.model.topics, settings.model.likelihood) == (9, "product")
    assert settings.train.epochs is None


def test_text_stays_as_typed():
    settings = load_settings(None, UNUSUAL)
    assert (settings.data.text, settings.data.time) == ("no", "2020")
    assert settings.data.features == ["party, or none", "state"]
    assert load_settings(None, ["data.features=[party,state]"]).data.features == ["party", "state"]


def test_settings_survive_a_file_and_a_command_line(tmp_path):
    settings = load_settings(None, UNUSUAL)
    (tmp_path / "saved.yaml").write_text(to_yaml(settings))
    assert load_settings(str(tmp_path / "saved.yaml")) == settings
    assert load_settings(None, to_overrides(settings)) == settings


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.topic=5", "unknown setting model.topic. Did you mean model.topics"),
        ("workers=2", "Did you mean cluster.workers"),
        ("model.topics=many", "model.topics cannot be 'many'"),
        ("model.topics=null", "model.topics cannot be None"),
        ("cluster.workers=0", "cluster.workers must be at least 1, not 0"),
        ("cluster.device=tpu", "cluster.device must be one of auto, cpu, cuda"),
        ("checkpoint.every_seconds=nan", "checkpoint.every_seconds must be"),
        ("model.topics", "key=value"),
    ],
)
def test_a_bad_override_is_named(override, message):
    with pytest.raises(InputError, match=message):
        load_settings(None, [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modle: {topics: 5}", "model.topics"),
        ("- 1", "must hold sections"),
        ("a: [", "cannot read"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_settings(str(tmp_path / "run.yaml"))


def test_saved_settings_hold_no_credentials():
    settings = load_settings(None, ["tracking.uri=https://me:hunter2@127.0.0.1/mlflow"])
    assert "hunter2" not in to_yaml(settings) + str(flatten(settings))


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("config", "torch ray mlflow"),
        ("training.loop", "ray mlflow omegaconf"),
        ("training.layout", "ray mlflow omegaconf"),
        ("service.run", "ray mlflow"),
    ],
)
def test_light_modules_stay_light(module, heavy):
    code = f"import sys, mist_dist.{module}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(heavy.split()) & set(imported)
