"""What the predictors of both likelihoods have in common."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import sort_into_runs
from mist_dist.devices import on_device, rows_at_once, upload_index
from mist_dist.model.indices import Slots
from mist_dist.model.network import Network
from mist_dist.model.timeline import grid_positions
from mist_dist.model.words import WordSource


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

    def shares(self, passages: Documents) -> Tensor:
        """E[θ], (passages, topics). Rows are fetched once, so workers may call this together."""
        result = torch.empty(len(passages), self.directions.shape[1], device=self.device)
        words, chunks = np.flatnonzero(np.bincount(passages.words)), self._chunks(passages)
        source = WordSource.of_rows(words, self.source.rows(words).to(self.device))

        @torch.no_grad()
        def infer(chosen: np.ndarray) -> Tensor:
            return self._shares(passages.take(chosen), source)

        for chosen, shares in zip(chunks, on_device(self.device)(infer, chunks), strict=True):
            result[chosen] = shares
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

    def _shares(self, passages: Documents, source: WordSource) -> Tensor:
        raise NotImplementedError

    def _word_chances(self, observed: Documents, scored: Documents) -> Tensor:
        raise NotImplementedError

    def _distributions(self, passages: Documents) -> Iterator[tuple[Tensor, Tensor]]:
        raise NotImplementedError

    def _chunks(self, passages: Documents) -> list[np.ndarray]:
        """The positions of the passages, in order of time."""
        order = np.argsort(passages.times, kind="stable")
        cached = rows_at_once(self.directions.shape[1], self.device)
        limit = min(cached, self.chunk_tokens * (25 if self.device.type == "cuda" else 1))
        work = (passages.lengths[order] + 1).cumsum() // limit
        return np.split(order, np.flatnonzero(np.diff(work)) + 1) if len(order) else []

    def _features(self, passages: Documents, source: WordSource) -> tuple[Tensor, Tensor]:
        """Features of the passages' distinct words, and each token's place among them."""
        order, starts, words = sort_into_runs(passages.words)
        places = np.empty_like(order)
        places[order] = np.repeat(np.arange(len(words)), np.diff(starts, append=len(order)))
        features = self.network.words.features(source.rows(words).to(self.device))
        return features, upload_index(places, self.device)

    def slots(self, passages: Documents, rounding: float = 0.5) -> Slots:
        index = (grid_positions(passages.times, self.grid) + rounding).astype(np.int64)
        return Slots(index, len(self.grid), self.device)


def halves(passages: Documents, rng: np.random.Generator) -> tuple[Documents, Documents]:
    """Split each passage's tokens at random into an observed half and a scored half."""
    owners = np.repeat(np.arange(len(passages)), passages.lengths)
    shuffled = replace(passages, words=passages.words[np.argsort(owners + rng.random(len(owners)))])
    first = np.arange(len(owners)) < (passages.offsets[:-1] + passages.lengths // 2)[owners]
    return shuffled.keep_tokens(first), shuffled.keep_tokens(~first)
