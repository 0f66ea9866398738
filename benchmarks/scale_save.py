"""How long a save stalls two workers at 10M words, by the clock. Needs two idle cores.

    python benchmarks/scale_save.py

The stall is the most that a save adds to one step. The time lost also counts the steps
that ran slower while checksums were taken and files synced.
"""

import statistics
import tempfile
import time
from functools import partial

from scale_corpus import dataset, parser
from scale_ranks import measure

from mist_dist.parallel.agreement import gather_json
from mist_dist.settings.service import CheckpointSettings
from mist_dist.training.saves import Saves
from mist_dist.training.trainer import Trainer

SAVES, USUAL_STEPS = 3, 10


def stalls(folder: str, trainer: Trainer) -> dict:
    group = trainer.group
    saves = Saves(folder, CheckpointSettings(every_seconds=0), group)

    def timed(work) -> float:
        started = time.monotonic()
        work()
        trainer.advance()
        return time.monotonic() - started

    usual = statistics.median(timed(lambda: None) for _ in range(USUAL_STEPS))
    longest, lost = [], []
    for _ in range(SAVES):
        steps = [timed(lambda: saves.begin(trainer.step, trainer.state()))]
        while any(gather_json(group, saves.writing)):
            steps.append(timed(lambda: None))
        steps.append(timed(saves.seal))
        while not all(gather_json(group, saves.due)):
            steps.append(timed(lambda: None))
        longest.append(round(max(steps) - usual, 2))
        lost.append(round(sum(steps) - usual * len(steps), 2))
    return {"step_seconds": round(usual, 3), "stall_seconds": longest, "lost_seconds": lost}


if __name__ == "__main__":
    args = parser(__doc__, 10_000_000).parse_args()
    data = dataset(args.folder, args.words)
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        measure(2, data, partial(stalls, folder))
