"""Time `prepare` beside scikit-learn's CountVectorizer, and show that it streams.

    python benchmarks/prepare.py CORPUS.parquet    # columns text and time
    python benchmarks/prepare.py --words 10000000  # a generated corpus with this many words
    python benchmarks/prepare.py CORPUS.parquet --workers 2    # the driver's part, on ten copies

Every figure comes from a fresh process with one thread. CPU seconds include reading the file, and
for `prepare` also writing the dataset; neither side's imports are timed.
"""

import argparse
import json
import multiprocessing
import re
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def peak_megabytes() -> int:
    """From /proc, because getrusage would report the parent's peak if that were higher."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def run_prepare(corpus: str, min_df: int) -> dict[str, float]:
    import mist_dist.corpus.text.tokenizer  # noqa: F401
    from mist_dist.corpus.build.prepare import prepare
    from mist_dist.settings.data import DataSettings

    pa.set_cpu_count(1)
    with tempfile.TemporaryDirectory() as out:
        start = time.process_time()
        summary = prepare(corpus, DataSettings(min_df=min_df), out=out).summary
        seconds = time.process_time() - start
    words, tokens = len(summary.vocabulary), summary.tokens
    return {"seconds": seconds, "peak_mb": peak_megabytes(), "words": words, "tokens": tokens}


def run_count_vectorizer(corpus: str, min_df: int) -> dict[str, float]:
    from sklearn.feature_extraction.text import CountVectorizer

    start = time.process_time()
    texts = pq.read_table(corpus, columns=["text"], use_threads=False)["text"].to_pylist()
    CountVectorizer(stop_words="english", min_df=min_df).fit_transform(texts)
    return {"seconds": time.process_time() - start, "peak_mb": peak_megabytes()}


def measure(function, corpus: str, min_df: int, repeats: int = 1) -> dict[str, float]:
    """The median of each figure."""
    runs = []
    for _ in range(repeats):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            runs.append(process.submit(function, corpus, min_df).result())
    return {name: round(statistics.median(run[name] for run in runs), 2) for name in runs[0]}


def compare(corpus: str, scratch: Path, repeats: int) -> dict[str, object]:
    ours = measure(run_prepare, corpus, 5, repeats)
    theirs = measure(run_count_vectorizer, corpus, 5, repeats)
    return {
        "speedup": round(theirs["seconds"] / ours["seconds"], 1),
        "prepare": ours,
        "count_vectorizer": theirs,
        "prepare_ten_times_the_documents": measure(run_prepare, copied(corpus, scratch), 50),
    }


def driver_share(corpus: str, scratch: Path, workers: int) -> dict[str, float]:
    """The driver's CPU seconds under Ray, over those of one process that does it all."""
    from mist_dist.corpus.build.prepare import prepare
    from mist_dist.corpus.build.tasks import Tasks
    from mist_dist.service.ray.cluster import connected
    from mist_dist.settings.data import DataSettings
    from mist_dist.settings.service import ClusterSettings

    def seconds(count: int) -> np.ndarray:
        with tempfile.TemporaryDirectory() as out:
            start = np.array([time.process_time(), time.monotonic()])
            prepare(ten_copies, DataSettings(), out=out, tasks=Tasks(count))
            return [time.process_time(), time.monotonic()] - start

    ten_copies = copied(corpus, scratch)
    alone = seconds(1)
    with connected(ClusterSettings(workers=workers)):
        shared = seconds(workers)
    figures = {"seconds_alone": alone[1], "seconds": shared[1], "driver": shared[0] / alone[0]}
    return {name: round(float(value), 3) for name, value in figures.items()}


def copied(corpus: str, scratch: Path) -> str:
    """Ten files that differ in their ids, since `prepare` tokenises equal pieces only once."""
    rows = pq.read_table(corpus, columns=["text", "time"])
    for copy in range(10):
        ids = np.arange(len(rows)) + copy * len(rows)
        pq.write_table(rows.append_column("id", [ids]), scratch / f"{copy}.parquet")
    return str(scratch)


def write_generated(folder: Path, words: int) -> None:
    """Token lists of 100: each word once, among as many tokens again from a Zipf law."""
    random = np.random.default_rng(0)
    for first in range(0, words, 500_000):
        once = np.arange(first, min(words, first + 500_000))
        common = (words ** random.random(len(once))).astype(np.int64) - 1
        numbers = pa.array(random.permutation(np.concatenate([once, common])))
        tokens = pc.binary_join_element_wise("word", numbers.cast(pa.string()), "")
        offsets = np.append(np.arange(0, len(tokens), 100), len(tokens)).astype(np.int32)
        text = pa.ListArray.from_arrays(offsets, tokens)
        table = pa.table({"text": text, "time": random.integers(1900, 2000, len(text))})
        pq.write_table(table, folder / f"{first:012}.parquet")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("corpus", nargs="?")
    source.add_argument("--words", type=int)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.words:
            write_generated(Path(scratch), args.words)
            print(json.dumps(measure(run_prepare, scratch, 1)))
        elif args.workers:
            print(json.dumps(driver_share(args.corpus, Path(scratch), args.workers)))
        else:
            print(json.dumps(compare(args.corpus, Path(scratch), args.repeats)))
