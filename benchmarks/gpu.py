"""Tokens per second and perplexity on a GPU beside the CPU's, at 10M words and 30 topics.

    python benchmarks/gpu.py
    python benchmarks/gpu.py --words 100000 --devices cpu    # a check without a GPU

Each device trains on the same generated corpus with its own default batch. Further arguments,
such as cluster.workers=8, are settings for every run.
"""

import json

from scale_corpus import dataset, parser, train

if __name__ == "__main__":
    arguments = parser(__doc__, 10_000_000)
    arguments.add_argument("--devices", default="cuda,cpu")
    arguments.add_argument("--epochs", type=float, default=2)
    args, settings = arguments.parse_known_args()
    data = dataset(args.folder, args.words)
    for device in args.devices.split(","):
        figures = train(data, f"train.epochs={args.epochs}", f"cluster.device={device}", *settings)
        print(json.dumps({"device": device, "words": args.words} | figures), flush=True)
