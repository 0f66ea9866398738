"""What follows the last step: exact normalisers, the census, and the sharp changes fitted to it."""

import logging
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mist_dist.corpus.dataset import Dataset
from mist_dist.model.changes.census import Census, Periods
from mist_dist.model.changes.factors import WordFactors
from mist_dist.model.changes.ledger import Ledger
from mist_dist.model.changes.trend import fit_trend
from mist_dist.model.network import Network
from mist_dist.model.prediction import predictor
from mist_dist.model.prediction.mixture import MixturePredictor
from mist_dist.model.words import WordSource
from mist_dist.parallel.table import WordTable
from mist_dist.training.census.reading import CensusPass, Roll, roll_of_sample
from mist_dist.training.census.wording import fit_wording
from mist_dist.training.fitted import Fitted

log = logging.getLogger("mist_dist")


class Finish:
    """All workers build it and call `run` together."""

    def __init__(
        self, dataset: Dataset, network: Network, table: WordTable, base: Fitted | None
    ) -> None:
        self._dataset, self._plan, self._table, self._base = dataset, network.plan, table, base
        self._axis = dataset.summary.axis
        source = WordSource(lambda ids: table.fetch(ids)[0], table.chunks, table.group.gather)
        self.predictor = predictor(network, source)

    @torch.no_grad()
    def run(self, between_rounds: Callable[[], None]) -> dict[str, Tensor]:
        """What the model stores beside its weights. `between_rounds` may stop the run."""
        results, model = {}, self.predictor
        if isinstance(model, MixturePredictor):
            results["normalisers"] = model.normalisers
        if self._dataset.summary.settings.wording and isinstance(model, MixturePredictor):
            earlier = self._base.wording if self._base else None
            results |= fit_wording(self._dataset, model, earlier).tensors()
        if not self._plan.model.change_points:
            return results | self.sampled_census().tensors() if self._base else results
        reading = CensusPass(self._dataset, self._plan, self._table, model)
        self._roll = reading.roll
        for number in range(reading.rounds):
            between_rounds()
            reading.read(number)
        census = reading.roll.census()
        census = self._base.census.joined(census) if self._base else census
        self._warn_of_strays(census)
        results |= census.tensors()
        if self._plan.shares_jump:
            results |= fit_trend(census, self._axis.in_years).tensors()
        if reading.words and isinstance(model, MixturePredictor):
            model.factors = self._factors(reading.words.steps(self._table, model))
            results |= model.factors.tensors()
        return results

    @torch.no_grad()
    def sampled_census(self) -> Census:
        """For a model without `model.change_points`, since a saved one has no text to count."""
        census = self._roll.census()
        return self._base.census.joined(census) if self._base else census

    @torch.no_grad()
    def ledger(self) -> Ledger:
        """For a corpus with features, after `run`."""
        ledger = self._roll.ledger()
        return self._base.ledger.joined(ledger) if self._base else ledger

    @cached_property
    def _roll(self) -> Roll:
        return roll_of_sample(self._dataset.summary, self._plan, self.predictor)

    def _factors(self, steps: np.ndarray) -> WordFactors:
        base, summary = self._base, self._dataset.summary
        if base is None or base.factors is None:
            return WordFactors.of(steps)
        new = np.arange(len(base.summary.vocabulary), len(summary.vocabulary))
        due = summary.vocabulary.passage_counts[new] * base.summary.passages / summary.passages
        return base.factors.continued(steps, base.stretches.ends[-1], new, due)

    def _warn_of_strays(self, census: Census) -> None:
        strays = np.isfinite(census.first)
        strays[Periods.of(census).rows] = False
        if strays.any() and self._table.group.rank == 0:
            count, example = (
                census.documents[strays].sum(),
                self._axis.show(census.first[strays])[0],
            )
            log.warning(
                f"{count:,} of the documents lie far from all others in time, as at {example}. "
                "They count for the topics, and are left out of trends and events."
            )
