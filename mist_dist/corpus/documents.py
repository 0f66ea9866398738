"""Ragged batches of word ids."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Documents:
    """Documents or passages as flat values plus offsets.

    Attributes:
        words: (tokens,) int32 word ids, in text order.
        offsets: (documents + 1,) int64 from 0; document d is words[offsets[d]:offsets[d + 1]].
        times: (documents,) float64 on the dataset's `TimeAxis`; zero when there is no time.
        sources: (documents,) int64 number of the input row. Passages of one text share it.
    """

    words: np.ndarray
    offsets: np.ndarray
    times: np.ndarray
    sources: np.ndarray
    metadata: pa.Table | None = None  # one row per document, when features or links are used

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def take(self, chosen: np.ndarray) -> "Documents":
        """The documents at the `chosen` positions, in that order."""
        lengths = self.lengths[chosen]
        offsets = np.concatenate([[0], lengths.cumsum()])
        tokens = np.repeat(self.offsets[chosen] - offsets[:-1], lengths) + np.arange(offsets[-1])
        metadata = None if self.metadata is None else self.metadata.take(chosen)
        return Documents(
            self.words[tokens], offsets, self.times[chosen], self.sources[chosen], metadata
        )

    def keep_tokens(self, kept: np.ndarray) -> "Documents":
        """The same documents with only the tokens marked in the (tokens,) mask `kept`."""
        offsets = np.concatenate([[0], kept.cumsum()])[self.offsets]
        return Documents(self.words[kept], offsets, self.times, self.sources, self.metadata)
