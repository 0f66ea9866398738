"""The settings a run really uses: the user's, with the rest chosen from the corpus."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

from mist_dist.corpus.summary import CorpusSummary
from mist_dist.model.prevalence.planning import plan_metadata
from mist_dist.model.timeline import Timeline, spread_points
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.storage.formats import require_format

FORMAT = 1
Value = TypeVar("Value")


@dataclass(frozen=True)
class Plan:
    """All that is needed to build a model of the right shape. Stored with its weights."""

    model: ModelSettings
    train: TrainSettings
    timeline: Timeline
    metadata: dict[str, Any] | None = None  # how columns and links become kernel inputs

    @property
    def latent_size(self) -> int:
        return _given(self.model.latent_size)

    @property
    def batch_tokens(self) -> int:
        return _given(self.train.batch_tokens)

    @property
    def micro_batches(self) -> int:
        return _given(self.train.micro_batches)

    @property
    def drawn_words(self) -> int:
        return _given(self.train.drawn_words)

    @property
    def temperature(self) -> float:
        return _given(self.train.temperature)

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Plan":
        require_format("the model", stored["format"], FORMAT)
        model, train = ModelSettings(**stored["model"]), TrainSettings(**stored["train"])
        return Plan(model, train, Timeline(**stored["timeline"]), stored["metadata"])


def make_plan(
    summary: CorpusSummary,
    model: ModelSettings,
    train: TrainSettings,
    workers: int,
    on_gpu: bool = False,
) -> Plan:
    product, micro_batches = model.likelihood == "product", train.micro_batches or workers
    calm = min(1, 60 / model.topics) ** 0.5  # many topics have few tokens each in a step
    train = replace(
        train,
        micro_batches=micro_batches,
        batch_tokens=train.batch_tokens or _batch_tokens(summary, model, micro_batches, on_gpu),
        drawn_words=train.drawn_words or (1024 if product else 512),
        rate=train.rate or round(calm * (0.03 if product else 0.07), 3),
        word_rate=train.word_rate or round(calm * (0.1 if product else 0.2), 3),
        temperature=train.temperature or _temperature(summary, model),
    )
    grid = model.time_grid or _time_grid(summary, model, train)
    quantiles, distinct = summary.time_quantiles, summary.distinct_times
    counts = grid, model.topic_knots or grid, model.prevalence_knots, model.correlation_knots
    points = [spread_points(quantiles, distinct, count) for count in counts]
    timeline = Timeline(float(quantiles[0]), float(quantiles[-1] - quantiles[0]) or 1.0, *points)
    model = replace(model, time_grid=grid, latent_size=_latent_size(model, timeline))
    return Plan(model, train, timeline, plan_metadata(summary, model))


def _time_grid(summary: CorpusSummary, model: ModelSettings, train: TrainSettings) -> int:
    """A step's cost grows with grid × topics, and a short run cannot resolve a fine grid."""
    if model.kind == "ktm":
        return 1
    steps = (train.epochs or math.inf) * summary.tokens / _given(train.batch_tokens)
    return int(max(4, min(24, max(8, steps / 10), 1000 / model.topics)))


def _temperature(summary: CorpusSummary, model: ModelSettings) -> float:
    """With little text for each topic, the full entropy would merge topics and leave some dead."""
    most = 0.3 if model.kind == "ktm" else 0.75  # still topics have less room to overfit
    return round(max(0.2, min(most, 0.75 * (summary.tokens / model.topics / 30_000) ** 0.5)), 2)


def _latent_size(model: ModelSettings, timeline: Timeline) -> int:
    if not model.word_sharing:
        knots = len(timeline.topic_knots) if len(timeline.grid) > 1 else 0
        return (model.topics + 1) * (knots + 1)
    if model.latent_size:
        return model.latent_size
    if model.word_kernel != "linear":
        return 10
    # One dimension for each topic, and some for time. Rows come to a multiple of 8 floats.
    spare = 26 if model.likelihood == "product" else 6
    # With many topics, more dimensions only add noise.
    return min((model.topics + spare + 9) // 8 * 8, 96) - 2


def _batch_tokens(
    summary: CorpusSummary, model: ModelSettings, micro_batches: int, on_gpu: bool
) -> int:
    """At least 25 steps an epoch. The product normalises each passage, so it takes fewer."""
    usual = min(max(50_000, 400 * model.topics), 100_000)
    most_tokens = max(usual, min(summary.tokens // 200, 1_000_000)) if on_gpu else usual
    tokens = min(max(summary.tokens // (25 * micro_batches), 1000), most_tokens)
    most_passages = 4096 if on_gpu else 512
    limit = max(1, most_passages * summary.tokens // summary.passages)
    return min(tokens, limit) if model.likelihood == "product" else tokens


def _given(value: Value | None) -> Value:
    assert value is not None, "make_plan resolves every setting"
    return value
