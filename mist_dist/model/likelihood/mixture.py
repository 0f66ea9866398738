"""The mixture likelihood (the paper's Eq. 1): each word comes from one topic."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from mist_dist.corpus import ragged
from mist_dist.corpus.documents import Documents
from mist_dist.devices import rows_at_once, take_rows, upload, upload_index
from mist_dist.gp.bridge import dirichlet_to_gaussian, gaussian_to_dirichlet
from mist_dist.model.indices import MicroBatch, TokenIndex
from mist_dist.model.likelihood.base import Fit, Globals, Likelihood, gaussian_kl, normaliser_bound
from mist_dist.model.likelihood.inference import Beliefs, Coupling, Prior, infer, overshoot
from mist_dist.model.likelihood.softmax import SampledSoftmax
from mist_dist.model.noise import normal
from mist_dist.model.plan import Plan
from mist_dist.model.prevalence.shares import Expected
from mist_dist.model.words import Feature, exp_

FLOOR = 0.01  # this share of the prior is spread evenly, so that no topic is switched off for good
LEAST_CONCENTRATION = 0.5  # below this, a few words would decide a document's shares outright
TRAINING_CONCENTRATION = 0.3  # of A, while topics are learnt: see `overshoot`
ANCHORED_OVERSHOOT = 1.4  # more, at full strength: anchored topics part more slowly
# Firm anchors give a topic tokens of words that it uses only at other times, which flattens their
# paths. So once a run has settled this far they decide only shares, and a token goes by the drift.
REASSIGN_FROM, FIRM = 0.4, 0.9
SCORING_SWEEPS = 10  # by which a passage's shares have converged
COMPLETION_TOKENS = 4000  # of a micro-batch, on which A and Σ are fitted: they are few numbers
# The worth of a shown word in predicting the hidden ones, which is below 1 since words repeat and
# come in phrases; and the power of a uniform draw that gives the share shown, of up to a half.
COMPLETION, ANCHORED_COMPLETION = (1, 2), (0.8, 0.5)
FEW_WORDS = 3  # the fewest, on average, from which the rest of a passage is predicted there


class Mixture(Likelihood):
    """p(w | θ) = Σ_k θ_k softmax(β_k)_w, with θ ~ Dirichlet(A · softmax(η)).

    As the concentration A grows, θ becomes the paper's softmax(η). A finite A lets short documents
    keep to one or two topics, which a Gaussian on η describes badly.
    """

    basis: Tensor
    evidence: float
    skew: float

    def __init__(self, plan: Plan, precision: torch.dtype) -> None:
        super().__init__(topics := plan.model.topics, precision)
        self.sweeps, self.overshoot = plan.train.sweeps, plan.train.overshoot
        self.evidence, self.skew = ANCHORED_COMPLETION if plan.anchored else COMPLETION
        self._completed_tokens = COMPLETION_TOKENS * plan.patience**0.5
        self.raw_concentration = nn.Parameter(torch.tensor(0.0))
        self.register_buffer("basis", torch.eye(topics).repeat(len(plan.timeline.grid), 1, 1))

    def dirichlet(self, logits: Tensor) -> Tensor:
        """A · softmax(μ), for prevalence logits m."""
        shares = (logits + self.offset).softmax(-1)
        concentration = LEAST_CONCENTRATION + self.raw_concentration.exp()
        return concentration * ((1 - FLOOR) * shares + FLOOR / len(self.offset))

    def bridged(self, expected: Expected) -> Tensor:
        """Each site's Dirichlet prior, weakened by the GP's doubt through the Laplace bridge."""
        mean, variance = dirichlet_to_gaussian(self.dirichlet(expected.mean.detach()))
        return gaussian_to_dirichlet(mean, variance + expected.variance.detach())

    def discounted(self, chances: Tensor) -> Tensor:
        """The chances by which the rest of a passage is predicted from some of its words."""
        return chances if self.evidence == 1 else chances.log2().mul_(self.evidence).exp2_()

    def refresh(self, covariance: Tensor) -> None:
        self.basis.copy_(eigenbasis(covariance))

    def fit(self, batch: MicroBatch, seen: Globals) -> Fit:
        softmax = self._softmax(batch, seen)
        bridged = self.bridged(seen.expected)
        coupling = None if seen.covariance is None else Coupling(seen.covariance, self.basis)
        completion: Tensor | float = 0
        if batch.thorough:
            completion = self._completion(batch, softmax, bridged, seen.expected.sites, coupling)
        base = seen.expected.of_documents(TRAINING_CONCENTRATION * bridged.detach())
        strength = seen.anchors.mean_strength if seen.anchors else 0
        # Overshooting exaggerates the commonest topics, so inference converges as a run ends.
        power = self.overshoot * (1 + ANCHORED_OVERSHOOT * strength) * (1 - batch.settled / 2)
        sweeps = self.sweeps + round(batch.settled * max(0, SCORING_SWEEPS - self.sweeps))
        assigning, guide = _assigning(softmax, batch, seen), seen.guide
        assert guide is not None
        base = guide.leaning(base, batch.documents, batch.tokens)
        found, shape = [], (len(batch.documents.words), base.shape[1])
        for passages, span, slots, tokens in batch.parts(rows_at_once(shape[1], base.device)):
            chances = assigning(span)
            if guide.named or guide.wording:
                guide.steer(chances, batch.documents.take(np.arange(len(base))[passages]))
            prior = Prior.start(base[passages], slots, coupling)
            guess = overshoot(chances, tokens, prior.base, power)
            beliefs = infer(chances, tokens, prior, sweeps, guess)
            own = beliefs.counts
            if guide.wording or (strength > FIRM and batch.settled > REASSIGN_FROM):
                beliefs = beliefs.under(softmax.token_chances(span).div_(chances), tokens)
            if (weights := beliefs.weights).shape != shape:
                weights = self.workspace.matrix(*shape, base.device, exact=True)
                weights[span] = beliefs.weights
            found.append((beliefs.scales, beliefs.counts, own))
        scales, assigned, own = (
            found[0] if len(found) == 1 else map(torch.cat, zip(*found, strict=True))
        )
        counts = batch.slots.total(assigned)
        words = softmax.objective(weights, scales, counts[batch.slots.host[0] :])
        return Fit(words + completion, own / batch.tokens.lengths, counts)

    def _completion(
        self,
        batch: MicroBatch,
        softmax: SampledSoftmax,
        bridged: Tensor,
        sites: Tensor,
        coupling: Coupling | None,
    ) -> Tensor:
        """Document completion: the log chance of some passages' hidden words, given the shown ones.

        A, the offset and Σ are fitted by this. Scoring a word by sweeps that have seen it, even
        with its own count left out, rewards a prior that is far too confident.
        """
        documents, device, count = batch.documents, bridged.device, len(batch.documents.words)
        stride = min(math.ceil(count / self._completed_tokens), len(documents))
        chosen = np.arange(batch.rng.integers(stride), len(documents), stride)
        lengths = documents.lengths[chosen]
        tokens = ragged.positions(documents.offsets[chosen], lengths)
        positions = Documents(tokens, ragged.offsets_of(lengths), documents.times[chosen], chosen)
        shown_share = np.maximum(
            batch.rng.random(len(chosen)) ** self.skew, FEW_WORDS * 2 / positions.lengths
        )
        limits = np.repeat(shown_share.clip(max=1) / 2, positions.lengths)
        hidden = batch.rng.random(len(limits)) > limits
        (shown, shown_chances), (scored, scored_chances) = (
            (
                TokenIndex(half.offsets, device),
                softmax.token_chances(upload_index(half.words, device)),
            )
            for half in (positions.keep_tokens(~hidden), positions.keep_tokens(hidden))
        )
        base = take_rows(bridged, sites[upload_index(chosen, device)])
        prior = Prior.start(base, batch.slots.take(chosen), coupling)
        shares = infer(self.discounted(shown_chances), shown, prior, SCORING_SWEEPS).shares()
        with torch.no_grad():
            likelihoods = (scored.spread(shares) * scored_chances).sum(1)
            gradient = scored.total(scored_chances, (likelihoods + 1e-30).reciprocal())
        return stride * (shares * gradient).sum()

    def bound(self, batch: MicroBatch, seen: Globals) -> tuple[Tensor, Tensor]:
        """θ is integrated exactly. The words' topics and η are drawn from their posteriors."""
        softmax = self._softmax(batch, seen)
        logits = seen.prevalence.draw(seen.expected, batch.rng, 1)[0]
        base = seen.expected.of_documents(self.dirichlet(logits))
        coupling = None if seen.covariance is None else Coupling(seen.covariance, self.basis)
        normalisers = normaliser_bound(
            softmax.log_normalisers(), softmax.log_normalisers(batch.subset.check_weights)
        )
        words, divergence = base.new_zeros(()), base.new_zeros(())
        for passages, span, slots, tokens in batch.parts(rows_at_once(base.shape[1], base.device)):
            prior = Prior.start(base[passages], slots, coupling)
            beliefs = infer(softmax.token_chances(span), tokens, prior, SCORING_SWEEPS)
            chances = beliefs.weights * beliefs.scales[:, None]
            level = upload(batch.rng.random((len(chances), 1), np.float32), base.device)
            topics = torch.searchsorted(chances.cumsum(1), level)[:, 0].clamp(max=base.shape[1] - 1)
            at, features = tokens.spread(slots.index), seen.features[batch.index.places[span]]
            embedded, bias = features[:, Feature.EMBEDDING], features[:, Feature.BIAS]
            means = (embedded * seen.directions[at, topics]).sum(1) + bias
            words += (means - normalisers[at - batch.slots.index[0], topics]).sum()

            alpha, kl = self._draw_logits(beliefs, batch.rng, seen.covariance)
            counts = tokens.look_up(torch.eye(base.shape[1], device=base.device), topics)
            strength = alpha.sum(1, keepdim=True)
            assigned = ((alpha + counts).lgamma() - alpha.lgamma()).sum()
            assigned += (strength.lgamma() - (strength + tokens.lengths).lgamma()).sum()
            divergence += kl + chances.gather(1, topics[:, None]).log().sum() - assigned
        return words, divergence

    def _draw_logits(
        self, beliefs: Beliefs, rng: np.random.Generator, covariance: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The Dirichlet parameters at a draw of η from its Laplace posterior, and that KL."""
        prior = beliefs.prior.updated(beliefs.counts)
        if covariance is None or prior.coupling is None or prior.shift is None:
            return prior.base, prior.base.new_zeros(())
        curvature = beliefs.counts.clamp(max=1).mean(1, keepdim=True)
        precision = prior.coupling.variances[prior.slots.index].reciprocal() + curvature
        shift = prior.shift + precision.rsqrt() * normal(rng, precision)
        deviation = prior.slots.apply(shift, prior.coupling.back)
        alpha = prior.base.sum(1, keepdim=True) * (prior.base.log() + deviation).softmax(1)
        return alpha + 1e-30, gaussian_kl(deviation, -precision.log() / 2, prior.slots, covariance)

    def _softmax(self, batch: MicroBatch, seen: Globals) -> SampledSoftmax:
        """Over the grid times from the batch's first on, since an update needs no earlier ones."""
        first = batch.slots.host[0]
        directions = seen.words.widen(seen.directions[first:], seen.prior_variance[first:])
        slots = batch.tokens.spread(batch.slots.index - first)
        return SampledSoftmax(seen.features, directions, batch.index, slots, self.workspace)


@torch.no_grad()
def _assigning(
    softmax: SampledSoftmax, batch: MicroBatch, seen: Globals
) -> Callable[[slice], Tensor]:
    """The (tokens, topics) chances that decide the shares, for a run of the batch's tokens."""
    anchors, features = seen.anchors, seen.features
    if anchors is None:
        return softmax.token_chances
    logits = features @ anchors.directions(seen.words, seen.directions, seen.prior_variance).T
    totals = batch.index.weights @ exp_(logits.clone())
    temper = anchors.tempering(logits.sub_(totals.log()).sub_(features[:, Feature.BIAS, None]))
    return lambda span: temper(batch.index.places[span], partial(softmax.token_chances, span))


def eigenbasis(covariance: Tensor) -> Tensor:
    return torch.linalg.eigh(covariance.double())[1].float()
