"""The report's plots as figures in Python."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from mist_dist.analysis.words import word_ids, word_trajectory
from mist_dist.errors import InputError, require, require_choice
from mist_dist.report.plots.charts import LEVEL, Charts
from mist_dist.report.plots.rankings import Rankings
from mist_dist.report.plots.specs import figure
from mist_dist.training.fitted import Fitted

NAMING = 'labels cannot be assigned. Name topics in a new model: model.edit(name={3: "Oil"})'


class Labels(list[str]):
    def __setitem__(self, place: Any, label: Any) -> None:
        raise InputError(NAMING)


class Plots:
    """Each method returns a plotly figure without showing it. Bands are 90% credible intervals.

    >>> model.plots.trends([3, 7]).show()
    >>> model.plots.words(3, at="1917-12-04").write_html("words.html")
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._charts = fitted, Charts(fitted)

    @property
    def labels(self) -> list[str]:
        """In order of id: each topic's name, or else its three most relevant words."""
        return Labels(self._charts.labels)

    @labels.setter
    def labels(self, labels: list[str]) -> None:
        raise InputError(NAMING)

    def overview(self) -> go.Figure:
        """The 20 largest topics and the rest: stacked over time, or as bars without times."""
        return figure(
            self._charts.overview(),
            "Topics" if self._fitted.edits.names else "Topics, with model-made labels",
        )

    def trends(self, topics: int | Sequence[int] | None = None) -> go.Figure:
        """Shares over time.

        Args:
            topics: One id or several; by default the five largest topics.

        Returns:
            A line with a band for each topic, its observed shares as dots, and bars of documents.
        """
        self._require_time()
        chosen = self._charts.largest[:5]
        if topics is not None:
            chosen = [self._checked(topic) for topic in np.atleast_1d(topics).tolist()]
        chart = self._charts.shares(chosen)
        return figure(chart, "Shares over time").update_layout(showlegend=True)

    def words(self, topic: int, at: Any = None) -> go.Figure:
        """A topic's most relevant words.

        Args:
            topic: A topic's id.
            at: One time; by default the middle of the topic's life.

        Returns:
            Bars of their probabilities.
        """
        topic = self._checked(topic)
        if at is None:
            rankings, place = self._charts.rankings, int(self._charts.life(topic)[1])
        else:
            rankings, place = Rankings(self._fitted, self._time(at)), 0
        when = self._charts.captions(rankings.times)[place] if self._charts.moves else ""
        return figure(self._charts.words(topic, rankings, place), self._title(topic, when))

    def changes(self, topic: int, start: Any = None, end: Any = None) -> go.Figure:
        """The words of a topic that rose and fell most between two times.

        Args:
            topic: A topic's id.
            start: By default early in the topic's life.
            end: By default late in it.

        Returns:
            Bars of the changes in probability.
        """
        topic = self._checked(topic)
        if not self._charts.moves:
            raise InputError("this model's topics keep the same words at all times")
        rankings, places = self._charts.rankings, self._charts.change_places(topic)
        if start is not None or end is not None:
            ends = zip((start, end), rankings.times[places], strict=True)
            times = [usual if given is None else self._time(given)[0] for given, usual in ends]
            rankings, places = Rankings(self._fitted, np.array(times)), [0, 1]
        chart = self._charts.changes(topic, rankings, places)
        return figure(chart, self._title(topic, chart["period"]))

    def correlations(self, at: Any = None) -> go.Figure:
        """The correlations of the 30 largest topics.

        Args:
            at: One time; by default the corpus's median.

        Returns:
            A heat map, with related topics side by side.
        """
        times = self._fitted.quantile_times(0.5) if at is None else self._time(at)
        (chart,) = self._charts.correlations(self._charts.matrices_at(times))
        return figure(chart, f"Correlations of topics {self._charts.captions(times)[0]}".strip())

    def partners(self, topic: int) -> go.Figure:
        """A topic's correlation over time with the four that go with it most.

        Args:
            topic: A topic's id.

        Returns:
            A line for each of the four.
        """
        self._require_time()
        topic = self._checked(topic)
        return figure(self._charts.partners(topic), self._title(topic, "closest topics"))

    def trajectory(self, word: str, topic: int | None = None) -> go.Figure:
        """A word's probability in one topic over time, as `word_trajectory` gives it.

        Args:
            word: A word of the vocabulary, in any letter case.
            topic: By default the topic that has used the word most.

        Returns:
            A line with its band.
        """
        self._require_time()
        table = word_trajectory(self._fitted, word, topic, level=LEVEL)
        times = self._charts.axis.parse(table["time"])
        band = table[["probability", "lower", "upper"]].to_numpy().T
        series = self._charts.banded(self._checked(table["topic"][0]), band)
        chart = self._charts.over_time("trajectory", times, [series])
        return figure(chart, f"“{word}” within a topic")

    def usage(self, word: str) -> go.Figure:
        """A word's expected share of all text over time.

        Args:
            word: A word of the vocabulary, in any letter case.

        Returns:
            Stacked layers, one for each topic that it comes from.
        """
        self._require_time()
        return figure(self._charts.usage(word_ids(self._fitted, [word])[0]), f"Use of “{word}”")

    def training(self, metric: str | None = None) -> go.Figure:
        """How training went.

        Args:
            metric: "perplexity", the default, or "elbo".

        Returns:
            A line by epoch.
        """
        charts = self._charts.training()
        metric = metric or next(iter(charts))
        require_choice("metric", metric, *charts)
        return figure(charts[metric], "Training")

    def effects(self, topic: int, feature: str | None = None) -> go.Figure:
        """A topic's share at each value of a feature.

        Args:
            topic: A topic's id.
            feature: Its name; by default the first.

        Returns:
            A point with its band for each value.
        """
        topic, features = self._checked(topic), list(self._charts.effect_bands)
        feature = feature or features[0]
        require_choice("feature", feature, *features)
        return figure(self._charts.effects(topic, feature), self._title(topic, f"by {feature}"))

    def _checked(self, topic: int) -> int:
        return self._fitted.shown.place(topic)

    def _time(self, at: Any) -> np.ndarray:
        times = self._fitted.times(at)
        require(len(times) == 1, "at", "one time", at)
        return times

    def _require_time(self) -> None:
        if not self._charts.timed:
            raise InputError("this plot needs a corpus with more than one time")

    def _title(self, topic: int, detail: str) -> str:
        return f"Topic {self._charts.topic(topic)['name']}" + (f" ({detail})" if detail else "")
