"""MLflow tracking that never holds up training: metrics wait in a spool until they are taken."""

import json
import logging
import os
import shlex
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from mist_dist import storage
from mist_dist.progress import duration, phase
from mist_dist.settings.service import TrackingSettings

log = logging.getLogger("mist_dist")

SEND_SECONDS = 2.0
REFUSALS = 3  # in a row, after which an ended run stops waiting
HOST_REFUSAL = "Invalid Host header"
HOST_REMEDY = " Add this name of the server to `mlflow server --allowed-hosts`."
MLFLOW_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ALLOW_FILE_STORE": "true",  # a folder is only ever used if the user names one
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # the spool does the retrying
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}


def chosen_uri(settings: TrackingSettings) -> str | None:
    return settings.uri or os.environ.get("MLFLOW_TRACKING_URI") or None


def default_uri() -> str:
    return f"sqlite:///{Path('mlflow.db').absolute()}"


def local_store(uri: str) -> Path | None:
    """The file or folder of a store that lies on a disk."""
    if uri.startswith("sqlite:"):
        return Path(uri.removeprefix("sqlite:///")).absolute()
    is_path = storage.is_local(uri) and not uri.startswith(("databricks", "arn:"))
    return Path(storage.resolve(uri)[1]) if is_path else None


def has_unsent(spool: str) -> bool:
    """Whether MLflow has yet to hear all of a run, its end included."""
    return storage.exists(spool) and storage.read_json(spool)["unsent"]


class Tracker:
    """One MLflow run, which ends with the `with` block. Its methods return at once.

    >>> with Tracker(TrackingSettings(), "speeches") as tracker:
    ...     tracker.begin({"model.topics": 20})
    ...     tracker.record_final(trainer.step, run_loop(trainer, record=tracker.record))

    Args:
        name: The run's name, unless the settings give one.
        spool: A file for the run's identity and unsent metrics. A later Tracker on the same
            file continues the same MLflow run, and skips the steps that are replayed.
        owns_spool: Once this is false, the file and the MLflow run are another job's.
    """

    def __init__(
        self,
        settings: TrackingSettings,
        name: str,
        spool: str | None = None,
        owns_spool: Callable[[], bool] = lambda: True,
    ) -> None:
        self._owns_spool = owns_spool
        self._settings = settings
        self._name = settings.name or name
        self._spool = spool
        self._kept: dict[str, Any] = {
            "key": uuid.uuid4().hex,
            "default_uri": default_uri(),
            "parameters": {},
            "last_step": -1,
            "points": [],
        }
        if spool and storage.exists(spool):
            with suppress(ValueError):  # a damaged spool must not block the run
                self._kept |= storage.read_json(spool)
        self.uri: str = chosen_uri(settings) or self._kept["default_uri"]
        self._artifacts: dict[str, Any] = {}
        self._status = "RUNNING"
        self._changes = self._changes_sent = self._refusals = 0
        self._run_id: str | None = None
        self._problem: str | None = None
        self._guard = threading.Condition()
        self._wake = threading.Event()
        self._closed = self._ousted = False
        self._sender = self._start_sender() if settings.enabled else None
        self._thread = threading.Thread(target=self._keep_sending, daemon=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        stopped = kind and issubclass(kind, KeyboardInterrupt)
        self.close("KILLED" if stopped else "FAILED" if kind else "FINISHED")

    def begin(self, parameters: dict[str, Any]) -> None:
        """Open the MLflow run. Until then nothing is written anywhere."""
        with self._guard:
            self._kept["parameters"] |= {key: str(value) for key, value in parameters.items()}
            self._changes += 1
        if self._sender and not self._thread.is_alive():
            self._thread.start()

    def record(self, step: int, metrics: dict[str, float]) -> None:
        if step > self._kept["last_step"]:
            self.record_at(step, metrics)

    def record_at(self, step: int, metrics: dict[str, float]) -> None:
        """For steps that come in any order. MLflow keeps the first figures of each."""
        with self._guard:
            if self._sender:
                values = {name: float(value) for name, value in metrics.items()}
                point = {"step": step, "time": int(time.time() * 1000), "metrics": values}
                self._kept["points"].append(point)
                self._kept["last_step"] = max(step, self._kept["last_step"])
                self._changes += 1

    def record_final(self, step: int, metrics: dict[str, float]) -> None:
        """The exact figures end each curve, one step after the last sampled ones."""
        self.record(max(step, self._kept["last_step"]) + 1, metrics)

    def attach(self, name: str, content: str | dict[str, Any]) -> None:
        """A file's text, or a model's `serving.description`."""
        with self._guard:
            self._artifacts[name] = content
            self._changes += 1

    def run_id(self) -> str | None:
        """The id for nesting other runs. This call does wait for MLflow, up to `wait_seconds`."""
        if self._thread.is_alive():
            self._wait(self._settings.wait_seconds)
        return self._run_id

    def close(self, status: str = "FINISHED") -> None:
        if self._sender is None:
            return
        try:
            if self._thread.is_alive():
                self._send_last(status)
        finally:
            self._closed = True
            self._wake.set()
            with self._sender as sender, suppress(OSError):
                sender.kill()

    def _send_last(self, status: str) -> None:
        with self._guard:
            self._status = status
            self._changes += 1
        patience = self._settings.wait_seconds
        if status != "FINISHED":
            patience = min(patience, 15)  # resuming sends what is left
        if self._problem:
            log.info(f"Waiting up to {duration(patience)} for MLflow")
        with phase("waiting for MLflow"):
            self._wait(patience)
        self._closed = True
        self._write_spool()
        if self._changes_sent < self._changes and not self._ousted:
            remedy = " The same command sends them later." if self._spool else ""
            log.warning(f"MLflow has not taken the last metrics.{remedy}")

    def _wait(self, seconds: float) -> None:
        self._wake.set()
        with self._guard:
            self._guard.wait_for(
                lambda: (
                    self._changes_sent == self._changes
                    or self._refusals >= REFUSALS
                    or self._ousted
                ),
                seconds,
            )

    def _keep_sending(self) -> None:
        while not (self._closed or self._ousted):
            if self._changes_sent < self._changes:
                self._write_spool()
                if not self._ousted:
                    self._send()
            self._wake.wait(SEND_SECONDS)
            self._wake.clear()

    def _write_spool(self) -> None:
        if self._spool:
            with self._guard:
                unsent = self._changes_sent < self._changes or self._status != "FINISHED"
                content = json.dumps(self._kept | {"unsent": unsent}).encode()
            with suppress(Exception):  # saving a checkpoint reports a store that is away or full
                if self._owns_spool():
                    return storage.write_bytes(self._spool, content)
                with self._guard:
                    self._ousted = True
                    self._guard.notify_all()

    def _send(self) -> None:
        store = local_store(self.uri) if self.uri.startswith("sqlite:") else None
        with self._guard:
            changes, points, artifacts = self._changes, len(self._kept["points"]), self._artifacts
            update = self._kept | {
                "experiment": self._settings.experiment,
                "artifact_root": (store.parent / "mlruns").as_uri() if store else None,
                "name": self._name,
                "parent": self._settings.parent,
                "artifacts": artifacts,
                "status": self._status,
            }
            line, self._artifacts = json.dumps(update), {}
        reply = self._ask(line)
        self._announce(reply)
        with self._guard:
            self._refusals = self._refusals + 1 if reply.get("refused") else 0
            if "error" in reply:
                self._artifacts = artifacts | self._artifacts
            else:
                del self._kept["points"][:points]
                self._changes_sent, self._run_id = changes, reply["run_id"]
            self._guard.notify_all()

    def _ask(self, line: str) -> dict[str, Any]:
        assert self._sender and self._sender.stdin and self._sender.stdout
        try:
            print(line, file=self._sender.stdin, flush=True)
            return json.loads(self._sender.stdout.readline())
        except OSError, ValueError:
            if not self._closed:
                self._sender = self._start_sender()
            return {"error": "the process that sends to it ended", "refused": True}

    def _start_sender(self) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("mlflow_sender.py"))],
            env=os.environ | MLFLOW_ENVIRONMENT | {"MLFLOW_TRACKING_URI": self.uri},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # out of Ctrl-C's reach; it ends when its input does
        )

    def _announce(self, reply: dict[str, Any]) -> None:
        uri, problem = storage.redact(self.uri), reply.get("error")
        if self._closed:
            return
        if lacking := reply.get("lacking"):
            log.warning(f"MLflow has the metrics, and cannot store the results: {lacking:.200}")
        if problem and not self._problem:
            reason = storage.redact(problem.partition("\n")[0])[:200]
            reason += HOST_REMEDY * (HOST_REFUSAL in problem)
            log.warning(f"MLflow at {uri} is not taking metrics, so they are kept: {reason}")
        elif not problem and not self._run_id:
            if (used := reply["experiment"]) != self._settings.experiment:
                log.warning(f"The experiment {self._settings.experiment} is deleted: using {used}")
            page = f"/#/experiments/{reply['experiment_id']}/runs/{reply['run_id']}"
            if uri.startswith("http"):
                log.info(f"MLflow run: {uri.replace('***@', '').rstrip('/')}{page}")
            else:
                command = f"mlflow ui --backend-store-uri {shlex.quote(uri)}"
                log.info(f"MLflow run: start `{command}` and open http://127.0.0.1:5000{page}")
        elif not problem and self._problem:
            log.info("MLflow is back, and has the metrics that were kept")
        self._problem = problem
