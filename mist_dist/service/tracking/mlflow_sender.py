"""The process that talks to MLflow: one JSON update per input line, one JSON reply per update.

Importing MLflow and creating its database hold the interpreter for seconds, which in the training
process would be a stall. This file is run as a script and imports nothing else of the package.
An update may be sent again after any failure, and logs nothing twice.
"""

import json
import shutil
import signal
import sys
import tempfile
from itertools import count
from pathlib import Path
from typing import Any

KEY_TAG = "mist.run_key"
BATCH = 1000  # the most metrics that MLflow takes in one request


class Sender:
    """The MLflow run that carries an update's key, which is created if there is none."""

    def __init__(self, update: dict[str, Any]) -> None:
        from mlflow import MlflowClient

        self.client = client = MlflowClient()
        # A deleted experiment takes no runs, and yet keeps its name from being used again.
        for number in count(1):
            self.experiment = update["experiment"] + f"-{number}" * (number > 1)
            experiment = client.get_experiment_by_name(self.experiment)
            if experiment is None or experiment.lifecycle_stage == "active":
                break
        self.experiment_id = (
            experiment.experiment_id
            if experiment
            else client.create_experiment(self.experiment, update["artifact_root"])
        )
        found = client.search_runs([self.experiment_id], f"tags.`{KEY_TAG}` = '{update['key']}'")
        tags = {KEY_TAG: update["key"]}
        if update["parent"]:
            tags["mlflow.parentRunId"] = update["parent"]
        run = (
            found[0] if found else client.create_run(self.experiment_id, None, tags, update["name"])
        )
        self.run_id = run.info.run_id
        self.status = run.info.status
        self.parameters = dict(run.data.params)
        self.logged = {
            (name, point.step)
            for name in run.data.metrics
            for point in client.get_metric_history(self.run_id, name)
        }

    def send(self, update: dict[str, Any]) -> dict[str, str]:
        reply = {
            "run_id": self.run_id,
            "experiment": self.experiment,
            "experiment_id": self.experiment_id,
        }
        self._send_parameters(update["parameters"])
        self._send_points(update["points"])
        if update["status"] != self.status:  # first, since artifacts may go to a store that fails
            change = self.client.update_run
            if update["status"] != "RUNNING":
                change = self.client.set_terminated  # type: ignore[assignment]
            change(self.run_id, update["status"])
            self.status = update["status"]
        try:
            for name, text in update["artifacts"].items():
                if isinstance(text, str):
                    self.client.log_text(self.run_id, text, name)
                else:
                    self._send_model(name, text)
        except ImportError as error:  # the client of that store, which no retry would bring
            reply["lacking"] = f"{error}. Install it beside mist-dist."
        return reply

    def _send_model(self, name: str, facts: dict[str, Any]) -> None:
        """From `serving.description`. Columns take any type, as they do in a corpus."""
        from fsspec import url_to_fs
        from mlflow import pyfunc
        from mlflow.models import Model, ModelSignature
        from mlflow.types import ColSpec, Schema
        from mlflow.types.schema import AnyType

        inputs = [ColSpec(AnyType(), key, needed) for key, needed in facts["inputs"].items()]
        outputs = [ColSpec("float", key) for key in facts["outputs"]]
        with tempfile.TemporaryDirectory() as folder:
            run, code, saved = (Path(folder, each) for each in ("run", "mist_dist", "saved"))
            run.mkdir()
            if facts["source"]:
                fs, path = url_to_fs(facts["source"])
                for file in fs.find(path):
                    copy = run / "model" / file[len(path) :].lstrip("/")
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    fs.get_file(file, str(copy))
            else:
                for file, text in facts["reference"].items():
                    (run / file).write_text(text)
            unneeded = shutil.ignore_patterns("data", "__pycache__")
            shutil.copytree(Path(__file__).parents[2], code, ignore=unneeded)
            pyfunc.save_model(
                str(saved),
                loader_module=facts["loader"],
                data_path=str(run),
                code_paths=[str(code)],
                mlflow_model=Model(name, self.run_id),
                signature=ModelSignature(Schema([*inputs]), Schema([*outputs])),
                pip_requirements=facts["requirements"],
            )
            self.client.log_artifacts(self.run_id, str(saved), name)

    def _send_parameters(self, parameters: dict[str, str]) -> None:
        """MLflow cannot change a parameter, so what a resume changes becomes a tag."""
        from mlflow.entities import Param, RunTag

        differing = {key: new for key, new in parameters.items() if self.parameters.get(key) != new}
        added = [Param(key, new) for key, new in differing.items() if key not in self.parameters]
        changed = [
            RunTag(f"resumed.{key}", new)
            for key, new in differing.items()
            if key in self.parameters
        ]
        if differing:
            self.client.log_batch(self.run_id, params=added, tags=changed)
            self.parameters |= differing

    def _send_points(self, points: list[dict[str, Any]]) -> None:
        from mlflow.entities import Metric

        metrics = [
            Metric(name, value, point["time"], point["step"])
            for point in points
            for name, value in point["metrics"].items()
            if (name, point["step"]) not in self.logged
        ]
        for start in range(0, len(metrics), BATCH):
            self.client.log_batch(self.run_id, metrics[start : start + BATCH])
        self.logged |= {(metric.key, metric.step) for metric in metrics}


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a stopping job still has its last metrics
    replies, sys.stdout = sys.stdout, sys.stderr  # MLflow prints links
    from mlflow.exceptions import MlflowException

    sender = None
    for line in sys.stdin:
        update = json.loads(line)
        reply: dict[str, Any]
        try:
            sender = sender or Sender(update)
            reply = sender.send(update)
        except Exception as error:
            sender = None  # read again what has arrived
            refused = isinstance(error, MlflowException) and error.get_http_status_code() < 429
            reply = {"error": str(error), "refused": refused}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
