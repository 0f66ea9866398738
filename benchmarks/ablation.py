"""Score variants of the model on a split, each trained afresh on one thread.

    python benchmarks/ablation.py SPLIT_DIR --topics 30 --epochs 2
    python benchmarks/ablation.py SPLIT_DIR --likelihood product --variant model.sharpness=0

Without `--variant`, parts of the model are left out one at a time. All of those runs have eight
grid times, because without word sharing a word has (topics + 1) × (times + 1) parameters.
"""

import argparse
import json

from race import fit_and_score

ABLATIONS = [
    "model.time_grid=8",
    "model.time_grid=1 model.prevalence_knots=0 model.correlation_knots=1",
    "model.time_grid=8 model.word_sharing=false",
    "model.time_grid=8 model.correlations=false",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split")
    parser.add_argument("--topics", type=int, default=30)
    parser.add_argument("--epochs", type=float)
    parser.add_argument("--likelihood", default="mixture")
    parser.add_argument("--variant", action="append", help="settings, as in 'key=value key=value'")
    args = parser.parse_args()
    shared = {"topics": args.topics, "epochs": args.epochs, "likelihood": args.likelihood}
    for variant in args.variant or ABLATIONS:
        settings = dict(setting.split("=") for setting in variant.split())
        score = fit_and_score(args.split, 1, settings=settings, **shared)
        print(json.dumps({"variant": variant, **score}), flush=True)


if __name__ == "__main__":
    main()
