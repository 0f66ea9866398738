"""Counting words across the pieces of a corpus, and choosing the vocabulary."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

MERGE_WORDS = 250_000  # the fewest words worth a merge


class WordCounter:
    """Numbers words in order of first appearance, after those of `known`.

    Pieces wait until their words are as many as the table's, then join it together. That keeps
    the total work linear, and the memory within a small multiple of the vocabulary.
    """

    def __init__(self, known: pa.Array | None = None) -> None:
        self.words = pa.array([], pa.string()) if known is None else known
        self.known = len(self.words)
        self.counts = np.zeros(self.known, np.int64)
        self.document_counts = np.zeros(self.known, np.int64)
        self.numbers: list[np.ndarray] = []  # of each merged piece's words
        self._waiting: list[WordCounter] = []

    @staticmethod
    def of_piece(words: pa.Array, counts: np.ndarray, document_counts: np.ndarray) -> WordCounter:
        counter = WordCounter()
        counter.words, counter.counts, counter.document_counts = words, counts, document_counts
        counter.numbers = [np.arange(len(words), dtype=np.int32)]
        return counter

    def add(self, later: WordCounter) -> None:
        """Count the pieces that it has merged, by the next `merge` at the latest."""
        self._waiting.append(later)
        if sum(len(each.words) for each in self._waiting) >= max(MERGE_WORDS, len(self.words)):
            self.merge()

    def merge(self) -> None:
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        start = len(self.words)
        coded = pa.concat_arrays(
            [self.words, *(each.words for each in waiting)]
        ).dictionary_encode()
        self.words, codes = coded.dictionary, coded.indices.to_numpy()
        self.counts = np.pad(self.counts, (0, len(self.words) - start))
        self.document_counts = np.pad(self.document_counts, (0, len(self.words) - start))
        for each in waiting:
            numbers = codes[start : (start := start + len(each.words))]
            self.numbers += [numbers[own] for own in each.numbers]
            self.amend(numbers, each.counts, each.document_counts)

    def amend(self, numbers: np.ndarray, counts: np.ndarray, document_counts: np.ndarray) -> None:
        """Add to the counts of distinct words, or take from them."""
        self.counts[numbers] += counts
        self.document_counts[numbers] += document_counts

    def choose(self, settings: DataSettings) -> np.ndarray:
        """A mask of the words to keep: all the known ones, and new ones that are common enough."""
        kept = self.document_counts >= (settings.min_df or 1)
        kept[: self.known] = False
        if settings.max_words is not None:
            room = max(0, settings.max_words - self.known)
            kept[commonest_first(np.flatnonzero(kept), self.counts, self.words)[room:]] = False
        kept[: self.known] = True
        if not self.counts.any():
            raise InputError(
                f"the column {settings.text!r} holds no words, once stop words and numbers are "
                "dropped: check data.text and data.language"
            )
        if not self.counts[kept].any():
            raise InputError(
                f"no word occurs in data.min_df={settings.min_df} documents: lower it to "
                f"{self.document_counts.max()} or less"
            )
        return kept


def commonest_first(numbers: np.ndarray, counts: np.ndarray, words: pa.Array) -> np.ndarray:
    """Word numbers by falling count, then by spelling: their own order is that of the text."""
    table = pa.table({"count": -counts[numbers], "word": words.take(numbers)})
    return numbers[pc.sort_indices(table, [("count", "ascending"), ("word", "ascending")])]


def default_min_df(documents: int, tokens: int) -> int:
    """Small corpora need every word they have; in large ones, rare words are mostly noise."""
    if documents < 20 or tokens < 5_000:
        return 1
    if documents < 100 or tokens < 100_000:
        return 2
    return 3 if documents < 1_000 or tokens < 1_000_000 else 5
