"""An update beside a full retrain, where the last 15% of a split's documents arrive later.

    python benchmarks/update.py SPLIT_DIR --topics 30

All three runs use the defaults. Times are CPU seconds on one thread. Each period is scored on the
words that both of its models know.
"""

import argparse
import json
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from judge import Split

from mist_dist import Mist


def timed(train: Callable[..., Mist], rows: pd.DataFrame) -> tuple[Mist, float]:
    documents, start = [list(words) for words in rows.tokens], time.process_time()
    return train(documents, rows.time), round(time.process_time() - start, 1)


def perplexity(model: Mist, rows: pd.DataFrame, known: set[str]) -> float:
    halves = zip(rows.observed, rows.scored, strict=True)
    documents = [[word for word in (*first, *second) if word in known] for first, second in halves]
    return round(model.evaluate(documents, rows.time)["perplexity"], 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split")
    parser.add_argument("--topics", type=int, default=30)
    args = parser.parse_args()
    torch.set_num_threads(1)
    split = Split(args.split)
    cut, train, test = np.quantile(split.train.time, 0.85), split.train, split.test
    base = timed(Mist(args.topics, min_df=1).fit, train[train.time <= cut])[0]
    updated, update_seconds = timed(base.update, train[train.time > cut])
    retrained, retrain_seconds = timed(Mist(args.topics, min_df=1).fit, train)

    result = {"seconds": {"update": update_seconds, "retrain": retrain_seconds}}
    for period, rows, name, other in (
        ("old period", test[test.time <= cut], "before", base),
        ("new period", test[test.time > cut], "retrain", retrained),
    ):
        known = set(other.vocabulary_) & set(updated.vocabulary_)
        models = {"update": updated, name: other}
        result[period] = {key: perplexity(model, rows, known) for key, model in models.items()}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
