"""Scoring on workers, and training on two nodes of which one dies."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pandas as pd
import pytest
from harness import Command, braked, mist

from mist_dist import load, storage
from mist_dist.config import load_settings
from mist_dist.service.run import train

pytestmark = pytest.mark.services
SETTINGS = ["model.topics=4", "train.batch_tokens=2000", "tracking.enabled=false"]
ISOLATED = "MIST_TEST_ISOLATED"


def test_workers_score_the_same_rows_from_and_to_s3(planted_file, ray_cluster, s3_bucket, tmp_path):
    rows = pd.concat([pd.read_parquet(planted_file)] * 30, ignore_index=True)
    rows.assign(id=rows.index * 7).to_parquet(corpus := f"{s3_bucket}/rows.parquet")
    train(
        planted_file, run := f"{s3_bucket}/run", load_settings(None, [*SETTINGS, "train.epochs=1"])
    )
    cluster = f"cluster.address={ray_cluster.address}", "cluster.workers=2", "cluster.device=cpu"
    tables, scores, out = [], [], f"{s3_bucket}/out.parquet"
    for settings in (), cluster:
        assert mist("infer", run, corpus, "--out", out, *settings)[0] == 0
        tables.append(pd.read_parquet(out, storage_options={"use_listings_cache": False}))
        log = mist("evaluate", run, corpus, *settings)[1]
        scores.append(json.loads(log[log.index("{") : log.index("}") + 1]))
    pd.testing.assert_frame_equal(*tables, atol=1e-5)
    assert len(tables[1]) == len(rows) and scores[1] == pytest.approx(scores[0])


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
