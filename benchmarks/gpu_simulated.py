r"""What a GPU step of a million tokens asks of the device and of the host, without a GPU.

    MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=9000000000 PYTHONPATH=tests \
        python benchmarks/gpu_simulated.py

The simulated device counts. `drawing_ms` is the work that other threads do ahead. `step_ms` is the
profiler's time in this package's own code and in numpy during the rest of the step, and so leaves
out the operators and the cost of launching them. The allocator keeps freed memory, as CUDA's does.
"""

import cProfile
import json
import pstats
import time

import torch
from scale_corpus import TOPICS, dataset, parser
from simulated_device import simulated_cuda

from mist_dist.corpus.dataset import Dataset
from mist_dist.parallel.group import Group
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.training.trainer import Trainer

TOKENS, STEPS = 1_000_000, 8


def own_seconds(profile: cProfile.Profile) -> float:
    return sum(
        seconds
        for (file, _, name), (_, _, seconds, *_) in pstats.Stats(profile).stats.items()
        if "mist_dist" in file or "numpy" in file + name
    )


def costs(data: Dataset) -> dict[str, float]:
    train = TrainSettings(epochs=10, batch_tokens=TOKENS, precision="float32")
    with simulated_cuda() as counts:
        trainer = Trainer(
            data, ModelSettings(topics=TOPICS), train, Group(0, 1, torch.device("cuda"))
        )
        for _ in range(3):
            trainer.advance()
        counts.clear()
        profile, drawing = cProfile.Profile(), 0.0
        for _ in range(STEPS):
            start = time.process_time()
            drawn = trainer._draw(trainer.step, 0)
            drawing += time.process_time() - start
            trainer._ahead[trainer.step] = [lambda drawn=drawn: drawn]
            profile.runcall(trainer.advance)
        totals = counts.totals()
    totals |= {"drawing_ms": 1000 * drawing, "step_ms": 1000 * own_seconds(profile)}
    return {name: round(total / STEPS, 1) for name, total in totals.items()}


if __name__ == "__main__":
    args = parser(__doc__, 100_000).parse_args()
    print(json.dumps(costs(Dataset.open(dataset(args.folder, args.words, 25 * TOKENS)))))
