"""The product likelihood (the paper's Eq. 3): topics mix before the softmax."""

import torch
from torch import Tensor, nn

from mist_dist.gp.parameters import STEADY_RATE, slowed
from mist_dist.model.indices import MicroBatch, Slots, TokenIndex
from mist_dist.model.likelihood.base import Fit, Globals, Likelihood, gaussian_kl, normaliser_bound
from mist_dist.model.likelihood.softmax import SampledSoftmax
from mist_dist.model.noise import normal
from mist_dist.model.words import Feature, SquaredExponentialWords, WordKernel

HIDDEN = 128  # units of the encoder
SHIFT_GAIN = 3  # lets the encoder's correction reach a few logits within a short run
TYPICALITY = 4  # a document stands for a topic by this power of its share
COUPLING = 0.3  # the share of the evidence that passes through Σ; more makes topics merge
MATCH = 4  # logits for each unit of a document's mean word feature along a topic
SPREAD = 2.0  # standard deviation of η a priori. If learnt, it grows as the topics merge


class MetaEncoder(nn.Module):
    """q(η) from a document's summed word features and the topics at its time (Eq. 14).

    No layer is as wide as the vocabulary. Under the squared exponential word kernel it also reads
    the paper's summary of the topics: their logits at the inducing words.
    """

    def __init__(self, topics: int, words: WordKernel) -> None:
        super().__init__()
        self.document = nn.Linear(words.size + 2 * topics + 1, HIDDEN)
        self.summary = None
        if isinstance(words, SquaredExponentialWords):
            self.summary = nn.Linear(topics * words.size, HIDDEN, bias=False)
        self.output = nn.Linear(HIDDEN, 2 * topics, bias=False)
        nn.init.zeros_(self.output.weight)
        for parameter in self.parameters():
            slowed(parameter, STEADY_RATE)

    def forward(
        self,
        words: WordKernel,
        sums: Tensor,
        lengths: Tensor,
        mean: Tensor,
        at: tuple[Tensor, Slots],
    ) -> tuple[Tensor, Tensor]:
        """The evidence for each topic and the log standard deviation, (documents, topics) each."""
        directions, slots = at
        average = sums / (lengths + 2)
        contrasts = nn.functional.normalize(directions - directions.mean(1, keepdim=True), dim=2)
        match = slots.apply(average, contrasts.mT)
        match = MATCH * (match - match.mean(1, keepdim=True))
        hidden = self.document(torch.cat([average, match, mean, lengths.log1p() / 3], 1))
        if self.summary is not None and isinstance(words, SquaredExponentialWords):
            logits = (directions @ words.embed(words.inducing.points).detach().T).flatten(1)
            hidden = hidden + self.summary(logits / logits.shape[1] ** 0.5)[slots.index]
        shift, log_sd = self.output(nn.functional.silu(hidden)).chunk(2, 1)
        return match + SHIFT_GAIN * shift, log_sd.clamp(-4, 3) - 0.5


class Product(Likelihood):
    """p(w | θ) = softmax(Σ_k θ_k β_k)_w, with θ = softmax(η).

    Left to itself this model turns into a factor model, in which every document uses every topic
    and the topics look alike. Training therefore adds `sharpness` times the mutual information
    between documents and topics for each token. The bound that is reported does not hold it.
    """

    typical: Tensor

    def __init__(
        self, topics: int, words: WordKernel, sharpness: float, precision: torch.dtype
    ) -> None:
        super().__init__(topics, precision)
        self.sharpness = sharpness
        self.encoder = MetaEncoder(topics, words)
        # Row k holds the shares of topic k's most typical documents.
        self.register_buffer("typical", torch.eye(topics))

    def posterior(
        self, tokens: TokenIndex, places: Tensor, slots: Slots, seen: Globals
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The prior mean μ, the posterior mean less μ, and the log standard deviation.

        The evidence passes through Σ(t), so that it moves correlated topics together.
        """
        mean = seen.expected.of_documents(seen.expected.mean.detach()) + self.offset
        sums = tokens.look_up(seen.features.detach(), places)[:, Feature.EMBEDDING]
        at = seen.directions.detach(), slots
        evidence, log_sd = self.encoder(seen.words, sums, tokens.lengths, mean.detach(), at)
        if seen.covariance is not None:
            coupled = slots.apply(evidence, seen.covariance.detach() / SPREAD**2)
            evidence = evidence.lerp(coupled, COUPLING)
        return mean, evidence, log_sd

    def mix(self, shares: Tensor, slots: Slots, seen: Globals) -> Tensor:
        """Each document's widened direction Σ_k θ_k v_k(t), (documents, size + 2)."""
        prior_variance = slots.apply(shares.square(), seen.prior_variance)
        return seen.words.widen(slots.apply(shares, seen.directions), prior_variance)

    def fit(self, batch: MicroBatch, seen: Globals) -> Fit:
        shares, _, softmax, kl = self._draw(batch, seen, exact_prior=False)
        softmax.count_own_words_once()
        lengths, ones = batch.tokens.lengths, shares.new_ones(len(batch.tokens.owner))
        words = softmax.objective(ones[:, None], ones, lengths)
        overall = (lengths * shares).sum(0) / lengths.sum()
        surprise = (shares + 1e-9).log() - (overall + 1e-9).log()
        objective = words - kl + self.sharpness * (lengths * shares * surprise).sum()
        shares = shares.detach()
        return Fit(objective, shares, batch.slots.total(lengths * shares.square()))

    def bound(self, batch: MicroBatch, seen: Globals) -> tuple[Tensor, Tensor]:
        _, directions, softmax, kl = self._draw(batch, seen, exact_prior=True)
        places = batch.index.places
        terms = batch.tokens.look_up(seen.features, places) * directions
        estimate = softmax.log_normalisers(batch.subset.check_weights)
        softmax.count_own_words_once()
        normalisers = normaliser_bound(softmax.log_normalisers(), estimate)
        logits = terms.sum() - terms[:, Feature.HALF_VARIANCE].sum()
        return logits - (batch.tokens.lengths * normalisers).sum(), kl

    def _draw(
        self, batch: MicroBatch, seen: Globals, exact_prior: bool
    ) -> tuple[Tensor, Tensor, SampledSoftmax, Tensor]:
        """A draw of θ, its directions, their softmax, and the KL of q(η)."""
        device, slots = seen.features.device, batch.slots
        places = batch.index.places
        mean, evidence, log_sd = self.posterior(batch.tokens, places, slots, seen)
        deviation = evidence + log_sd.exp() * normal(batch.rng, evidence)
        if exact_prior:  # μ is uncertain too
            logits = seen.prevalence.draw(seen.expected, batch.rng, 1)[0]
            mean = seen.expected.of_documents(logits) + self.offset
        shares = (mean + deviation).softmax(1)
        directions = self.mix(shares, slots, seen)
        softmax = SampledSoftmax(
            seen.features,
            directions[:, None],
            batch.index,
            batch.tokens.owner,
            self.workspace,
        )
        covariance = seen.covariance
        if covariance is None:
            covariance = SPREAD**2 * torch.eye(len(self.offset), device=device)
            covariance = covariance.expand(slots.count, -1, -1)
        return shares, directions, softmax, gaussian_kl(deviation, log_sd, slots, covariance)
