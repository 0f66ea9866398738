"""A micro-batch and its indices. Sorting is done on the host, ahead, and the rest on the device."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from mist_dist.corpus.documents import Documents
from mist_dist.devices import add_rows_, take_rows, upload, upload_index
from mist_dist.model.sampling import Subset


class Slots:
    """Each document's place on a time grid, for products with one matrix per grid time."""

    def __init__(self, index: np.ndarray, count: int, device: torch.device) -> None:
        self.host, self.count = index, count
        self.index = upload_index(index, device)

    def take(self, chosen: np.ndarray | slice) -> Slots:
        return Slots(self.host[chosen], self.count, self.index.device)

    def apply(self, rows: Tensor, matrices: Tensor) -> Tensor:
        """rows[d] @ matrices[slot of d], as one padded batch of products."""
        if self.count == 1:
            return rows @ matrices[0]
        used, padded, places = self._padding
        products = take_rows(rows, padded).unflatten(0, (len(matrices[used]), -1)) @ matrices[used]
        return take_rows(products.flatten(0, 1), places)

    def total(self, rows: Tensor) -> Tensor:
        """The sum of the rows in each slot."""
        return add_rows_(rows.new_zeros(self.count, *rows.shape[1:]), self.index, rows)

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
        return used, upload_index(padded, device), upload_index(places, device)


class TokenIndex:
    """Moves values between documents and their tokens."""

    def __init__(self, offsets: np.ndarray, device: torch.device) -> None:
        self._offsets, bounds = offsets, upload_index(offsets, device)
        self._starts, self.lengths = bounds[:-1], bounds.diff().float()[:, None]
        self._each = torch.arange(offsets[-1], device=device)
        self.owner = (
            torch.from_numpy(self.host_owner)
            if device.type == "cpu"
            else torch.searchsorted(bounds[1:], self._each, right=True)
        )

    @cached_property
    def host_owner(self) -> np.ndarray:
        return np.repeat(np.arange(len(self._offsets) - 1), np.diff(self._offsets))

    def spread(self, per_document: Tensor) -> Tensor:
        return take_rows(per_document, self.owner)

    def total(self, values: Tensor, weights: Tensor | None = None) -> Tensor:
        """Each document's sum of its tokens' (tokens, n) values."""
        return self.look_up(values, self._each, weights)

    def look_up(self, table: Tensor, rows: Tensor, weights: Tensor | None = None) -> Tensor:
        """Each document's sum of table[rows[token]], without forming those."""
        return embedding_bag(rows, table, self._starts, mode="sum", per_sample_weights=weights)


@dataclass(frozen=True)
class Drawn:
    """A micro-batch as the host prepares it."""

    documents: Documents
    slots: np.ndarray
    subset: Subset
    runs: np.ndarray
    rng: np.random.Generator


class SubsetIndex:
    """A `Subset` on a device. `runs` start each pair of a word and a group among `order`."""

    def __init__(self, subset: Subset, runs: np.ndarray, device: torch.device) -> None:
        self.order, self.runs = upload_index(subset.order, device), upload_index(runs, device)
        self.sorted_places = upload_index(subset.sorted_places, device)
        self.places = torch.empty_like(self.order).scatter_(0, self.order, self.sorted_places)
        self.weights, self._bounds = upload(subset.weights, device), runs

    def parts(self, most_runs: int) -> Iterator[tuple[slice, slice, Tensor]]:
        """Some runs at a time: their places, their tokens', and their starts among those."""
        for first in range(0, len(self._bounds), most_runs):
            own, after = slice(first, first + most_runs), self._bounds[first + most_runs :]
            span = slice(self._bounds[first], after[0] if len(after) else None)
            yield own, span, self.runs[own] - span.start if first else self.runs[own]


@dataclass(frozen=True)
class MicroBatch:
    """Passages sorted by slot, the words they touch, and the source of their random draws.

    `settled` rises from 0 to 1 over a run's last steps, where accuracy matters more than pace.
    """

    documents: Documents
    slots: Slots
    tokens: TokenIndex
    subset: Subset
    index: SubsetIndex
    rng: np.random.Generator
    settled: float
    thorough: bool  # see `Network.moved`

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
