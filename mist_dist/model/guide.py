"""Evidence about a passage's topics beyond its words taken one by one.

A short text is mostly about one thing. So its Dirichlet prior gains n pseudo-counts, dealt out by

    softmax_k( γ · Σ_words s_wk / √L + κ · cos(v, c_k) + ρ · log α_k ),

the chance that k is its main topic. The passage has L words, and perhaps a vector v. s_wk is the
word's preference for k in the start's clusters, and c_k the mean vector of topic k's passages. As s
never changes, it holds topics to the consensus. n is a few words, and fades for a long passage.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import pack
from mist_dist.devices import upload, upload_index
from mist_dist.model.indices import TokenIndex
from mist_dist.model.wording import groups_of

FOCUSED_WORDS = 20  # of a passage, beyond which n fades: longer texts mix topics
WORD_GAIN = 3.5  # γ
PRIOR_POWER = 0.9  # ρ
VECTOR_GAIN, VECTOR_WORDS = 20, 3  # κ, and what a vector adds to n
KEYWORD_ODDS = 30  # by which a keyword favours the topics that name it
OWN_WORDS = 100_000  # pairs of a group and a word, at most


class Guide(nn.Module):
    """
    Args:
        focus: n for each word.
        keywords: The word ids of the first topics.
        size: Of the passages' vectors.
        words: How many of the commonest have preferences.
        wording: The column of the groups whose own words have no say in a passage's topics.
    """

    preferences: Tensor  # (words and one row of zeros, topics)
    mean: Tensor  # (size,) of the corpus's vectors
    centres: Tensor  # (topics, size), of unit length
    own: Tensor  # ascending keys of a group and a word, after some of -1

    def __init__(
        self,
        topics: int,
        focus: float = 0,
        keywords: Sequence[list[int]] = (),
        size: int = 0,
        words: int = 0,
        wording: str | None = None,
    ) -> None:
        super().__init__()
        self.focus, self.size, self.named, self.wording = focus, size, len(keywords), wording
        self._keywords = np.unique(np.array([word for each in keywords for word in each], int))
        self._owners = torch.zeros(len(self._keywords), topics)
        for topic, own in enumerate(keywords):
            self._owners[np.searchsorted(self._keywords, own).tolist(), topic] = 1
        self.register_buffer("preferences", torch.zeros(words + 1, topics), persistent=words > 0)
        self.register_buffer("mean", torch.zeros(size), persistent=size > 0)
        self.register_buffer("centres", torch.zeros(topics, size), persistent=size > 0)
        own_words = torch.full((OWN_WORDS * bool(wording),), -1)
        self.register_buffer("own", own_words, persistent=bool(wording))

    def on_host(self) -> Guide:
        """A copy whose `directions` and `keywords_among` need no device."""
        own = copy(self)
        own._buffers = {"mean": self.mean.cpu()}
        return own

    def set_own(self, keys: np.ndarray) -> None:
        """From keys in order of importance."""
        kept = np.sort(keys[:OWN_WORDS])
        self.own[OWN_WORDS - len(kept) :] = torch.from_numpy(kept)

    def muted(self, passages: Documents) -> Tensor:
        """A mask of the tokens that are their group's own words."""
        groups = np.repeat(groups_of(passages, str(self.wording)), passages.lengths)
        keys = upload(pack(groups, passages.words), self.own.device)
        return self.own[torch.searchsorted(self.own, keys).clamp(max=OWN_WORDS - 1)] == keys

    def keywords_among(self, words: np.ndarray) -> tuple[Tensor, Tensor]:
        """The places of the tokens that are keywords, and 0/1 marks (places, topics) of whose."""
        places = np.flatnonzero(np.isin(words, self._keywords))
        return torch.from_numpy(places), self._owners[self._keywords.searchsorted(words[places])]

    def directions(self, passages: Documents) -> Tensor:
        """The passages' centred unit vectors, (passages, size), and zeros where there are none."""
        result = self.mean.new_zeros(len(passages), self.size)
        places, vectors = passages.known_vectors()
        if self.size and len(places):
            result[places] = normalize(upload(vectors.copy(), self.mean.device) - self.mean)
        return result

    def steer(self, chances: Tensor, passages: Documents) -> Tensor:
        """In place on (tokens, topics): keywords favour their topics, and own words none."""
        if self.wording:
            chances.masked_fill_(self.muted(passages)[:, None], 1)
        if self.named:
            places, marks = (
                each.to(chances.device) for each in self.keywords_among(passages.words)
            )
            chosen = chances[places]
            chances[places] = chosen.addcmul_(marks, KEYWORD_ODDS * chosen.amax(1, keepdim=True))
        return chances

    @torch.no_grad()
    def leaning(self, base: Tensor, passages: Documents, tokens: TokenIndex) -> Tensor:
        """The priors `base` (passages, topics), with the formula's pseudo-counts."""
        if not (self.focus or self.size):
            return base
        none = len(self.preferences) - 1
        words = upload_index(passages.words, base.device).clamp(max=none)
        words = words.masked_fill_(self.muted(passages), none) if self.wording else words
        logs = tokens.look_up(self.preferences, words)
        logs *= WORD_GAIN * tokens.lengths.clamp(min=1).rsqrt()
        logs.add_(base.log(), alpha=PRIOR_POWER)
        counts = self.focus * tokens.lengths * (FOCUSED_WORDS / tokens.lengths).clamp(max=1) ** 3
        if self.size:
            directions = self.directions(passages)
            logs.addmm_(directions, self.centres.T, alpha=VECTOR_GAIN)
            counts += VECTOR_WORDS * directions.square().sum(1, keepdim=True)
        return base.addcmul(counts, logs.softmax(1))

    def prefer(self, words: np.ndarray, topics: slice | int, preferences: Tensor) -> None:
        """Set s for those of the words that it covers."""
        kept = np.flatnonzero(words < len(self.preferences) - 1).tolist()
        self.preferences[words[kept], topics] = preferences[kept].to(self.preferences)

    def inherit(self, old: Guide) -> None:
        """Go on from a guide with fewer words and topics. No word prefers a new topic."""
        known = self.preferences[: len(old.preferences)]
        known[:], known[:, : len(old.centres)] = old.preferences.amin(1, True), old.preferences
        self.centres[: len(old.centres)] = old.centres

    def refresh(self, sums: Tensor) -> None:
        """From each topic's sum of directions. One that has met no vector keeps its centre."""
        self.centres.copy_(normalize(sums + 1e-3 * self.centres))
