"""Shares and word chances under the product."""

from collections.abc import Iterator

import torch
from torch import Tensor

from mist_dist.corpus.documents import Documents
from mist_dist.model.indices import TokenIndex
from mist_dist.model.likelihood.base import Globals
from mist_dist.model.likelihood.product import Product
from mist_dist.model.network import Network
from mist_dist.model.noise import normal
from mist_dist.model.prediction.base import Predictor
from mist_dist.model.words import WordSource, exp_
from mist_dist.streams import repeatable


class ProductPredictor(Predictor):
    """Averages over a few fixed draws of η and of the neighbouring grid time."""

    chunk_tokens = 10_000

    def __init__(self, network: Network, source: WordSource, draws: int) -> None:
        super().__init__(network, source)
        assert isinstance(network.likelihood, Product)
        self.product = network.likelihood
        half = normal(repeatable(), self.product.offset.expand(draws // 2, -1))
        self.noise = torch.stack([half, -half], 1).flatten(0, 1)

    def draws(self, passages: Documents, source: WordSource | None = None) -> tuple[Tensor, Tensor]:
        """θ (draws, passages, topics) and its widened directions (draws, passages, size + 2)."""
        (features, places), words = (
            self._features(passages, source or self.source),
            self.network.words,
        )
        expected, tokens = (
            self.network.prevalence(passages),
            TokenIndex(passages.offsets, self.device),
        )
        seen = Globals(
            words,
            self.network.prevalence,
            features,
            self.directions,
            self.prior_variance,
            expected,
            self.covariance,
        )
        shares, directions = [], []
        for number, noise in enumerate(self.noise):
            slots = self.slots(passages, (number + 0.5) / len(self.noise))
            mean, evidence, log_sd = self.product.posterior(tokens, places, slots, seen)
            shares.append((mean + evidence + log_sd.exp() * noise).softmax(1))
            directions.append(self.product.mix(shares[-1], slots, seen))
        return torch.stack(shares), torch.stack(directions)

    def _shares(self, passages: Documents, source: WordSource) -> Tensor:
        return self.draws(passages, source)[0].mean(0)

    def _word_chances(self, observed: Documents, scored: Documents) -> Tensor:
        directions, tokens = self.draws(observed)[1], TokenIndex(scored.offsets, self.device)
        normalisers = self.source.log_normalisers(self.network.words, directions)
        features, places = self._features(scored, self.source)
        logits = (directions[:, tokens.owner] * features[places]).sum(2)
        return (logits - normalisers[:, tokens.owner]).exp().mean(0)

    def _distributions(self, passages: Documents) -> Iterator[tuple[Tensor, Tensor]]:
        directions = self.draws(passages)[1]
        for ids, logs in self.source.log_chances(self.network.words, directions):
            yield ids, exp_(logs).mean(0)
