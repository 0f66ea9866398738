"""Time every feature through the command and through Python, on one thread.

    python benchmarks/features.py CORPUS.parquet

The corpus has `text` and `time`. Training runs for one epoch, so that features can be compared.
The latest 15% of the rows are kept for the update. Inference is also timed beside tomotopy's LDA,
on the same token lists: its `infer` with the default 100 iterations, and with 30.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from typing import Any

import numpy as np
import pandas as pd
import tomotopy
import torch

from mist_dist import KernelTopicModel, Mist, load

ONCE = "train.epochs=1 tracking.enabled=false"
COMMANDS = {
    "help": "--help",
    "prepare": "prepare old.parquet --out dataset",
    "train": f"train old.parquet --out run {ONCE}",
    "train product": f"train old.parquet --out product model.likelihood=product {ONCE}",
    "train ktm": f"train old.parquet --out ktm model.kind=ktm {ONCE}",
    "infer": "infer run old.parquet --out shares.parquet",
    "evaluate": "evaluate run new.parquet",
    "topics": "topics run",
    "trends": "trends run",
    "search": "search run model",
    "documents": "documents run old.parquet --topic 0",
    "edit": "edit run --out edited --merge 0,1 tracking.enabled=false",
    "train wording": f"train old.parquet --out worded data.wording=group {ONCE}",
    "contrast": "contrast worded group a b",
    "trends per": "trends worded --per group",
    "topics where": "topics worded --where group=a",
    "report": "report run --out page.html",
    "update": "update run new.parquet --out updated tracking.enabled=false",
    "sweep": f"sweep old.parquet --out sweep --topics 10,20 {ONCE}",
}


def seconds(call: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


def through_commands() -> dict[str, float]:
    options = {"env": os.environ | {"OMP_NUM_THREADS": "1"}, "capture_output": True, "check": True}
    return {
        name: seconds(subprocess.run, [sys.executable, "-m", "mist_dist", *line.split()], **options)
        for name, line in COMMANDS.items()
    }


def through_python(model: Mist, old: pd.DataFrame, new: pd.DataFrame) -> dict[str, float]:
    worded = Mist(epochs=1, settings={"data.wording": "group"})
    return {
        "train": seconds(model.fit, old),
        "train product": seconds(Mist(epochs=1, likelihood="product").fit, old),
        "train ktm": seconds(KernelTopicModel(epochs=1).fit, old),
        "infer": seconds(model.transform, old),
        "evaluate": seconds(model.evaluate, new),
        "topics": seconds(model.topic_words),
        "trends": seconds(model.trends),
        "search": seconds(model.search, "model"),
        "documents": seconds(model.documents, old, 0),
        "edit": seconds(model.edit, merge=[0, 1]),
        "train wording": seconds(worded.fit, old),
        "contrast": seconds(worded.contrast, "group", "a", "b"),
        "trends per": seconds(worded.trends, per="group"),
        "topics where": seconds(worded.topic_words, where="group=a"),
        "report": seconds(model.report, "python.html"),
        "update": seconds(model.update, new),
        "save": seconds(model.save, "saved"),
        "load": seconds(load, "saved"),
    }


def inference_beside_lda(model: Mist) -> dict[str, float]:
    sample, words = model.fitted_.summary.sample(), np.array(model.vocabulary_)
    documents = [part.tolist() for part in np.split(words[sample.words], sample.offsets[1:-1])]
    times, lda = model.fitted_.summary.axis.show(sample.times), tomotopy.LDAModel(k=model.topics)
    for document in documents:
        lda.add_doc(document)
    lda.train(30, workers=1)
    documents, times = documents[:5000], times[:5000]

    def theirs(iterations: int) -> None:
        lda.infer([lda.make_doc(d) for d in documents], iterations, workers=1, together=True)

    return {
        f"infer {len(documents)} passages": seconds(model.transform, documents, times),
        "tomotopy, 100 iterations": seconds(theirs, 100),
        "tomotopy, 30 iterations": seconds(theirs, 30),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    corpus = pd.read_parquet(parser.parse_args().corpus, columns=["text", "time"])
    corpus["group"] = np.resize(list("abc"), len(corpus))
    corpus, cut = corpus.sort_values("time"), len(corpus) * 85 // 100
    old, new, model = corpus[:cut], corpus[cut:], Mist(epochs=1)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        old.to_parquet("old.parquet")
        new.to_parquet("new.parquet")
        python = through_python(model, old, new) | inference_beside_lda(model)
        table = pd.DataFrame({"command": through_commands(), "python": python})
    summary = model.fitted_.summary
    print(f"{summary.tokens:,} tokens, {len(summary.vocabulary):,} words")
    print(table.round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
