"""Inference of documents' topic shares under the mixture.

    η = μ + g,  g ~ N(0, Σ(t)),  θ ~ Dirichlet(A · softmax(η)),  topic of a word ~ θ

Sweeps of collapsed inference (CVB0) over the words alternate with Newton steps on g, which is how
one topic's words raise the share of the topics that go with it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from mist_dist.devices import take_rows
from mist_dist.model.indices import Slots, TokenIndex

GUESS_SMOOTHING = 3  # tokens' worth of the prior in `overshoot`, which keeps its logs finite
SWEEPS_PER_NEWTON_STEP = 3  # a step on g costs more than a sweep


class Coupling:
    """Σ at each grid time, in an eigenbasis that may be a few steps old."""

    def __init__(self, covariance: Tensor, basis: Tensor) -> None:
        self.basis, self.back = basis, basis.mT.contiguous()
        self.pull = covariance @ basis
        self.variances = (self.pull * basis).sum(1)


@dataclass(frozen=True)
class Prior:
    """Each document's Dirichlet parameters α = base · exp(g), rescaled to the sum of `base`."""

    base: Tensor  # (documents, topics)
    slots: Slots
    coupling: Coupling | None
    alpha: Tensor
    shift: Tensor | None = None  # g in the coupling's basis

    @classmethod
    def start(cls, base: Tensor, slots: Slots, coupling: Coupling | None) -> Prior:
        return cls(base, slots, coupling, base)

    def updated(self, counts: Tensor) -> Prior:
        """One damped Newton step on g, given each document's topic counts.

        The Dirichlet-multinomial's score in g is that of a multinomial on the expected numbers of
        tables T in a Chinese restaurant. The step is (Σ·score - g) / (1 + h·λ) along each
        eigenvector of Σ, where h stands for the largest curvature.
        """
        if self.coupling is None:
            return self
        coupling, slots, strength = self.coupling, self.slots, self.base.sum(1, keepdim=True)
        with torch.no_grad():
            alpha, first = self.alpha, counts.clamp(max=1)
            tables = first.addcmul_(alpha, (counts - first).div_(alpha + 0.5).add_(1).log_())
            predicted = alpha * (tables.sum(1, keepdim=True) / strength)
            curvature = (tables + predicted).amax(1, keepdim=True) / 4
        damping = 1 + take_rows(coupling.variances, slots.index) * curvature
        target = slots.apply(tables - predicted, coupling.pull)
        before = 0 if self.shift is None else self.shift
        shift = before + (target - before) / damping
        odds = self.base * slots.apply(shift, coupling.back).clamp(-20, 20).exp()
        alpha = odds * (strength / odds.sum(1, keepdim=True))
        return Prior(self.base, slots, coupling, alpha, shift)


@dataclass(frozen=True)
class Beliefs:
    """Token n belongs to topic k with the chance `weights[n, k] · scales[n]`."""

    weights: Tensor
    scales: Tensor
    counts: Tensor  # (documents, topics), the sums of those chances
    prior: Prior

    @torch.no_grad()
    def under(self, ratios: Tensor, tokens: TokenIndex) -> Beliefs:
        """The beliefs if each token's own chances were `ratios` times as large. Uses those up."""
        weights = ratios.mul_(self.weights)
        scales = _normalising(weights)
        return Beliefs(weights, scales, tokens.total(weights, scales), self.prior)

    def shares(self) -> Tensor:
        """E[θ], after a last step on g. Differentiable in the prior."""
        weights = self.counts + self.prior.updated(self.counts).alpha
        return weights / weights.sum(1, keepdim=True)


@torch.no_grad()
def overshoot(chances: Tensor, tokens: TokenIndex, alpha: Tensor, power: float) -> Tensor:
    """A first guess at α + counts: one EM step on θ, taken `power` times as far in log space.

    A few sweeps from here commit each document to its main topics. Topics then part in a fraction
    of the steps, and end more coherent, than with sweeps that set out from the prior.
    """
    before = alpha / alpha.sum(1, keepdim=True)
    weights = tokens.spread(before).mul_(chances)
    counts = tokens.total(weights, _normalising(weights))
    after = (
        counts.add_(before, alpha=GUESS_SMOOTHING)
        .div_(before)
        .log_()
        .mul_(power)
        .add_(before.log())
    )
    return after.softmax(1).mul_(tokens.lengths).add_(alpha)


@torch.no_grad()
def infer(
    chances: Tensor, tokens: TokenIndex, prior: Prior, sweeps: int, guess: Tensor | None = None
) -> Beliefs:
    """Judge each token by the rest of its document, `sweeps` times, moving g after every third.

    `chances` (tokens, topics) is the chance of each token's word under each topic, up to a factor
    for each token. Beliefs stay unnormalised, which saves a pass over them in each sweep.
    """
    weights = tokens.spread(prior.alpha if guess is None else guess).mul_(chances)
    spare = torch.empty_like(weights)
    for sweep in range(sweeps + 1):
        scales = _normalising(weights)
        counts = tokens.total(weights, scales)
        if sweep == sweeps:
            break
        if (sweep + 1) % SWEEPS_PER_NEWTON_STEP == 0:
            prior = prior.updated(counts)
        # The margin keeps rounding from making the rest of a document negative.
        torch.index_select(prior.alpha.add(counts, alpha=1 + 1e-6), 0, tokens.owner, out=spare)
        weights, spare = spare.addcmul_(weights, scales[:, None], value=-1).mul_(chances), weights
    return Beliefs(weights, scales, counts, prior)


def _normalising(weights: Tensor) -> Tensor:
    """One over each row's sum, which a CPU finds sooner as a product."""
    totals = weights.sum(1) if weights.is_cuda else weights @ weights.new_ones(weights.shape[1])
    return totals.add_(1e-30).reciprocal_()
