"""Shares and word chances under the mixture."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from mist_dist.corpus.documents import Documents
from mist_dist.model.changes.factors import WordFactors
from mist_dist.model.indices import TokenIndex
from mist_dist.model.likelihood.inference import Coupling, Prior, infer
from mist_dist.model.likelihood.mixture import SCORING_SWEEPS, Mixture, eigenbasis
from mist_dist.model.network import Network
from mist_dist.model.prediction.base import Predictor
from mist_dist.model.timeline import grid_positions
from mist_dist.model.words import WordSource, exp_


class MixturePredictor(Predictor):
    """Between two grid times, a topic is the mixture of its normalised forms at both.

    That is the model that training sees, and it gives a proper distribution at any time from one
    pass over the table. Shares are inferred under the anchors, as in training, so that they mean
    the same at all times. Words are predicted by the topics of their time, under their `factors`.
    """

    def __init__(
        self,
        network: Network,
        source: WordSource,
        normalisers: Tensor | None,
        factors: WordFactors | None,
    ) -> None:
        super().__init__(network, source)
        assert isinstance(network.likelihood, Mixture)
        self.mixture, self.factors = network.likelihood, factors
        with torch.no_grad():
            self.wide = network.words.widen(self.directions, self.prior_variance)
            if network.anchors:  # they come last, as if they were one more time
                anchors = network.anchors.directions(network.words, *network.topics(network.grid))
                self.wide = torch.cat([self.wide, anchors[None]])
            if normalisers is None:
                normalisers = source.log_normalisers(network.words, self.wide)
        self.normalisers = normalisers
        self._totals: dict[int, tuple[int, Tensor]] = {}

    @torch.no_grad()
    def expected_counts(self, rows: Tensor, times: np.ndarray, tokens: np.ndarray) -> Tensor:
        """(words, times) at ascending times, given the smooth topics' tokens (times, topics)."""
        features, (periods, later) = self.network.words.features(rows), self._periods(times)
        written = features.new_tensor(tokens)
        counts = features.new_empty(len(rows), len(times))
        for slot, span in periods:
            before, after = self._both_ends(features, slot)
            counts[:, span] = before @ ((1 - later[span]) * written[span]).T
            counts[:, span].addmm_(after, (later[span] * written[span]).T)
        return counts

    @torch.no_grad()
    def chances_on_grid(self, words: np.ndarray) -> Tensor:
        """(grid, words, topics) under the smooth topics."""
        features = self.network.words.features(self.source.rows(words).to(self.device))
        return torch.stack([self._both_ends(features, at)[0] for at in range(len(self.grid))])

    @cached_property
    def _coupling(self) -> Coupling | None:
        covariance = self.covariance
        return None if covariance is None else Coupling(covariance, eigenbasis(covariance))

    def _shares(self, passages: Documents, source: WordSource, anchored: bool = True) -> Tensor:
        expected = self.network.prevalence(passages)
        tokens = TokenIndex(passages.offsets, self.device)
        base = expected.of_documents(self.mixture.bridged(expected))
        features, places = self._features(passages, source)
        drifted = partial(self._topic_chances, passages, tokens, features, places)
        if anchored and self.network.anchors:
            logs = torch.addmm(-self.normalisers[-1], features, self.wide[-1].T)
            chances = self.network.anchors.tempering(logs)(places, drifted)
        else:
            chances = drifted() if anchored else self.mixture.discounted(drifted())
        if anchored:
            guide = self.network.guide
            chances = guide.steer(chances, passages)
            base = guide.leaning(base, passages, tokens)
        prior = Prior.start(base, self.slots(passages), self._coupling)
        return infer(chances, tokens, prior, SCORING_SWEEPS).shares()

    def _word_weights(self, passages: Documents) -> Tensor:
        """Each topic's weight in the next word: its share, over its total under the factors."""
        shares = self._shares(passages, self.source, anchored=False)
        if self.factors is None:
            return shares
        (periods, later), slots = self._periods(passages.times), self.factors.slots(passages.times)
        for place, span in periods:
            first, totals = self._totals_after(place, self.factors)
            before, after = totals[slots[span] - first].split(shares.shape[1], 1)
            shares[span] /= torch.lerp(before, after, later[span])
        return shares

    def _totals_after(self, place: int, factors: WordFactors) -> tuple[int, Tensor]:
        """Σ_w p(w | topic) f_w at a grid time and the next, for each of the factors' slots between.

        Returns the first of those slots, and the totals (slots, 2 × topics).
        """
        if place not in self._totals:
            first, last = factors.slots(np.r_[-np.inf, self.grid[1:], np.inf][place : place + 2])
            chances = torch.cat(self._both_ends(self._changing_features, place), 1).cpu().numpy()
            totals = (1 + factors.surplus(chances, first, last)).clip(min=1e-6)
            self._totals[place] = first, self.wide.new_tensor(totals)
        return self._totals[place]

    @cached_property
    def _changing_features(self) -> Tensor:
        assert self.factors is not None
        return self.network.words.features(self.source.rows(self.factors.changing).to(self.device))

    def _word_chances(self, observed: Documents, scored: Documents) -> Tensor:
        tokens = TokenIndex(scored.offsets, self.device)
        chances = self._topic_chances(scored, tokens, *self._features(scored, self.source))
        chances = (tokens.spread(self._word_weights(observed)) * chances).sum(1)
        if self.factors is not None:
            chances *= chances.new_tensor(
                self.factors.at(scored.words, scored.times[tokens.host_owner])
            ).exp()
        return chances

    def _distributions(self, passages: Documents) -> Iterator[tuple[Tensor, Tensor]]:
        weights, (periods, later) = self._word_weights(passages), self._periods(passages.times)
        for ids, rows in self.source.blocks(len(passages)):
            features, parts = self.network.words.features(rows.to(self.device)), []
            for slot, span in periods:
                before, after = self._both_ends(features, slot)
                theta = weights[span]
                parts.append(torch.lerp(theta @ before.T, theta @ after.T, later[span]))
            chances = torch.cat(parts)
            if self.factors is not None:
                chances *= self.factors.add_to(
                    torch.zeros_like(chances), ids.numpy(), passages.times
                ).exp_()
            yield ids, chances

    def _topic_chances(
        self, passages: Documents, tokens: TokenIndex, features: Tensor, places: Tensor
    ) -> Tensor:
        """p(word | topic, time) for each token under the smooth topics, (tokens, topics)."""
        periods, later = self._periods(passages.times)
        later, chances = tokens.spread(later), features.new_empty(len(places), self.wide.shape[1])
        for slot, span in periods:
            part = slice(passages.offsets[span.start], passages.offsets[span.stop])
            before, after = self._both_ends(features.index_select(0, places[part]), slot)
            torch.lerp(before, after, later[part], out=chances[part])
        return chances

    def _both_ends(self, features: Tensor, slot: int) -> tuple[Tensor, Tensor]:
        """The words' chances under each topic at a grid time and the next, if there is one."""
        ends = slice(slot, min(slot + 2, len(self.grid)))
        logs = torch.addmm(
            -self.normalisers[ends].flatten(), features, self.wide[ends].flatten(0, 1).T
        )
        chances = exp_(logs).split(self.wide.shape[1], 1)
        return chances[0], chances[-1]

    def _periods(self, times: np.ndarray) -> tuple[list[tuple[int, slice]], Tensor]:
        """Runs of times that follow one grid time, and how far each is towards the next."""
        positions = grid_positions(times, self.grid)
        slots, starts = np.unique(positions.astype(np.int64), return_index=True)
        spans = [slice(*ends) for ends in pairwise([*starts, len(times)])]
        later = torch.as_tensor(positions % 1, dtype=torch.float32, device=self.device)
        return list(zip(slots.tolist(), spans, strict=True)), later[:, None]
