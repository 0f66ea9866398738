"""A trained model with its corpus's summary: what every question is asked of."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from mist_dist import storage
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.model.network import Network
from mist_dist.model.plan import Plan
from mist_dist.model.prediction import Predictor, predictor
from mist_dist.model.words import WordSource
from mist_dist.parallel.group import Group
from mist_dist.training.checkpoint import Checkpoint
from mist_dist.training.endings import first_contact
from mist_dist.training.layout import RunFolder, save_model
from mist_dist.training.state import State

if TYPE_CHECKING:
    from mist_dist.training.trainer import Trainer


@dataclass(eq=False)
class Fitted:
    """A loaded model leaves its word table in the RUN, and reads it a part at a time."""

    network: Network
    source: WordSource
    summary: CorpusSummary
    normalisers: Tensor | None  # the mixture's, on the scoring grid
    statistics: dict[str, Tensor]  # of the training documents, for updates
    history: list[dict[str, float]]  # the step and metrics of each check during training
    state: Callable[[], State]

    @staticmethod
    def of(trainer: "Trainer") -> "Fitted":
        """The model that a trainer has finished in this process."""
        table, state = trainer.table, trainer.state()
        source = WordSource(lambda ids: table.fetch(ids)[0], table.chunks)
        network, dense = trainer.network.requires_grad_(False), state.dense
        kept = dense.get("normalisers"), section(dense, "statistics")
        return Fitted(network, source, trainer.summary, *kept, trainer.history, lambda: state)

    @staticmethod
    def load(run: storage.Url, device: torch.device | None = None) -> "Fitted":
        folder, device = RunFolder(run), device or torch.device("cpu")
        with first_contact(run):
            folder.require_finished()
        saved = Checkpoint.open(folder.model)
        dense = {name: value.to(device) for name, value in saved.dense().items()}
        network = Network(Plan.from_json(saved.meta["plan"]), device).requires_grad_(False)
        network.load_state_dict(section(dense, "network"))
        source = WordSource(lambda ids: saved.rows(torch.as_tensor(ids)), saved.chunks)

        def state() -> State:
            table = {key: saved.rows(torch.arange(saved.words), key) for key in saved.table}
            return State(saved.words, table, dense, saved.meta)

        summary, history = CorpusSummary.load(folder.corpus), saved.meta["history"]
        kept = dense.get("normalisers"), section(dense, "statistics")
        return Fitted(network, source, summary, *kept, history, state)

    def save(self, run: storage.Url) -> None:
        with first_contact(run):
            RunFolder(run).require_writable()
        save_model(run, self.state(), Group(), self.summary)

    @property
    def topics(self) -> int:
        return self.network.plan.model.topics

    @property
    def moves(self) -> bool:
        """Whether the topics' words change with time."""
        return len(self.network.grid) > 1

    @cached_property
    def predictor(self) -> Predictor:
        return predictor(self.network, self.source, self.normalisers)

    def features(self, ids: np.ndarray) -> Tensor:
        return self.network.words.features(self.source.rows(ids).to(self.network.device))

    def quantile_times(self, *levels: float) -> np.ndarray:
        """Times below which those shares of the corpus lie, rounded as the user's times are."""
        quantiles, axis = self.summary.time_quantiles, self.summary.axis
        times = quantiles[np.rint(np.array(levels) * (len(quantiles) - 1)).astype(int)]
        return np.unique(axis.parse(axis.show(times)))

    def times(self, at: Any) -> np.ndarray:
        """The user's time or times. By default the first, the median and the last."""
        if at is not None:
            return self.summary.axis.parse(at)
        return self.quantile_times(0, 0.5, 1) if self.moves else self.quantile_times(0.5)

    def time_grid(self, at: Any = None, by: str | None = None, points: int = 100) -> np.ndarray:
        """The user's times, or a grid from the corpus's first time to its last."""
        if at is not None:
            return self.times(at)
        first, last = self.summary.time_quantiles[[0, -1]]
        return self.summary.axis.grid(first, last, by, points)


def section(dense: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    prefix = f"{name}."
    return {key.removeprefix(prefix): dense[key] for key in dense if key.startswith(prefix)}
