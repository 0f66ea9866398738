"""The Python interface, after scikit-learn's conventions."""

import math
import os
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from mist_dist import storage
from mist_dist.analysis import documents as per_document
from mist_dist.analysis import (
    evaluation,
    examples,
)
from mist_dist.config import flatten
from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.encoding import Encoded, encode
from mist_dist.corpus.read.sources import InMemory
from mist_dist.corpus.read.vectors import vector_column
from mist_dist.errors import InputError, require_choice
from mist_dist.estimator import Estimator, arguments_of, without_labels
from mist_dist.parallel.group import Group
from mist_dist.questions import Questions
from mist_dist.service.resources import local_device, on_cores
from mist_dist.service.tracking.tracker import Tracker
from mist_dist.service.trainers import build_trainer
from mist_dist.settings import Settings
from mist_dist.settings.data import DataSettings
from mist_dist.training.fitted import Fitted
from mist_dist.training.loop import run_loop
from mist_dist.training.update.planning import inherit

VECTORS = "vectors"  # the column that `vectors=` stands for


class TopicModel(Questions, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """What `Mist` and `KernelTopicModel` share.

    `documents` are strings, token lists, a sparse count matrix, or a DataFrame with the columns
    that `data.text` and `data.time` name. `times` are numbers or dates. `metadata` is a DataFrame
    with a row for each document, and `links` a table with the columns source and target.

    Args:
        topics, likelihood, kernel, epochs, seed, min_df: The settings of those names.
        settings: Any other setting under its key, such as `{"data.phrases": 2}`. Naming one of
            `tracking.*` turns on MLflow.
    """

    def fit(
        self,
        documents: Any,
        times: Any = None,
        *,
        metadata: Any = None,
        links: Any = None,
        vocabulary: Sequence[str] | None = None,
        vectors: Any = None,
    ) -> Self:
        """Train in this process.

        Args:
            documents: Strings, token lists, a sparse count matrix, or a DataFrame of the corpus.
            times: A date or number for each document, unless the DataFrame has them.
            metadata: A DataFrame of features, with a row for each document.
            links: A table with the columns source and target, of document ids.
            vocabulary: The words of a count matrix's columns.
            vectors: An array of documents × numbers, as from a sentence encoder.

        Returns:
            This model. `dropped_` lists the rows that were left out, and why.
        """
        settings = self._settings()
        timed = self.kind != "ktm"
        times = without_labels(documents, times, settings.data.time, timed)
        settings.data.vectors = _vector_column(settings.data, {"vectors": vectors})
        source = _source(documents, times, settings.data, metadata, links, vocabulary, vectors)
        with on_cores(settings.cluster.threads):
            dataset = prepare(source, settings.data, seed=self.seed, needs_time=timed)
            return self._train(dataset, settings)

    def update(
        self, documents: Any, times: Any = None, *, epochs: float | None = None, **context: Any
    ) -> Self:
        """Learn from later documents too. This model stays as it is.

        Args:
            documents: Strings, token lists, a sparse count matrix, or a DataFrame of the corpus.
            times: A date or number for each document, unless the DataFrame has them.
            epochs: Passes over the new documents; by default 2 to 12, by their number.
            context: `metadata`, `links`, `vocabulary` and `vectors`, as in `fit`.

        Returns:
            A new model. Old topics keep their ids, and any for new subjects follow them.
        """
        base, updated = self._model, clone(self).set_params(epochs=epochs)
        settings = inherit(replace(updated._settings(), model=base.network.plan.model), base)
        if settings.data.links == base.summary.settings.links:  # the model has those already
            settings.data.links = None
        settings.data.vectors = _vector_column(settings.data, context)
        source, timed = self._new_source(documents, times, **context), base.summary.needs_time
        with on_cores(settings.cluster.threads):
            dataset = prepare(
                source, settings.data, seed=self.seed, needs_time=timed, base=base.summary
            )
            updated._train(dataset, settings, base)
        return updated.set_params(topics=updated._model.trained.topics)

    def transform(self, documents: Any, times: Any = None, **context: Any) -> np.ndarray:
        """Infer how much of each document is about each topic.

        Args:
            documents: Strings, token lists, a sparse count matrix, or a DataFrame of the corpus.
            times: A date or number for each document, unless the DataFrame has them.
            context: `metadata`, `links`, `vocabulary` and `vectors`, as in `fit`.

        Returns:
            An array of documents × topics, whose rows sum to 1.
        """
        pieces = self._encode(documents, times, **context)
        with on_cores():
            shares = self._stack(
                [per_document.document_shares(self._model, *p.passages()) for p in pieces]
            )
        return self._contained(shares, documents)

    def fit_transform(self, documents: Any, times: Any = None, **context: Any) -> np.ndarray:
        """`fit`, and then `transform` on the same documents.

        Args:
            documents: Strings, token lists, a sparse count matrix, or a DataFrame of the corpus.
            times: A date or number for each document, unless the DataFrame has them.
            context: `metadata`, `links`, `vocabulary` and `vectors`, as in `fit`.

        Returns:
            An array of documents × topics, whose rows sum to 1.
        """
        if iter(documents) is documents:  # a generator can be read only once
            documents = list(documents)
        return self.fit(documents, times, **context).transform(documents, times, **context)

    def predict_words(self, documents: Any, times: Any = None, **context: Any) -> np.ndarray:
        """Predict one more word of each document.

        Args:
            documents: Strings, token lists, a sparse count matrix, or a DataFrame of the corpus.
            times: A date or number for each document, unless the DataFrame has them.
            context: `metadata`, `links`, `vocabulary` and `vectors`, as in `fit`.

        Returns:
            Probabilities, documents × words, in the order of `vocabulary_`.
        """
        pieces = self._encode(documents, times, **context)
        return self._stack([per_document.next_words(self._model, p.documents) for p in pieces])

    def evaluate(self, documents: Any, times: Any = None, **context: Any) -> dict[str, float]:
        """Judge the model on documents, best ones that it has not seen.

        Args:
            documents: Strings, token lists, a sparse count matrix, or a DataFrame of the corpus.
            times: A date or number for each document, unless the DataFrame has them.
            context: `metadata`, `links`, `vocabulary` and `vectors`, as in `fit`.

        Returns:
            `perplexity`, `npmi` and `diversity`, and the `documents` and `scored_tokens` used.
        """
        pieces = self._encode(documents, times, **context)
        return evaluation.evaluate(self._model, [piece.documents for piece in pieces])

    def score(self, documents: Any, times: Any = None, **context: Any) -> float:
        """Judge the model by one number, as scikit-learn's searches do.

        Args:
            documents: Strings, token lists, a sparse count matrix, or a DataFrame of the corpus.
            times: A date or number for each document, unless the DataFrame has them.
            context: `metadata`, `links`, `vocabulary` and `vectors`, as in `fit`.

        Returns:
            The mean log chance of a word, given half of its passage. Higher is better.
        """
        return -math.log(self.evaluate(documents, times, **context)["perplexity"])

    def documents(
        self,
        documents: Any,
        topic: int | str,
        at: Any = None,
        top: int = 10,
        *,
        times: Any = None,
        **context: Any,
    ) -> pd.DataFrame:
        """The documents that show a topic best.

        Args:
            documents: A DataFrame of the corpus, its path or URL, or what `transform` takes.
            topic: A topic's id or name.
            at: A time. Documents then count less the further they are from it.
            top: How many to give.
            times: A date or number for each document, unless the corpus has them.
            context: `metadata`, `links`, `vocabulary` and `vectors`, as in `fit`.

        Returns:
            The table `rank, id, time, topic, share, passage`, with each one's best passage.
        """
        stored, settings = isinstance(documents, str | os.PathLike), self._model.summary.settings
        source = documents if stored else self._new_source(documents, times, **context)
        vectors = _vector_column(settings, context)
        return examples.best_documents(self._model, source, topic, at, top, vectors=vectors)

    def edit(
        self,
        name: Mapping[int, str] | None = None,
        merge: Sequence[Any] = (),
        drop: Sequence[int] | int = (),
    ) -> Self:
        """Name, merge and drop topics. This model stays as it is, and so do the ids.

        Args:
            name: Names by topic id, as in `{3: "Oil"}`.
            merge: Lists of topics, as in `[[4, 9]]`. Each becomes one, under its first id.
            drop: Topics to leave out. The others' shares then add up to 1 again.

        Returns:
            A new model.
        """
        merges = [merge] if len(merge) and np.ndim(merge[0]) == 0 else merge
        edits = self._model.shown.edited(name or {}, merges, np.atleast_1d(drop).tolist())
        edited = copy(self)
        edited.fitted_ = replace(self._model, edits=edits)
        return edited

    def save(self, run: storage.Url) -> None:
        """Write a RUN that the commands and `load` read.

        Args:
            run: The path or URL of a new or empty folder.
        """
        self._model.save(run)

    @cached_property
    def vocabulary_(self) -> list[str]:
        """The words, in column order."""
        return self._model.summary.vocabulary.words.to_pylist()

    @property
    def dropped_(self) -> pd.DataFrame:
        """The `id` of each row that was left out of training, and the `reason`."""
        for summary in self._model.summaries():
            if "dropped" in summary.readers:
                return summary.table("dropped").to_pandas()
        raise AttributeError("a model of format 1 lists its dropped rows only in its dataset")

    @property
    def boilerplate_(self) -> pd.DataFrame:
        """The `words` and `rows` of each sentence set aside. A saved model alone has none."""
        listed = (summary.listed_boilerplate() for summary in self._model.summaries())
        return max(listed, key=len).to_pandas()

    @property
    def history_(self) -> pd.DataFrame:
        """The ELBO, its terms and held-out perplexity at each check during training."""
        return pd.DataFrame(self._model.history)

    def _train(self, dataset: Dataset, settings: Settings, base: Fitted | None = None) -> Self:
        group = Group(device=local_device(settings.cluster.device))
        trainer, resolved = build_trainer(dataset, settings, group, base=base)
        with Tracker(settings.tracking, type(self).__name__) as tracker:
            tracker.begin(flatten(resolved))
            metrics = run_loop(trainer, record=tracker.record)
            tracker.record_final(trainer.step, metrics)
        self.__dict__.pop("vocabulary_", None)
        self.fitted_ = trainer.fitted()
        return self

    def _topic_ids(self) -> list[int]:
        return self._model.shown.ids.tolist()

    def _new_source(self, documents: Any, times: Any, **context: Any) -> Any:
        summary = self._model.summary
        times = without_labels(documents, times, summary.settings.time, summary.needs_time)
        return _source(documents, times, summary.settings, **context)

    def _encode(self, documents: Any, times: Any, **context: Any) -> list[Encoded]:
        summary, source = self._model.summary, self._new_source(documents, times, **context)
        return list(encode(summary, source, vectors=_vector_column(summary.settings, context)))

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


def load(run: storage.Url, device: str = "cpu") -> TopicModel:
    """Open a finished RUN, whatever it was trained on.

    Args:
        run: Its path or URL.
        device: "cpu", "cuda", or "auto" for a GPU if there is one.

    Returns:
        A fitted `Mist` or `KernelTopicModel`.
    """
    require_choice("device", device, "auto", "cpu", "cuda")
    fitted = Fitted.load(run, local_device(device))
    kind = KernelTopicModel if fitted.network.plan.model.kind == "ktm" else Mist
    model = kind(**arguments_of(fitted))
    model.fitted_ = fitted
    return model


def _vector_column(settings: DataSettings, context: dict[str, Any]) -> str | None:
    return settings.vectors or (None if context.get("vectors") is None else VECTORS)


def _source(
    documents: Any,
    times: Any,
    settings: DataSettings,
    metadata: Any = None,
    links: Any = None,
    vocabulary: Any = None,
    vectors: Any = None,
) -> Any:
    if isinstance(documents, pd.DataFrame) and metadata is None and links is None:
        rows = None if vectors is None else vector_column(vectors).to_numpy(False)
        given = {"times": (settings.time, times), "vectors": (settings.vectors or VECTORS, rows)}
        for name, (column, values) in given.items():
            if values is None:
                continue
            if not hasattr(values, "__len__") or len(values) != len(documents):
                raise InputError(
                    f"{name} must have one value for each of the {len(documents):,} rows"
                )
            documents = documents.assign(**{column: list(values)})
        return documents
    return InMemory(documents, times, metadata, links, vocabulary=vocabulary, vectors=vectors)
