"""Plot perplexity against time from the files that `race.py --save` wrote.

python benchmarks/race_plot.py races/*.json --out docs/images/race.png
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.ticker import FormatStrFormatter

COLOURS = {"mist": "#d1495b", "tomotopy-lda": "#00798c", "topmost-detm": "#8d96a3"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="+", type=Path)
    parser.add_argument("--out", required=True)
    args = parser.parse_args()
    splits = defaultdict(list)
    for race in (json.loads(path.read_text()) for path in args.races):
        if "tomotopy-lda" not in race["curves"]:  # our curve ends early against a weaker peer
            del race["curves"]["mist"]
        splits[race["split"]] += race["curves"].items()

    size = 3.7 * len(splits), 3.3
    figure, panels = plt.subplots(1, len(splits), figsize=size, squeeze=False, layout="constrained")
    lines = {}
    for panel, (split, curves) in zip(panels[0], splits.items(), strict=True):
        for name, curve in curves:
            points = [[score[key] for score in curve] for key in ("wall_s", "perplexity")]
            (lines[name],) = panel.plot(*points, "o-", color=COLOURS.get(name), ms=3, lw=1)
        best = min(score["perplexity"] for _, curve in curves for score in curve)
        panel.set(title=split, xscale="log", xlabel="seconds", ylim=(0.97 * best, 1.45 * best))
        panel.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0, 0].set_ylabel("held-out perplexity")
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(args.out, dpi=100)


if __name__ == "__main__":
    main()
