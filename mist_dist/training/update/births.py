"""Finding the subjects of later documents that a model has no topic for, and starting theirs.

The later passages are clustered as at the start of a run. A cluster is a new subject if much of
what sets it apart is words that were next to unknown before. An old subject with a few new words
is not: its topic drifts to those.
"""

import logging
from typing import TypedDict

import numpy as np
import torch
from scipy import sparse

from mist_dist.corpus.dataset import Dataset
from mist_dist.model.guide import Guide
from mist_dist.model.network import Network
from mist_dist.model.start.initialise import REACH
from mist_dist.model.start.spectral import spectral_start
from mist_dist.model.trajectories import LEVEL
from mist_dist.parallel.group import Group
from mist_dist.parallel.table import Row, WordTable
from mist_dist.settings.model import MOST_TOPICS
from mist_dist.streams import Stream
from mist_dist.training.fitted import Fitted

SAMPLE_TOKENS = 500_000
MOST_CLUSTERS, SPARE_CLUSTERS = 40, 4  # one for each topic, and some for new ones
LEADING_WORDS = 50  # that describe a cluster
RISEN = 4  # times its rate at the end of the old period, at which a word counts as new
UNMATCHED = 2  # times its chance in any old topic, which it must also have in the cluster
NEW_SUBJECT = 0.25  # the share of a cluster's leading words, by weight, that must be new
SAME_SUBJECT = 0.5  # the share of those that, in an earlier birth too, makes them one
FEWEST_DOCUMENTS, LEAST_SHARE = 10, 0.005  # of a new subject, in the sample
MOST_BIRTHS, TOPICS_PER_BIRTH = 3, 5  # in one update: three, or more in a large model
FIRST_WORDS = 1000  # that a new topic starts with
HEAD_START = 3.0  # in logits: of new words in their topic over the old topics


class Birth(TypedDict):
    """A new topic's first words, by ascending id, with their log chances. It travels as JSON."""

    words: list[int]
    logs: list[float]


@torch.no_grad()
def find_births(base: Fitted, dataset: Dataset, seed: int) -> list[Birth]:
    settings = base.network.plan.model
    if settings.likelihood != "mixture" or settings.word_kernel != "linear":
        return []
    sample = dataset.sample(SAMPLE_TOKENS, seed)
    count = min(base.topics + SPARE_CLUSTERS, MOST_CLUSTERS)
    start = spectral_start(sample, Guide(count), 0, Stream.BIRTHS.generator(seed), False, Group())
    entries = np.ones(len(sample.words)), np.searchsorted(start.words, sample.words), sample.offsets
    counts = (sparse.csr_array(entries).T @ start.members.numpy()).T  # (clusters, words)
    (before, highest), totals = _recent_rates(base, start.words), counts.sum(0)
    due = RISEN * before * totals.sum()
    risen = totals > due + 3 * np.sqrt(due) + 3  # by more than chance

    sizes = counts.sum(1, keepdims=True)
    excess = (counts - before * sizes).clip(min=0)
    np.put_along_axis(excess, np.argsort(-excess, 1)[:, LEADING_WORDS:], 0, 1)
    novel, nearest = (
        excess * (risen & (counts > UNMATCHED * highest * sizes)),
        start.members.argmax(1).numpy(),
    )
    novelty = novel.sum(1) / (excess.sum(1) + 1e-9)
    subjects: list[list[int]] = []
    for cluster in np.argsort(-novelty)[: (novelty >= NEW_SUBJECT).sum()].tolist():
        own = novel[cluster] / novel[cluster].sum()
        same = (each for each in subjects if own @ novel[each].any(0) >= SAME_SUBJECT)
        if (subject := next(same, None)) is None:
            subjects.append(subject := [])
        subject.append(cluster)

    births = [
        _birth(start.words, counts[subject].sum(0))
        for subject in subjects
        if len(np.unique(sample.sources[np.isin(nearest, subject)])) >= FEWEST_DOCUMENTS
        and counts[subject].sum() >= LEAST_SHARE * totals.sum()
    ]
    most = min(max(MOST_BIRTHS, base.topics // TOPICS_PER_BIRTH), MOST_TOPICS - base.topics)
    for topic in range(base.topics, base.topics + len(births[:most])):
        logging.getLogger("mist_dist").info(
            f"The later documents have a new subject: topic {topic}"
        )
    return births[:most]


@torch.no_grad()
def start_births(births: list[Birth], network: Network, table: WordTable, base: Fitted) -> None:
    """Point each new topic along its own dimension, and put its words there."""
    group, first = table.group, base.network.plan.latent_size
    old = base.summary.vocabulary.counts
    base_counts = np.pad(old, (0, table.words - len(old)))
    for number, birth in enumerate(births):
        network.topics.weights.mean[base.topics + number, 0, first + number] = REACH / LEVEL
        words, logs = np.array(birth["words"]), table.rows.new_tensor(birth["logs"])
        usual = (base_counts[words] + 1) / base_counts.sum()
        lift = (logs - logs.new_tensor(usual).log()).clamp(max=HEAD_START).cpu()
        network.guide.prefer(words[(lift > 1).numpy()], base.topics + number, lift[lift > 1])
        ids = torch.from_numpy(words)
        mine = ids % group.size == group.rank
        local, new = ids[mine] // group.size, ids[mine] >= len(base.summary.vocabulary)
        table.rows[local[new], Row.BIAS] -= HEAD_START / len(births)
        table.rows[local, first + number] = (logs[mine] + 1 - table.rows[local, Row.BIAS]).clamp(
            min=0
        ) / REACH


def _recent_rates(base: Fitted, words: np.ndarray) -> np.ndarray:
    """As the old period ended: ascending words' shares of all text, and highest topic chances."""
    known, last = words[words < len(base.summary.vocabulary)], base.quantile_times(1)
    directions, tokens = base.network.topic_directions(last)[0], base.dense["statistics.tokens"][-1]
    logits = base.sharpened(directions @ base.features(known).T, known, last)
    chances = (logits - base.source.log_normalisers(base.network.words, directions)[:, None]).exp()
    rates = torch.stack([tokens / tokens.sum() @ chances, chances.amax(0)]).cpu().numpy()
    return np.pad(rates, ((0, 0), (0, len(words) - len(known))))


def _birth(words: np.ndarray, counts: np.ndarray) -> Birth:
    chosen = np.sort(np.argsort(-counts)[:FIRST_WORDS])
    logs = np.log(counts[chosen] / counts.sum() + 1e-12)
    return {"words": words[chosen].tolist(), "logs": logs.tolist()}
