"""Wall seconds of a default `fit` from raw text, with 30 topics, on one thread and on more.

    python benchmarks/defaults.py CORPUS.parquet [--threads 1,2] [--beside CHECKOUT]

`--beside` also times another checkout of this project, on one thread. Runs take turns, each in a
new process whose imports are not timed, and each figure is a median.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

FIT = """
import sys, time, pandas, torch
from mist_dist import Mist
torch.optim.Adam([torch.zeros(1)])  # pay for lazy imports before the clock starts
corpus, start = pandas.read_parquet(sys.argv[1]), time.perf_counter()
Mist(30).fit(corpus.text, corpus.time)
print(time.perf_counter() - start)
"""


def seconds(corpus: Path, checkout: Path, threads: str) -> float:
    command = [sys.executable, "-c", FIT, corpus.resolve()]
    variables = os.environ | {"OMP_NUM_THREADS": threads}
    return float(subprocess.check_output(command, cwd=checkout, env=variables))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--threads", default="1,2")
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    runs = {count: (Path(__file__).parents[1], count) for count in args.threads.split(",")}
    if args.beside:
        runs["beside"] = args.beside, "1"
    rounds = [[seconds(args.corpus, *run) for run in runs.values()] for _ in range(args.repeats)]
    medians = [round(statistics.median(each), 1) for each in zip(*rounds, strict=True)]
    print(json.dumps({"corpus": args.corpus.stem, **dict(zip(runs, medians, strict=True))}))
