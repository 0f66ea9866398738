"""One step of training, the same on one worker and on many."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mist_dist.corpus.batches import BatchReader
from mist_dist.corpus.dataset import Dataset
from mist_dist.devices import on_device, upload
from mist_dist.model.changes.census import Census
from mist_dist.model.edits import Edits
from mist_dist.model.indices import Drawn
from mist_dist.model.network import QUICK, Network, Statistics
from mist_dist.model.plan import Plan, make_plan
from mist_dist.model.sampling import CHECK_ROUNDS, WordSampler
from mist_dist.model.start.initialise import initialise
from mist_dist.model.words import prior_gradient
from mist_dist.parallel.agreement import on_first_worker
from mist_dist.parallel.group import Group
from mist_dist.parallel.optimizer import RowOptimizer
from mist_dist.parallel.table import Row, WordTable
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.streams import Stream
from mist_dist.threads import later
from mist_dist.training.checkpoint import Checkpoint
from mist_dist.training.dense import DenseOptimizer
from mist_dist.training.finish import Finish
from mist_dist.training.fitted import Fitted
from mist_dist.training.schedule import Schedule
from mist_dist.training.state import State
from mist_dist.training.update.births import Birth, find_births, start_births
from mist_dist.training.update.past import Past
from mist_dist.training.update.planning import merged_summary, update_plan
from mist_dist.training.validation import Validation

REFRESH_STEPS = 8  # between closed-form updates of the posteriors' covariances
FIRST_REFRESH = 2  # early, so that the shortest run has fitted covariances
RECENCY = 3  # running statistics weigh step s by about s^(RECENCY - 1), so early ones fade
GPU_STEPS_AHEAD = 6  # that threads draw at once: a GPU takes a step far sooner than one can draw it
COMMON_WORDS = 2000  # stand for the vocabulary in those updates


class Trainer:
    """A step is a fixed number of micro-batches, dealt out to however many workers there are.

    A micro-batch's number within its step is its lane. It draws its words and its noise from the
    seed, the step and the lane alone. So the step count is the whole random state and data
    position, and for a given number of lanes, results do not depend on the number of workers.
    """

    def __init__(
        self,
        dataset: Dataset,
        model_settings: ModelSettings,
        train_settings: TrainSettings,
        group: Group,
        saved: Checkpoint | None = None,
        base: Fitted | None = None,
        workers: int | None = None,
    ) -> None:
        """`saved` is a checkpoint to resume from, and `base` a finished model to update.

        A new run is planned for `workers`, which the group may have yet to reach.
        """
        self.dataset, self.group, summary = dataset, group, dataset.summary
        self.edits = base.edits if base else Edits(dict(enumerate(model_settings.keywords)))
        base = base and base.trained
        self.summary = merged_summary(base.summary, summary) if base else summary
        if saved:
            plan = Plan.from_json(saved.meta["plan"])
        else:
            on_gpu = group.device.type == "cuda"
            plan = make_plan(
                self.summary, model_settings, train_settings, workers or group.size, on_gpu
            )
        births: list[Birth] = []
        if base and not saved:
            births = on_first_worker(group, partial(find_births, base, dataset, plan.train.seed))
            plan = update_plan(
                base.network.plan, plan, train_settings, self.summary, summary.tokens, len(births)
            )
        self.plan = plan

        size = max(1, round(plan.batch_tokens * summary.passages / summary.tokens))
        self._lanes = range(group.rank, plan.micro_batches, group.size)
        lanes_here = len({*self._lanes, plan.micro_batches - 1})  # `_check` reads the last
        self._steps_ahead = GPU_STEPS_AHEAD if group.device.type == "cuda" else 1
        at_once = lanes_here * self._steps_ahead
        self._batches = BatchReader(dataset, size, plan.micro_batches, plan.train.seed, at_once)
        steps_per_epoch = self._batches.steps_per_epoch
        self._batch_share = 1 / (steps_per_epoch * plan.micro_batches)
        self.sampler = WordSampler(
            summary.vocabulary.passage_counts,
            summary.passages,
            summary.passages * self._batch_share,
            plan.drawn_words,
            self.summary.vocabulary.passage_counts,
        )
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(plan.train.seed)
            self.network = Network(plan, group.device)
        self.table = WordTable(len(summary.vocabulary), Row.width(plan.latent_size), group)
        self._rows = RowOptimizer(self.table)
        self._dense = DenseOptimizer(self.network)
        self._past = base and Past(base, self.network, self.table, self._dense, self.summary)
        for name in self._dense.rates_of.keys() - QUICK:
            self._dense.rates_of[name] *= plan.patience**0.5  # Adam's steps shrink by as much
        self._statistics = self.network.empty_statistics()
        self._schedule = Schedule.of(steps_per_epoch, plan.train.epochs, plan.stride)
        self._validation = Validation(dataset, self.network, self.table, self.sampler)
        self._results: dict[str, Tensor] | None = None  # of `finish`
        self.step, self._base = 0, base
        self._ahead: dict[int, list[Callable[[], Drawn | None]]] = {}
        self.history: list[dict[str, float]] = []
        self.given: dict[str, Any] | None = None  # the settings that the user chose, by dotted key
        if saved:
            self._restore(saved)
        elif not base:
            initialise(self.network, self.table, dataset)
        elif births:
            start_births(births, self.network, self.table, base)

    @property
    def done(self) -> bool:
        return self.step == self._schedule.end

    @property
    def epoch(self) -> float:
        return self.step / self._batches.steps_per_epoch

    @property
    def passages_read(self) -> int:
        return round(self.epoch * self.dataset.summary.passages)

    @property
    def tokens_read(self) -> int:
        return round(self.epoch * self.dataset.summary.tokens)

    @property
    def expected_steps(self) -> int:
        return self._schedule.expected_end(self.step)

    def advance(self) -> dict[str, float]:
        """Take one step on all workers together. Returns metrics on the steps that have them."""
        drawing = self._ahead.pop(self.step, None) or self._draw_later(self.step)
        local, row_gradient, totals = self._gradients([each for get in drawing if (each := get())])

        rate = self._schedule.rate(self.step)
        self._rows.step(local, row_gradient, rate * (self.plan.train.word_rate or 0))
        self._dense.step(rate * (self.plan.train.rate or 0))
        self.step += 1
        for name, running in self._statistics.items():
            latest = totals[name] * self._batches.steps_per_epoch
            if self._past:
                latest += self._past.statistics[name]
            running.lerp_(latest, RECENCY / (self.step + RECENCY - 1))
        apart = max(2, REFRESH_STEPS // self.plan.stride)
        if (self.step - FIRST_REFRESH) % apart == 0 or self.done:
            counts = self.summary.vocabulary.counts[:COMMON_WORDS]
            rows = self.table.fetch(np.arange(len(counts)))[0]
            self.network.refresh(self._statistics, rows, rows.new_tensor(counts) + 1)
        return self._check() if self._schedule.check_due(self.step) else {}

    def finish(self, between_rounds: Callable[[], None] = lambda: None) -> dict[str, float]:
        """Take the census, and return the final metrics, under exact normalisers."""
        self.network.likelihood.workspace.release()
        self._finish = finish = Finish(self.dataset, self.network, self.table, self._base)
        results = finish.run(between_rounds)
        self.history[-1][self._validation.name] = self._validation.perplexity(finish.predictor)
        self._results = results
        if self.summary.feature_types:
            self.summary = self.summary.with_table("ledger", finish.ledger().to_table())
        return {name: value for name, value in self.history[-1].items() if name != "step"}

    def state(self) -> State:
        """All that resuming needs, or after `finish` the model alone."""
        dense = {f"network.{name}": value for name, value in self.network.state_dict().items()}
        dense |= {f"statistics.{name}": value for name, value in self._statistics.items()}
        table = {"rows": self.table.rows}
        if self._results is None:
            dense |= {f"optimizer.{name}": value for name, value in self._dense.state.items()}
            table |= self._rows.state
        dense |= self._results or {}
        meta = {
            "plan": self.plan.to_json(),
            "step": self.step,
            "schedule": asdict(self._schedule),
            "history": self.history,
            "given": self.given,
            "edits": self.edits.to_json(),
        }
        return State(self.table.words, table, dense, meta)

    def model_state(self) -> State:
        """The state to save once it is finished, on all workers together."""
        state = self.state()
        if Census.stored_in(state.dense) is None:
            state.dense.update(self._finish.sampled_census().tensors())
        return state

    def fitted(self) -> Fitted:
        """The model, once this process has finished it alone."""
        return Fitted.of_state(self.state(), self.summary, self.network)

    def _restore(self, saved: Checkpoint) -> None:
        state, stored = self.state(), saved.dense()
        for name, value in state.dense.items():
            value.copy_(stored[name])
        saved.read_share(self.group, state.table)
        self.step, self.history = saved.meta["step"], saved.meta["history"]
        self._schedule = Schedule(**saved.meta["schedule"])

    def _draw(self, step: int, lane: int, checks: int = 0) -> Drawn | None:
        documents = self._batches.get(step, lane)
        rng = Stream.MICRO_BATCH.generator(self.plan.train.seed, step, lane, checks)
        return self.network.draw(documents, self.sampler, rng, checks) if len(documents) else None

    def _draw_later(self, step: int) -> list[Callable[[], Drawn | None]]:
        return [later(partial(self._draw, step, lane)) for lane in self._lanes]

    def _draw_ahead(self) -> None:
        for step in range(self.step + 1, self.step + 1 + self._steps_ahead):
            self._ahead[step] = self._ahead.get(step) or self._draw_later(step)

    def _lane_gradients(self, work: tuple[Drawn, Tensor]) -> tuple[Tensor, Statistics, Statistics]:
        """Those of a micro-batch's rows and of the dense parameters, and its statistics."""
        (drawn, rows), thorough = work, self.step % self.plan.patience == 0
        prior, moved = prior_gradient(rows, self.plan.temperature), self.network.moved(thorough)
        batch = self.network.batch(drawn, self._schedule.settled(self.step), thorough)
        objective, statistics = self.network.objective(
            batch, rows := rows.detach().requires_grad_()
        )
        penalty = self.network.penalty(thorough) + (self._past.penalty() if self._past else 0)
        by_row, *by_dense = torch.autograd.grad(
            objective - self._batch_share * penalty, [rows, *moved.values()], materialize_grads=True
        )
        by_row.addcmul_(prior, batch.index.weights[:, None], value=self._batch_share)
        return by_row, dict(zip(moved, by_dense, strict=True)), statistics

    def _gradients(self, batches: list[Drawn]) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """Fetch rows, compute, send row gradients home, and add up the rest over the workers."""
        subsets, device = [batch.subset for batch in batches], self.group.device
        words = np.concatenate([np.zeros(0, int), *(subset.words for subset in subsets)])
        rows, route = self.table.fetch(words)
        if device.type == "cuda":  # the host draws while the device computes
            self._draw_ahead()
        work = zip(batches, rows.split([len(each.words) for each in subsets] or [0]), strict=False)
        results = list(on_device(device)(self._lane_gradients, work))
        if device.type == "cpu":  # or while this thread does what is left of the step
            self._draw_ahead()
        totals = self.network.empty_statistics()
        self._dense.gradient.zero_()
        for _, by_dense, statistics in results:
            found = [*by_dense.values(), *(each.detach() for each in statistics.values())]
            sums = [self._dense.gradient_of[name] for name in by_dense]
            torch._foreach_add_(sums + [totals[name] for name in statistics], found)
        gradients = [by_row for by_row, *_ in results]
        gradient = gradients[0] if len(batches) == 1 else torch.cat([rows[:0], *gradients])
        if self._past:
            weights = np.concatenate([np.zeros(0, np.float32), *(each.weights for each in subsets)])
            past = self._past.row_gradient(words, rows)
            gradient.addcmul_(past, upload(weights, device)[:, None], value=self._batch_share)

        parts = [gradient.sum()[None], self._dense.gradient, *totals.values()]
        summed = self.group.sum(torch.cat([part.flatten() for part in parts]))
        if not summed.sum().isfinite():
            raise FloatingPointError(f"the loss is not finite at step {self.step + 1}")
        flat = [part.view(-1) for part in parts]
        torch._foreach_copy_(flat, summed.split(list(map(len, flat))))
        return *self.table.collect(gradient, route, self.plan.micro_batches > 1), totals

    def _check(self) -> dict[str, float]:
        """The ELBO for each token, with its terms, and held-out perplexity."""
        drawn = self._draw(self.step, self.plan.micro_batches - 1, CHECK_ROUNDS)
        assert drawn, "the last lane is never empty"
        batch, summary = self.network.batch(drawn), self.dataset.summary
        rows = self.table.fetch(batch.subset.words)[0]
        bound = partial(self.network.bound, batch, rows, summary.passages)
        bounded = later(bound) if self.group.device.type == "cpu" else bound
        # `finish` gives the last perplexity, exactly.
        perplexity = None if self.done else self._validation.estimate()
        terms = {name: value / summary.tokens for name, value in bounded().items()}
        divergences = [value for name, value in terms.items() if name != "log_likelihood"]
        elbo = terms["log_likelihood"] - sum(divergences)
        metrics = {"elbo": elbo, "epoch": self.epoch}
        if perplexity is not None:
            metrics[self._validation.name] = perplexity
            self._schedule.record(self.step, perplexity)
        metrics |= {f"elbo.{name}": value for name, value in terms.items()}
        self.history.append({"step": self.step, **metrics})
        return metrics
