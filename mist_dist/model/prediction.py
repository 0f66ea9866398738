"""Topic shares and word chances for new documents, under the posterior."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import sort_into_runs
from mist_dist.model.indices import Slots, TokenIndex
from mist_dist.model.likelihood.base import Globals
from mist_dist.model.likelihood.inference import Coupling, Prior, infer
from mist_dist.model.likelihood.mixture import SCORING_SWEEPS, Mixture, eigenbasis
from mist_dist.model.likelihood.product import Product
from mist_dist.model.network import Network
from mist_dist.model.noise import normal
from mist_dist.model.timeline import grid_positions
from mist_dist.model.words import WordSource, exp_
from mist_dist.streams import repeatable


class Predictor:
    """Works on passages, a bounded number at a time. A passage's result depends on no other."""

    chunk_tokens = 40_000

    @torch.no_grad()
    def __init__(self, network: Network, source: WordSource) -> None:
        self.network, self.source, self.device = network, source, network.device
        self.grid = network.plan.timeline.scoring_grid
        x = network.plan.timeline.scaled(self.grid).to(self.device)
        self.directions, self.prior_variance = network.topics(x)
        self.covariance = network.wishart(x) if network.wishart else None

    @torch.no_grad()
    def shares(self, passages: Documents) -> Tensor:
        """E[θ], (passages, topics)."""
        result = torch.empty(len(passages), self.directions.shape[1], device=self.device)
        for chosen in self._chunks(passages):
            result[chosen] = self._shares(passages.take(chosen))
        return result

    @torch.no_grad()
    def log_chance(self, observed: Documents, scored: Documents) -> float:
        """The total log chance of each passage's `scored` words, given its `observed` ones."""
        return sum(
            self._word_chances(observed.take(chosen), scored.take(chosen)).log().sum().item()
            for chosen in self._chunks(observed)
        )

    @torch.no_grad()
    def next_words(self, passages: Documents, words: int) -> Tensor:
        """Each passage's distribution over the whole vocabulary, (passages, words)."""
        result = torch.empty(len(passages), words)
        for chosen in self._chunks(passages):
            part = torch.empty(len(chosen), words)
            for ids, chances in self._distributions(passages.take(chosen)):
                part.index_copy_(1, ids, chances.cpu())
            result[chosen] = part
        return result

    def _shares(self, passages: Documents) -> Tensor:
        raise NotImplementedError

    def _word_chances(self, observed: Documents, scored: Documents) -> Tensor:
        raise NotImplementedError

    def _distributions(self, passages: Documents) -> Iterator[tuple[Tensor, Tensor]]:
        raise NotImplementedError

    def _chunks(self, passages: Documents) -> list[np.ndarray]:
        """The positions of the passages, in order of time."""
        order = np.argsort(passages.times, kind="stable")
        limit = self.chunk_tokens * (25 if self.device.type == "cuda" else 1)
        work = (passages.lengths[order] + 1).cumsum() // limit
        return np.split(order, np.flatnonzero(np.diff(work)) + 1) if len(order) else []

    def _features(self, passages: Documents) -> tuple[Tensor, Tensor]:
        """Features of the passages' distinct words, and each token's place among them."""
        order, starts, words = sort_into_runs(passages.words)
        places = np.empty_like(order)
        places[order] = np.repeat(np.arange(len(words)), np.diff(starts, append=len(order)))
        features = self.network.words.features(self.source.rows(words).to(self.device))
        return features, torch.as_tensor(places, device=self.device)

    def _slots(self, passages: Documents, rounding: float = 0.5) -> Slots:
        index = (grid_positions(passages.times, self.grid) + rounding).astype(np.int64)
        return Slots(index, len(self.grid), self.device)


class MixturePredictor(Predictor):
    """Between two grid times, a topic is the mixture of its normalised forms at both.

    That is the model that training sees, and it gives a proper distribution at any time from one
    pass over the table.
    """

    def __init__(self, network: Network, source: WordSource, normalisers: Tensor | None) -> None:
        super().__init__(network, source)
        assert isinstance(network.likelihood, Mixture)
        self.mixture = network.likelihood
        with torch.no_grad():
            self.wide = network.words.widen(self.directions, self.prior_variance)
            if normalisers is None:
                normalisers = source.log_normalisers(network.words, self.wide)
        self.normalisers = normalisers

    @cached_property
    def _coupling(self) -> Coupling | None:
        covariance = self.covariance
        return None if covariance is None else Coupling(covariance, eigenbasis(covariance))

    def _shares(self, passages: Documents) -> Tensor:
        expected, tokens = (
            self.network.prevalence(passages),
            TokenIndex(passages.offsets, self.device),
        )
        base = expected.of_documents(self.mixture.bridged(expected))
        prior = Prior.start(base, self._slots(passages), self._coupling)
        chances = self._topic_chances(passages, tokens)
        return infer(chances, tokens, prior, SCORING_SWEEPS).shares()

    def _word_chances(self, observed: Documents, scored: Documents) -> Tensor:
        tokens = TokenIndex(scored.offsets, self.device)
        return (tokens.spread(self._shares(observed)) * self._topic_chances(scored, tokens)).sum(1)

    def _distributions(self, passages: Documents) -> Iterator[tuple[Tensor, Tensor]]:
        shares, (periods, later) = self._shares(passages), self._periods(passages)
        for ids, rows in self.source.blocks(len(passages)):
            features, parts = self.network.words.features(rows.to(self.device)), []
            for slot, span in periods:
                before, after = self._both_ends(features, slot)
                theta = shares[span]
                parts.append(torch.lerp(theta @ before.T, theta @ after.T, later[span]))
            yield ids, torch.cat(parts)

    def _topic_chances(self, passages: Documents, tokens: TokenIndex) -> Tensor:
        """p(word | topic, time) for each token, (tokens, topics)."""
        (features, places), (periods, later) = self._features(passages), self._periods(passages)
        later, chances = tokens.spread(later), features.new_empty(len(places), self.wide.shape[1])
        for slot, span in periods:
            part = slice(passages.offsets[span.start], passages.offsets[span.stop])
            before, after = self._both_ends(features.index_select(0, places[part]), slot)
            torch.lerp(before, after, later[part], out=chances[part])
        return chances

    def _both_ends(self, features: Tensor, slot: int) -> tuple[Tensor, Tensor]:
        """The words' chances under each topic at a grid time and the next, if there is one."""
        ends = slice(slot, slot + 2)
        logs = torch.addmm(
            -self.normalisers[ends].flatten(), features, self.wide[ends].flatten(0, 1).T
        )
        chances = exp_(logs).split(self.wide.shape[1], 1)
        return chances[0], chances[-1]

    def _periods(self, passages: Documents) -> tuple[list[tuple[int, slice]], Tensor]:
        """Runs of passages that follow one grid time, and how far each is towards the next."""
        positions = grid_positions(passages.times, self.grid)
        slots, starts = np.unique(positions.astype(np.int64), return_index=True)
        spans = map(slice, starts, [*starts[1:], len(passages)])
        later = torch.as_tensor(positions % 1, dtype=torch.float32, device=self.device)
        return list(zip(slots.tolist(), spans, strict=True)), later[:, None]


class ProductPredictor(Predictor):
    """Averages over a few fixed draws of η and of the neighbouring grid time."""

    chunk_tokens = 10_000

    def __init__(self, network: Network, source: WordSource, draws: int) -> None:
        super().__init__(network, source)
        assert isinstance(network.likelihood, Product)
        self.product = network.likelihood
        half = normal(repeatable(), self.product.offset.expand(draws // 2, -1))
        self.noise = torch.stack([half, -half], 1).flatten(0, 1)

    def draws(self, passages: Documents) -> tuple[Tensor, Tensor]:
        """θ (draws, passages, topics) and its widened directions (draws, passages, size + 2)."""
        (features, places), words = self._features(passages), self.network.words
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
            slots = self._slots(passages, (number + 0.5) / len(self.noise))
            mean, evidence, log_sd = self.product.posterior(tokens, places, slots, seen)
            shares.append((mean + evidence + log_sd.exp() * noise).softmax(1))
            directions.append(self.product.mix(shares[-1], slots, seen))
        return torch.stack(shares), torch.stack(directions)

    def _shares(self, passages: Documents) -> Tensor:
        return self.draws(passages)[0].mean(0)

    def _word_chances(self, observed: Documents, scored: Documents) -> Tensor:
        directions, tokens = self.draws(observed)[1], TokenIndex(scored.offsets, self.device)
        normalisers = self.source.log_normalisers(self.network.words, directions)
        features, places = self._features(scored)
        logits = (directions[:, tokens.owner] * features[places]).sum(2)
        return (logits - normalisers[:, tokens.owner]).exp().mean(0)

    def _distributions(self, passages: Documents) -> Iterator[tuple[Tensor, Tensor]]:
        directions = self.draws(passages)[1]
        for ids, logs in self.source.log_chances(self.network.words, directions):
            yield ids, exp_(logs).mean(0)


def predictor(
    network: Network, source: WordSource, normalisers: Tensor | None = None, draws: int = 12
) -> Predictor:
    """`normalisers` are the mixture's from an earlier pass; `draws` applies to the product."""
    if isinstance(network.likelihood, Product):
        return ProductPredictor(network, source, draws)
    return MixturePredictor(network, source, normalisers)


def halves(passages: Documents, rng: np.random.Generator) -> tuple[Documents, Documents]:
    """Split each passage's tokens at random into an observed half and a scored half."""
    owners = np.repeat(np.arange(len(passages)), passages.lengths)
    shuffled = replace(passages, words=passages.words[np.argsort(owners + rng.random(len(owners)))])
    first = np.arange(len(owners)) < (passages.offsets[:-1] + passages.lengths // 2)[owners]
    return shuffled.keep_tokens(first), shuffled.keep_tokens(~first)
