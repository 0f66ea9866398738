"""Which topic is about a phrase."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from scipy.special import softmax

from mist_dist.analysis.lives import Lives
from mist_dist.analysis.tables import named
from mist_dist.analysis.topics import leading_at
from mist_dist.analysis.words import uses_by_topic
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.corpus.text.encoder import encode_texts
from mist_dist.corpus.text.tokenizer import tokenize
from mist_dist.errors import InputError, quoted, require
from mist_dist.model.guide import VECTOR_GAIN
from mist_dist.progress import log
from mist_dist.training.fitted import Fitted

WORDS, MOST_WORDS = 8, 200  # shown for a topic, and read of a phrase
STRAY = 0.02  # the chance that a word of the phrase is beside the point
SHORTEST_STEM, ENDING = 4, 3  # characters


def search(fitted: Fitted, phrase: str, top: int = 10) -> pd.DataFrame:
    """Table `rank, topic, score, words`. The score is the chance that the topic wrote the phrase.

    Its n words count as √n independent ones. A model with an encoder also weighs its vector.
    """
    require(top >= 1, "top", "at least 1", top)
    require(isinstance(phrase, str) and bool(phrase.strip()), "the phrase", "some text", phrase)
    lives, encoder = Lives(fitted), fitted.summary.settings.encoder
    ids, logs = _word_ids(fitted.summary, phrase), np.log(lives.sizes + 1e-12)
    if len(ids):
        uses = uses_by_topic(fitted, lives, ids)
        lifts = uses / uses.sum(1, keepdims=True) / (lives.sizes + 1e-12)
        logs += np.log(STRAY + (1 - STRAY) * lifts).sum(0) / np.sqrt(len(ids))
    elif not encoder:
        raise InputError(f"the model knows no word of {quoted(phrase)}, nor one spelt much alike")
    if encoder:
        guide = fitted.network.guide
        vector = guide.mean.new_tensor(encode_texts([phrase], encoder)[0]) - guide.mean
        odds = (VECTOR_GAIN * guide.centres @ torch.nn.functional.normalize(vector, dim=0)).exp()
        logs += np.log(fitted.shown.totals(odds.cpu().numpy()) / fitted.shown.members.sum(0))
    places = np.argsort(-logs, kind="stable")[:top]
    words = leading_at(fitted.without_bursts(), places, lives.when(0.5)[0, places], WORDS)
    columns = {"rank": range(1, len(places) + 1), "topic": fitted.shown.ids[places]}
    table = pd.DataFrame(columns | {"score": softmax(logs)[places]})
    return named(fitted, table.assign(words=list(map(", ".join, words))))


def _word_ids(summary: CorpusSummary, phrase: str) -> np.ndarray:
    """An unknown word gives way to the commonest that differs only in its ending."""
    tokens, vocabulary = tokenize(pa.array([phrase]), summary.settings), summary.vocabulary
    typed = [phrase, *phrase.split()][:MOST_WORDS]  # token lists are spelt in any way
    words, ids = tokens.words.take(tokens.codes).to_pylist()[:MOST_WORDS], vocabulary.lookup(typed)
    found = vocabulary.lookup(words).tolist() if words else []
    for word in (word for word, at in zip(words, list(found), strict=True) if at < 0):
        stem = word[: max(SHORTEST_STEM, len(word) - ENDING)]
        if len(word) >= SHORTEST_STEM and " " not in word:
            alike = np.flatnonzero(pc.starts_with(vocabulary.words, stem).to_numpy(False))
            alike = alike[
                np.array(pc.utf8_length(vocabulary.words.take(alike))) <= len(word) + ENDING
            ]
            if len(alike):
                found.append(int(alike[vocabulary.counts[alike].argmax()]))
                log.warning(
                    f"Taking {quoted(word)} for {quoted(vocabulary.words[found[-1]].as_py())}"
                )
    return np.setdiff1d(np.append(ids, found), [-1]).astype(np.int64)
