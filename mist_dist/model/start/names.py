"""Finding the words that are a group's own, such as a country's names for itself.

They would make topics of groups. So the start clusters a sample from which words are thinned where
one group uses them far more than the others do. That also thins a topic that a group favours, so a
word is the group's own only if the other groups' use of the same topics does not explain it.
"""

import numpy as np
from scipy import sparse

from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import pack, unpack

THINNED_RATIO, LEAST_KEPT = 1.5, 0.1  # of the other groups' rate, and of a word's tokens
OWN_RATIO, SURE = 2.5, 3  # of the expected count, and by this many standard deviations
PRIOR_TOKENS = 20  # of the group's own use of a topic, for a topic that others hardly have
MOST_CELLS = 2**25  # pairs × topics


class GroupWords:
    """The counts of the pairs of a group and a word in a sample."""

    def __init__(self, sample: Documents, codes: np.ndarray) -> None:
        self._sample = sample
        self._keys, self._pairs, self._counts = np.unique(
            pack(np.repeat(codes, sample.lengths), sample.words), False, True, True
        )
        distinct, self._groups = np.unique(codes, return_inverse=True)
        self._group = np.searchsorted(distinct, unpack(self._keys)[0])
        self._word = np.unique(unpack(self._keys)[1], return_inverse=True)[1]

    def thinned(self, rng: np.random.Generator) -> Documents:
        sample = self._sample
        sizes = np.bincount(self._groups, sample.lengths)[self._group]
        others = np.bincount(self._word, self._counts)[self._word] - self._counts
        due = THINNED_RATIO * others * sizes / (len(sample.words) - sizes + 1)
        chances = ((due + 2 * np.sqrt(due) + 1) / self._counts).clip(LEAST_KEPT, 1)
        kept = (
            rng.random(len(sample.words))
            < np.where(sizes < len(sample.words), chances, 1)[self._pairs]
        )
        kept[sample.offsets[:-1]] = True  # so that no passage is empty
        return sample.keep_tokens(kept)

    def own(self, members: np.ndarray) -> np.ndarray:
        """Keys of a group and a word, the most used first, given (passages, clusters) members."""
        sample = self._sample
        entries = np.ones(len(sample.words), np.float32), self._pairs, sample.offsets
        by_pair = sparse.csr_array(entries, (len(sample), len(self._keys))).T.tocsr()
        chosen = np.argsort(-self._counts, kind="stable")[: MOST_CELLS // members.shape[1]]
        chosen = chosen[self._counts[chosen] > SURE]
        words, places = np.unique(self._word[chosen], return_inverse=True)
        by_word = sparse.csr_array((entries[0], self._word[self._pairs], sample.offsets)).T.tocsr()
        mine, everyone = by_pair[chosen] @ members, (by_word[words] @ members)[places]
        tokens = np.zeros((self._groups.max() + 1, members.shape[1]), np.float32)
        weighted = members * sample.lengths[:, None]
        np.add.at(tokens, self._groups, weighted)
        totals, written = tokens.sum(0) + 1e-6, tokens[self._group[chosen]]
        rates = (everyone - mine + PRIOR_TOKENS * everyone / totals) / (
            totals - written + PRIOR_TOKENS
        )
        due = OWN_RATIO * (written * rates.clip(min=0)).sum(1)
        bar = due + SURE * np.sqrt(due + 1)
        beyond = self._counts[chosen] > bar
        return self._keys[chosen][beyond]
