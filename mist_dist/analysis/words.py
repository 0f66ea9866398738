"""Words as the model sees them: their neighbours, and their paths through time."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mist_dist.analysis.tables import long_table
from mist_dist.analysis.trends import banded
from mist_dist.errors import InputError, require
from mist_dist.model.noise import normal
from mist_dist.model.words import Feature, Wide, exp_
from mist_dist.parallel.table import Row
from mist_dist.streams import repeatable
from mist_dist.training.fitted import Fitted

DRAWS = 200


def word_ids(fitted: Fitted, words: Sequence[str]) -> np.ndarray:
    """Each word as it is typed, or else as the tokeniser would have folded it."""
    require(len(words) > 0, "words", "one or more", list(words))
    folded = [unicodedata.normalize("NFC", word).lower() for word in words]
    typed, plain = map(fitted.summary.vocabulary.lookup, (list(words), folded))
    ids = np.where(typed >= 0, typed, plain).astype(np.int64)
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
    topic: int | None = None,
    at: Any = None,
    by: str | None = None,
    level: float = 0.9,
) -> pd.DataFrame:
    """Table `topic, time, word, probability, lower, upper` (Figure 4).

    By default in the topic that gives the word most weight. The band comes from draws of the
    topic's trajectory and the word's latent, with the log normaliser linear in the trajectory.
    """
    network, ids, times = fitted.network, word_ids(fitted, [word]), fitted.time_grid(at, by)
    row, features = fitted.source.rows(ids).to(network.device), fitted.features(ids)[0]
    if topic is None:
        directions = network.topic_directions(fitted.quantile_times(0.1, 0.5, 0.9))
        logs = directions @ features - fitted.source.log_normalisers(network.words, directions)
        topic = int(logs.logsumexp(0).argmax())
    require(0 <= topic < fitted.topics, "topic", f"from 0 to {fitted.topics - 1}", topic)

    direction = network.topic_directions(times)[:, topic]
    normaliser, typical = fitted.source.log_normalisers(network.words, direction), 0 * direction
    for _, rows in fitted.source.blocks(len(times)):
        block = network.words.features(rows.to(network.device))
        typical += exp_((direction @ block.T).sub_(normaliser[:, None])) @ block

    rng = repeatable()
    drawn = torch.stack([network.topic_directions(times, rng)[:, topic] for _ in range(DRAWS)])
    mean, log_sd, _ = network.words.parts(row.expand(DRAWS, -1))
    embedded = network.words.embed(mean + log_sd.exp() * normal(rng, mean))
    unusual = embedded[:, None] - typical[:, Feature.EMBEDDING]
    noise = (unusual * drawn[..., Wide.DIRECTION]).sum(2)
    noise -= noise.logsumexp(0) - np.log(DRAWS)
    chances = (direction @ features - normaliser + noise).exp()
    probability, lower, upper = banded(chances, level).clamp(max=1)
    axes = {"topic": [topic], "time": fitted.summary.axis.show(times), "word": [word]}
    return long_table(axes, probability=probability, lower=lower, upper=upper)
