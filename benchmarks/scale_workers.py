"""Two Ray workers of one thread against one worker, by the clock. Needs two idle cores.

    python benchmarks/scale_workers.py
    python benchmarks/scale_workers.py --dataset DATASET --epochs 2

Both train on the same two micro-batches a step. The rate leaves out starting Ray and the model.
"""

import json
from pathlib import Path

from scale_corpus import dataset, parser, train

if __name__ == "__main__":
    arguments = parser(__doc__, 100_000)
    arguments.add_argument("--dataset", type=Path, help="instead of a generated corpus")
    arguments.add_argument("--epochs", type=float, default=2)
    args = arguments.parse_args()
    data = args.dataset or dataset(args.folder, args.words, 6_000_000)
    same = f"train.epochs={args.epochs}", "train.micro_batches=2", "cluster.threads=1"
    one, two = (train(data, *same, "cluster.device=cpu", f"cluster.workers={n}") for n in (1, 2))
    ratios = {name: round(two[name] / one[name], 4) for name in one}
    print(json.dumps({"one_worker": one, "two_workers": two, "two_over_one": ratios}))
