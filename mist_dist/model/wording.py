"""How groups of documents word the topics: sparse factors f on p(word | topic, time).

Groups are known by a hash of their value, so that a later corpus may bring new ones.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from torch import Tensor

from mist_dist.corpus.columns import as_text, to_arrow
from mist_dist.corpus.documents import Documents
from mist_dist.model.changes.arrays import Arrays

ALL_TOPICS = -1


def group_codes(values: pa.Array) -> np.ndarray:
    """31 bits for each value. A missing one has a code like any other."""
    coded = as_text(values).fill_null("").dictionary_encode()
    hashes = pd.util.hash_array(coded.dictionary.to_numpy(False).astype(object))
    return (hashes >> 33).astype(np.int64)[coded.indices.to_numpy()]


def groups_of(documents: Documents, column: str) -> np.ndarray:
    assert documents.metadata is not None, "data.wording is a feature"
    return group_codes(to_arrow(documents.metadata[column]))


@dataclass(frozen=True, eq=False)
class Wording(Arrays):
    """Entries of log f, in order of group. One for a topic adds to that for `ALL_TOPICS`."""

    groups: np.ndarray
    topics: np.ndarray
    words: np.ndarray
    logs: np.ndarray

    def add_to(self, logits: Tensor, group: int, topics: np.ndarray, words: np.ndarray) -> Tensor:
        """In place, on the (topics, words) logits of one group."""
        own = slice(*np.searchsorted(self.groups, [group, group + 1]))
        columns = pd.Index(words).get_indexer(self.words[own])
        found = columns >= 0
        applying = self.topics[own][found]
        rows, entries = np.nonzero((applying == topics[:, None]) | (applying == ALL_TOPICS))
        places = tuple(logits.new_tensor(each).long() for each in (rows, columns[found][entries]))
        logs = logits.new_tensor(self.logs[own][found][entries])
        return logits.index_put_(places, logs, accumulate=True)
