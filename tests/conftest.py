"""Keeps every test on loopback with telemetry off, and shares real S3, MLflow and Ray servers."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


SCRATCH = Path(tempfile.mkdtemp(prefix="mist-"))  # short, since Ray puts sockets in it
S3_PORT = free_port()
BRAKE_FOLDER = str(Path(__file__).with_name("brake"))

for name in list(os.environ):
    if name.startswith(("AWS_", "MLFLOW_", "RAY_", "FSSPEC_")):
        del os.environ[name]
os.environ.update(
    PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    PYTHONPATH=os.pathsep.join(filter(None, [BRAKE_FOLDER, os.environ.get("PYTHONPATH")])),
    no_proxy=",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1,localhost"])),
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY=secrets.token_hex(16),
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{S3_PORT}",
    GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0",
    GOMP_SPINCOUNT="2000",  # by default idle threads spin, which crawls on a busy machine
    HF_HUB_OFFLINE="1",
    MIST_TEST_BRAKE=str(SCRATCH / "brake"),
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    MLFLOW_TRACKING_URI=f"sqlite:///{SCRATCH}/mlflow.db",
    RAY_AUTH_MODE="token",
    RAY_AUTH_TOKEN=secrets.token_hex(16),
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="disabled://",
)


if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_xdist_auto_num_workers(config):
    return min(psutil.cpu_count(), 4)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process takes all the tests with servers, and each other file stays in one."""
    for item in items:
        group = "services" if item.get_closest_marker("services") else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_unconfigure():
    shutil.rmtree(SCRATCH, ignore_errors=True)


@contextmanager
def serving(name, arguments, health_url, **variables):
    """A server that answers at `health_url`. It ends with the block, with all its children."""
    folder = SCRATCH / name
    folder.mkdir()
    for _ in range(3):  # on a busy machine, Ray may give up on its own agents
        with running(arguments, folder, variables) as server:
            deadline = time.monotonic() + 300
            while server.poll() is None and time.monotonic() < deadline:
                if answers(health_url):
                    yield server
                    return
                time.sleep(0.25)
    pytest.fail(f"{name} did not start:\n{(folder / 'log').read_text()}")


@contextmanager
def running(arguments, folder, variables):
    with (folder / "log").open("w") as log:
        server = psutil.Popen(
            arguments,
            cwd=folder,
            env=os.environ | variables,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield server
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [server, *server.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        server.wait()


def answers(url):
    try:
        urllib.request.urlopen(url, timeout=5).close()
    except OSError:
        return False
    return True


@pytest.fixture(scope="session")
def s3_server():
    """The URL of a moto server, which is also this environment's `AWS_ENDPOINT_URL`."""
    url = os.environ["AWS_ENDPOINT_URL"]
    with serving("s3", ["moto_server", "-H", "127.0.0.1", "-p", str(S3_PORT)], f"{url}/moto-api/"):
        yield url


@pytest.fixture
def s3_bucket(s3_server):
    """The `s3://` URL of a new, empty bucket."""
    import s3fs

    name = f"test-{uuid.uuid4().hex}"
    s3fs.S3FileSystem(skip_instance_cache=True).mkdir(name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def mlflow_server():
    """The URL of an MLflow server with a SQLite store."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    arguments = ["mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    store = "sqlite:///server.db"
    with serving("mlflow", [*arguments, f"--backend-store-uri={store}"], f"{url}/health"):
        yield url


@dataclass(frozen=True)
class RayCluster:
    address: str  # for `cluster.address`
    jobs: str  # for `mist submit --address`
    process: psutil.Process
    logs: Path


@pytest.fixture(scope="session")
def ray_cluster():
    """A one-node cluster of three CPUs, with token authentication."""
    port, jobs_port, agent = free_port(), free_port(), free_port()
    home, jobs = SCRATCH / "home", f"http://127.0.0.1:{jobs_port}"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray probes cloud metadata
    arguments = [
        *("ray", "start", "--head", "--block", f"--port={port}", f"--temp-dir={SCRATCH}/r"),
        *("--num-cpus=3", "--num-gpus=0", "--object-store-memory=200000000"),
        *("--dashboard-host=127.0.0.1", f"--dashboard-port={jobs_port}"),
        *(f"--dashboard-agent-listen-port={agent}", "--min-worker-port=0", "--max-worker-port=0"),
    ]
    variables = {"HOME": str(home), "RAY_worker_niceness": "0"}  # or a busy machine starves them
    health = f"http://127.0.0.1:{agent}/api/local_raylet_healthz"
    with serving("ray", arguments, health, **variables) as process:
        yield RayCluster(f"127.0.0.1:{port}", jobs, process, SCRATCH / "r/session_latest/logs")


@pytest.fixture
def scoring_server():
    """Serves a model's URI within a `with` block, which gets the URL to post rows to."""

    @contextmanager
    def serve(model, tracking):
        port = free_port()
        arguments = [
            "mlflow",
            "models",
            "serve",
            "-m",
            model,
            f"--port={port}",
            "--env-manager=local",
        ]
        url = f"http://127.0.0.1:{port}"
        with serving("scoring", arguments, f"{url}/ping", MLFLOW_TRACKING_URI=tracking):
            yield f"{url}/invocations"

    return serve


@pytest.fixture
def extra_node(ray_cluster):
    """Within a `with` block, a node of two CPUs with its own working and temporary folders."""

    def start(name):
        agent = free_port()
        arguments = [
            *("ray", "start", "--block", f"--address={ray_cluster.address}", "--num-cpus=2"),
            *("--node-ip-address=127.0.0.1", "--object-store-memory=200000000", "--num-gpus=0"),
            *(
                f"--dashboard-agent-listen-port={agent}",
                "--min-worker-port=0",
                "--max-worker-port=0",
            ),
        ]
        variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1", "RAY_worker_niceness": "0"}
        variables |= {"HOME": str(SCRATCH / "home"), "TMPDIR": str(SCRATCH / name)}
        return serving(
            name, arguments, f"http://127.0.0.1:{agent}/api/local_raylet_healthz", **variables
        )

    return start
