"""Settings of the model and of its training. `None` means chosen from the corpus."""

import math
from dataclasses import dataclass, field

from mist_dist.errors import require, require_choice

MOST_TOPICS = 1000
TIME_KERNELS = ("matern32", "squared_exponential", "rational_quadratic")


@dataclass
class ModelSettings:
    kind: str = "mist"
    topics: int = 20
    likelihood: str = "mixture"

    word_kernel: str = "linear"
    latent_size: int | None = None  # dimensions of h_w
    inducing_words: int = 200  # under the squared exponential word kernel
    word_sharing: bool = True  # False gives each word its own GP in each topic
    embeddings: str | None = None  # a file of word vectors to start the latents from

    time_grid: int | None = None  # times at which topics are normalised; 1 keeps them still
    topic_kernel: str = "matern32"
    topic_knots: int | None = None  # inducing times; by default the grid's
    prevalence_kernel: str = "matern32"
    prevalence_knots: int = 64  # 0 keeps prevalence still
    kernel: str | None = None  # prevalence over metadata, as in "rq(time) + president"

    keywords: dict[str, list[str]] = field(default_factory=dict)  # {trade: [tariff, tariffs]}
    focus: float | None = None  # how far a short text's shares lean to its main topic

    anchors: bool | None = None  # keep each topic to its subject
    change_points: bool | None = None  # let shares and words change sharply

    correlations: bool = True
    correlation_kernel: str = "squared_exponential"
    correlation_knots: int = 8
    sharpness: float = 0.04  # product only: the reward per token for using few topics

    def __post_init__(self) -> None:
        require_choice("model.kind", self.kind, "mist", "ktm")
        require_choice("model.likelihood", self.likelihood, "mixture", "product")
        require_choice("model.word_kernel", self.word_kernel, "linear", "squared_exponential")
        for name in ("topic_kernel", "prevalence_kernel", "correlation_kernel"):
            require_choice(f"model.{name}", getattr(self, name), *TIME_KERNELS)
        _require_within(
            "model",
            self,
            topics=(2, MOST_TOPICS),
            latent_size=(2, 2048),
            inducing_words=(2, 1024),
            time_grid=(1, 256),
            topic_knots=(1, 256),
            prevalence_knots=(0, 512),
            correlation_knots=(1, 64),
        )
        require(0 <= self.sharpness <= 10, "model.sharpness", "from 0 to 10", self.sharpness)
        require(
            self.focus is None or 0 <= self.focus <= 10, "model.focus", "from 0 to 10", self.focus
        )
        for name, words in self.keywords.items():
            listed = not isinstance(words, str) and all(isinstance(word, str) for word in words)
            require(listed and len(words) > 0, f"model.keywords.{name}", "a list of words", words)
        enough = f"at least the {len(self.keywords)} of model.keywords"
        require(len(self.keywords) <= self.topics, "model.topics", enough, self.topics)
        if self.keywords or self.focus:
            mixture = "mixture under model.keywords or model.focus"
            require(self.likelihood == "mixture", "model.likelihood", mixture, self.likelihood)
        if self.kind == "ktm":
            still = "1 under model.kind=ktm, whose topics do not move"
            require(self.time_grid in (None, 1), "model.time_grid", still, self.time_grid)
            mixture = "mixture under model.kind=ktm"
            require(self.likelihood == "mixture", "model.likelihood", mixture, self.likelihood)
        if not self.word_sharing:
            linear = "linear when model.word_sharing is false"
            require(self.word_kernel == "linear", "model.word_kernel", linear, self.word_kernel)


@dataclass
class TrainSettings:
    epochs: float | None = None  # None: until held-out perplexity stops improving
    seed: int = 0
    batch_tokens: int | None = None  # in one micro-batch
    micro_batches: int | None = None  # in one step; the number of workers at the first start
    drawn_words: int | None = None  # sampled for a micro-batch's normaliser, beside its own
    sweeps: int = 3  # of document inference in a training step, under the mixture
    overshoot: float = 5.0  # how far past one EM step those sweeps set out
    rate: float | None = None  # peak learning rate of the dense parameters
    word_rate: float | None = None  # and of the word table
    temperature: float | None = None  # the weight of the entropy of q(h)
    precision: str = "auto"  # of the normaliser's matrix products
    starts: int | None = None  # clusterings on whose consensus training starts; 0 takes k-means

    def __post_init__(self) -> None:
        for name in ("epochs", "rate", "word_rate", "overshoot", "temperature"):
            value = getattr(self, name)
            require(value is None or 0 < value < math.inf, f"train.{name}", "above 0", value)
        _require_within(
            "train",
            self,
            seed=(0, 2**32 - 1),
            starts=(0, 256),
            batch_tokens=(1, 10**8),
            micro_batches=(1, 4096),
            drawn_words=(1, 10**8),
            sweeps=(1, 100),
        )
        require_choice("train.precision", self.precision, "auto", "float32", "bfloat16")


def _require_within(section: str, settings: object, **ranges: tuple[int, int]) -> None:
    for name, (low, high) in ranges.items():
        value = getattr(settings, name)
        fits = value is None or (hasattr(value, "__index__") and low <= value <= high)
        require(fits, f"{section}.{name}", f"a whole number from {low} to {high}", value)
