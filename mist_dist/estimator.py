"""Where a topic model meets scikit-learn: its arguments, its `y` and its output's container."""

import inspect
import json
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin

from mist_dist.config import chosen, flatten, load_settings
from mist_dist.corpus.columns import find_column
from mist_dist.errors import InputError, require_choice
from mist_dist.settings import Settings
from mist_dist.training.fitted import Fitted

# The settings that are attributes of a model, and not in its `settings`.
ARGUMENTS = {
    "data": ["min_df"],
    "train": ["epochs", "seed"],
    "model": ["kind", "topics", "likelihood", "kernel"],
}
# Of the settings that are None by default, those that format 1 tells apart from its own choices.
TOLD_APART = "data.min_df", "data.max_words", "data.date_format", "train.epochs", "model.kernel"
FRAMEWORKS = "sklearn.", "imblearn."


# scikit-learn's own wrapper would rename the argument `documents` of `transform`.
class Estimator(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    kind: str

    def __init__(
        self,
        topics: int = 20,
        *,
        epochs: float | None = None,
        seed: int = 0,
        min_df: int | None = None,
        likelihood: str = "mixture",
        kernel: str | None = None,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.topics = topics
        self.epochs = epochs
        self.seed = seed
        self.min_df = min_df
        self.likelihood = likelihood
        self.kernel = kernel
        self.settings = settings

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of `transform`.

        Args:
            input_features: Unused; scikit-learn passes it.

        Returns:
            topic_0, topic_1, ...
        """
        return np.array([f"topic_{topic}" for topic in self._topic_ids()], object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` returns.

        Args:
            transform: "default" for an array, "pandas" or "polars" for a DataFrame.

        Returns:
            This model.
        """
        if transform is not None:
            require_choice("transform", transform, "default", "pandas", "polars")
            self._sklearn_output_config = {"transform": transform}  # which `clone` copies
        return self

    def _topic_ids(self) -> list[int]:
        raise NotImplementedError

    def _contained(self, shares: np.ndarray, documents: Any) -> Any:
        own, names = getattr(self, "_sklearn_output_config", {}), self.get_feature_names_out()
        kind = own.get("transform", get_config()["transform_output"])
        if kind == "polars":
            import polars

            return polars.DataFrame(shares, list(names), orient="row")
        index = documents.index if isinstance(documents, pd.Series | pd.DataFrame) else None
        return pd.DataFrame(shares, index, names) if kind == "pandas" else shares

    def _settings(self) -> Settings:
        given = self.settings or {}
        overrides = [f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in given.items()]
        settings = load_settings(None, overrides) if overrides else Settings()
        for section, names in ARGUMENTS.items():
            if twice := [name for name in names if f"{section}.{name}" in given]:
                raise InputError(f"give {section}.{twice[0]} as an argument, not in settings")
            values = {name: getattr(self, name) for name in names}
            setattr(settings, section, replace(getattr(settings, section), **values))
        if settings.cluster.uses_ray:
            raise InputError("fit trains in this process. For workers, use mist train or submit")
        settings.tracking.enabled &= any(key.startswith("tracking.") for key in given)
        return settings


def arguments_of(fitted: Fitted) -> dict[str, Any]:
    """Those that would fit it again. Where it ran and was tracked is not saved with a model."""
    plan, given = fitted.network.plan, fitted.given
    if given is None:
        usual, used = flatten(Settings()), Settings(fitted.summary.settings, plan.model, plan.train)
        given = {k: v for k, v in chosen(used).items() if usual[k] is not None or k in TOLD_APART}
    keys = {f"{section}.{name}": name for section, names in ARGUMENTS.items() for name in names}
    arguments = {keys[key]: given[key] for key in given.keys() & keys.keys() - {"model.kind"}}
    others = {key: value for key, value in given.items() if key not in keys}
    return arguments | {"topics": plan.model.topics, "settings": others or None}


def without_labels(documents: Any, second: Any, time_column: str, needs_time: bool) -> Any:
    """The second argument of `fit` and the like if it holds times, and None if it is a `y`.

    scikit-learn passes `y` in that place, and nothing but the caller tells the two apart. A
    Pipeline's is never times, and neither is one beside a DataFrame that has its own.
    """
    caller = _caller()
    if isinstance(documents, pd.DataFrame):
        timed = find_column(time_column, [*documents.columns, *documents.index.names]) is not None
        return None if timed or caller.startswith(FRAMEWORKS) else second
    if not (caller.startswith(FRAMEWORKS) and caller.endswith(".pipeline")):
        return second
    if needs_time:
        raise InputError(
            "in a Pipeline the second argument is y, which is never taken for times. Pass a "
            f"DataFrame with the columns text and {time_column}, or use KernelTopicModel."
        )
    return None


def _caller() -> str:
    """The module that called the model, past this package and the model's own methods."""
    frame = inspect.currentframe()
    while frame:
        module = frame.f_globals.get("__name__", "")
        inside = module.startswith(("mist_dist.", "sklearn.utils."))
        if not (inside or isinstance(frame.f_locals.get("self"), Estimator)):
            return module
        frame = frame.f_back
    return ""
