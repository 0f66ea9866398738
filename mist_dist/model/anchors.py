"""Keeping each topic to its subject.

If words are assigned to topics by the drifted topics alone, a topic whose subject has died drifts
on to another, and a rising subject is explained by drift in many topics instead of one's share. So
words are assigned by

    p(w | k, t)^(1 - a_k) · p(w | k's anchor)^a_k,

where the anchor is the topic's mean direction over its own life. The drift then follows those
assignments. At full strength a_k, a topic is assigned words as if it stood still. Where language
changes much, such topics become eras, and each era is left with a few of them. So the strengths
fall while that is so, but a topic's own rises again if its early and late words have too little in
common.
"""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor, nn

from mist_dist.model.words import WordKernel, exp_

LIFE_ENDS = 0.1, 0.9  # the shares of a topic that had been written early and late in its life
DISTINCTIVE = 2  # a word counts by what it has beyond this many times its chance in all text
LEAST_LIKENESS = 0.6  # the cosine of those words, early and late. Changed subjects have under 0.3
LEAST_BREADTH, FOCUSED_BREADTH = 0.75, 0.5  # see `breadth`. A consensus has subjects that are brief
LEAST_LOG = -60.0  # of a chance, which keeps ratios of chances finite
LIKENESS_GAIN, BREADTH_GAIN = 0.5, 1.5  # strength for each unit of the difference, at each refresh

type Tempering = Callable[[Tensor, Callable[[], Tensor]], Tensor]


class Anchors(nn.Module):
    life: Tensor  # (grid, topics): the share of each topic's tokens at each grid time
    strength: Tensor  # (topics,)

    def __init__(self, grid: int, topics: int, focused: bool = False) -> None:
        super().__init__()
        self._least_breadth = FOCUSED_BREADTH if focused else LEAST_BREADTH
        self.register_buffer("life", torch.full((grid, topics), 1 / grid))
        self.register_buffer("strength", torch.ones(topics))

    @cached_property
    def mean_strength(self) -> float:
        """Kept on the host, so that a step need not wait for a GPU."""
        return float(self.strength.double().mean())

    def directions(self, words: WordKernel, moving: Tensor, prior_variance: Tensor) -> Tensor:
        """The widened anchors (topics, size + 2), from the directions at the grid's times."""
        life = self.life[..., None]
        return words.widen((life * moving).sum(0), (life * prior_variance).sum(0))

    def tempering(self, logs: Tensor) -> Tempering:
        """The formula above, given the words' log chances under the anchors, (words, topics).

        The result takes some tokens' words and a way to get their drifted chances, which at full
        strength are not needed. Both kinds of chance may lack one factor for each word.
        """
        if self.mean_strength == 1:
            chances = exp_(logs.clamp(min=LEAST_LOG))
            return lambda words, drifted: chances.index_select(0, words)
        anchored, loose = (
            logs.clamp(min=LEAST_LOG) * (self.strength / math.log(2)),
            1 - self.strength,
        )

        def temper(words: Tensor, drifted: Callable[[], Tensor]) -> Tensor:
            own = drifted().clamp_(min=math.exp(LEAST_LOG)).log2_()
            return anchored.index_select(0, words).addcmul_(own, loose).exp2_()

        return temper

    def inherit(self, old: Anchors) -> None:
        """Go on from the anchors of a shorter grid. Topics that they lack live at the last time."""
        grid, topics = old.life.shape
        self.life.zero_()
        self.life[:grid, :topics], self.life[-1, topics:] = old.life, 1
        self.strength[:topics] = old.strength

    def refresh(self, tokens: Tensor, chances: Tensor) -> None:
        """From the topics' tokens (grid, topics) and some words' chances (grid, topics, words)."""
        tokens = tokens + 1e-6
        self.life.copy_(tokens / tokens.sum(0))
        overall = torch.einsum("gk,gkw->gw", tokens / tokens.sum(1, keepdim=True), chances)
        topics = torch.arange(len(self.strength), device=tokens.device)
        early, late = (
            nn.functional.normalize(
                (chances[at, topics] - DISTINCTIVE * overall[at]).clamp(min=0).sqrt()
            )
            for at in _ends(tokens)
        )
        unlike = LIKENESS_GAIN * (LEAST_LIKENESS - (early * late).sum(1))
        broad = BREADTH_GAIN * (breadth(tokens) - self._least_breadth)
        self.strength.add_(torch.maximum(unlike, broad)).clamp_(0, 1)
        self.__dict__.pop("mean_strength", None)


def breadth(tokens: Tensor) -> Tensor:
    """exp(-I(topic; time)) for (times, topics) counts: the share of the topics that a time uses."""
    joint = tokens / tokens.sum()
    independent = joint.sum(1, keepdim=True) * joint.sum(0)
    return (-torch.xlogy(joint, joint / independent.clamp(min=1e-30)).sum()).exp()


def _ends(tokens: Tensor) -> list[Tensor]:
    """The grid times, along the first axis, by which `LIFE_ENDS` of the tokens had been written."""
    written = tokens.cumsum(0) / tokens.sum(0)
    return [(written < share).sum(0) for share in LIFE_ENDS]
