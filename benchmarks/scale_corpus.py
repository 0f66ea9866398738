"""What the scale benchmarks share: a generated corpus with planted topics, and running `mist`.

Topic k owns the words `k_0`, `k_1`, ... Its tokens follow a Zipf law, except for a share that
runs through its words in turn, so that every word really occurs. Documents mix topics, whose
shares rise and fall over time.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, RawTextHelpFormatter
from pathlib import Path
from subprocess import DEVNULL, PIPE

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

TOPICS, LENGTH, YEARS = 30, 100, (1900, 2000)
FILE_DOCUMENTS = 10_000
TOKENS_PER_WORD = 3  # by default


def parser(description: str, words: int) -> ArgumentParser:
    arguments = ArgumentParser(description=description, formatter_class=RawTextHelpFormatter)
    arguments.add_argument("--words", type=int, default=words)
    arguments.add_argument(
        "--folder",
        type=Path,
        default=Path(tempfile.gettempdir(), "mist-scale"),
        help="keeps generated corpora and datasets between runs",
    )
    return arguments


def planted_shares(years: np.ndarray) -> np.ndarray:
    """(years, topics). Each topic peaks once, and all have the same mean."""
    phases = (years[:, None] - YEARS[0]) / (YEARS[1] - YEARS[0]) - np.arange(TOPICS) / TOPICS
    return (1 + 0.8 * np.cos(2 * np.pi * phases)) / TOPICS


def corpus(folder: Path, words: int, tokens: int | None = None) -> Path:
    """The folder of a corpus of exactly `words` distinct words, which is written if it is new."""
    tokens = tokens or TOKENS_PER_WORD * words
    out = folder / f"corpus-{words}-{tokens}"
    if out.exists():
        return out
    partial = out.with_suffix(".partial")
    partial.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    sizes = np.array([len(range(topic, words, TOPICS)) for topic in range(TOPICS)])
    listed = np.zeros(TOPICS, np.int64)
    for first in range(0, tokens // LENGTH, FILE_DOCUMENTS):
        years = random.integers(*YEARS, min(FILE_DOCUMENTS, tokens // LENGTH - first))
        shares = random.gamma(2 * planted_shares(years))
        counts = random.multinomial(LENGTH, shares / shares.sum(1, keepdims=True))
        topics = np.repeat(np.tile(np.arange(TOPICS), len(years)), counts.ravel())
        ranks = (sizes[topics] ** random.random(len(topics))).astype(np.int64) - 1
        in_turn = np.flatnonzero(random.random(len(topics)) < 1.15 * words / tokens)
        for topic in range(TOPICS):
            places = in_turn[topics[in_turn] == topic]
            ranks[places] = (listed[topic] + np.arange(len(places))) % sizes[topic]
            listed[topic] += len(places)
        names = pc.binary_join_element_wise(*(pc.cast(x, "string") for x in (topics, ranks)), "_")
        text = pa.ListArray.from_arrays(np.arange(0, len(names) + 1, LENGTH, np.int32), names)
        pq.write_table(pa.table({"text": text, "time": years}), partial / f"{first:09}.parquet")
    if (listed < sizes).any():
        sys.exit(f"{tokens:,} tokens are too few for all of {words:,} words to occur")
    return partial.rename(out)


def dataset(folder: Path, words: int, tokens: int | None = None) -> Path:
    """The same corpus, prepared."""
    source = corpus(folder, words, tokens)
    out = source.with_name(source.name.replace("corpus", "dataset"))
    if not (out / "dataset.json").exists():
        mist("prepare", source, "--out", out, "data.min_df=1")
    return out


def mist(*arguments: object) -> tuple[str, dict[str, float]]:
    """Run a command, passing its progress on. Returns that log, and what its process used."""
    command, started = [sys.executable, "-m", "mist_dist", *map(str, arguments)], time.monotonic()
    log = ""
    with subprocess.Popen(command, stdout=DEVNULL, stderr=PIPE, text=True) as run:
        for line in run.stderr:
            print(line, end="", file=sys.stderr)
            log += line
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        sys.exit(f"mist {arguments[0]} failed")
    return log, {
        "seconds": round(time.monotonic() - started, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_gb": round(1024 * usage.ru_maxrss / 1e9, 2),  # at least this process's own
    }


def train(data: Path, *settings: str) -> dict[str, float]:
    """`mist train`'s rate over its steps, and the exact held-out perplexity that it ends with."""
    from mist_dist.training.checkpoint import Checkpoint

    with tempfile.TemporaryDirectory() as run:
        fixed = f"model.topics={TOPICS}", "tracking.enabled=false"
        log, _ = mist("train", data, "--out", run, *fixed, *settings)
        perplexity = Checkpoint.open(f"{run}/model").meta["history"][-1]["perplexity"]
    return logged_figures(log) | {"perplexity": round(perplexity, 1)}


def logged_figures(log: str) -> dict[str, float]:
    patterns = {
        "tokens_per_second": r"Took .*: ([\d,]+) tokens/s",
        "worker_peak_gb": r"Memory peaked at ([\d.]+) GB",
    }
    return {name: float(re.search(at, log)[1].replace(",", "")) for name, at in patterns.items()}
