"""Loading the settings of a run: defaults, then a YAML file, then `key=value` overrides."""

import difflib
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, cast, get_origin, get_type_hints

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mist_dist import storage
from mist_dist.errors import InputError, require
from mist_dist.settings import Settings

SHAPING = "data.", "model.", "train."


def load_settings(config_file: str | None = None, overrides: Sequence[str] = ()) -> Settings:
    """Read and check the settings, as in `load_settings("run.yaml", ["model.topics=30"])`."""
    given = _read_file(config_file) if config_file else {}
    given |= dict(_parse_override(override) for override in overrides)
    config = OmegaConf.structured(Settings)
    for key, value in given.items():
        _assign(config, key, value)
    try:
        return cast(Settings, OmegaConf.to_object(config))
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {_reason(error)}") from None


def flatten(settings: Settings) -> dict[str, Any]:
    """Every setting under its dotted key, without credentials."""
    return _dotted(_redacted(settings))


def chosen(settings: Settings) -> dict[str, Any]:
    """The settings that shape a model and are not at their defaults, under their dotted keys."""
    usual = flatten(Settings())
    return {k: v for k, v in flatten(settings).items() if k.startswith(SHAPING) and v != usual[k]}


def to_yaml(settings: Settings) -> str:
    """The settings as a file for `--config`, without credentials."""
    return OmegaConf.to_yaml(_redacted(settings))


def to_overrides(settings: Settings) -> list[str]:
    """The `key=value` arguments that turn the defaults into `settings`."""
    defaults = flatten(Settings())
    return [
        f"{key}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in flatten(settings).items()
        if value != defaults[key]
    ]


def _redacted(settings: Settings) -> dict[str, Any]:
    return {
        section: {
            name: storage.redact(value) if isinstance(value, str) else value
            for name, value in values.items()
        }
        for section, values in asdict(settings).items()
    }


def _dotted(sections: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for section, values in sections.items():
        if isinstance(values, dict):
            flat |= {f"{section}.{name}": value for name, value in values.items()}
        elif values is not None:
            flat[str(section)] = values
    return flat


def _types() -> dict[str, Any]:
    sections = get_type_hints(Settings)
    return _dotted({name: get_type_hints(section) for name, section in sections.items()})


def _read_file(url: str) -> dict[str, Any]:
    try:
        sections = yaml.safe_load(storage.read_bytes(url)) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read the settings in {storage.redact(url)}: {error}") from None
    if not isinstance(sections, dict):
        raise InputError(
            f"{storage.redact(url)} must hold sections such as `model: {{topics: 20}}`"
        )
    return _dotted(sections)


def _parse_override(override: str) -> tuple[str, Any]:
    """Text stays as typed, so that `data.text=no` is a column and `%d/%m/%Y` needs no quotes."""
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"settings are given as key=value, such as model.topics=30, not {key!r}")
    if text == "null":
        return key, None
    kind = get_origin(_types().get(key))
    if kind not in (list, dict):
        return key, text
    try:
        value = yaml.load(text if text.startswith(("[", "{")) else f"[{text}]", yaml.BaseLoader)
    except yaml.YAMLError:
        value = None
    example = "[a,b]" if kind is list else "{name: value}"
    require(isinstance(value, kind), key, f"written like {example}", text)
    return key, value


def _assign(config: DictConfig, key: str, value: Any) -> None:
    known = list(_types())
    parent = key.rpartition(".")[0]  # one entry of a mapping may be set alone
    if key not in known and get_origin(_types().get(parent)) is not dict:
        same_name = [other for other in known if other.split(".")[1] == key.split(".")[-1]]
        nearest = same_name or difflib.get_close_matches(key, known, n=1, cutoff=0.5)
        hint = f"Did you mean {nearest[0]}?" if nearest else f"The keys are {', '.join(known)}."
        raise InputError(f"unknown setting {key}. {hint}")
    try:
        OmegaConf.update(config, key, value, merge=False)
    except (OmegaConfBaseException, ValueError) as error:
        raise InputError(f"{key} cannot be {value!r}: {_reason(error)}") from None


def _reason(error: Exception) -> str:
    return str(error).splitlines()[0]
