"""The preStop hook of a RayJob's pods: keeps Ray alive until the run has saved and ended.

KubeRay deletes a job's pods without waiting for it, and Kubernetes then signals `ray start`, which
kills the driver and the workers in the middle of their save.
"""

from collections.abc import Iterable
from contextlib import suppress

import psutil


def drain(processes: Iterable[psutil.Process]) -> None:
    running = []
    for process in processes:
        words = [""]
        with suppress(psutil.Error):
            words = process.cmdline() or words
        if any(word.endswith("jobs/train.py") for word in words[1:2]):
            with suppress(psutil.NoSuchProcess):
                process.terminate()  # the driver, which saves first
            running.append(process)
        elif words[0].startswith("ray::RayTrainWorker"):
            running.append(process)
    psutil.wait_procs(running)


if __name__ == "__main__":
    drain(psutil.process_iter())
