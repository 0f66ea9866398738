"""Static checks of docker/ and jobs/, which need engines that the tests do not have."""

import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
import pytest
import yaml

from mist_dist.config import load_settings

ROOT = Path(__file__).parents[1]
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
SERVICES = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
SCRIPT = ROOT / "docker/services.sh"
TELEMETRY_SWITCHES = [
    "RAY_USAGE_STATS_ENABLED=0",
    "RAY_USAGE_STATS_REPORT_URL=disabled://",
    "ray_bootstrap_config.yaml",
    "MLFLOW_DISABLE_TELEMETRY=true",
]


def stage(name):
    return re.search(rf"(?ms)^FROM \S+ AS {name}$(.*?)(?=^FROM|\Z)", DOCKERFILE)[1]


def test_images_copy_only_what_the_build_context_holds():
    allowed = (ROOT / "docker/Dockerfile.dockerignore").read_text().split()
    sources = [
        name for line in re.findall(r"(?m)^COPY (.*) \S+$", DOCKERFILE) for name in line.split()
    ]
    assert "mist_dist" in sources
    assert all((ROOT / name).exists() and f"!{name}" in allowed for name in sources)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_images_run_without_root(target):
    assert "USER mist" in stage(target)
    assert ("whl/cpu" in stage(target)) == (target == "cpu")


@pytest.mark.parametrize("switch", TELEMETRY_SWITCHES)
def test_images_and_script_turn_telemetry_off(switch):
    assert switch in stage("base")
    assert switch in SCRIPT.read_text()


def test_the_script_parses_and_stays_on_loopback():
    subprocess.run(["bash", "-n", SCRIPT], check=True)
    assert set(re.findall(r"\d+\.\d+\.\d+\.\d+", SCRIPT.read_text())) == {"127.0.0.1"}
    assert "-master.telemetry=false" in SCRIPT.read_text()


def test_the_stack_publishes_on_loopback_and_holds_no_secrets():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert len(ports) == 3
    assert all(port.startswith("127.0.0.1:") for port in ports)
    assert "-master.telemetry=false" in SERVICES["s3"]["command"]
    for service in SERVICES.values():
        for name, value in service.get("environment", {}).items():
            assert not re.search("KEY|TOKEN", name) or value.startswith(f"${{{name}:?")


def test_the_services_of_the_stack_find_each_other():
    for node in ("ray-head", "ray-worker"):
        variables = SERVICES[node]["environment"]
        assert variables["RAY_AUTH_MODE"] == "token"
        for name in ("AWS_ENDPOINT_URL", "MLFLOW_TRACKING_URI"):
            host, port = variables[name].removeprefix("http://").split(":")
            assert SERVICES[host]["ports"][0].endswith(f":{port}")
    assert "--allowed-hosts mlflow:5000," in SERVICES["mlflow"]["command"]
    for service in SERVICES.values():
        for name, need in service.get("depends_on", {}).items():
            assert need["condition"] != "service_healthy" or "healthcheck" in SERVICES[name]


@pytest.mark.parametrize(("name", "device"), [("cpu", "cpu"), ("gpu", "cuda")])
def test_a_ray_job_asks_for_what_its_cluster_has(name, device):
    spec = yaml.safe_load((ROOT / f"jobs/rayjob-{name}.yaml").read_text())["spec"]
    _, script, _, _, _, *overrides = shlex.split(spec["entrypoint"])
    assert (ROOT / script.removeprefix("/opt/mist/")).exists()
    asked, cluster = load_settings(None, overrides).cluster, spec["rayClusterSpec"]
    (group,) = cluster["workerGroupSpecs"]
    (container,) = group["template"]["spec"]["containers"]
    assert (asked.workers, asked.device) == (group["replicas"], device)
    assert ("nvidia.com/gpu" in container["resources"]["limits"]) == (device == "cuda")
    assert container["image"] == f"mist-dist:{device}"
    assert f'"ray=={cluster["rayVersion"]}"' in stage(device)
    assert cluster["authOptions"] == {"mode": "token"}
    for template in cluster["headGroupSpec"]["template"], group["template"]:
        (container,) = template["spec"]["containers"]
        assert template["spec"]["terminationGracePeriodSeconds"] == asked.timeout_seconds
        hook = container["lifecycle"]["preStop"]["exec"]["command"][1]
        assert (ROOT / hook.removeprefix("/opt/mist/")).exists()
        assert ".svc.cluster.local:" in container["env"][0]["value"]


def test_the_hook_of_a_deleted_pod_waits_for_the_driver_to_save(tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs/train.py").write_text(
        "import signal, time\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])\n"
        "print(flush=True); signal.sigwait([signal.SIGTERM]); time.sleep(1); open('saved', 'w')\n"
    )
    drain = runpy.run_path(ROOT / "jobs/drain.py")["drain"]
    with subprocess.Popen([sys.executable, "jobs/train.py"], cwd=tmp_path, stdout=-1) as driver:
        driver.stdout.readline()
        drain([psutil.Process(driver.pid)])
        assert (tmp_path / "saved").exists()


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for group in project["optional-dependencies"].values() for each in group]
    declared = {re.match(r"[\w-]+", each)[0] for each in project["dependencies"] + extras}
    sources = "\n".join(path.read_text() for path in (ROOT / "mist_dist").rglob("*.py"))
    imported = set(re.findall(r"(?m)^\s*(?:from (?=\S+ import)|import )(\w+)", sources))
    libraries = imported - sys.stdlib_module_names - {"mist_dist", "polars"}  # the caller's choice
    names = {"sklearn": "scikit-learn", "yaml": "pyyaml", "dateutil": "python-dateutil"}
    assert {names.get(each, each).replace("_", "-") for each in libraries} <= declared
