"""Step time from 10² to 10⁷ words, beside the full softmax, as in the paper's Figure 2.

    python benchmarks/scale_steps.py --plot docs/images/step-time.png

Times are medians of this process's CPU seconds on one thread, with the sizes taking turns.
In "even" text, 40% of the tokens are spread over the whole vocabulary and the rest over its first
thousand words, so from 10⁵ words on a batch holds nearly the same number of distinct words.
"""

import argparse
import json
import statistics
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import torch
from scale_corpus import LENGTH, TOPICS, YEARS

from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.vocabulary import Vocabulary
from mist_dist.parallel.group import Group
from mist_dist.settings.data import DataSettings
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.training.trainer import Trainer

BATCH_TOKENS, TOKENS = 20_000, 600_000
LARGEST_FULL = 10**6  # the full softmax's matrix takes 3.4 GB here, and ten times that at 10⁷
CURVES = {
    "even": "Sampled, same distinct words in a batch",
    "zipf": "Sampled, Zipf text",
    "full": "Full softmax, Zipf text",
}


def generated(curve: str, words: int) -> Dataset:
    """A short corpus of word ids. Most of a large vocabulary never occurs in it."""
    random = np.random.default_rng(0)
    if curve == "even":
        ids = random.integers(np.where(random.random(TOKENS) < 0.4, words, min(words, 1000)))
    else:
        ids = (words ** random.random(TOKENS)).astype(np.int64) - 1
    count = TOKENS // LENGTH
    years = random.integers(*YEARS, count)
    frame = pd.DataFrame({"text": [["word"] * LENGTH] * count, "time": years})
    summary = prepare(frame, DataSettings(holdout=0)).summary
    offsets, times = np.arange(0, TOKENS + 1, LENGTH), summary.axis.parse(years)
    passages = Documents(ids.astype(np.int32), offsets, times, np.arange(count))
    counts = np.bincount(ids, minlength=words)
    names = pc.cast(np.arange(words), "string")
    summary = replace(summary, vocabulary=Vocabulary.of(names, counts, counts.clip(max=count)))
    return Dataset(summary, [passages], passages.take(np.arange(20)), count)


def measure(curve: str, sizes: list[int], steps: int) -> list[dict]:
    trainers, distinct = {}, {}
    for words in sizes:
        data = generated(curve, words)
        drawn = words if curve == "full" else None
        train = TrainSettings(batch_tokens=BATCH_TOKENS, drawn_words=drawn)
        trainers[words] = Trainer(data, ModelSettings(topics=TOPICS), train, Group())
        distinct[words] = len(np.unique(data.block(0).words[:BATCH_TOKENS]))
    seconds: dict[int, list[float]] = {words: [] for words in sizes}
    for _ in range(steps + 1):
        for words, trainer in trainers.items():
            started = time.process_time()
            trainer.advance()
            seconds[words].append(time.process_time() - started)
    return [
        {
            "curve": curve,
            "words": words,
            "distinct_words": distinct[words],
            "step_ms": round(1000 * statistics.median(seconds[words][1:]), 1),
        }
        for words in sizes
    ]


def plot(results: pd.DataFrame, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for (curve, label), marker in zip(CURVES.items(), "os^", strict=True):
        points = results[results["curve"] == curve]
        axes.loglog(points["words"], points["step_ms"], marker=marker, label=label)
    axes.set(xlabel="Words in the vocabulary", ylabel="CPU milliseconds per step")
    axes.set_title(f"{TOPICS} topics, {BATCH_TOKENS:,} tokens a step, one thread")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--largest", type=int, default=7, help="power of ten")
    parser.add_argument("--plot", metavar="FILE.png")
    args = parser.parse_args()
    torch.set_num_threads(1)
    sizes = [10**power for power in range(2, args.largest + 1)]
    rows = measure("even", sizes, 25) + measure("zipf", sizes, 25)
    rows += measure("full", [words for words in sizes if words <= LARGEST_FULL], 3)
    print(*map(json.dumps, rows), sep="\n")
    if args.plot:
        plot(pd.DataFrame(rows), args.plot)
