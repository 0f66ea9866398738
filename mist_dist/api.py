"""The Python interface, after scikit-learn's conventions."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from mist_dist import storage
from mist_dist.analysis import documents as per_document
from mist_dist.analysis import evaluation, overview, topics, trends, words
from mist_dist.config import flatten, load_settings
from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.read.sources import InMemory
from mist_dist.errors import InputError
from mist_dist.parallel.group import Group
from mist_dist.service.resources import local_device, require_memory
from mist_dist.service.tracking.tracker import Tracker
from mist_dist.settings import Settings
from mist_dist.training.fitted import Fitted
from mist_dist.training.loop import run_loop
from mist_dist.training.memory import estimate_memory
from mist_dist.training.trainer import Trainer
from mist_dist.training.update import inherit

if TYPE_CHECKING:
    from mist_dist.report.plots.figures import Plots


class TopicModel(BaseEstimator):
    """What `Mist` and `KernelTopicModel` share.

    `documents` are strings, token lists, a sparse count matrix, or a DataFrame with the columns
    that `data.text` and `data.time` name. `times` are numbers or dates. `metadata` is a DataFrame
    with a row for each document, and `links` a table with the columns source and target.

    Args:
        topics, likelihood, kernel, epochs, seed, min_df: The settings of those names.
        settings: Any other setting under its key, such as `{"data.phrases": 2}`. Naming one of
            `tracking.*` turns on MLflow.
    """

    kind: str
    fitted_: Fitted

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

    def fit(
        self,
        documents: Any,
        times: Any = None,
        *,
        metadata: Any = None,
        links: Any = None,
        vocabulary: Sequence[str] | None = None,
    ) -> Self:
        """Train in this process. `vocabulary` names the columns of a count matrix."""
        settings = self._settings()
        source = _source(documents, times, metadata, links, vocabulary)
        dataset = prepare(source, settings.data, seed=self.seed, needs_time=self.kind != "ktm")
        return self._train(dataset, settings)

    def update(
        self, documents: Any, times: Any = None, *, epochs: float | None = None, **context: Any
    ) -> Self:
        """A new model that has also learnt from these later documents. This one stays as it is."""
        base, updated = self._model, clone(self).set_params(epochs=epochs)
        settings = inherit(replace(updated._settings(), model=base.network.plan.model), base)
        source, timed = _source(documents, times, **context), base.summary.needs_time
        dataset = prepare(
            source, settings.data, seed=self.seed, needs_time=timed, base=base.summary
        )
        return updated._train(dataset, settings, base)

    def transform(self, documents: Any, times: Any = None, **context: Any) -> np.ndarray:
        """Topic shares, documents × topics. `context` is `metadata`, `links` or `vocabulary`."""
        pieces = self._encode(documents, times, **context)
        return self._stack([per_document.document_shares(self._model, part) for part in pieces])

    def fit_transform(self, documents: Any, times: Any = None, **context: Any) -> np.ndarray:
        if iter(documents) is documents:  # a generator can be read only once
            documents = list(documents)
        return self.fit(documents, times, **context).transform(documents, times, **context)

    def predict_words(self, documents: Any, times: Any = None, **context: Any) -> np.ndarray:
        """The next word's distribution, documents × words, in the order of `vocabulary_`."""
        pieces = self._encode(documents, times, **context)
        return self._stack([per_document.next_words(self._model, part) for part in pieces])

    def evaluate(self, documents: Any, times: Any = None, **context: Any) -> dict[str, float]:
        """Document-completion `perplexity`, `npmi` and `diversity`."""
        return evaluation.evaluate(self._model, self._encode(documents, times, **context))

    def score(self, documents: Any, times: Any = None, **context: Any) -> float:
        """The mean log chance of a held-out word: higher is better."""
        return -math.log(self.evaluate(documents, times, **context)["perplexity"])

    def word_distributions(self, at: Any = None) -> np.ndarray:
        """Topics × words at one time, by default the corpus's median."""
        return topics.word_distributions(self._model, at)

    def topic_words(self, at: Any = None, top: int = 10, relevance: float = 1.0) -> pd.DataFrame:
        """Table `topic, time, rank, word, probability`."""
        return topics.topic_words(self._model, at, top, relevance)

    def trends(self, at: Any = None, by: str | None = None, level: float = 0.9) -> pd.DataFrame:
        """Table `topic, time, share, lower, upper`. `by` is "day", "month" or "year"."""
        return trends.trends(self._model, at, by, level)

    def correlations(self, at: Any = None) -> pd.DataFrame:
        """Table `time, topic, other, correlation`."""
        return trends.correlations(self._model, at)

    def effects(self, level: float = 0.9) -> pd.DataFrame:
        """Table `feature, value, topic, share, lower, upper`, for a model with metadata."""
        from mist_dist.analysis.effects import effects

        return effects(self._model, level)

    def predict_shares(
        self, times: Any = None, metadata: Any = None, links: Any = None, level: float = 0.9
    ) -> pd.DataFrame:
        """Table `id, time, topic, share, lower, upper` for documents whose text is unknown."""
        from mist_dist.analysis.without_text import predicted_shares

        source = InMemory(None, times, metadata, links)
        return pa.concat_tables(predicted_shares(self._model, source, level)).to_pandas()

    def nearest_words(self, word: str, top: int = 10) -> pd.DataFrame:
        """Table `rank, word, correlation`."""
        return words.nearest_words(self._model, word, top)

    def word_correlations(self, chosen: Sequence[str]) -> pd.DataFrame:
        """Table `word, other, correlation`."""
        return words.word_correlations(self._model, chosen)

    def word_trajectory(
        self,
        word: str,
        topic: int | None = None,
        at: Any = None,
        by: str | None = None,
        level: float = 0.9,
    ) -> pd.DataFrame:
        """Table `topic, time, word, probability, lower, upper`."""
        return words.word_trajectory(self._model, word, topic, at, by, level)

    def describe(self) -> str:
        """The topics and how they change, as `mist train` prints them."""
        return overview.describe(self._model)

    @property
    def plots(self) -> "Plots":
        """The report's figures, as in `model.plots.trends().show()`."""
        from mist_dist.report.plots.figures import Plots

        return Plots(self._model)

    def report(self, file: storage.Url) -> None:
        """Write the interactive page, which works offline."""
        from mist_dist.report import render

        storage.write_bytes(file, render(self._model).encode())

    def save(self, run: storage.Url) -> None:
        """Write a RUN that the commands and `load` read."""
        self._model.save(run)

    @cached_property
    def vocabulary_(self) -> list[str]:
        """The words, in column order."""
        return self._model.summary.vocabulary.words.to_pylist()

    @property
    def history_(self) -> pd.DataFrame:
        """The ELBO, its terms and held-out perplexity at each check during training."""
        return pd.DataFrame(self._model.history)

    @property
    def _model(self) -> Fitted:
        if not hasattr(self, "fitted_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self.fitted_

    def _settings(self) -> Settings:
        given = self.settings or {}
        overrides = [f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in given.items()]
        settings = load_settings(None, overrides) if overrides else Settings()
        own: dict[str, dict[str, Any]] = {
            "data": {"min_df": self.min_df},
            "train": {"epochs": self.epochs, "seed": self.seed},
            "model": {
                "kind": self.kind,
                "topics": self.topics,
                "likelihood": self.likelihood,
                "kernel": self.kernel,
            },
        }
        for section, values in own.items():
            if twice := [name for name in values if f"{section}.{name}" in given]:
                raise InputError(f"give {section}.{twice[0]} as an argument, not in settings")
            setattr(settings, section, replace(getattr(settings, section), **values))
        if settings.cluster.uses_ray:
            raise InputError("fit trains in this process. For workers, use mist train or submit")
        settings.tracking.enabled &= any(key.startswith("tracking.") for key in given)
        return settings

    def _train(self, dataset: Dataset, settings: Settings, base: Fitted | None = None) -> Self:
        group = Group(device=local_device(settings.cluster.device))
        on_gpu = group.device.type == "cuda"
        needed = estimate_memory(dataset.summary, settings.model, settings.train, 1, on_gpu)
        require_memory(needed, group, 1)
        trainer = Trainer(dataset, settings.model, settings.train, group, base=base)
        with Tracker(settings.tracking, type(self).__name__) as tracker:
            resolved = replace(settings, model=trainer.model_settings, train=trainer.train_settings)
            tracker.begin(flatten(resolved))
            metrics = run_loop(trainer, record=tracker.record)
            tracker.record_final(trainer.step, metrics)
        self.__dict__.pop("vocabulary_", None)
        self.fitted_, self.dropped_ = trainer.fitted(), dataset.dropped.to_pandas()
        return self

    def _encode(self, documents: Any, times: Any, **context: Any) -> list[Documents]:
        source = _source(documents, times, **context)
        return [piece.documents for piece in self._model.summary.encode(source)]

    def _stack(self, parts: list[np.ndarray]) -> np.ndarray:
        if not parts:
            raise InputError("there are no documents")
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Mist(TopicModel):
    """Topics whose words, shares and correlations move in continuous time.

    >>> model = Mist(topics=20).fit(speeches.text, speeches.time)
    >>> model.topic_words(at="1917-12-04")
    """

    kind = "mist"


class KernelTopicModel(TopicModel):
    """Topics that stand still, with shares explained by a GP on metadata and links.

    >>> model = KernelTopicModel(topics=10).fit(texts, years, metadata=speeches[["president"]])
    >>> model.effects()
    """

    kind = "ktm"


def load(run: storage.Url) -> TopicModel:
    """The model in a finished RUN, on the CPU, whatever it was trained on."""
    fitted = Fitted.load(run)
    plan = fitted.network.plan
    model = (KernelTopicModel if plan.model.kind == "ktm" else Mist)(
        plan.model.topics,
        epochs=plan.train.epochs,
        seed=plan.train.seed,
        min_df=fitted.summary.settings.min_df,
        likelihood=plan.model.likelihood,
        kernel=plan.model.kernel,
    )
    model.fitted_ = fitted
    return model


def _source(
    documents: Any, times: Any, metadata: Any = None, links: Any = None, vocabulary: Any = None
) -> Any:
    if isinstance(documents, pd.DataFrame) and times is None and metadata is None and links is None:
        return documents
    return InMemory(documents, times, metadata, links, vocabulary=vocabulary)
