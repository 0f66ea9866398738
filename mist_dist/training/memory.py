"""How much memory a worker needs. docs/scale.md holds it against real runs."""

from typing import NamedTuple

import numpy as np
import torch

from mist_dist.corpus.summary import CorpusSummary
from mist_dist.devices import CACHED_CELLS
from mist_dist.gp.wishart import MOST_COLUMNS
from mist_dist.model.plan import make_plan
from mist_dist.model.start.initialise import SAMPLE_TOKENS
from mist_dist.parallel.table import Row
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.training.census.tally import MOST_CELLS

# torch, whose CUDA build is larger, Arrow and the blocks of passages that are being read
LIBRARIES = (830 if torch.version.cuda else 500) * 2**20
SHARED_PER_WORD = 28  # every worker holds each word's counts and sampling chances
DOCUMENT_BYTES, CELL_BYTES = 36, 40  # in the census: for a row, and for a word in a period
START_MATRICES = 7  # of (words in the sample) × topics, held at once by the spectral start


class Memory(NamedTuple):
    """Bytes on each worker. A worker without a GPU needs the sum."""

    host: int
    device: int


def estimate_memory(
    summary: CorpusSummary,
    model: ModelSettings,
    train: TrainSettings,
    workers: int,
    on_gpu: bool = False,
    updating: bool = False,
) -> Memory:
    plan, words = make_plan(summary, model, train, workers, on_gpu), len(summary.vocabulary)
    width, topics = Row.width(plan.latent_size), model.topics
    table = -(-words // workers) * (6 * width + 4)  # float32 rows, bfloat16 powers, a step count
    table += updating * -(-words // workers) * 4 * width  # the old documents' pull on each row

    touched = min(words, _distinct_words(summary, plan.batch_tokens) + plan.drawn_words)
    passages = plan.batch_tokens * summary.passages // summary.tokens + 1
    columns = passages if model.likelihood == "product" else len(plan.timeline.grid) * topics
    lanes = -(-plan.micro_batches // workers)
    at_once = 1 if on_gpu else plan.stride  # micro-batches, if there is a thread for each
    beliefs = plan.batch_tokens * topics
    swept = 6 * beliefs if on_gpu else beliefs + 2 * min(beliefs, CACHED_CELLS)  # in parts
    step = 4 * (touched * 8 * width * lanes + at_once * (touched * columns + swept))
    weights = topics * (len(plan.timeline.topic_knots) + MOST_COLUMNS) * width
    covariances = len(plan.timeline.scoring_grid) * topics**2 * model.correlations
    dense = 4 * (6 * weights + 8 * covariances)  # with their gradients and copies

    start = 4 * START_MATRICES * _distinct_words(summary, SAMPLE_TOKENS) * (topics + 5)
    if plan.model.change_points:  # the census comes after the start, and reuses its memory
        cells = min(summary.tokens // workers, MOST_CELLS * lanes) * plan.words_jump
        start = max(start, DOCUMENT_BYTES * summary.passages + CELL_BYTES * cells)
    if not on_gpu:
        start = max(0, start - step)  # the steps use the same memory again
    return Memory(LIBRARIES + SHARED_PER_WORD * words + start, table + step + dense)


def _distinct_words(summary: CorpusSummary, tokens: int) -> int:
    """The number expected among that many random tokens, from evenly spaced words' counts."""
    counts = summary.vocabulary.counts
    spaced = counts[:: 1 + len(counts) // 100_000]
    return int(len(counts) * np.mean(1 - max(0, 1 - tokens / summary.tokens) ** spaced))
