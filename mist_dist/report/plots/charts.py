"""What every figure shows: the values for the blanks in `specs`."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from mist_dist.analysis.groups.effects import effects
from mist_dist.analysis.groups.values import members
from mist_dist.analysis.lives import Lives
from mist_dist.analysis.trends import calendar_periods, correlations, shares_over_time, trend_grid
from mist_dist.model.prevalence.inputs import KernelInput
from mist_dist.report.plots.rankings import Rankings
from mist_dist.report.plots.specs import BLUE, GREY, RED, WEAK, Chart, colours
from mist_dist.training.fitted import Fitted

LEVEL = 0.9  # of all bands
OVERVIEW_TOPICS, MATRIX_TOPICS = 20, 30  # the largest, where all would be unreadable
TOP_WORDS, CHANGED_WORDS, PARTNERS, WORD_TOPICS = 14, 7, 4, 3
LABEL_CHARACTERS = 44
MOST_POINTS = 20_000  # of all topics' trends together, and as many observed shares
GAP_MARGIN = 0.01  # of the stretches' length, left on each side of a long gap that an axis skips
PERIODS_A_YEAR = {"day": 365.25, "week": 52.2, "month": 12, "quarter": 4, "year": 1}
MOMENT_LOGITS, MOMENT_CELLS = 200_000_000, 12_000  # times × topics × words, and without words
VOLUME_HEIGHT = 0.2  # of a plot, taken by the tallest bar of documents
MOST_OBSERVED = 300  # periods, beyond which one topic's dots run together
OTHER_TOPICS: Chart = {"topic": None, "name": "other topics", "colour": GREY}
CURVES = {
    "perplexity": "Held-out perplexity",
    "training_perplexity": "Perplexity on training text",
    "elbo": "ELBO per word",
}


def rounded(values: Any) -> list[Any]:
    """To four significant digits, which keeps JSON short."""
    values = np.asarray(values, np.float64)
    scale = 10 ** (3 - np.floor(np.log10(np.abs(values).clip(min=1e-15))))
    return (np.rint(values * scale) / scale).tolist()


def clipped(text: str, length: int = LABEL_CHARACTERS) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


class Charts:
    """Grids get coarser as the model grows, which bounds the work and the report's size.

    A `topic` is a place among the shown ones. Only what is displayed holds its id.
    """

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.axis, self.topics = fitted, fitted.summary.axis, fitted.topics
        self.lives, self._points = Lives(fitted), MOST_POINTS // self.topics
        self.times = trend_grid(fitted, np.clip(self._points, 20, 100))
        self.timed = len(self.times) > 1
        self.moves = self.timed and fitted.moves
        self.ids: list[int] = fitted.shown.ids.tolist()
        self.correlated = fitted.network.wishart is not None

    @cached_property
    def bands(self) -> np.ndarray:
        """Shares, and their lower and upper ends: (3, topics, times)."""
        return shares_over_time(self.fitted, self.times, LEVEL).mT.cpu().numpy()

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.lives.sizes

    @cached_property
    def largest(self) -> list[int]:
        return np.argsort(-self.sizes, kind="stable").tolist()

    @cached_property
    def rankings(self) -> Rankings:
        words = max(len(self.fitted.summary.vocabulary), 200_000)
        points = np.clip(2_000_000_000 // (self.topics * words), 10, 50) if self.timed else 1
        grid, (early, middle, late) = self._grid(points), self.lives.when(0.1, 0.5, 0.9)
        # A topic that lives between two of those times has no words of its own at either.
        brief = np.searchsorted(grid, late) - np.searchsorted(grid, early) < 2
        return Rankings(
            self.fitted, self.fitted.rounded(np.append(grid, middle[brief][: points // 2]))
        )

    @cached_property
    def moments(self) -> Rankings:
        """The rankings at many more times, and at those of the largest events."""
        words = max(len(self.fitted.summary.vocabulary), MOMENT_LOGITS // MOMENT_CELLS)
        points = MOMENT_LOGITS // (self.topics * words)
        if not self.moves or points < 2 * len(self.rankings.times):
            return self.rankings
        times = np.concatenate([self.rankings.times, self.fine_times(points)])
        return Rankings(self.fitted, self.fitted.rounded(times), TOP_WORDS)

    def fine_times(self, most: int) -> np.ndarray:
        """The trend's own periods, or some of them beside the grid that shows the events."""
        if self.fitted.trend is None:
            return self.fitted.rounded(self._grid(most))
        periods = self.fitted.trend.first
        if len(periods) > most:
            periods = np.append(
                periods[:: math.ceil(2 * len(periods) / most)], trend_grid(self.fitted, most // 8)
            )
        return self.fitted.rounded(periods)

    def middle(self, topic: int) -> int:
        """The place among the moments of the middle of a topic's life."""
        place = self.life(topic)[1]
        gaps = self.moments.times - self.rankings.times[place]
        return int(abs(gaps).argmin())

    @cached_property
    def shares_at_rankings(self) -> np.ndarray:
        """(topics, the rankings' times)."""
        return shares_over_time(self.fitted, self.rankings.times)[0].T.cpu().numpy()

    @cached_property
    def written(self) -> np.ndarray:
        """How much of the corpus is of each topic at each of the rankings' times."""
        return self.lives.nearest(self.rankings.times)[1].T

    @cached_property
    def keywords(self) -> list[list[str]]:
        return [self.rankings.lasting_words(k, row, 8) for k, row in enumerate(self.written)]

    @cached_property
    def labels(self) -> list[str]:
        """The user's names, or else three words."""
        pairs, names = zip(self.ids, self.keywords, strict=True), self.fitted.edits.names
        return [clipped(names.get(topic) or ", ".join(words[:3])) for topic, words in pairs]

    def life(self, topic: int) -> np.ndarray:
        """Places on the rankings' grid by which 10%, 50% and 90% of a topic had been written."""
        total = self.written[topic].cumsum()
        return np.searchsorted(total, total[-1] * np.array([0.1, 0.5, 0.9]))

    def topic(self, topic: int) -> Chart:
        """What marks a series as this topic's."""
        name = f"{self.ids[topic]} · {self.labels[topic]}"
        return {"topic": self.ids[topic], "name": name} | colours(self.largest.index(topic))

    def captions(self, times: np.ndarray) -> list[str]:
        """Times for reading, in a form that `--at` takes."""
        shown = self.positions(times)
        if self.axis.is_calendar:
            return [re.sub(r"( 00:00)?:00$", "", time[:19].replace("T", " ")) for time in shown]
        if self.axis.kind == "number" and self.timed:  # to a thousandth of the span
            shown = np.round(shown, 3 - int(np.floor(np.log10(np.ptp(self.times))))).tolist()
        return ["" if time is None else str(time) for time in shown]

    def positions(self, times: np.ndarray) -> list[Any]:
        """Times for an axis. Plotly knows no zones, so timestamps are by their own clock."""
        shown = self.axis.show(times)
        if not self.axis.is_calendar:
            return shown.tolist()
        return [str(t.replace(tzinfo=None) if self.axis.zone else t)[:23] for t in shown]

    def over_time(self, kind: str, times: np.ndarray, series: list[Chart]) -> Chart:
        axis: Chart = {"type": "date" if self.axis.is_calendar else "linear", "showgrid": False}
        if self.axis.kind == "integer":
            axis |= {"tickformat": "d"} | ({"dtick": 1} if np.ptp(times) < 10 else {})
        if self.axis.is_calendar and len(gaps := self.fitted.stretches.ends[1:-1]):
            margin = GAP_MARGIN * np.diff(self.fitted.stretches.pairs).sum()
            bounds = (
                self.positions(gap + np.array([margin, -margin]))
                for gap in np.reshape(gaps, (-1, 2))
            )
            axis["rangebreaks"] = [{"bounds": each} for each in bounds]
        chart = {"kind": kind, "times": self.positions(times), "time_axis": axis, "series": series}
        return chart | self._share_title

    def overview(self) -> Chart:
        shown, shares = self.largest[:OVERVIEW_TOPICS], self.bands[0]
        rest = self.largest[OVERVIEW_TOPICS:]
        if not self.timed:
            rows = [*map(self.topic, shown), *[OTHER_TOPICS] * bool(rest)]
            series = {f"{key}s": [row[key] for row in rows] for key in ("name", "topic")}
            sizes = [*self.sizes[shown], self.sizes[rest].sum()][: len(rows)]
            series |= {"colour": [row["colour"] for row in rows], "values": rounded(sizes)}
            return _bars("sizes", series) | self._share_title
        shown.sort(key=lambda topic: -np.average(self.times, weights=shares[topic]))
        layers = [self.topic(topic) | {"values": rounded(shares[topic])} for topic in shown]
        layers += [OTHER_TOPICS | {"values": rounded(shares[rest].sum(0))}] * bool(rest)
        return self.over_time("layers", self.times, layers)

    def shares(self, topics: Sequence[int]) -> Chart:
        series = [self.banded(topic, self.bands[:, topic]) for topic in topics]
        dots = [self.observed(topic) for topic in topics]
        middles, documents, _ = self.counted
        chart = self.over_time(
            "shares", self.times, [*series, *dots, {"documents": documents.tolist()}]
        )
        return chart | {
            "periods": self.positions(middles),
            "volume_range": [0, documents.max() / VOLUME_HEIGHT],
        }

    @cached_property
    def period(self) -> str | None:
        """The finest of the calendar's periods that can be read, if one suits the times."""
        most, span = (
            np.clip(self._points, 20, MOST_OBSERVED),
            np.diff(self.fitted.stretches.pairs).sum(),
        )
        names = list(PERIODS_A_YEAR if self.axis.is_calendar else ["year"]) * self.axis.in_years
        return next((by for by in names if 4 <= span * PERIODS_A_YEAR[by] <= most), None)

    @cached_property
    def counted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The middles, documents and observed shares of the finest periods that can be read."""
        edges = self._grid(min(self._points, 100))
        starts, stops = (
            edges,
            np.append(edges[1:], np.nextafter(self.fitted.stretches.ends[-1], np.inf)),
        )
        if self.period:
            starts, stops = calendar_periods(self.fitted, self.period)
        census = self.fitted.census
        documents, observed = census.between(starts, stops)
        seen = np.isfinite(observed[:, 0])
        elapsed = np.nan_to_num(census.first - starts[0], posinf=0) * census.documents
        middles = starts[0] + census.total(elapsed, starts, stops)[seen] / documents[seen]
        return middles, documents[seen], observed[seen]

    def observed(self, topic: int) -> Chart:
        return self.topic(topic) | {"observed": rounded(self.counted[2][:, topic])}

    def banded(self, topic: int, band: np.ndarray) -> Chart:
        values, lower, upper = rounded(band)
        return self.topic(topic) | {"values": values, "lower": lower, "upper": upper}

    def words(self, topic: int, rankings: Rankings, place: int) -> Chart:
        names = rankings.spelt(rankings.ids[place, topic, :TOP_WORDS])
        values = rounded(rankings.probabilities[place, topic, :TOP_WORDS])
        return _bars("words", self.topic(topic) | {"names": names, "values": values})

    def change_places(self, topic: int) -> list[int]:
        """Early and late in a topic's life, and never the same time."""
        early, _, late = self.life(topic).tolist()
        if early == late:
            early, late = max(early - 1, 0), min(late + 1, len(self.rankings.times) - 1)
        return [early, late]

    def changes(self, topic: int, rankings: Rankings, places: list[int]) -> Chart:
        ids, chances = rankings.candidates(topic)
        leading = np.isin(ids, rankings.ids[places, topic])
        ids, change = ids[leading], np.diff(chances[places][:, leading], axis=0)[0]
        order = np.argsort(-change, kind="stable")
        groups = {
            ("Rising", BLUE): order[change[order] > 0][:CHANGED_WORDS],
            ("Falling", RED): order[change[order] < 0][-CHANGED_WORDS:],
        }
        series = [
            {"name": name, "colour": shade, "names": rankings.spelt(ids[chosen])}
            | {"values": rounded(change[chosen])}
            for (name, shade), chosen in groups.items()
        ]
        period = " to ".join(self.captions(rankings.times[places]))
        return _bars("changes", *series) | {"period": period}

    @cached_property
    def correlation_times(self) -> np.ndarray:
        return self._grid(np.clip(500_000 // self.topics**2, 4, 20))

    @cached_property
    def matrices(self) -> np.ndarray:
        return self.matrices_at(self.correlation_times)

    def matrices_at(self, times: np.ndarray) -> np.ndarray:
        """(times, topics, topics)."""
        table = correlations(
            self.fitted, None if self.axis.kind == "none" else self.axis.show(times)
        )
        return table["correlation"].to_numpy(np.float64).reshape(-1, self.topics, self.topics)

    def correlations(self, matrices: np.ndarray) -> list[Chart]:
        """A chart for each matrix, all on one scale, with related topics side by side."""
        shown = np.array(self.largest[:MATRIX_TOPICS])
        distances = 1 - self.matrices.mean(0)[np.ix_(shown, shown)][np.triu_indices(len(shown), 1)]
        tree = hierarchy.linkage(distances.clip(min=0), "average", optimal_ordering=True)
        shown = shown[hierarchy.leaves_list(tree)]
        cells, own = matrices[:, shown][:, :, shown].round(2), np.eye(len(shown), dtype=bool)
        reach = max(WEAK, float(np.abs(cells[:, ~own]).max()))
        names = [self.topic(topic)["name"] for topic in shown.tolist()]
        ticks = [str(self.ids[topic]) for topic in shown]
        axes = {"names": names, "ticks": ticks, "lowest": -reach, "highest": reach}
        return [
            {"kind": "correlations", "series": [{"values": values}]} | axes
            for values in np.where(own, np.array(None), cells).tolist()
        ]

    def partners(self, topic: int) -> Chart:
        """The topics that go with one most, while it lives."""
        times, curves = self.correlation_times, self.matrices[:, topic].T
        weights = np.interp(times, self.times, self.bands[0, topic]) * self.fitted.volume(times)
        order = np.argsort(-(curves @ weights), kind="stable")
        closest = order[order != topic][:PARTNERS].tolist()
        series = [self.topic(k) | {"values": curves[k].round(3).tolist()} for k in closest]
        return self.over_time("partners", times, series)

    def word_paths(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For ascending word ids: the topics that hold most of each, (words, topics), and its
        chances in those and then in all text, (words, topics + 1, the rankings' times)."""
        chances = self.rankings.chances(ids)
        held = np.einsum("tkw,kt->wk", chances, self.written.astype(np.float32))
        topics = np.argsort(-held, axis=1, kind="stable")[:, :WORD_TOPICS]
        overall = np.einsum("tkw,kt->wt", chances, self.shares_at_rankings.astype(np.float32))
        within = chances[:, topics, np.arange(len(ids))[:, None]].transpose(1, 2, 0)
        return topics, np.concatenate([within, overall[:, None]], axis=1)

    def usage(self, word: int) -> Chart:
        (topics,), (paths,) = self.word_paths(np.array([word]))
        parts = paths[:-1] * self.shares_at_rankings[topics]
        layers = [
            self.topic(topic) | {"values": rounded(part)}
            for topic, part in zip(topics.tolist(), parts, strict=True)
        ]
        rest = OTHER_TOPICS | {"values": rounded((paths[-1] - parts.sum(0)).clip(min=0))}
        return self.over_time("usage", self.rankings.times, [*layers, rest])

    def training(self) -> dict[str, Chart]:
        history, charts = pd.DataFrame(self.fitted.history), {}
        for metric in (name for name in CURVES if name in history):
            epochs, values = history[["epoch", metric]].dropna().to_numpy().T.tolist()
            line = {"name": CURVES[metric], "topic": None, "colour": BLUE, "values": values}
            chart = {"kind": "training", "metric": CURVES[metric], "times": epochs}
            charts[metric] = chart | {"series": [line]}
        return charts

    @cached_property
    def effect_bands(self) -> dict[str, tuple[list[str], np.ndarray]]:
        """Each feature's values, and their shares with both ends, (3, values, topics)."""
        return {
            str(feature): (
                rows["value"][:: self.topics].tolist(),
                rows[["share", "lower", "upper"]].to_numpy().T.reshape(3, -1, self.topics),
            )
            for feature, rows in effects(self.fitted, LEVEL).groupby("feature", sort=False)
        }

    def effects(self, topic: int, feature: str, most: int = 24) -> Chart:
        """Every topic has the same rows and scale. Of many categories, the commonest."""
        values, bands = self.effect_bands[feature]
        rows = self._commonest_first[feature][:most] if len(values) > most else range(len(values))
        bands = bands[:, sorted(rows)]
        share, lower, upper = bands[..., topic]
        series = {"names": [clipped(values[row], 80) for row in sorted(rows)]}
        ranges = {"values": share, "below": share - lower, "above": upper - share}
        series |= {name: rounded(each.clip(min=0)) for name, each in ranges.items()}
        facts = {
            "omitted": len(values) - len(rows),
            "share_range": [0, *rounded([1.05 * bands.max()])],
        }
        return _bars("effects", self.topic(topic) | series) | facts | {"feature": feature}

    @cached_property
    def _commonest_first(self) -> dict[str, list[int]]:
        """Places among each feature's values. Those of numbers and times are spread evenly."""
        orders = {}
        for feature, (values, _) in self.effect_bands.items():
            kind, sizes = self.fitted.summary.feature_types.get(feature), {}
            if kind and kind.kind in ("category", "list"):
                sizes = members(self.fitted, KernelInput(feature, kind.kind))
            ranks = [
                (-len(sizes.get(value, ())), row * 0.618 % 1) for row, value in enumerate(values)
            ]
            orders[feature] = sorted(range(len(values)), key=ranks.__getitem__)
        return orders

    @property
    def _share_title(self) -> Chart:
        return {"share_title": f"Share of the {self.lives.unit}"}

    def _grid(self, points: int) -> np.ndarray:
        return self.fitted.time_grid(points=points)


def _bars(kind: str, *series: Chart) -> Chart:
    return {"kind": kind, "name": "", "series": list(series)}
