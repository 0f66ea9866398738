"""The tokens of a piece of a corpus, numbered within that piece."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from mist_dist.corpus.ragged import positions


@dataclass(frozen=True)
class Tokens:
    """The last three are of raw text alone."""

    words: pa.Array  # distinct strings
    codes: np.ndarray  # (tokens,) int32 positions in `words`
    offsets: np.ndarray  # (documents + 1,) int64
    text: pa.Array | None = None
    starts: np.ndarray | None = None  # (tokens,) int32 byte at which each begins in its text
    sentences: np.ndarray | None = None  # (sentences + 1,) offsets, of which none is empty

    def sentence_keys(self) -> np.ndarray:
        """A uint64 hash of each sentence's words in their order. Saved models hold some."""
        if self.sentences is None or len(self.codes) == 0:
            return np.zeros(0, np.uint64)
        lengths = np.diff(self.sentences)
        keys = pd.util.hash_array(self.words.to_numpy(False), categorize=False)[self.codes]
        keys *= (2 * positions(np.zeros_like(lengths), lengths) + 1).view(np.uint64)
        return np.add.reduceat(keys, self.sentences[:-1])


def respelt(words: pa.Array, codes: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """The distinct words and the codes, once some of `words` have come to be spelt alike."""
    coded = words.dictionary_encode()
    return coded.dictionary, coded.indices.to_numpy().astype(codes.dtype)[codes]
