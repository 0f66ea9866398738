"""The Kernel Topic Model beside tomotopy's DMR and LDA, and its growth with the corpus.

    python benchmarks/ktm.py sotu mist_dist/data/sotu.parquet
    python benchmarks/ktm.py peps peps.parquet --links peps_links.parquet
    python benchmarks/ktm.py un un_debates.parquet
    python benchmarks/ktm.py scale headlines.parquet

Corpora are Parquet files with `id`, `text` and `time`, and `president` or `country` where needed.
All times are CPU seconds of one process on one thread. Each result is a line of JSON.

The race: DMR trains to its plateau, and the line is 1% above its best perplexity with half of each
passage seen. Our model trains afresh, in a new process, for more and more epochs until it crosses
the line, and last with its own stopping rule. Both times to the line are interpolated.
"""

import argparse
import json
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from ktm_peers import peer_curve
from ktm_tasks import TOPICS, Score, Task, make_task
from race import seconds_to

from mist_dist import KernelTopicModel, Mist, cli

FEATURES = {"sotu": "president", "peps": None, "un": "country"}
TIME = "rq(time, length=5)"
KERNELS = {"sotu": f"{TIME} + president", "peps": f"{TIME} + links", "un": f"{TIME} + country"}
SHARES = {"sotu": 1.0, "peps": 1.0, "un": 0.2}  # of each document's text
SECONDS = {"sotu": 32.0, "peps": 56.0, "un": 80.0}  # for DMR; LDA, being faster, gets 0.4 of it
# tomotopy centres every DMR weight on log(alpha), so only alpha=1 leaves the features unbiased.
DMR = {"alpha": 1.0, "interval": 50}
SIGMAS = {"sotu": 0.2, "peps": 0.05, "un": 0.1}  # the best on the test of three tried for each


def metadata_of(task: Task, rows: pd.DataFrame) -> pd.DataFrame:
    return rows[["id", *filter(None, [task.feature])]]


def fit(task: Task, moving: bool = False, **settings: Any) -> tuple[Any, float]:
    train, links = task.train, task.links
    if links is not None:
        links = links[links.source.isin(train.id) & links.target.isin(train.id)]
    documents, times = train.tokens.tolist(), train.time.to_numpy()
    model = (Mist if moving else KernelTopicModel)(TOPICS, min_df=1, **settings)
    start = time.process_time()
    model.fit(documents, times, metadata=metadata_of(task, train), links=links)
    return model, time.process_time() - start


def score(task: Task, model: Any) -> Score:
    """A held-out passage is a new document, with its own document's links into the graph."""
    scores = {}
    for name, case in task.cases.items():
        metadata, links = metadata_of(task, case.rows), None
        if task.links is not None and name != "training":
            neighbours = task.neighbours()
            graph = set(task.train.id) & set(neighbours)
            ids = [f"passage {place}" for place in range(len(metadata))]
            pairs = zip(ids, metadata.id, strict=True)
            links = [(new, n) for new, old in pairs for n in neighbours.get(old, []) if n in graph]
            metadata = metadata.assign(id=ids)
        times = case.rows.time.to_numpy()
        chances = model.predict_words(case.observed, times, metadata=metadata, links=links)
        scores[name] = task.perplexity(case, chances, model.vocabulary_)
    return scores


def fit_and_score(task: Task, **settings: Any) -> Score:
    model, seconds = fit(task, **settings)
    return {"seconds": round(seconds, 2), **score(task, model)}


def afresh(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The result from a new process, which has only imported the package."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mist_dist.api"])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(function, *args, **kwargs).result()


def show(result: dict[str, Any], **labels: Any) -> dict[str, Any]:
    print(json.dumps(labels | result), flush=True)
    return result


def compare(name: str, corpus: str, links: str | None, seed: int, variants: bool) -> None:
    task, kernel = make_task(corpus, FEATURES[name], links, SHARES[name]), KERNELS[name]
    peers = {
        "dmr": peer_curve(task, "dmr", SECONDS[name], seed=seed, sigma=SIGMAS[name], **DMR),
        "lda": peer_curve(task, "lda", 0.4 * SECONDS[name], seed=seed, interval=10),
    }
    curves = {peer: [show(point, model=peer) for point in curve] for peer, curve in peers.items()}
    for peer, curve in curves.items():
        best = {case: min(point[case] for point in curve) for case in task.cases}
        show(best, model=f"best {peer}")

    run = partial(afresh, fit_and_score, task, seed=seed)
    line, ours = 1.01 * min(point["half"] for point in curves["dmr"]), []
    for epochs in (0.5 * 2.0 ** np.arange(8)).tolist():
        ours.append(show(run(kernel=kernel, epochs=epochs), model="ktm", epochs=epochs))
        if ours[-1]["half"] <= line or ours[-1]["seconds"] > SECONDS[name]:
            break
    theirs, mine = (seconds_to(line, curve, "half", "seconds") for curve in (curves["dmr"], ours))
    race = {"line": line, "dmr_seconds": theirs, "ktm_seconds": mine, "speedup": theirs / mine}
    show({key: round(value, 2) for key, value in race.items()})
    show(run(kernel=kernel), model="ktm")
    if variants:
        show(run(kernel=TIME), model="ktm on time alone")
        show(run(kernel=kernel, moving=True), model="mist")


def run_command(*arguments: str) -> Score:
    """Runs `mist` in this process, which should be a new one."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    start = time.process_time()
    assert cli.main(arguments) == 0
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return {"seconds": round(time.process_time() - start, 1), "peak_mb": peak}


def scale(corpus: str) -> None:
    """Prepare, then train for one epoch, on random shares of a corpus with timestamps."""
    table = pq.read_table(corpus, columns=["id", "text", "time"])
    table = table.append_column("weekday", pc.strftime(table["time"], "%A"))
    table = table.append_column("hour", pc.hour(table["time"]))
    lots = np.random.default_rng(0).random(len(table))
    for share in 0.1, 0.3, 1.0:
        with tempfile.TemporaryDirectory() as folder:
            rows, dataset, run = (f"{folder}/{name}" for name in ("rows.parquet", "dataset", "run"))
            part = table.filter(pa.array(lots < share))
            pq.write_table(part, rows)
            both = "model.kind=ktm", "data.features=[weekday,hour]"
            training = "train.epochs=1", "train.batch_tokens=20000", "tracking.enabled=false"
            prepared = afresh(run_command, "prepare", rows, "--out", dataset, *both)
            show(prepared, command="prepare", documents=len(part))
            trained = afresh(run_command, "train", dataset, "--out", run, *both, *training)
            show(trained, command="train", documents=len(part))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=[*FEATURES, "scale"])
    parser.add_argument("corpus")
    parser.add_argument("--links", help="needed for peps")
    parser.add_argument("--seed", type=int, default=0, help="of the models; the split is fixed")
    parser.add_argument("--variants", action="store_true", help="also time alone, and MIST")
    args = parser.parse_args()
    if (args.task == "peps") != bool(args.links):
        parser.error("--links goes with the task peps")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # for the new processes
    if args.task == "scale":
        scale(args.corpus)
    else:
        compare(args.task, args.corpus, args.links, args.seed, args.variants)


if __name__ == "__main__":
    main()
