"""The MIST paper's Figures 3 and 4, from a run on NeurIPS abstracts with a year as `time`.

mist train neurips.parquet --out RUN model.topics=30
python benchmarks/paper_figures.py RUN neurips.parquet --out docs/images
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from mist_dist import Mist, load

THEMES = "neurons", "policy", "posterior", "images"  # each picks the topic that uses it most
RARE_WORDS = "wishart", "kalman", "hebbian"


def word_correlations(model: Mist, out: Path) -> None:
    table = model.topic_words(at=2010)
    topics = [model.word_trajectory(word).topic[0] for word in THEMES]
    words = list(dict.fromkeys(table.set_index("topic").word[topics]))
    matrix = model.word_correlations(words).correlation.to_numpy().reshape(len(words), -1)
    figure, panel = plt.subplots(figsize=(7.5, 6.5), layout="constrained")
    figure.colorbar(panel.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.6)
    panel.set_xticks(range(len(words)), words, rotation=90, size=8)
    panel.set_yticks(range(len(words)), words, size=8)
    figure.savefig(out / "word-correlations.png", dpi=90)


def rare_words(model: Mist, corpus: pd.DataFrame, out: Path) -> None:
    figure, panels = plt.subplots(2, 3, figsize=(10.5, 4.5), sharex=True, layout="constrained")
    lengths = corpus.text.str.count(r"\s+").groupby(corpus.time).sum()
    for word, (above, below) in zip(RARE_WORDS, panels.T, strict=True):
        counts = corpus.text.str.lower().str.count(rf"\b{word}\b").groupby(corpus.time).sum()
        above.bar(counts.index, 1e5 * counts / lengths, color="#8d96a3")
        above.set_title(f"{word}: {counts.sum()} uses")
        path = model.word_trajectory(word)
        below.plot(path.time, path.probability, color="#d1495b")
        below.fill_between(path.time, path.lower, path.upper, color="#d1495b", alpha=0.2, lw=0)
        leading = model.topic_words(at=2005, top=3, relevance=0.6).set_index("topic").word
        below.set_title(f"in the topic of {', '.join(leading[path.topic[0]])}", size=9)
    panels[0, 0].set_ylabel("uses in 100,000 words")
    panels[1, 0].set_ylabel("probability")
    figure.savefig(out / "rare-words.png", dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("corpus")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    word_correlations(load(args.run), args.out)
    rare_words(load(args.run), pd.read_parquet(args.corpus), args.out)
