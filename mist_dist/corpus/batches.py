"""Random micro-batches that depend only on the seed, the step and the lane."""

from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import offsets_of
from mist_dist.errors import require

Item = TypeVar("Item")
BLOCKS_PER_LANE = 3  # the two that a micro-batch may straddle, and the next


class MicroBatches:
    """Every training passage once an epoch, in an order of that epoch's own.

    The order permutes the blocks, and the passages within each. It is cut into
    lanes × steps_per_epoch near-equal slices of about `size` passages. Each lane takes a
    contiguous range of them, so a worker reads only the blocks of its own lanes. A micro-batch is
    empty only if there are fewer passages than lanes.
    """

    def __init__(self, dataset: Dataset, size: int, lanes: int, seed: int) -> None:
        require(size >= 1, "the size of a micro-batch", "at least 1", size)
        require(lanes >= 1, "the number of lanes", "at least 1", lanes)
        self.dataset, self.size, self.lanes, self.seed = dataset, size, lanes, seed
        self._passages = int(dataset.block_sizes.sum())
        steps = min(round(self._passages / (size * lanes)), self._passages // lanes)
        self.steps_per_epoch = max(1, steps)
        self._lanes_read: set[int] = set()
        self._loaded: OrderedDict[int, Future[Documents]] = OrderedDict()
        self._orders: OrderedDict[tuple[int, int], np.ndarray] = OrderedDict()
        self._layouts: OrderedDict[int, tuple[np.ndarray, np.ndarray]] = OrderedDict()
        self._reader = None if dataset.url is None else ThreadPoolExecutor(1, "mist-prefetch")

    def get(self, step: int, lane: int) -> Documents:
        require(0 <= lane < self.lanes, "lane", f"below {self.lanes}", lane)
        self._lanes_read.add(lane)
        epoch, parts = self._locate(step, lane)
        batch = [self._block(b).take(self._order(epoch, b)[span]) for b, span in parts]
        if self._reader is not None:
            self._load(self._following(step, lane, parts[-1][0]))
        return Documents.concat(batch)

    def _slice(self, step: int, lane: int) -> tuple[int, int, int]:
        """The epoch of a micro-batch, and its start and stop in that epoch's order."""
        epoch, within = divmod(int(step), self.steps_per_epoch)
        number, slices = lane * self.steps_per_epoch + within, self.lanes * self.steps_per_epoch
        return epoch, number * self._passages // slices, (number + 1) * self._passages // slices

    def _locate(self, step: int, lane: int) -> tuple[int, list[tuple[int, slice]]]:
        """The epoch, and the blocks that a micro-batch draws on, with its part of each."""
        epoch, start, stop = self._slice(step, lane)
        blocks, bounds = self._layout(epoch)
        first, last = np.searchsorted(bounds, [start, max(start, stop - 1)], "right") - 1
        return epoch, [
            (int(blocks[place]), slice(max(0, start - bounds[place]), stop - bounds[place]))
            for place in range(first, last + 1)
        ]

    def _following(self, step: int, lane: int, block: int) -> int:
        """The block that a lane will need after `block`."""
        epoch = step // self.steps_per_epoch
        blocks, bounds = self._layout(epoch)
        place = np.flatnonzero(blocks == block)[0] + 1
        next_epoch = (epoch + 1) * self.steps_per_epoch
        if bounds[place] < self._slice(next_epoch - 1, lane)[2]:
            return int(blocks[place])
        return self._locate(next_epoch, lane)[1][0][0]

    def _layout(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """An epoch's order of blocks, and the position at which each begins."""
        if epoch not in self._layouts:
            sizes = self.dataset.block_sizes
            blocks = np.random.default_rng([self.seed, 5, epoch]).permutation(len(sizes))
            self._layouts[epoch] = blocks, offsets_of(sizes[blocks])
        return self._touch(self._layouts, epoch)

    def _order(self, epoch: int, block: int) -> np.ndarray:
        if (epoch, block) not in self._orders:
            random = np.random.default_rng([self.seed, 6, epoch, block])
            self._orders[epoch, block] = random.permutation(self.dataset.block_sizes[block])
        return self._touch(self._orders, (epoch, block))

    def _block(self, block: int) -> Documents:
        return self.dataset.block(block) if self._reader is None else self._load(block).result()

    def _load(self, block: int) -> Future[Documents]:
        assert self._reader is not None
        if block not in self._loaded:
            self._loaded[block] = self._reader.submit(self.dataset.block, block)
        return self._touch(self._loaded, block)

    def _touch(self, cache: OrderedDict[Any, Item], key: Any) -> Item:
        """A cached item. Those unused for longest make room."""
        cache.move_to_end(key)
        while len(cache) > BLOCKS_PER_LANE * len(self._lanes_read):
            cache.popitem(last=False)
        return cache[key]
