"""A micro-batch and its indices. They are built on the host, where sorting is cheap."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from mist_dist.corpus.documents import Documents
from mist_dist.model.sampling import Subset


class Slots:
    """Each document's place on a time grid, for products with one matrix per grid time."""

    def __init__(self, index: np.ndarray, count: int, device: torch.device) -> None:
        self.host, self.count = index, count
        self.index = torch.as_tensor(index, device=device)

    def take(self, chosen: np.ndarray | slice) -> "Slots":
        return Slots(self.host[chosen], self.count, self.index.device)

    def apply(self, rows: Tensor, matrices: Tensor) -> Tensor:
        """rows[d] @ matrices[slot of d], as one padded batch of products."""
        if self.count == 1:
            return rows @ matrices[0]
        used, padded, places = self._padding
        products = (
            rows.index_select(0, padded).unflatten(0, (len(matrices[used]), -1)) @ matrices[used]
        )
        return products.flatten(0, 1).index_select(0, places)

    def total(self, rows: Tensor) -> Tensor:
        """The sum of the rows in each slot."""
        return rows.new_zeros(self.count, *rows.shape[1:]).index_add_(0, self.index, rows)

    @cached_property
    def _padding(self) -> tuple[slice, Tensor, Tensor]:
        """The range of slots in use, the row for each padded place, and each row's place."""
        first = self.host.min()
        sizes = np.bincount(self.host - first)
        order = np.argsort(self.host.astype(np.uint16), kind="stable")
        shifts = np.arange(len(sizes)) * sizes.max() - (sizes.cumsum() - sizes)
        places = np.empty_like(order)
        places[order] = np.arange(len(order)) + np.repeat(shifts, sizes)
        padded = np.zeros(len(sizes) * sizes.max(), np.int64)
        padded[places] = np.arange(len(places))
        device = self.index.device
        used = slice(first, first + len(sizes))
        return used, torch.as_tensor(padded, device=device), torch.as_tensor(places, device=device)


class TokenIndex:
    """Moves values between documents and their tokens."""

    def __init__(self, offsets: np.ndarray, device: torch.device) -> None:
        lengths = np.diff(offsets)
        self.host_owner = np.repeat(np.arange(len(lengths)), lengths)
        self.owner = torch.as_tensor(self.host_owner, device=device)
        self.lengths = torch.as_tensor(lengths, device=device).float()[:, None]
        self._starts = torch.as_tensor(offsets[:-1], device=device)
        self._each = torch.arange(len(self.owner), device=device)

    def spread(self, per_document: Tensor) -> Tensor:
        return per_document.index_select(0, self.owner)

    def total(self, values: Tensor, weights: Tensor | None = None) -> Tensor:
        """Each document's sum of its tokens' (tokens, n) values."""
        return self.look_up(values, self._each, weights)

    def look_up(self, table: Tensor, rows: Tensor, weights: Tensor | None = None) -> Tensor:
        """Each document's sum of table[rows[token]], without forming those."""
        return embedding_bag(rows, table, self._starts, mode="sum", per_sample_weights=weights)


@dataclass(frozen=True)
class MicroBatch:
    """Passages sorted by slot, the words they touch, and the source of their random draws.

    `settled` rises from 0 to 1 over a run's last steps, where accuracy matters more than pace.
    """

    documents: Documents
    slots: Slots
    tokens: TokenIndex
    subset: Subset
    rng: np.random.Generator
    settled: float

    def parts(self, most_tokens: int) -> Iterator[tuple[slice, slice, Slots, TokenIndex]]:
        """Runs of passages with about that many tokens: their passages, tokens and indices."""
        offsets, device = self.documents.offsets, self.slots.index.device
        if offsets[-1] <= most_tokens:
            yield slice(None), slice(None), self.slots, self.tokens
            return
        marks = np.linspace(0, offsets[-1], offsets[-1] // most_tokens + 2)
        for first, stop in pairwise(np.unique(np.searchsorted(offsets, marks))):
            passages, own = slice(first, stop), offsets[first : stop + 1]
            tokens = TokenIndex(own - own[0], device)
            yield passages, slice(own[0], own[-1]), self.slots.take(passages), tokens
