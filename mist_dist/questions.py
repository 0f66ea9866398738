"""What a fitted model answers in Python without being given any documents."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.exceptions import NotFittedError

from mist_dist import storage
from mist_dist.analysis import (
    events,
    overview,
    search,
    topics,
    trends,
)
from mist_dist.analysis import words as per_word
from mist_dist.analysis.groups import effects
from mist_dist.analysis.without_text import predicted_shares
from mist_dist.corpus.read.sources import InMemory
from mist_dist.storage.ownership import require_safe_output
from mist_dist.training.fitted import Fitted

if TYPE_CHECKING:
    from mist_dist.report.plots.figures import Plots


class Questions:
    fitted_: Fitted

    def word_distributions(self, at: Any = None, where: Any = None) -> np.ndarray:
        """Every word's probability in every topic.

        Args:
            at: One time; by default the corpus's median.
            where: A group of `data.wording`, as in `{"party": "Labour"}`, for its own words.

        Returns:
            An array of topics × words, in the order of `vocabulary_`.
        """
        return topics.word_distributions(self._model, at, where)

    def topic_words(
        self, at: Any = None, top: int = 10, relevance: float = 1.0, where: Any = None
    ) -> pd.DataFrame:
        """Each topic's leading words.

        Args:
            at: A time or several; by default the first, the median and the last.
            top: How many words to give.
            relevance: 1 ranks words by probability; 0.6 favours those distinctive of the topic.
            where: A group of `data.wording`, as in `{"party": "Labour"}`, for its own words.

        Returns:
            The table `topic, time, rank, word, probability`.
        """
        return topics.topic_words(self._model, at, top, relevance, where)

    def trends(
        self, at: Any = None, by: str | None = None, level: float = 0.9, per: str | None = None
    ) -> pd.DataFrame:
        """Each topic's mean share in the documents of a time.

        Args:
            at: A time or several; by default a grid over the corpus's period.
            by: "day", "week", "month", "quarter" or "year", for a row for each.
            level: The chance that a band holds the true value.
            per: A feature, each of whose values gets its own rows, under the column `value`.

        Returns:
            The table `topic, time, share, lower, upper`. With `by`, it also has each period's
            `observed` mean share and its number of `documents`.
        """
        return trends.trends(self._model, at, by, level, per)

    def events(self) -> pd.DataFrame:
        """Bursts and lasting shifts in the topics' shares, the largest first.

        Returns:
            The table `topic, start, peak, end, share, usual, words, kind, documents`.
        """
        return events.events(self._model)

    def correlations(self, at: Any = None) -> pd.DataFrame:
        """Which topics occur together in a passage.

        Args:
            at: A time or several; by default the first, the median and the last.

        Returns:
            The table `time, topic, other, correlation`.
        """
        return trends.correlations(self._model, at)

    def effects(self, level: float = 0.9) -> pd.DataFrame:
        """Each topic's share at each value of each feature, for a model with metadata.

        Args:
            level: The chance that a band holds the true value.

        Returns:
            The table `feature, value, topic, share, lower, upper`.
        """
        return effects.effects(self._model, level)

    def contrast(self, feature: str, a: Any, b: Any, level: float = 0.9) -> pd.DataFrame:
        """How two groups differ in each topic's share, with all other features held still.

        Args:
            feature: The name of a column of the metadata.
            a: One of its values.
            b: Another, whose share is subtracted.
            level: The chance that an interval holds the true difference.

        Returns:
            The table `topic, difference, lower, upper`.
        """
        return effects.contrast(self._model, feature, a, b, level)

    def effect_draws(self, feature: str, values: Sequence[Any]) -> np.ndarray:
        """The posterior draws behind `effects` and `contrast`, for any comparison of your own.

        Args:
            feature: The name of a column of the metadata.
            values: Some of its values.

        Returns:
            Mean shares, values × draws × topics. Draws at one place belong together.
        """
        return effects.effect_draws(self._model, feature, values).cpu().numpy()

    def search(self, phrase: str, top: int = 10) -> pd.DataFrame:
        """The topics that are about a phrase.

        Args:
            phrase: Any text.
            top: How many topics to give.

        Returns:
            The table `rank, topic, score, words`. Scores add up to 1 over all topics.
        """
        return search.search(self._model, phrase, top)

    def predict_shares(
        self, times: Any = None, metadata: Any = None, links: Any = None, level: float = 0.9
    ) -> pd.DataFrame:
        """The expected shares of documents whose text is unknown.

        Args:
            times: One time for all documents, or one for each.
            metadata: A DataFrame of features, with a row for each document.
            links: A table with the columns source and target, of document ids.
            level: The chance that a band holds the true value.

        Returns:
            The table `id, time, topic, share, lower, upper`.
        """
        source = InMemory(None, times, metadata, links)
        return pa.concat_tables(predicted_shares(self._model, source, level)).to_pandas()

    def nearest_words(self, word: str, top: int = 10) -> pd.DataFrame:
        """The words that are used most like a word.

        Args:
            word: A word of the vocabulary, in any letter case.
            top: How many words to give.

        Returns:
            The table `rank, word, correlation`.
        """
        return per_word.nearest_words(self._model, word, top)

    def word_correlations(self, words: Sequence[str]) -> pd.DataFrame:
        """How alike the use of each pair of some words is.

        Args:
            words: Words of the vocabulary, in any letter case.

        Returns:
            The table `word, other, correlation`.
        """
        return per_word.word_correlations(self._model, words)

    def word_trajectory(
        self,
        word: str,
        topic: int | str | None = None,
        at: Any = None,
        by: str | None = None,
        level: float = 0.9,
    ) -> pd.DataFrame:
        """A word's probability in one topic over time.

        Args:
            word: A word of the vocabulary, in any letter case.
            topic: By default the topic that has used the word most.
            at: A time or several; by default a grid over the topic's life.
            by: "day", "week", "month", "quarter" or "year", for a row for each.
            level: The chance that a band holds the true value.

        Returns:
            The table `topic, time, word, probability, lower, upper`.
        """
        return per_word.word_trajectory(self._model, word, topic, at, by, level)

    def describe(self) -> str:
        """Return the topics and how they change, as the text that `mist train` prints."""
        return overview.describe(self._model)

    @property
    def plots(self) -> Plots:
        """The report's figures, as in `model.plots.trends().show()`."""
        from mist_dist.report.plots.figures import Plots

        return Plots(self._model)

    def report(self, file: storage.Url, title: str | None = None) -> None:
        """Write the interactive page, which works offline.

        Args:
            file: The path or URL of the HTML file.
            title: The corpus's name; by default that of its file, if the RUN tells.
        """
        from mist_dist.report import render

        require_safe_output(file)
        storage.write_bytes(file, render(self._model, title=title).encode())

    @property
    def _model(self) -> Fitted:
        if not hasattr(self, "fitted_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self.fitted_
