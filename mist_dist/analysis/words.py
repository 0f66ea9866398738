"""Words as the model sees them: their neighbours, and their paths through time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mist_dist.analysis.chances import TopicsAt
from mist_dist.analysis.lives import Lives
from mist_dist.analysis.tables import banded, long_table, named
from mist_dist.errors import InputError, require
from mist_dist.model.noise import normal
from mist_dist.model.words import Feature, Wide, exp_
from mist_dist.parallel.table import Row
from mist_dist.streams import repeatable
from mist_dist.training.fitted import Fitted

DRAWS = 200
COARSE_POINTS = 16  # times at which topics are compared for their use of a word
MOST_STEPS = 100  # of a word's factor that a default grid shows, the highest first


def word_ids(fitted: Fitted, words: Sequence[str]) -> np.ndarray:
    """Each word as it is typed, or else as the tokeniser would have spelt it."""
    require(len(words) > 0, "words", "one or more", list(words))
    ids = fitted.summary.find_words(words)
    if (ids < 0).any():
        raise InputError(
            f"{words[int(ids.argmin())]!r} is not in the vocabulary: it is a stop word, too rare, "
            "or not in the corpus"
        )
    return ids


def latents(fitted: Fitted, ids: np.ndarray) -> Tensor:
    return fitted.source.rows(ids)[:, Row.LATENT].to(fitted.network.device)


def word_correlations(fitted: Fitted, words: Sequence[str]) -> pd.DataFrame:
    """Table `word, other, correlation`: the word kernel at the latents' means (Figure 3)."""
    means = latents(fitted, word_ids(fitted, words))
    correlation = fitted.network.words.correlation(means, means).clamp(-1, 1)
    return long_table({"word": words, "other": words}, correlation=correlation)


def nearest_words(fitted: Fitted, word: str, top: int = 10) -> pd.DataFrame:
    """Table `rank, word, correlation` of the words that are used most like `word`."""
    require(top >= 1, "top", "at least 1", top)
    own = word_ids(fitted, [word])
    mean = latents(fitted, own)
    best, ids = torch.zeros(0), torch.zeros(0, dtype=torch.int64)
    for block, rows in fitted.source.chunks():
        scores = fitted.network.words.correlation(mean, rows[:, Row.LATENT].to(mean))[0].cpu()
        others = block != own[0]
        best, ids = torch.cat([best, scores[others]]), torch.cat([ids, block[others]])
        best, places = best.topk(min(top, len(best)))
        ids = ids[places]
    words = fitted.summary.vocabulary.words.take(ids.numpy()).to_numpy(False)
    return long_table({"rank": range(1, len(ids) + 1)}, word=words, correlation=best.clamp(max=1))


def word_trajectory(
    fitted: Fitted,
    word: str,
    topic: int | str | None = None,
    at: Any = None,
    by: str | None = None,
    level: float = 0.9,
) -> pd.DataFrame:
    """Table `topic, time, word, probability, lower, upper` (Figure 4).

    By default in the topic that has used the word most, while that topic is alive. The band comes
    from draws of the topic's trajectory and of the word's latent, bias and factor, with the log
    normaliser linear in the trajectory.
    """
    network, ids, lives = fitted.network, word_ids(fitted, [word]), Lives(fitted)
    row, features = fitted.source.rows(ids).to(network.device), fitted.features(ids)
    place = (
        int(uses_by_topic(fitted, lives, ids).argmax())
        if topic is None
        else fitted.shown.place(topic)
    )
    times = (
        fitted.time_grid(at, by)
        if at is not None or by
        else trajectory_grid(fitted, lives, ids[0], place)
    )

    view = TopicsAt.of(fitted, place, times).normalised()
    typical = 0 * view.directions
    for block, theirs in view.features():
        typical += exp_(view.member_logits(block, theirs)) @ theirs
    logs = view.member_logits(ids, features)[:, 0]

    rng = repeatable()
    drawn = torch.stack(
        [network.topic_directions(times, rng)[view.cells, view.topics] for _ in range(DRAWS)]
    )
    mean, log_sd, _ = network.words.parts(row.expand(DRAWS, -1))
    # Training narrows q(h) by its temperature. Models without factors keep that, as released.
    spread = log_sd.exp() / (network.plan.temperature**0.5 if fitted.factors else 1)
    embedded = network.words.embed(mean + spread * normal(rng, mean))
    unusual = embedded[:, None] - typical[:, Feature.EMBEDDING]
    noise = (unusual * drawn[..., Wide.DIRECTION]).sum(2)
    noise += noise.new_tensor(_own_doubt(fitted, ids[0], view.times)) * normal(rng, noise[:, :1])
    noise -= noise.logsumexp(0) - np.log(DRAWS)
    chances = view.mixed((logs + noise).exp().T).T
    probability, lower, upper = banded(chances, level).clamp(max=1)
    shown = fitted.summary.axis.show(times)
    axes = {"topic": fitted.shown.ids[[place]], "time": shown, "word": [word]}
    return named(fitted, long_table(axes, probability=probability, lower=lower, upper=upper))


def trajectory_grid(fitted: Fitted, lives: Lives, word: int, topic: int) -> np.ndarray:
    """The topic's life, evenly and on both sides of each step in the word's use."""
    grid, factors, trend = fitted.time_grid(), fitted.factors, fitted.trend
    if trend is None:
        return grid
    if factors is not None:
        own = np.flatnonzero(factors.words == word)
        largest = np.argsort(-factors.logs[own])[:MOST_STEPS]
        times = factors.times[own][largest]
        after = np.searchsorted(trend.first, times)
        grid = np.append(grid, trend.first.take([after - 1, after], mode="clip"))
    return fitted.rounded(grid.clip(*lives.spans[topic]))


def uses_by_topic(fitted: Fitted, lives: Lives, ids: np.ndarray) -> np.ndarray:
    """(words, topics): the share of the corpus that is each word, written by each topic."""
    grid, network = fitted.time_grid(points=COARSE_POINTS), fitted.network
    directions = network.topic_directions(grid)
    normalisers = fitted.source.log_normalisers(network.words, directions)
    chances = (directions @ fitted.features(ids).T - normalisers[..., None]).exp().cpu().numpy()
    trained = Lives(fitted.trained) if fitted.edits.homes else lives
    factors = np.exp(fitted.factors.at(ids[:, None], trained.times)) if fitted.factors else 1
    written = np.broadcast_to(factors, (len(ids), len(trained.times)))
    at_times = chances[trained.cells(grid)]
    uses = np.einsum("wt,tk,tkw->wk", written, trained.written, at_times)
    return fitted.shown.totals(uses)


def _own_doubt(fitted: Fitted, word: int, times: np.ndarray) -> np.ndarray:
    """The standard error of the word's bias, or of its factor where that is larger."""
    if fitted.factors is None:
        return np.zeros(len(times))
    bias = max(1, fitted.summary.vocabulary.passage_counts[word]) ** -0.5
    return fitted.factors.at(np.array([word]), times, fitted.factors.spreads).clip(min=bias)
