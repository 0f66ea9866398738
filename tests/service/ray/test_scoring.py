"""`infer` and `evaluate` on Ray Data."""

import json

import numpy as np
import pandas as pd
import pytest
import ray
from planted_metadata import communities

from mist_dist import KernelTopicModel, storage
from mist_dist.cli import commands, parse
from mist_dist.corpus.build.tasks import Tasks
from mist_dist.errors import InputError

pytestmark = pytest.mark.services
FRESH = {"storage_options": {"use_listings_cache": False}}


def mist(*arguments):
    getattr(commands, arguments[0])(parse(list(map(str, arguments))))


@pytest.fixture
def cluster(ray_cluster, monkeypatch):
    monkeypatch.setattr("mist_dist.corpus.read.parts.PART_BYTES", 3000)
    with ray.init(ray_cluster.address, log_to_driver=False):
        yield f"cluster.address={ray_cluster.address}", "cluster.threads=1", "cluster.device=cpu"


def test_workers_score_the_same_rows_from_and_to_s3(
    cluster, s3_bucket, tmp_path, capsys, monkeypatch
):
    documents, ids, links = communities(300)
    rows = ids.assign(text=documents, time=np.arange(300) % 10)
    model = KernelTopicModel(3, epochs=1).fit(documents, rows.time, metadata=ids, links=links)
    model.save(run := f"{s3_bucket}/run")
    rows.assign(id="new" + rows.id).to_parquet(
        corpus := f"{s3_bucket}/rows.parquet", row_group_size=20
    )
    links.assign(source="new" + links.source).to_csv(linked := tmp_path / "links.csv", index=False)
    given, spread = (run, corpus, f"data.links={linked}"), (*cluster, "cluster.workers=2")

    mist("infer", *given, "--out", alone := f"{s3_bucket}/alone.parquet")
    mist("infer", *given, "--out", folder := f"{s3_bucket}/shares/", *spread)
    names = storage.list_names(folder)
    assert names[0] == "_SUCCESS" and len(names) > 3
    parts = [pd.read_parquet(folder + name, **FRESH) for name in names[1:]]
    expected = pd.read_parquet(alone, **FRESH)
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), expected, atol=1e-5)
    assert list(expected.id) == list("new" + rows.id)

    with pytest.raises(InputError, match="not every node sees"):
        mist("infer", *given, "--out", "memory://shares/", *spread)
    scores = []
    with monkeypatch.context() as patch:
        patch.setattr(Tasks, "see_alike", lambda *_: False)  # the readers stay on this node
        for settings in (), spread:
            capsys.readouterr()
            mist("evaluate", *given, *settings)
            scores.append(json.loads(capsys.readouterr().out))
    assert scores[1] == pytest.approx(scores[0])

    rows.assign(time=["never"] * 300).to_parquet(bad := tmp_path / "bad.parquet")
    with pytest.raises(InputError, match="cannot read 'never'"):
        mist("infer", run, bad, "--out", f"{tmp_path}/out/", *cluster, "cluster.workers=1")
    assert not (tmp_path / "out").exists()
