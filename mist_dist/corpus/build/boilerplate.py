"""Finding the sentences that are stamped on rows, and say nothing of them.

A sentence, without its numbers and stop words, is boilerplate if all of this holds:

- It stands in many rows, and over a good part of the corpus's period. A message that everyone
  repeats for a week is an event.
- It has a word that is hardly used outside such sentences. A short answer that many give, such as
  "Cost of living", is in words that the other rows use too.
- Most rows have something else to say. Where they do not, repetition is the corpus's nature.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from mist_dist.corpus.documents import Documents
from mist_dist.corpus.summary import BOILERPLATE

SAMPLED_SENTENCES = 200_000
FEWEST_ROWS, LEAST_SHARE = 5, 0.001
LEAST_SPREAD = 0.1  # of the rows in order of time, between a sentence's first and last deciles
OWN_WORD = 0.8  # the share of a word's uses that are in repeated sentences


@dataclass(frozen=True)
class Sentences:
    """Those of some rows, each as a document whose `sources` is its row."""

    documents: Documents
    keys: np.ndarray


def find_boilerplate(sample: Sentences, words: pa.Array) -> pa.Table:
    """The `key` and `words` of each such sentence, with 0 for its `rows`."""
    sentences = sample.documents
    rows, first, owners = np.unique(sentences.sources, return_index=True, return_inverse=True)
    times = np.nan_to_num(sentences.times[first], nan=np.inf)
    uses = pd.DataFrame({"key": sample.keys, "row": owners}).drop_duplicates()
    counts = uses["key"].value_counts()
    uses = uses[uses["key"].isin(counts.index[counts >= max(FEWEST_ROWS, LEAST_SHARE * len(rows))])]
    if len(uses) and times.min() < times.max():
        ranks = pd.Series(
            pd.Series(times).rank().to_numpy()[uses["row"]] / len(rows), uses["key"]
        ).groupby(level=0)
        spread = ranks.quantile(0.9) - ranks.quantile(0.1)
        uses = uses[uses["key"].isin(spread.index[spread >= LEAST_SPREAD])]

    stamped = np.isin(sample.keys, uses["key"].unique())
    repeats = sentences.keep(stamped)
    inside, total = (np.bincount(each.words, minlength=len(words)) for each in (repeats, sentences))
    own = (inside >= OWN_WORD * total)[repeats.words]
    stamped[stamped] = repeats.keep_tokens(own).lengths > 0

    left = np.bincount(owners[~stamped], minlength=len(rows)) > 0
    emptied = pd.Series(sample.keys[first[~left]]).value_counts()
    if emptied.iloc[1:].sum() >= left.sum() or left.mean() < 1 / 3:  # one placeholder may fill more
        return BOILERPLATE.empty_table()
    keys, places = np.unique(sample.keys[stamped], return_index=True)
    found = sentences.take(np.flatnonzero(stamped)[places])
    spelt = [
        " ".join(word for word in words.take(part).to_pylist() if " " not in word)  # no phrases
        for part in np.split(found.words, found.offsets[1:])[:-1]
    ]
    return pa.table([keys, np.zeros(len(keys), np.int64), spelt], schema=BOILERPLATE)
