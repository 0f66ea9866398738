"""Ragged batches of word ids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from mist_dist.corpus.columns import VECTORS
from mist_dist.corpus.ragged import from_lists, offsets_of, positions, to_lists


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
    vectors: pa.Array | None = None  # a list of float32 for each document, or null

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def known_vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the documents that have a vector, and those vectors as a matrix."""
        vectors = self.vectors or pa.nulls(0, VECTORS)
        places, values = (
            np.flatnonzero(vectors.is_valid().to_numpy(False)),
            vectors.flatten().to_numpy(),
        )
        return places, values.reshape(len(places), len(values) // max(1, len(places)))

    def with_vectors(self, places: np.ndarray, vectors: pa.Array) -> Documents:
        """The same documents, of which those at `places` now have these vectors."""
        order = np.arange(len(self))
        order[places] = len(self) + np.arange(len(places))
        old = self.vectors or pa.nulls(len(self), VECTORS)
        return replace(self, vectors=pa.concat_arrays([old, vectors]).take(order))

    def take(self, chosen: np.ndarray) -> Documents:
        """The documents at the `chosen` positions, in that order."""
        starts = self.offsets[:-1][chosen]
        lengths = self.offsets[1:][chosen] - starts
        words = self.words.take(positions(starts, lengths))
        return self._regroup(words, offsets_of(lengths), chosen)

    def keep(self, kept: np.ndarray) -> Documents:
        """The documents marked in the (documents,) mask `kept`."""
        if kept.all():
            return self
        chosen = np.flatnonzero(kept)
        words = self.words[np.repeat(kept, self.lengths)]
        return self._regroup(words, offsets_of(self.lengths[chosen]), chosen)

    def keep_tokens(self, kept: np.ndarray) -> Documents:
        """The same documents with only the tokens marked in the (tokens,) mask `kept`."""
        offsets = offsets_of(kept)[self.offsets]
        return replace(self, words=self.words[kept], offsets=offsets)

    def without_words(self) -> Documents:
        """Nor vectors, from which words can be guessed."""
        return replace(self, words=self.words[:0], offsets=0 * self.offsets, vectors=None)

    def cut(self, passage: int) -> tuple[Documents, np.ndarray]:
        """Cut n tokens into max(1, n // passage) near-equal passages; 0 cuts nothing.

        Returns the passages in order, and for each the position of its document.
        """
        owners = np.arange(len(self))
        if passage == 0 or self.lengths.max(initial=0) < 2 * passage:
            return self, owners
        parts = np.maximum(1, self.lengths // passage)
        owners = np.repeat(owners, parts)
        rank = positions(np.zeros_like(parts), parts)
        starts = self.offsets[owners] + rank * self.lengths[owners] // parts[owners]
        return self._regroup(self.words, np.append(starts, len(self.words)), owners), owners

    @staticmethod
    def wordless(times: np.ndarray) -> Documents:
        offsets = np.zeros(len(times) + 1, np.int64)
        return Documents(np.zeros(0, np.int32), offsets, times, np.arange(len(times)))

    @staticmethod
    def concat(parts: Sequence[Documents]) -> Documents:
        """One or more batches, end to end."""
        if len(parts) == 1:
            return parts[0]
        tables = [part.metadata for part in parts if part.metadata is not None]
        vectors = [part.vectors or pa.nulls(len(part), VECTORS) for part in parts]
        return Documents(
            np.concatenate([part.words for part in parts]),
            offsets_of(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.sources for part in parts]),
            pa.concat_tables(tables).combine_chunks() if tables else None,
            pa.concat_arrays(vectors) if any(part.vectors is not None for part in parts) else None,
        )

    def to_table(self) -> pa.Table:
        """One row per document, as stored in shards."""
        columns = {
            "words": to_lists(self.words, self.offsets),
            "time": self.times,
            "source": self.sources,
        }
        if self.metadata is not None:
            fields = [column.combine_chunks() for column in self.metadata.columns]
            columns["metadata"] = pa.StructArray.from_arrays(fields, self.metadata.column_names)
        if self.vectors is not None:
            columns["vector"] = self.vectors
        return pa.table(columns)

    @staticmethod
    def from_table(table: pa.Table) -> Documents:
        words, offsets = from_lists(table["words"])
        metadata = None
        if "metadata" in table.column_names:
            metadata = pa.Table.from_struct_array(table["metadata"].combine_chunks())
        times, sources = (np.array(table[name]) for name in ("time", "source"))
        vectors = None
        if "vector" in table.column_names:
            vectors = table["vector"].combine_chunks().cast(VECTORS)
        return Documents(np.array(words), offsets, times, sources, metadata, vectors)

    def _regroup(self, words: np.ndarray, offsets: np.ndarray, origins: np.ndarray) -> Documents:
        """New documents, each with the time, source and so on of the one at `origins`."""
        metadata = None if self.metadata is None else self.metadata.take(origins)
        vectors = None if self.vectors is None else self.vectors.take(origins)
        times, sources = self.times[origins], self.sources[origins]
        return Documents(words, offsets, times, sources, metadata, vectors)
