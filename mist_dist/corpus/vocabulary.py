"""The words of a corpus, kept in Arrow and numpy however many there are."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import as_text, to_arrow
from mist_dist.corpus.tables import read_table, write_table

COLUMNS = ["word", "count", "passage_count"]


class Vocabulary:
    """Words by id, commonest first. A stored one's columns are read when first needed."""

    def __init__(self, size: int, read: Callable[[list[str]], pa.Table]) -> None:
        self._size = size
        self._read = read

    @staticmethod
    def of(words: Any, counts: np.ndarray, passage_counts: np.ndarray) -> Vocabulary:
        table = pa.table([to_arrow(words), counts, passage_counts], COLUMNS)
        return Vocabulary(len(counts), table.select)

    @staticmethod
    def load(url: str, size: int) -> Vocabulary:
        return Vocabulary(size, partial(read_table, url, None))

    def save(self, url: str) -> None:
        write_table(url, self._read(COLUMNS))

    def __len__(self) -> int:
        return self._size

    @cached_property
    def words(self) -> pa.StringArray:
        return self._read(["word"])[0].combine_chunks()

    @cached_property
    def counts(self) -> np.ndarray:
        """(words,) int64 tokens in the training passages."""
        return self._numbers("count")

    @cached_property
    def passage_counts(self) -> np.ndarray:
        """(words,) int64 training passages that hold the word."""
        return self._numbers("passage_count")

    def lookup(self, words: Any) -> np.ndarray:
        """The int32 id of each of `words`, or -1 if it is unknown."""
        asked = as_text(to_arrow(words)).dictionary_encode(null_encoding="encode")
        # Hashing the question and scanning the vocabulary needs no index of ten million words.
        found = pc.index_in(self.words, asked.dictionary)
        ids = np.full(len(asked.dictionary), -1, np.int32)
        ids[found.drop_null().to_numpy()] = np.flatnonzero(found.is_valid().to_numpy(False))
        return ids[asked.indices.to_numpy()]

    def _numbers(self, name: str) -> np.ndarray:
        return self._read([name])[0].to_numpy().copy()
