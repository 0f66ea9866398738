"""Write the files of a released format, and their answers, with that release installed.

    python tests/released/write_fixtures.py tests/released/format-N

Format 1 was written by commit e43ee34. Files that are committed are never written again.
"""

import json
import shutil
import signal
import sys
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from stored import MODELS, answers

from mist_dist import load
from mist_dist.cli import main
from mist_dist.corpus.dataset import Dataset
from mist_dist.training.trainer import Trainer

COMMON = ["model.topics=3", "train.epochs=6", "train.precision=float32", "tracking.enabled=false"]
SMALL = ["model.time_grid=4", "model.latent_size=6", "model.prevalence_knots=8"]
SETTINGS = {
    "mixture": SMALL,
    "product": [*SMALL, "model.likelihood=product"],
    "ktm": [*SMALL[1:], "model.kind=ktm", "data.features=[author]", "data.links=links.csv"],
}
STOP_AT = 20


def write_corpus(name, count, first_year, years, rng, extra=""):
    """Topic k, m or p writes words that begin with its letter. One author leans to each."""
    words = np.array([[topic + letter for letter in "abcdefghijkl"] for topic in "kmp"])
    main_topics = rng.integers(3, size=count)
    texts = []
    for main_topic in main_topics:
        topics = rng.choice(3, 20, p=rng.dirichlet(0.15 + 2 * np.eye(3)[main_topic]))
        chosen = words[topics, rng.geometric(0.2, 20).clip(max=12) - 1]
        texts.append(" ".join(chosen) + (extra if main_topic == 0 else ""))
    days = np.datetime64(f"{first_year}-01-01") + rng.integers(365 * years, size=count)
    ids = [f"{name}-{number}" for number in range(count)]
    authors = [f"author {topic}" for topic in main_topics]
    table = pd.DataFrame({"id": ids, "time": days, "author": authors, "text": texts})
    table.to_csv(f"{name}.csv", index=False)
    return table


def mist(*arguments, status=0):
    assert main(arguments) == status, arguments


def write_stopped_run(settings):
    advance = Trainer.advance

    def interrupted(trainer):
        if trainer.step == STOP_AT - 1:
            signal.raise_signal(signal.SIGTERM)
        return advance(trainer)

    with mock.patch.object(Trainer, "advance", interrupted):
        mist("train", "corpus.csv", "--out", "stopped", *settings, status=130)


def write_all():
    rng, common = np.random.default_rng(0), [*COMMON, "data.language=none"]
    corpus = write_corpus("corpus", 300, 2000, 20, rng)
    write_corpus("later", 100, 2020, 4, rng, extra=" novel novel")
    cited = corpus.groupby("author").id.shift()
    pd.DataFrame({"source": corpus.id, "target": cited}).dropna()[:60].to_csv(
        "links.csv", index=False
    )
    mist("prepare", "corpus.csv", "--out", "dataset", "data.language=none")
    dataset = Dataset.open("dataset")
    found = {"dataset": {"fingerprint": dataset.fingerprint, "tokens": dataset.summary.tokens}}
    for name in MODELS:
        mist("train", "corpus.csv", "--out", name, *common, *SETTINGS[name])
        shutil.rmtree(f"{name}/dataset")
        found[name] = answers(load(name), "later.csv")
    write_stopped_run([*common, *SETTINGS["mixture"]])
    found["stopped"] = {"step": STOP_AT, "settings": [*common, *SETTINGS["mixture"]]}
    Path("answers.json").write_text(json.dumps(found) + "\n")
    for pattern in "run.json", "summary.json", "settings.yaml":  # these name where the corpus was
        for path in Path().rglob(pattern):
            path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with chdir(sys.argv[1]):
        write_all()
