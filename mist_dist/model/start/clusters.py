"""Soft clusters of passages, by annealed EM on a mixture of word distributions.

A passage is judged by the counts of the other passages alone. Otherwise its rare words would hold
it in whichever cluster it began in, which on short texts loses most of what EM can find.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from mist_dist.corpus.documents import Documents
from mist_dist.model.guide import PRIOR_POWER, Guide
from mist_dist.model.noise import normal
from mist_dist.model.start.incidence import Incidence

ROUNDS = 20
# The mean membership of a passage's likeliest cluster, from chance at 0 to certainty at 1.
FIRST_CONFIDENCE, LAST_CONFIDENCE, COOLING_ROUNDS = 0.35, 0.6, 12
# Passages' worth of belief that a word has no preference. Longer ones can do without rare words.
SMOOTHING, SMOOTHING_PER_PAIR = (10, 40), 0.12  # the range, and for each pair of a passage's words
VECTOR_WEIGHT = 2  # of a cosine, beside the mean log ratio of a passage's words
KEYWORD_LOGITS = 6
PROBED_PASSAGES = 500  # on which the temperature is set


@dataclass(frozen=True)
class Evidence:
    """What is known of some passages."""

    matrix: Incidence
    eras: Tensor  # (passages, eras) 0/1. Words are compared with their use in the same era
    directions: Tensor  # (passages, size) of their vectors
    keywords: Tensor  # (passages, clusters) 0/1: holds one of the cluster's keywords

    @staticmethod
    def of(passages: Documents, words: int, era_ends: np.ndarray, guide: Guide) -> Evidence:
        """Only the `words` commonest words count."""
        eras = torch.eye(len(era_ends) + 1)[np.searchsorted(era_ends, passages.times)]
        places, marks = guide.keywords_among(passages.words)
        owners = torch.from_numpy(np.searchsorted(passages.offsets, places.numpy(), "right") - 1)
        keywords = marks.new_zeros(len(passages), marks.shape[1]).index_add_(0, owners, marks)
        directions = guide.directions(passages)
        return Evidence(Incidence(passages, words), eras, directions, keywords.clamp_(max=1))


class Clusters:
    """Of some `evidence`. `members` is (passages, clusters)."""

    def __init__(self, evidence: Evidence, members: Tensor) -> None:
        self.evidence, self.members, self._heat = evidence, members, 10.0
        pairs = float(evidence.matrix.lengths.mean()) ** 2
        self._smoothing = float(np.clip(SMOOTHING_PER_PAIR * pairs, *SMOOTHING))
        usage = evidence.matrix.to_words(evidence.eras) + 1e-3
        self._usage = usage / usage.sum(0)  # p(word | era)

    @staticmethod
    def annealed(evidence: Evidence, rng: np.random.Generator) -> Clusters:
        logits = normal(rng, evidence.keywords) + KEYWORD_LOGITS * evidence.keywords
        clusters = Clusters(evidence, logits.softmax(1))
        for cooled in np.linspace(0, (ROUNDS - 1) / COOLING_ROUNDS, ROUNDS).clip(max=1):
            confidence = FIRST_CONFIDENCE + cooled * (LAST_CONFIDENCE - FIRST_CONFIDENCE)
            clusters.members = clusters.judge(evidence, confidence)
        return clusters

    def judge(self, judged: Evidence, confidence: float = LAST_CONFIDENCE) -> Tensor:
        """The memberships of these passages or of others, at the heat that gives `confidence`."""
        own, members, lengths = self.evidence, self.members, judged.matrix.lengths
        written = own.eras.T @ (members * own.matrix.lengths) + 1e-3  # (eras, clusters)
        shares = written.sum(0) / written.sum()
        counts = own.matrix.to_words(members).add_(self._smoothing * shares)
        ratios = counts / torch.addmm(self._smoothing * shares, self._usage, written)
        totals = judged.eras @ (self._usage.T @ ratios).log()
        scores = judged.matrix.to_passages(ratios.log_()).addcmul_(lengths, totals, value=-1)
        if judged is own:  # log(count - membership), to first order
            slopes = own.matrix.to_passages(counts.sub_(0.5).clamp_(min=0.5).reciprocal_())
            scores.addcmul_(members, slopes, value=-1)
        scores /= (lengths * lengths.mean()).sqrt()
        centres = normalize(members.T @ own.directions)
        scores.addmm_(judged.directions, centres.T, alpha=VECTOR_WEIGHT)

        wanted = confidence + (1 - confidence) / len(shares)
        for _ in range(3):
            reached = (self._heat * scores[:PROBED_PASSAGES]).softmax(1).amax(1).mean()
            self._heat *= (wanted / float(reached)) ** 0.7
        prior = torch.add(PRIOR_POWER * shares.log(), judged.keywords, alpha=KEYWORD_LOGITS)
        return prior.add_(scores, alpha=self._heat).softmax(1)
