"""Settings of the model and of its training."""

from dataclasses import dataclass

from mist_dist.errors import require, require_choice


@dataclass
class ModelSettings:
    kind: str = "mist"
    topics: int = 20
    likelihood: str = "mixture"

    def __post_init__(self) -> None:
        require_choice("model.kind", self.kind, "mist", "ktm")
        require_choice("model.likelihood", self.likelihood, "mixture", "product")
        require(2 <= self.topics <= 1000, "model.topics", "from 2 to 1000", self.topics)


@dataclass
class TrainSettings:
    epochs: float | None = None
    seed: int = 0
    micro_batches: int | None = None
