"""The model's dense parameters: everything but the word table."""

import numpy as np
import torch
from torch import Tensor, nn

from mist_dist.corpus.documents import Documents
from mist_dist.devices import fastest_precision
from mist_dist.gp.parameters import move_to
from mist_dist.gp.wishart import WishartProcess
from mist_dist.model.anchors import Anchors
from mist_dist.model.guide import Guide
from mist_dist.model.indices import Drawn, MicroBatch, Slots, SubsetIndex, TokenIndex
from mist_dist.model.likelihood.base import Globals
from mist_dist.model.likelihood.mixture import Mixture
from mist_dist.model.likelihood.product import SPREAD, TYPICALITY, Product
from mist_dist.model.noise import normal
from mist_dist.model.plan import Plan
from mist_dist.model.prevalence.combinations import MetadataDesign
from mist_dist.model.prevalence.design import Design, TimeDesign
from mist_dist.model.prevalence.shares import Prevalence
from mist_dist.model.sampling import WordSampler
from mist_dist.model.timeline import grid_positions
from mist_dist.model.trajectories import DRIFT, SeparateTrajectories, Trajectories
from mist_dist.model.words import Feature, LinearWords, SquaredExponentialWords, WordKernel

type Statistics = dict[str, Tensor]

# Before they are learnt. Lengths are shares of the span: correlations need more text than words.
DRIFT_LENGTH, CORRELATION_LENGTH = 0.15, 0.3
MIXTURE_SPREAD = 0.7  # of η; small, since the Dirichlet already spreads the shares
QUICK = "topics.weights.mean", "prevalence.weights.mean"


class Network(nn.Module):
    """MIST, or the Kernel Topic Model: MIST with still topics and a kernel on metadata."""

    grid: Tensor

    def __init__(self, plan: Plan, device: torch.device) -> None:
        super().__init__()
        self.plan, self.device = plan, device
        settings, timeline, topics = plan.model, plan.timeline, plan.model.topics
        self.register_buffer("grid", timeline.scaled(timeline.grid))
        self.words: WordKernel = (
            LinearWords(plan.latent_size)
            if settings.word_kernel == "linear"
            else SquaredExponentialWords(plan.latent_size, settings.inducing_words)
        )
        drift = None
        if len(timeline.grid) > 1:
            drift = timeline.process(
                timeline.topic_knots, settings.topic_kernel, length=DRIFT_LENGTH, scale=DRIFT
            )
        moving = Trajectories if settings.word_sharing else SeparateTrajectories
        self.topics = moving(topics, self.words.size, drift)
        focused = bool(settings.focus)
        self.anchors = Anchors(len(timeline.grid), topics, focused) if plan.anchored else None
        self.guide = Guide(
            topics,
            settings.focus or 0,
            plan.keywords,
            plan.vector_size,
            plan.guided_words,
            plan.wording,
        )
        self.prevalence = Prevalence(topics, _design(plan))

        precision = fastest_precision(plan.train.precision, device)
        self.likelihood = (
            Mixture(plan, precision)
            if settings.likelihood == "mixture"
            else Product(topics, self.words, settings.sharpness, precision)
        )
        self.wishart = None
        if settings.correlations:
            time = timeline.process(
                timeline.correlation_knots, settings.correlation_kernel, CORRELATION_LENGTH, 1
            )
            pinned = settings.likelihood == "product"
            self.wishart = WishartProcess(
                topics, time, SPREAD if pinned else MIXTURE_SPREAD, pinned
            )
        move_to(self, device)

    def draw(
        self, documents: Documents, sampler: WordSampler, rng: np.random.Generator, checks: int = 0
    ) -> Drawn:
        """Send each passage to one of its two nearest grid times, the nearer more often."""
        positions = grid_positions(documents.times, self.plan.timeline.grid)
        slots = (positions + rng.random(len(documents))).astype(np.uint16)
        order = np.argsort(slots, kind="stable")
        documents, slots = documents.take(order), slots[order].astype(np.int64)
        words = documents.words
        subset = sampler.draw_checked(words, rng, checks) if checks else sampler.draw(words, rng)
        groups = np.arange(len(slots)) if isinstance(self.likelihood, Product) else slots
        return Drawn(
            documents, slots, subset, subset.runs(np.repeat(groups, documents.lengths)), rng
        )

    def batch(self, drawn: Drawn, settled: float = 1.0, thorough: bool = True) -> MicroBatch:
        return MicroBatch(
            drawn.documents,
            Slots(drawn.slots, len(self.grid), self.device),
            TokenIndex(drawn.documents.offsets, self.device),
            drawn.subset,
            SubsetIndex(drawn.subset, drawn.runs, self.device),
            drawn.rng,
            settled,
            thorough,
        )

    def objective(self, batch: MicroBatch, rows: Tensor) -> tuple[Tensor, Statistics]:
        """A scalar with the gradient of the batch's share of the data terms, and its statistics."""
        with torch.set_grad_enabled(batch.thorough):
            covariance = self.wishart(self.grid) if self.wishart else None
        seen = self._globals(batch, rows, covariance)
        fit = self.likelihood.fit(batch, seen)
        prevalence, statistics = self.prevalence.objective(
            seen.expected, fit.shares, batch.tokens.lengths
        )
        statistics["tokens"] = fit.information
        statistics["passages"] = batch.slots.total(torch.ones_like(fit.shares[:, 0]))
        if isinstance(self.likelihood, Product):
            statistics["typical"] = fit.shares.pow(TYPICALITY).T @ fit.shares
        if self.guide.size:
            statistics["vectors"] = fit.shares.T @ self.guide.directions(batch.documents)
        return fit.objective + prevalence, statistics

    def moved(self, thorough: bool) -> dict[str, nn.Parameter]:
        """What a step moves. Kernels, and all that completion fits, wait for a thorough one."""
        if thorough:
            return dict(self.named_parameters())
        return {name: self.get_parameter(name) for name in QUICK}

    def empty_statistics(self) -> Statistics:
        grid, topics = len(self.grid), self.plan.model.topics
        shapes = {
            **self.prevalence.statistic_shapes(),
            "tokens": (grid, topics),
            "passages": (grid,),
        }
        if isinstance(self.likelihood, Product):
            shapes["typical"] = (topics, topics)
        if self.guide.size:
            shapes["vectors"] = (topics, self.guide.size)
        return {name: torch.zeros(shape, device=self.device) for name, shape in shapes.items()}

    def penalty(self, thorough: bool) -> Tensor:
        """The part of the dense posteriors' KL that has a gradient in what the step moves."""
        if not thorough:
            return self.topics.weights.penalty() + self.prevalence.weights.penalty()
        total = self.topics.penalty() + self.prevalence.weights.penalty()
        return total + self.wishart.weights.penalty() if self.wishart else total

    @torch.no_grad()
    def refresh(self, statistics: Statistics, rows: Tensor, counts: Tensor) -> None:
        """Set what has a closed form, from statistics on the scale of the whole corpus.

        `rows` and `counts` are those of some common words, which stand for the vocabulary.
        """
        features = self.words.features(rows)
        if self.anchors:
            logits = self.words.widen(*self.topics(self.grid)) @ features.T
            self.anchors.refresh(statistics["tokens"], logits.softmax(2))
        features = features[:, Feature.EMBEDDING]
        weights = counts / counts.sum()
        centred = features - weights @ features
        self.topics.fit_covariance(self.grid, statistics["tokens"], centred.T * weights @ centred)
        self.prevalence.refresh(statistics)
        if self.guide.size:
            self.guide.refresh(statistics["vectors"])
        if self.wishart:
            self.wishart.fit_covariance(self.grid, statistics["passages"])
            self.likelihood.refresh(self.wishart(self.grid))
        if isinstance(self.likelihood, Product):
            self.likelihood.typical.copy_(
                nn.functional.normalize(statistics["typical"], 1, eps=1e-30)
            )

    @torch.no_grad()
    def bound(self, batch: MicroBatch, rows: Tensor, passages: int) -> dict[str, float]:
        """Unbiased estimates of the terms of the ELBO of a corpus of that many passages."""
        covariance, terms = None, {"kl_correlations": rows.new_zeros(())}
        if self.wishart:
            weights = self.wishart.weights
            covariance = self.wishart(self.grid, weights.draw(normal(batch.rng, weights.mean)))
            terms["kl_correlations"] = weights.kl()
        words, documents = self.likelihood.bound(batch, self._globals(batch, rows, covariance))
        mean, log_sd, _ = self.words.parts(rows)
        spread = (2 * log_sd[:, 0]).expm1() - 2 * log_sd[:, 0]
        word_kl = (mean.square().sum(1) + mean.shape[1] * spread) / 2
        scale = passages / len(batch.documents)
        terms |= {
            "log_likelihood": scale * words,
            "kl_documents": scale * documents,
            "kl_words": word_kl @ torch.as_tensor(batch.subset.check_weights, device=self.device),
            "kl_topics": self.topics.kl(),
            "kl_prevalence": self.prevalence.weights.kl(),
        }
        return {name: value.item() for name, value in terms.items()}

    def topic_directions(self, times: np.ndarray, rng: np.random.Generator | None = None) -> Tensor:
        """The widened directions (times, topics, size + 2) whose softmaxes are the topics.

        No document lies at a corner of the simplex, so under the product a topic is shown as its
        most typical documents are.
        """
        directions, variance = self.topics(self.plan.timeline.scaled(times).to(self.device), rng)
        if isinstance(self.likelihood, Product):
            typical = self.likelihood.typical
            directions, variance = typical @ directions, typical.square() @ variance
        return self.words.widen(directions, variance)

    def _globals(self, batch: MicroBatch, rows: Tensor, covariance: Tensor | None) -> Globals:
        features, expected = self.words.features(rows, batch.rng), self.prevalence(batch.documents)
        directions, prior_variance = self.topics(self.grid, batch.rng)
        return Globals(
            self.words,
            self.prevalence,
            features,
            directions,
            prior_variance,
            expected,
            covariance,
            self.anchors,
            self.guide,
        )


def _design(plan: Plan) -> Design:
    if plan.metadata:
        return MetadataDesign(plan.metadata)
    return TimeDesign(plan.timeline, plan.model.prevalence_kernel)
