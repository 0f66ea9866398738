"""Training on two nodes of which one dies."""

import os
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest
from harness import Command, braked

from mist_dist import load, storage
from mist_dist.config import load_settings
from mist_dist.service.run import train

pytestmark = pytest.mark.services
SETTINGS = ["model.topics=4", "train.batch_tokens=2000", "tracking.enabled=false"]
ISOLATED = "MIST_TEST_ISOLATED"


def test_two_nodes_in_a_network_of_their_own():
    """Ray lets a second node join only if it may look for its address, so it gets no network."""
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c"]
    if sys.platform != "linux" or subprocess.run([*isolated, "ip link set lo up"]).returncode:
        pytest.skip("needs network namespaces and the ip command")
    inner = shlex.join([sys.executable, "-m", "pytest", "-q", "-n0", __file__, "-k", "node_dies"])
    command = [*isolated, f"ip link set lo up && {inner}"]
    result = subprocess.run(
        command, env=os.environ | {ISOLATED: "1"}, capture_output=True, text=True
    )
    assert "1 passed" in result.stdout, result.stdout


@pytest.mark.skipif(ISOLATED not in os.environ, reason="the test above runs it")
def test_a_run_goes_on_when_a_node_dies_and_grows_again(
    planted_file, ray_cluster, s3_bucket, extra_node, tmp_path
):
    corpus, out = f"{s3_bucket}/corpus.parquet", f"{s3_bucket}/run"
    storage.write_bytes(corpus, planted_file.read_bytes())
    settings = [*SETTINGS, "train.epochs=15", "checkpoint.every_seconds=0.5", "cluster.device=cpu"]
    cluster = f"cluster.address={ray_cluster.address}", "cluster.workers=2", "cluster.threads=2"
    with (
        ExitStack() as brake,
        Command("train", corpus, "--out", out, *settings, *cluster) as command,
    ):
        brake.enter_context(braked())
        with extra_node("second"):
            grown = command.expect("on 2 cpu workers").end()
            command.expect_save(after=grown)
        shrunk = command.expect(r"Resuming from step \d+ on 1 cpu worker", grown).end()
        with extra_node("third"):
            command.expect(r"Resuming from step \d+ on 2 cpu workers", shrunk)
            brake.close()
            assert command.wait() == 0
    unbroken = train(
        planted_file, tmp_path, load_settings(None, [*settings, "train.micro_batches=2"])
    )
    assert load(out).history_["perplexity"].iloc[-1] == pytest.approx(
        unbroken["perplexity"], rel=0.01
    )
