"""Each worker's table and traffic beside their estimates, on 1 to 8 ranks of one machine.

    python benchmarks/scale_ranks.py --words 10000000 --ranks 1,2,4

Traffic is what each process wrote to its sockets, as Linux counts it. The last lines project
memory and traffic to 64 GPUs and 100M words.
"""

import json
import statistics
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from ranks import on_ranks
from scale_corpus import TOKENS_PER_WORD, TOPICS, dataset, parser

from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.vocabulary import Vocabulary
from mist_dist.model.plan import make_plan
from mist_dist.parallel.agreement import gather_json
from mist_dist.parallel.group import Group
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.training.memory import estimate_memory
from mist_dist.training.trainer import Trainer

MODEL, TRAIN = ModelSettings(topics=TOPICS), TrainSettings(epochs=1)
STEPS = 5


def measure(count: int, data: Path, work: Callable[[Trainer], dict]) -> None:
    """Start training on ranks of one thread, and print what `work` returns on the first."""
    print(json.dumps(on_ranks(count, _with_trainer, data, work)[0]), flush=True)


def _with_trainer(group: Group, data: Path, work: Callable[[Trainer], dict]) -> dict:
    return work(Trainer(Dataset.open(data), MODEL, TRAIN, group))


def step_bytes(touched: float, width: int, dense: int, workers: int) -> float:
    """What a worker sends: ids, rows and gradients to the others, and a ring all-reduce."""
    return (workers - 1) / workers * (touched * (8 + 2 * 4 * width) + 2 * 4 * dense)


def sizes(trainer: Trainer) -> dict:
    group, table = trainer.group, trainer.table
    sent = []
    for _ in range(STEPS):
        before = psutil.Process().io_counters().write_chars
        trainer.advance()
        sent.append(psutil.Process().io_counters().write_chars - before)
    touched = (1 / trainer.sampler.weights).sum(dtype=float)
    dense = sum(parameter.numel() for parameter in trainer.network.parameters())
    held = sum(rows.nbytes for rows in trainer.state().table.values())
    return {
        "words": table.words,
        "ranks": group.size,
        "table_bytes_per_word": sum(gather_json(group, held)) / table.words,
        "touched_words": round(touched),
        "dense_parameters": dense,
        "sent_mb": round(max(gather_json(group, statistics.median(sent))) / 1e6, 2),
        "estimated_mb": round(step_bytes(touched, table.rows.shape[1], dense, group.size) / 1e6, 2),
    }


def projected(data: Path, words: int, gpus: int) -> dict:
    """For the worst case of equally rare words, where every token of a batch is another word."""
    small = Dataset.open(data).summary
    tokens, vocabulary = TOKENS_PER_WORD * words, Vocabulary.load("never read", words)
    vocabulary.counts = np.broadcast_to(TOKENS_PER_WORD, words)
    summary = replace(
        small,
        vocabulary=vocabulary,
        tokens=tokens,
        passages=small.passages * tokens // small.tokens,
    )
    plan = make_plan(summary, MODEL, TRAIN, gpus, on_gpu=True)
    memory = estimate_memory(summary, MODEL, TRAIN, gpus, on_gpu=True)
    return {
        "projected_words": words,
        "gpus": gpus,
        "batch_tokens": plan.batch_tokens,
        "gpu_gb": round(memory.device / 1e9, 1),
        "host_gb": round(memory.host / 1e9, 1),
        "most_sent_mb": round(step_bytes(plan.batch_tokens, plan.latent_size + 2, 0, gpus) / 1e6),
    }


if __name__ == "__main__":
    arguments = parser(__doc__, 1_000_000)
    arguments.add_argument("--ranks", default="1,2,4,8")
    args = arguments.parse_args()
    data = dataset(args.folder, args.words)
    for count in args.ranks.split(","):
        measure(int(count), data, sizes)
    for words, gpus in (10**7, 1), (10**7, 8), (10**8, 8), (10**8, 64):
        print(json.dumps(projected(data, words, gpus)))
