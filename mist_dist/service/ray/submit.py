"""`mist submit` and `mist job`: training as a job on a Ray cluster, through the Jobs API."""

import json
import logging
import shlex
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.resources import files
from typing import Any

from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus, JobSubmissionClient

from mist_dist import storage
from mist_dist.config import to_overrides
from mist_dist.errors import InputError, Interrupted, RunError
from mist_dist.progress import phase
from mist_dist.service.environment import environment
from mist_dist.service.ray import reach
from mist_dist.service.recipe import with_absolute_paths
from mist_dist.service.tracking.tracker import chosen_uri, default_uri, local_store
from mist_dist.settings import Settings
from mist_dist.settings.service import TrackingSettings
from mist_dist.storage import first_contact
from mist_dist.training.layout import RunFolder

log = logging.getLogger("mist_dist")

LOST_CONTACT_SECONDS = 120
STOPPED_STATUS = 130


def submit(
    corpus: storage.Url, out: storage.Url, settings: Settings, address: str, detach: bool = False
) -> int:
    """Run `mist train` on the cluster and print the job's id. Returns the job's exit status."""
    corpus, run = storage.absolute(corpus), RunFolder(storage.absolute(out))
    settings = with_absolute_paths(settings)
    inputs = [url for url in (corpus, settings.data.links, settings.model.embeddings) if url]
    for url in (*inputs, storage.absolute(out), chosen_uri(settings.tracking) or ""):
        if storage.redact(url) != url:
            raise InputError(
                f"{storage.redact(url)} holds credentials, which the job's info would show. "
                "Give them to the cluster's own environment instead."
            )
    with first_contact(out):
        run.require_writable()
    client = _connect(address)
    with phase("checking what the cluster can reach"):
        tracking = _check_locations(client, inputs, run, settings.tracking)
    settings = replace(
        settings, cluster=replace(settings.cluster, address="auto"), tracking=tracking
    )
    job = _start(
        client,
        "mist",
        ["mist_dist", "train", corpus, "--out", storage.absolute(out), *to_overrides(settings)],
        # Ray would otherwise kill a stopped job after 3 s, in the middle of its save.
        {"RAY_JOB_STOP_WAIT_TIME_S": str(settings.cluster.timeout_seconds)},
    )
    print(job, flush=True)
    where = f"{job} --address {storage.redact(address)}"
    log.info(f"Submitted. See it with `mist job show {where}`")
    if detach:
        return 0
    try:
        return _exit_status(_follow(client, job, echo=True))
    except KeyboardInterrupt:
        raise Interrupted(f"The job goes on. To stop it: mist job stop {where}") from None


def show_job(address: str, job: str) -> int:
    """Print a job's log so far and its status. Returns 0 unless the job failed or was stopped."""
    client = _connect(address)
    details = _details(client, job)
    print(client.get_job_logs(job), end="")
    print(f"{job}: {details.status}")
    return _exit_status(details)


def stop_job(address: str, job: str) -> int:
    """Have a job save and exit, and wait until it has."""
    client = _connect(address)
    _details(client, job)
    client.stop_job(job)
    with phase("waiting for the job to save"):
        print(f"{job}: {_follow(client, job, echo=False).status}")
    return 0


def _connect(address: str) -> JobSubmissionClient:
    address = address if "://" in address else f"http://{address}"
    if storage.redact(address) != address or not address.startswith(("http://", "https://")):
        raise InputError(
            f"--address must be a Jobs server such as http://127.0.0.1:8265, without credentials, "
            f"not {storage.redact(address)}"
        )
    logging.getLogger("ray").setLevel(logging.ERROR)
    for name in ("dashboard.modules.dashboard_sdk", "_private.runtime_env.packaging"):
        logging.getLogger(f"ray.{name}").setLevel(logging.ERROR)
    try:
        with environment(RAY_API_SERVER_ADDRESS=address):  # or RAY_ADDRESS would win
            return JobSubmissionClient(address)
    except AuthenticationError:
        raise InputError(
            f"Ray at {address} and this machine disagree on the token. Put the cluster's token in "
            "RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or ~/.ray/auth_token, or set "
            "RAY_AUTH_MODE=disabled if it has none."
        ) from None
    except OSError, RuntimeError, KeyError:
        raise InputError(f"no Ray Jobs server answers at {address}") from None


def _check_locations(
    client: JobSubmissionClient, inputs: list[str], run: RunFolder, tracking: TrackingSettings
) -> TrackingSettings:
    """Refuse what the cluster or the user cannot reach. Returns the tracking for the job."""
    uri = chosen_uri(tracking) if tracking.enabled else None
    if uri and (problem := reach.server_problem(uri)):
        raise InputError(f"this machine cannot reach MLflow at {uri}: {problem}")
    store = local_store(uri or default_uri()) if tracking.enabled else None
    with ExitStack() as markers:
        question = {
            "inputs": inputs,
            "run_marker": markers.enter_context(_marker(str(run.url))),
            "server": uri,
            "store_marker": store and markers.enter_context(_marker(str(store.parent))),
        }
        answer = _ask_cluster(client, question)
    for problem, node in answer["problems"].items():
        raise InputError(
            f"the cluster's node {node} {problem}. Use an object store, or a folder that this "
            "machine and every node share, and check the nodes' credentials."
        )
    if not tracking.enabled:
        return replace(tracking, uri=None)
    if answer["server_problem"]:
        server = uri or answer["own_uri"]
        raise InputError(f"the cluster cannot reach MLflow at {server}: {answer['server_problem']}")
    if not uri and answer["own_uri"] and not local_store(answer["own_uri"]):
        return tracking
    if store and not answer["sees_store"]:
        raise InputError(
            f"the cluster cannot reach the MLflow store {store}. Set tracking.uri to a server, "
            "or tracking.enabled=false."
        )
    if store:
        uri = f"sqlite:///{store}" if (uri or "sqlite:").startswith("sqlite:") else str(store)
    return replace(tracking, uri=uri)


@contextmanager
def _marker(folder: str) -> Iterator[str]:
    marker = storage.join(folder, f".reach-{uuid.uuid4().hex}")
    with first_contact(folder):
        existed = storage.exists(folder)
        storage.write_bytes(marker, b"")
    try:
        yield marker
    finally:
        storage.remove(marker)
        if not existed:
            storage.remove_if_empty(folder)


def _ask_cluster(client: JobSubmissionClient, question: dict[str, Any]) -> dict[str, Any]:
    impatient = {"AWS_MAX_ATTEMPTS": str(storage.FEW_ATTEMPTS)}
    job = _start(client, "mist-check", [reach.__name__, json.dumps(question)], impatient)
    details, output = _follow(client, job, echo=False), client.get_job_logs(job)
    client.delete_job(job)
    for line in output.splitlines():
        if line.startswith(reach.ANSWER):
            return json.loads(line.removeprefix(reach.ANSWER))
    raise InputError(
        "the cluster cannot run mist-dist. The `python` on its PATH needs the package's "
        f"dependencies.\n{details.message}"
    )


def _start(
    client: JobSubmissionClient, kind: str, command: list[str], variables: dict[str, str]
) -> str:
    """Start `python -m COMMAND` with this installation's code."""
    return client.submit_job(
        submission_id=f"{kind}-{uuid.uuid4().hex[:10]}",
        entrypoint="exec python -m " + shlex.join(command),
        runtime_env={
            "py_modules": [str(files("mist_dist"))],
            "excludes": ["__pycache__", "*.parquet"],
            "env_vars": dict(variables),
        },
    )


def _details(client: JobSubmissionClient, job: str) -> JobDetails:
    try:
        return client.get_job_info(job)
    except RuntimeError:
        raise InputError(f"the cluster has no job {job}") from None


def _follow(client: JobSubmissionClient, job: str, echo: bool) -> JobDetails:
    """Wait for the job's end, copying its log to standard error if asked."""
    shown, heard = 0, time.monotonic()
    while True:
        try:
            details = client.get_job_info(job)
            output = client.get_job_logs(job) if echo else ""
        except (OSError, RuntimeError) as error:
            if time.monotonic() - heard > LOST_CONTACT_SECONDS:
                raise RunError(f"lost contact with job {job}, which may go on: {error}") from None
        else:
            print(output[shown:], end="", file=sys.stderr, flush=True)
            shown, heard = max(shown, len(output)), time.monotonic()
            if details.status.is_terminal():
                return details
        time.sleep(0.5 + shown / 100_000)  # each look fetches the whole log


def _exit_status(details: JobDetails) -> int:
    if details.status == JobStatus.FAILED:
        code = details.driver_exit_code
        return code if code and code > 0 else 1
    return STOPPED_STATUS if details.status == JobStatus.STOPPED else 0
