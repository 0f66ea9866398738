"""Slows training in the processes that tests start, so that a fault cannot come after the end.

While the file MIST_TEST_BRAKE exists, every step from the one that it names takes a pause.
"""

import os
import sys
import time
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

PAUSE_SECONDS = 0.25


def fit_brake(trainer_class):
    advance = trainer_class.advance

    def braked(trainer):
        with suppress(FileNotFoundError, ValueError):
            if trainer.step >= int(Path(os.environ["MIST_TEST_BRAKE"]).read_text()):
                time.sleep(PAUSE_SECONDS)
        return advance(trainer)

    trainer_class.advance = braked


class OnImport:
    """Importing the trainer here instead would load torch into every server."""

    def find_spec(self, name, path, target=None):
        if name != "mist_dist.training.trainer":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_fit(module):
            execute(module)
            fit_brake(module.Trainer)

        spec.loader.exec_module = execute_and_fit
        return spec


sys.meta_path.insert(0, OnImport())
