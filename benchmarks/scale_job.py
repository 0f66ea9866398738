"""Ten million words as a job on two workers, from raw token lists on S3 to recovered topics.

    docker/services.sh FOLDER    # then, in another terminal:
    source FOLDER/env
    python benchmarks/scale_job.py

A planted topic counts as recovered if a topic's top ten words hold nine of its own top ten.
Further arguments are settings for the job.
"""

import json
import re
import tempfile
import uuid
from pathlib import Path

import numpy as np
from scale_corpus import TOPICS, corpus, logged_figures, mist, parser, planted_shares
from scipy.optimize import linear_sum_assignment

from mist_dist import storage


def recovery(run: str) -> dict[str, float]:
    from mist_dist.analysis.topics import topic_words
    from mist_dist.analysis.trends import trends
    from mist_dist.training.fitted import Fitted

    fitted, years = Fitted.load(run), np.arange(1900, 2000, 3)
    found = topic_words(fitted, 1950)["word"].to_numpy().reshape(TOPICS, -1)
    planted = [{f"{topic}_{rank}" for rank in range(10)} for topic in range(TOPICS)]
    overlaps = np.array([[len(own.intersection(top)) for top in found] for own in planted])
    own, matched = linear_sum_assignment(overlaps, maximize=True)
    shares = trends(fitted, years)["share"].to_numpy().reshape(TOPICS, -1)[matched]
    correlations = np.corrcoef(shares, planted_shares(years).T)[own, TOPICS + own]
    return {
        "words": len(fitted.summary.vocabulary),
        "tokens": fitted.summary.tokens,
        "recovered_topics": int((overlaps[own, matched] >= 9).sum()),
        "lowest_trend_correlation": round(correlations.min(), 3),
        "perplexity": round(fitted.history[-1]["perplexity"]),
    }


if __name__ == "__main__":
    arguments = parser(__doc__, 10_000_000)
    arguments.add_argument("--address", default="http://127.0.0.1:8265")
    arguments.add_argument("--bucket", default="s3://mist")
    args, settings = arguments.parse_known_args()
    place = storage.join(args.bucket, f"scale-{uuid.uuid4().hex[:8]}")
    store, path = storage.resolve(place)
    store.put(str(corpus(args.folder, args.words)), f"{path}/corpus", recursive=True)
    log, used = mist(
        *("submit", f"{place}/corpus", "--out", f"{place}/run", "--address", args.address),
        *("data.min_df=1", f"model.topics={TOPICS}", "train.epochs=1"),
        *("cluster.workers=2", "cluster.threads=1", "checkpoint.every_seconds=45", *settings),
    )
    pauses = [float(seconds) for seconds in re.findall(r"paused for ([\d.]+) s", log)]
    job = logged_figures(log) | {"seconds": used["seconds"], "save_pauses": pauses}
    print(json.dumps({"run": f"{place}/run"} | job), flush=True)
    with tempfile.TemporaryDirectory() as copy:
        store.get(f"{path}/run/model", f"{copy}/model", recursive=True)
        readers = {
            "topics_from_s3": ("topics", f"{place}/run"),
            "topics": ("topics", copy),
            "report": ("report", copy, "--out", Path(copy, "report.html")),
        }
        for name, command in readers.items():
            print(json.dumps({name: mist(*command)[1]}), flush=True)
        print(json.dumps(recovery(copy)))
