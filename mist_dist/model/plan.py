"""The settings a run really uses: the user's, with the rest chosen from the corpus."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from mist_dist.corpus.stretches import Stretches
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.errors import require
from mist_dist.model.keywords import keyword_ids
from mist_dist.model.prevalence.planning import plan_metadata
from mist_dist.model.timeline import Timeline, spread_points, without_strays
from mist_dist.parallel.table import Row
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.storage.formats import require_format

FORMAT = 2

# The dense rate, the word rate and the drawn words. The product's gradients are noisier.
MIXTURE_STEP, PRODUCT_STEP = (0.07, 0.2, 512), (0.03, 0.1, 1024)
GLIMPSE_STEPS = 200  # see `_is_glimpse`
FEWEST_STARTS, MOST_STARTS, STEPS_PER_START = 4, 32, 10  # see `_starts`
MOST_VOTES = 1300  # starts × topics
CLUSTERED_STEPS, CLUSTERED_PASSAGES = 100, 5  # the fewest steps, and passages for each topic
CLUSTERED_WORDS = 45  # in a mean passage. On longer ones, k-means is as stable and fits better
FOCUS, GUIDED_CELLS = 0.3, 1_000_000  # words × topics
STRIDES = {2: 100, 4: 400, 8: 1600}  # and the micro-batches that each worker must have in a run
USUAL_EPOCHS = 3
PATIENCE = 4  # unless the kernels or an encoder are much of what there is to learn
THREADED_TOKENS = 5000  # in a micro-batch. With fewer, the interpreter's lock is most of a step
CALM_TOPICS = 60  # with more, each has few tokens in a step, and the rates are lowered
FEWEST_TIMES, USUAL_FEWEST_TIMES, MOST_TIMES = 4, 8, 24  # of the default grid
STEPS_PER_TIME = 10  # that a run needs to resolve a grid time
GRID_COLUMNS = 1000  # grid × topics, beyond which the normaliser is most of a step
COLDEST, WARMEST, WARMEST_STILL = 0.2, 0.75, 0.3  # still topics have less room to overfit
AMPLE_TOKENS = 30_000  # for each topic: with these it survives the warmest temperature
TIME_DIMENSIONS = {"mixture": 6, "product": 26}  # of a latent, beside one for each topic
WIDEST_ROW = 96  # with many topics, more dimensions only add noise
PAPER_LATENT_SIZE = 10
STEPS_PER_EPOCH = 25  # at least, so that a small corpus gets enough steps
CPU_BATCH_TOKENS, TOKENS_PER_TOPIC = (50_000, 100_000), 400  # beyond these, caches overflow
FEWEST_BATCH_TOKENS, GPU_BATCH_TOKENS, GPU_STEPS_PER_EPOCH = 1000, 1_000_000, 200
PRODUCT_PASSAGES = {"cpu": 512, "gpu": 4096}  # in a batch: each has a normaliser of its own


@dataclass(frozen=True)
class Plan:
    """All that is needed to build a model of the right shape. Stored with its weights."""

    model: ModelSettings
    train: TrainSettings
    timeline: Timeline
    metadata: dict[str, Any] | None = None  # how columns and links become kernel inputs
    keywords: list[list[int]] = field(default_factory=list)  # word ids, for the first topics
    vector_size: int = 0
    cautious: bool = False  # the product shows the harmonic mean of a word's posterior chance
    guided_words: int = 0  # the commonest, for which the guide keeps what the start found
    wording: str | None = None  # data.wording
    stride: int = 1  # micro-batches that each worker takes in a step, for its threads
    patience: int = 1  # steps from one thorough step to the next: see `Network.moved`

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

    @property
    def anchored(self) -> bool:
        return bool(self.model.anchors) and self._mixture_moves

    @property
    def words_jump(self) -> bool:
        return bool(self.model.change_points) and self._mixture_moves

    @property
    def shares_jump(self) -> bool:
        return bool(self.model.change_points) and len(self.timeline.prevalence_knots) > 1

    @property
    def _mixture_moves(self) -> bool:
        return self.model.likelihood == "mixture" and len(self.timeline.grid) > 1

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> Plan:
        require_format("the model", stored["format"], FORMAT)
        older = {"anchors": False, "change_points": False, "focus": 0}  # format 1 had none
        model, train = ModelSettings(**older | stored["model"]), TrainSettings(**stored["train"])
        parts: dict[str, Any] = {
            "model": model,
            "train": train,
            "timeline": Timeline(**stored["timeline"]),
        }
        return Plan(**{key: stored[key] for key in stored.keys() - {"format"}} | parts)


def make_plan(
    summary: CorpusSummary,
    model: ModelSettings,
    train: TrainSettings,
    workers: int,
    on_gpu: bool = False,
) -> Plan:
    product, micro_batches = model.likelihood == "product", train.micro_batches or workers
    if (wording := summary.settings.wording) is not None:
        require(not product, "model.likelihood", "mixture under data.wording", model.likelihood)
        kind = summary.feature_types[wording].kind
        require(kind not in ("list", "point"), "data.wording", "one value for each document", kind)
    rate, word_rate, drawn_words = PRODUCT_STEP if product else MIXTURE_STEP
    calm = min(1, CALM_TOPICS / model.topics) ** 0.5
    threaded = not (on_gpu or train.micro_batches or train.batch_tokens)
    train = replace(
        train,
        micro_batches=micro_batches,
        batch_tokens=train.batch_tokens or _batch_tokens(summary, model, micro_batches, on_gpu),
        drawn_words=train.drawn_words or drawn_words,
        rate=train.rate or round(calm * rate, 3),
        word_rate=train.word_rate or round(calm * word_rate, 3),
        temperature=train.temperature or _temperature(summary, model),
    )
    stride = _stride(summary, train) if threaded else 1
    train = replace(train, micro_batches=stride * micro_batches)
    grid = model.time_grid or _time_grid(summary, model, train)
    quantiles, distinct = without_strays(summary.time_quantiles, summary.distinct_times)
    counts = grid, model.topic_knots or grid, model.prevalence_knots, model.correlation_knots
    points = [spread_points(quantiles, distinct, count) for count in counts]
    stretches = Stretches.of(quantiles)
    span = float(np.ptp(stretches.closed_up(quantiles))) or 1.0
    timeline = replace(Timeline(float(quantiles[0]), span, *points), stretches=stretches.ends)
    usual = not _is_glimpse(summary, train)
    train = replace(train, starts=_starts(summary, model, train))
    model = replace(
        model,
        time_grid=grid,
        latent_size=_latent_size(model, timeline),
        anchors=usual if model.anchors is None else model.anchors,
        change_points=usual if model.change_points is None else model.change_points,
        focus=FOCUS * (bool(train.starts) and not product) if model.focus is None else model.focus,
    )
    metadata, keywords = plan_metadata(summary, model), keyword_ids(summary, model.keywords)
    guided = min(len(summary.vocabulary), GUIDED_CELLS // model.topics) if model.focus else 0
    evidence = keywords, summary.vector_size, product, guided, wording
    plain = not (product or metadata) and model.word_sharing and model.word_kernel == "linear"
    return Plan(model, train, timeline, metadata, *evidence, stride, PATIENCE if plain else 1)


def _starts(summary: CorpusSummary, model: ModelSettings, train: TrainSettings) -> int:
    """The clusterings take about a third of a run. Keywords and vectors act only through them."""
    guided, steps = bool(model.keywords or summary.vector_size), _steps(summary, train)
    if train.starts is not None:
        return max(train.starts, guided)
    few = steps < CLUSTERED_STEPS or summary.passages < CLUSTERED_PASSAGES * model.topics
    if not guided and (few or summary.tokens > CLUSTERED_WORDS * summary.passages):
        return 0
    affordable = max(FEWEST_STARTS, steps / STEPS_PER_START)
    return int(max(1, min(MOST_STARTS, affordable, MOST_VOTES / model.topics)))


def _stride(summary: CorpusSummary, train: TrainSettings) -> int:
    """By the corpus alone, so that a model is the same on any number of threads."""
    epochs = min(train.epochs or USUAL_EPOCHS, USUAL_EPOCHS)
    steps = _steps(summary, replace(train, epochs=epochs)) / _given(train.micro_batches)
    steps = steps if train.epochs else max(steps, STRIDES[2])
    fitting = [stride for stride, needed in STRIDES.items() if steps >= needed]
    return max(fitting, default=1) if _given(train.batch_tokens) >= THREADED_TOKENS else 1


def _is_glimpse(summary: CorpusSummary, train: TrainSettings) -> bool:
    """Whether a run takes a few steps on a part of the corpus.

    Its topics have no time to drift away, and a census would take about as long as the run.
    """
    return (train.epochs or 1) < 1 and _steps(summary, train) < GLIMPSE_STEPS


def _steps(summary: CorpusSummary, train: TrainSettings) -> float:
    """Micro-batches in the whole run."""
    return (train.epochs or math.inf) * summary.tokens / _given(train.batch_tokens)


def _time_grid(summary: CorpusSummary, model: ModelSettings, train: TrainSettings) -> int:
    """A step's cost grows with grid × topics, and a short run cannot resolve a fine grid."""
    if model.kind == "ktm":
        return 1
    resolved = max(USUAL_FEWEST_TIMES, _steps(summary, train) / STEPS_PER_TIME)
    return int(max(FEWEST_TIMES, min(MOST_TIMES, resolved, GRID_COLUMNS / model.topics)))


def _temperature(summary: CorpusSummary, model: ModelSettings) -> float:
    """With little text for each topic, the full entropy would merge topics and leave some dead."""
    most = WARMEST_STILL if model.kind == "ktm" else WARMEST
    wanted = WARMEST * (summary.tokens / model.topics / AMPLE_TOKENS) ** 0.5
    return round(max(COLDEST, min(most, wanted)), 2)


def _latent_size(model: ModelSettings, timeline: Timeline) -> int:
    if not model.word_sharing:
        knots = len(timeline.topic_knots) if len(timeline.grid) > 1 else 0
        return (model.topics + 1) * (knots + 1)
    if model.latent_size:
        return model.latent_size
    if model.word_kernel != "linear":
        return PAPER_LATENT_SIZE
    width = Row.width(model.topics + TIME_DIMENSIONS[model.likelihood])
    return min(8 * math.ceil(width / 8), WIDEST_ROW) - Row.width(0)  # whole vector registers


def _batch_tokens(
    summary: CorpusSummary, model: ModelSettings, micro_batches: int, on_gpu: bool
) -> int:
    least, most = CPU_BATCH_TOKENS
    most = min(max(least, TOKENS_PER_TOPIC * model.topics), most)
    if on_gpu:
        most = max(most, min(summary.tokens // GPU_STEPS_PER_EPOCH, GPU_BATCH_TOKENS))
    tokens = summary.tokens // (STEPS_PER_EPOCH * micro_batches)
    tokens = min(max(tokens, FEWEST_BATCH_TOKENS), most)
    most_passages = PRODUCT_PASSAGES["gpu" if on_gpu else "cpu"]
    limit = max(1, most_passages * summary.tokens // summary.passages)
    return min(tokens, limit) if model.likelihood == "product" else tokens


def _given[Value](value: Value | None) -> Value:
    assert value is not None, "make_plan resolves every setting"
    return value
