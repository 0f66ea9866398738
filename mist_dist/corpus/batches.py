"""Random micro-batches that depend only on the seed, the step and the lane."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

import numpy as np

from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import offsets_of
from mist_dist.errors import require
from mist_dist.streams import Stream

BLOCKS_PER_LANE = 3  # the two that a micro-batch may straddle, and the next
MOST_READERS = 8


class BatchReader:
    """Every training passage once an epoch, in an order of that epoch's own.

    The order permutes the blocks, and the passages within each. It is cut into
    lanes × steps_per_epoch near-equal slices of about `size` passages. Each lane takes a
    contiguous range of them, so a worker reads only the blocks of its own lanes. A micro-batch is
    empty only if there are fewer passages than lanes.
    """

    def __init__(
        self, dataset: Dataset, size: int, lanes: int, seed: int, at_once: int | None = None
    ) -> None:
        """This worker reads so many micro-batches `at_once`, which bounds the blocks it keeps."""
        require(size >= 1, "the size of a micro-batch", "at least 1", size)
        require(lanes >= 1, "the number of lanes", "at least 1", lanes)
        self.lanes = lanes
        self._passages = int(dataset.block_sizes.sum())
        steps = min(round(self._passages / (size * lanes)), self._passages // lanes)
        self.steps_per_epoch = max(1, steps)
        cached = lru_cache(BLOCKS_PER_LANE * (at_once or lanes))
        self._layout = cached(partial(_block_order, dataset.block_sizes, seed))
        self._order = cached(partial(_passage_order, dataset.block_sizes, seed))
        reader = ThreadPoolExecutor(min(at_once or 1, MOST_READERS), "mist-prefetch")
        self._load = cached(lambda block: reader.submit(dataset.block, block))

    def get(self, step: int, lane: int) -> Documents:
        require(0 <= lane < self.lanes, "lane", f"below {self.lanes}", lane)
        epoch, parts = self._locate(step, lane)
        batch = [self._load(b).result().take(self._order(epoch, b)[span]) for b, span in parts]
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


def _block_order(sizes: np.ndarray, seed: int, epoch: int) -> tuple[np.ndarray, np.ndarray]:
    """An epoch's order of blocks, and the position at which each begins."""
    blocks = Stream.BLOCK_ORDER.generator(seed, epoch).permutation(len(sizes))
    return blocks, offsets_of(sizes[blocks])


def _passage_order(sizes: np.ndarray, seed: int, epoch: int, block: int) -> np.ndarray:
    return Stream.PASSAGE_ORDER.generator(seed, epoch, block).permutation(sizes[block])
