"""The words of a corpus, kept in Arrow and numpy however many there are."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import as_text, to_arrow
from mist_dist.corpus.tables import read_table, write_table


class Vocabulary:
    """Words by id, commonest first. A stored one is read when first needed."""

    def __init__(self, size: int, read: Callable[[], pa.Table]) -> None:
        self._size = size
        self._read = read

    @staticmethod
    def of(words: Any, counts: np.ndarray, passage_counts: np.ndarray) -> "Vocabulary":
        columns = {"word": to_arrow(words), "count": counts, "passage_count": passage_counts}
        return Vocabulary(len(counts), pa.table(columns).combine_chunks)

    @staticmethod
    def load(url: str, size: int) -> "Vocabulary":
        return Vocabulary(size, partial(read_table, url))

    def save(self, url: str) -> None:
        write_table(url, self._table)

    def __len__(self) -> int:
        return self._size

    @cached_property
    def _table(self) -> pa.Table:
        return self._read().combine_chunks()

    @property
    def words(self) -> pa.StringArray:
        return self._table["word"].chunk(0)

    @cached_property
    def counts(self) -> np.ndarray:
        """(words,) int64 tokens in the training passages."""
        return self._table["count"].to_numpy().copy()

    @cached_property
    def passage_counts(self) -> np.ndarray:
        """(words,) int64 training passages that hold the word."""
        return self._table["passage_count"].to_numpy().copy()

    def lookup(self, words: Any) -> np.ndarray:
        """The int32 id of each of `words`, or -1 if it is unknown."""
        asked = as_text(to_arrow(words)).dictionary_encode(null_encoding="encode")
        # Hashing the question and scanning the vocabulary needs no index of ten million words.
        found = pc.index_in(self.words, asked.dictionary)
        ids = np.full(len(asked.dictionary), -1, np.int32)
        ids[found.drop_null().to_numpy()] = np.flatnonzero(found.is_valid().to_numpy(False))
        return ids[asked.indices.to_numpy()]
