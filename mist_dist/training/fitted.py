"""A trained model with its corpus's summary: what every question is asked of."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mist_dist import storage
from mist_dist.corpus.stretches import Stretches
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.model.changes.census import Census
from mist_dist.model.changes.factors import WordFactors
from mist_dist.model.changes.ledger import Ledger
from mist_dist.model.changes.trend import Trend
from mist_dist.model.edits import Edits, Shown
from mist_dist.model.network import Network
from mist_dist.model.plan import Plan
from mist_dist.model.prediction import predictor
from mist_dist.model.prediction.base import Predictor
from mist_dist.model.wording import Wording
from mist_dist.model.words import WordSource
from mist_dist.parallel.group import Group
from mist_dist.parallel.table import WordTable
from mist_dist.storage import first_contact
from mist_dist.training.census.reading import Roll, roll_of_sample
from mist_dist.training.checkpoint import Checkpoint
from mist_dist.training.layout import RunFolder, save_model
from mist_dist.training.state import State

CPU = torch.device("cpu")


@dataclass(eq=False)
class Fitted:
    """A loaded model leaves its word table in the RUN, and reads it a part at a time."""

    network: Network
    source: WordSource
    summary: CorpusSummary
    dense: dict[str, Tensor]  # the network's weights, the normalisers and the data's statistics
    history: list[dict[str, float]]  # the step and metrics of each check during training
    state: Callable[[], State]
    given: dict[str, Any] | None  # the settings that the user chose; format 1 lacks them
    edits: Edits
    run: RunFolder | None = None  # where it was loaded from

    @staticmethod
    def load(run: storage.Url, device: torch.device | None = None) -> Fitted:
        folder = RunFolder(run)
        with first_contact(run):
            folder.require_finished()
        saved = Checkpoint.open(folder.model)
        dense = {name: value.to(device or CPU) for name, value in saved.dense().items()}
        source = WordSource(lambda ids: saved.rows(torch.as_tensor(ids)), saved.chunks)

        def state() -> State:
            table = {"rows": saved.rows(torch.arange(saved.words))}
            return State(saved.words, table, dense, saved.meta)

        network, summary = _network(dense, saved.meta, device), CorpusSummary.load(folder.corpus)
        return Fitted(
            network,
            source,
            summary,
            dense,
            saved.meta["history"],
            state,
            saved.meta.get("given"),
            Edits.from_json(saved.meta.get("edits")),
            folder,
        )

    @staticmethod
    def of_state(state: State, summary: CorpusSummary, network: Network | None = None) -> Fitted:
        network = (network or _network(state.dense, state.meta)).requires_grad_(False)
        table = WordTable(0, 0, Group(device=network.device))
        table.rows = state.table["rows"]
        source = WordSource(lambda ids: table.fetch(ids)[0], table.chunks)
        history, given = state.meta["history"], state.meta.get("given")
        edits = Edits.from_json(state.meta.get("edits"))
        return Fitted(network, source, summary, state.dense, history, lambda: state, given, edits)

    def __reduce__(self) -> tuple[Any, ...]:
        """For joblib and `copy`: what `save` writes, on the CPU. A RUN never holds a pickle."""
        state = self._saved_state()
        table, dense = (
            {k: v.cpu() for k, v in part.items()} for part in (state.table, state.dense)
        )
        return Fitted.of_state, (
            replace(state, table=table, dense=dense),
            self._saved_summary().without_text(),
        )

    def save(self, run: storage.Url) -> None:
        with first_contact(run):
            RunFolder(run).require_new()
        save_model(run, self._saved_state(), Group(), self._saved_summary())

    def _saved_state(self) -> State:
        state, census = self.state(), self.trained.census.tensors()
        meta = state.meta | {"edits": self.edits.to_json()}
        return replace(state, dense=state.dense | census, meta=meta)

    def _saved_summary(self) -> CorpusSummary:
        if not self.summary.feature_types:
            return self.summary
        return self.summary.with_table("ledger", self.ledger.to_table())

    def summaries(self) -> Iterator[CorpusSummary]:
        """Its own, and those of the datasets that its RUN still has, which hold some text."""
        yield self.summary
        yield from (dataset.summary for dataset in (self.run.datasets() if self.run else []))

    @cached_property
    def shown(self) -> Shown:
        return Shown(self.edits, self.network.plan.model.topics)

    @cached_property
    def trained(self) -> Fitted:
        """This model without its merges and drops, which is how `network` and `predictor` are."""
        return replace(self, edits=Edits()) if self.edits.homes else self

    @property
    def topics(self) -> int:
        """How many are shown."""
        return len(self.shown.ids)

    @property
    def moves(self) -> bool:
        """Whether the topics' words change with time."""
        return len(self.network.grid) > 1

    @cached_property
    def predictor(self) -> Predictor:
        return predictor(self.network, self.source, self.dense.get("normalisers"), self.factors)

    @cached_property
    def census(self) -> Census:
        if self.edits.homes:
            return self.trained.census.of_shown(self.shown)
        stored = Census.stored_in(self.dense)
        return stored or self._sampled_roll.census()

    @cached_property
    def ledger(self) -> Ledger:
        """Of a model with features, in its trained topics."""
        if "ledger" in self.summary.readers:
            return Ledger.from_table(self.summary.table("ledger"))
        return self._sampled_roll.ledger()

    @cached_property
    def _sampled_roll(self) -> Roll:
        return roll_of_sample(self.summary, self.network.plan, self.predictor)

    @cached_property
    def wording(self) -> Wording | None:
        return Wording.stored_in(self.dense)

    @property
    def counted(self) -> bool:
        """Whether training ended with a census. Shares are then of documents, and else of text."""
        return bool(self.network.plan.model.change_points)

    @cached_property
    def stretches(self) -> Stretches:
        """When the corpus was written, without long gaps and stray dates."""
        ends = self.summary.time_quantiles[[0, -1]]
        if not self.counted:
            known = self.network.plan.timeline.stretches  # none in format 1
            return Stretches.of(self.summary.time_quantiles) if known else Stretches(ends.tolist())
        dated = np.isfinite(self.census.first)
        times = np.concatenate([ends, self.census.first[dated], self.census.last[dated]])
        return Stretches.of(times, np.r_[0, 0, np.tile(self.census.documents[dated], 2)])

    @cached_property
    def trend(self) -> Trend | None:
        """None if shares are those of the smooth GP, as without `model.change_points`."""
        trend = Trend.stored_in(self.dense)
        return trend.of_shown(self.shown) if trend and self.edits.homes else trend

    @cached_property
    def factors(self) -> WordFactors | None:
        return WordFactors.stored_in(self.dense)

    def without_bursts(self) -> Fitted:
        """The model for summaries of long periods, in which no single day's words stand out."""
        calmed = self.factors.without_bursts().tensors() if self.factors else {}
        return replace(self, dense=self.dense | calmed)

    def sharpened(self, logits: Tensor, ids: np.ndarray, times: np.ndarray) -> Tensor:
        """The words' logits (..., ids) with their factors at `times` added in place."""
        return logits if self.factors is None else self.factors.add_to(logits, ids, times)

    def features(self, ids: np.ndarray) -> Tensor:
        return self.network.words.features(self.source.rows(ids).to(self.network.device))

    def quantile_times(self, *levels: float) -> np.ndarray:
        """Times below which those shares of the corpus lie, rounded as the user's times are."""
        quantiles = self.summary.time_quantiles
        times = quantiles[np.rint(np.array(levels) * (len(quantiles) - 1)).astype(int)]
        return self.rounded(times.clip(self.stretches.ends[0], self.stretches.ends[-1]))

    def rounded(self, times: np.ndarray) -> np.ndarray:
        """The distinct times that remain once they are shown as the user's are."""
        return np.unique(self.summary.axis.parse(self.summary.axis.show(times)))

    def volume(self, grid: np.ndarray) -> np.ndarray:
        """The share of the corpus that lies nearest to each of some ascending times."""
        edges = np.concatenate([[-np.inf], (grid[1:] + grid[:-1]) / 2, [np.inf]])
        quantiles = self.summary.time_quantiles
        return np.histogram(quantiles, edges)[0] / len(quantiles)

    def times(self, at: Any) -> np.ndarray:
        """The user's time or times. By default the first, the median and the last."""
        if at is not None:
            return self.summary.axis.parse(at)
        return self.quantile_times(0, 0.5, 1) if self.moves else self.quantile_times(0.5)

    def time_grid(self, at: Any = None, by: str | None = None, points: int = 100) -> np.ndarray:
        """The user's times, or a grid over the stretches in which the corpus was written."""
        if at is not None:
            return self.times(at)
        pairs = self.stretches.pairs
        lengths = np.diff(pairs)[:, 0]
        counts = np.rint(points * lengths / (lengths.sum() or 1)).astype(int).clip(min=2)
        grid = self.summary.axis.grid
        return np.unique(
            np.concatenate([grid(a, b, by, n) for (a, b), n in zip(pairs, counts, strict=True)])
        )


def _network(
    dense: dict[str, Tensor], meta: dict[str, Any], device: torch.device | None = None
) -> Network:
    network = Network(Plan.from_json(meta["plan"]), device or CPU).requires_grad_(False)
    network.load_state_dict(section(dense, "network"))
    return network


def section(dense: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    prefix = f"{name}."
    return {key.removeprefix(prefix): dense[key] for key in dense if key.startswith(prefix)}
