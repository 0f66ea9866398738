"""Peak memory of `mist prepare` and of an epoch of `mist train`, with ten times the documents.

python benchmarks/scale_documents.py
"""

import json
import tempfile
from concurrent.futures import ProcessPoolExecutor

from scale_corpus import LENGTH, TOPICS, corpus, mist, parser

if __name__ == "__main__":
    arguments = parser(__doc__, 100_000)
    arguments.add_argument("--documents", type=int, default=25_000)
    args = arguments.parse_args()
    settings = f"model.topics={TOPICS}", "train.epochs=1", "tracking.enabled=false"
    for documents in args.documents, 10 * args.documents:
        with ProcessPoolExecutor(1) as apart:  # a command would inherit this process's peak
            source = apart.submit(corpus, args.folder, args.words, documents * LENGTH).result()
        with tempfile.TemporaryDirectory() as out:
            _, prepared = mist("prepare", source, "--out", f"{out}/data", "data.min_df=1")
            _, trained = mist("train", f"{out}/data", "--out", f"{out}/run", *settings)
        print(json.dumps({"documents": documents, "prepare": prepared, "train": trained}))
