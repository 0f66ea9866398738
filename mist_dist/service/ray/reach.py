"""Checks, run on a cluster before a job, that its locations are ones the cluster can use.

`mist submit` leaves marker files where results will go. A node that cannot see a marker is
looking at another disk or another store than the user.
"""

import json
import logging
import os
import sys
import urllib.error
import urllib.request
from typing import Any

from mist_dist import storage
from mist_dist.service.tracking.tracker import HOST_REFUSAL, HOST_REMEDY

ANSWER = "reach: "
MLFLOW_QUESTION = "api/2.0/mlflow/experiments/search?max_results=1"  # /health skips the host check


def server_problem(uri: str) -> str | None:
    """Why an MLflow server does not answer, if it does not."""
    if not uri.startswith(("http://", "https://")):
        return None
    try:
        url = storage.join(storage.redact(uri).replace("***@", ""), MLFLOW_QUESTION)
        urllib.request.urlopen(url, timeout=20).close()
    except urllib.error.HTTPError as error:
        if HOST_REFUSAL.encode() in error.read():
            return f"it refuses that host name.{HOST_REMEDY}"
        return str(error) if error.code >= 500 else None  # it may want a login, but it is there
    except OSError as error:
        return str(error)
    return None


def node_problems(inputs: list[str], run_marker: str) -> list[str]:
    problems = []
    for url in inputs:
        try:
            fs, path = storage.resolve(url)
            if not (fs.exists(path) or fs.glob(path)):
                problems.append(f"finds nothing at {url}")
        except Exception as error:  # object stores raise their own kinds
            problems.append(f"cannot read {url}: {error}")
    run = run_marker.rsplit("/", 1)[0]
    try:
        storage.write_bytes(run_marker, storage.read_bytes(run_marker))
    except FileNotFoundError:
        problems.append(f"does not see the same {run} as this machine")
    except Exception as error:
        problems.append(f"cannot write to {run}: {error}")
    return problems


def check_cluster(
    inputs: list[str], run_marker: str, server: str | None, store_marker: str | None
) -> Any:
    """What each node cannot reach, and which tracking stores the job's driver can."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    with ray.init("auto", logging_level=logging.ERROR, log_to_driver=False):
        nodes = [node for node in ray.nodes() if node["Alive"]]
        check = ray.remote(num_cpus=0)(node_problems)
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
        found = ray.get(
            [check.options(scheduling_strategy=at).remote(inputs, run_marker) for at in places]
        )
    own_uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    return {
        "problems": {
            problem: node["NodeManagerHostname"]
            for node, problems in zip(nodes, found, strict=True)
            for problem in problems
        },
        "own_uri": storage.redact(own_uri),
        "server_problem": server_problem(server or own_uri),
        "sees_store": bool(store_marker and os.path.exists(store_marker)),
    }


if __name__ == "__main__":
    print(ANSWER + json.dumps(check_cluster(**json.loads(sys.argv[1]))))
