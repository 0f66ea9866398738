"""The checkpoint format, across worker counts and under damage."""

import json
import logging
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from ranks import on_ranks

from mist_dist.errors import InputError
from mist_dist.parallel.group import Group
from mist_dist.settings.service import CheckpointSettings
from mist_dist.storage.formats import DamagedFile
from mist_dist.storage.scratch import scratch_folder
from mist_dist.training import manifest
from mist_dist.training.checkpoint import Checkpoint, write_checkpoint
from mist_dist.training.saves import Saves, saved_names
from mist_dist.training.state import State

WORDS = 103
ROWS = torch.arange(WORDS * 4.0).reshape(WORDS, 4)
VISITS = torch.arange(WORDS, dtype=torch.int32)


def share_of(group, step=7):
    owned = slice(group.rank, None, group.size)
    table = {"rows": ROWS[owned].clone(), "visits": VISITS[owned].clone()}
    return State(
        WORDS, table, {"mean": torch.eye(3).T[:2], "count": torch.tensor(5)}, {"step": step}
    )


def save_as_rank(group, folder):
    manifest.PART_ROWS = 20
    write_checkpoint(f"{folder}/saved", share_of(group), group)
    blocked = f"{folder}/blocked"
    if group.rank == 1:  # a fault on one worker alone
        Path(blocked, "rows-0001-000000000.safetensors").mkdir(parents=True)
    with pytest.raises(OSError, match="directory"):
        write_checkpoint(blocked, share_of(group), group)


@pytest.fixture(scope="module")
def by_two_workers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    on_ranks(2, save_as_rank, str(folder))
    return folder


@pytest.mark.parametrize("workers", [1, 2, 3, 4])
def test_any_worker_count_reads_its_own_rows(by_two_workers, workers):
    checkpoint = Checkpoint.open(by_two_workers / "saved")
    for rank in range(workers):
        group = Group(rank, workers)
        expected = share_of(group).table["rows"]
        grown = torch.full((len(expected) + 3, 4), -1.0)
        checkpoint.read_share(group, {"rows": grown})
        assert torch.equal(grown[:-3], expected)
        assert (grown[-3:] == -1).all()


def assert_reads_back(checkpoint):
    ids, rows = map(torch.cat, zip(*checkpoint.chunks(), strict=True))
    assert sorted(ids.tolist()) == list(range(WORDS))
    assert torch.equal(rows, ROWS[ids])
    wanted = torch.tensor([102, 0, 41, 41, 7])
    assert torch.equal(checkpoint.rows(wanted), ROWS[wanted])
    assert torch.equal(checkpoint.rows(wanted, "visits"), VISITS[wanted])
    assert torch.equal(checkpoint.dense()["mean"], torch.eye(3)[:2])
    assert (checkpoint.words, checkpoint.meta) == (WORDS, {"step": 7})


def test_one_process_reads_chunks_and_single_rows(by_two_workers):
    checkpoint = Checkpoint.open(by_two_workers / "saved")
    assert_reads_back(checkpoint)
    assert max(len(ids) for ids, _ in checkpoint.chunks()) == 20
    with pytest.raises(IndexError):
        checkpoint.rows(torch.tensor([WORDS]))


def test_a_fault_on_one_worker_leaves_no_manifest(by_two_workers):
    assert not manifest.has_manifest(by_two_workers / "blocked")


@pytest.mark.services
def test_round_trip_through_s3(s3_bucket):
    write_checkpoint(f"{s3_bucket}/saved", share_of(Group()), Group())
    assert_reads_back(Checkpoint.open(f"{s3_bucket}/saved"))


def alter(path):
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)


DAMAGES = {
    "altered": alter,
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-8]),
    "missing": Path.unlink,
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_every_reader_notices_damage(tmp_path, damage):
    write_checkpoint(tmp_path, share_of(Group()), Group())
    for path in tmp_path.glob("*.safetensors"):
        DAMAGES[damage](path)
    checkpoint = Checkpoint.open(tmp_path)
    readers = [
        checkpoint.dense,
        lambda: list(checkpoint.chunks()),
        lambda: checkpoint.rows(torch.tensor([3])),
        lambda: checkpoint.read_share(Group(), {"rows": torch.empty(WORDS, 4)}),
    ]
    for read in readers:
        with pytest.raises(DamagedFile, match=r"\.safetensors is (damaged|missing)"):
            read()


@pytest.mark.parametrize(
    ("change", "message"), [({"meta": {"step": 8}}, "checksum"), ({"format": 99}, "format 99")]
)
def test_an_edited_manifest_is_refused(tmp_path, change, message):
    write_checkpoint(tmp_path, share_of(Group()), Group())
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        Checkpoint.open(tmp_path)


def test_a_save_holds_the_rows_as_they_were_when_it_began(tmp_path):
    saves, state = Saves(str(tmp_path), CheckpointSettings(), Group()), share_of(Group())
    saves.begin(7, state)
    state.table["rows"].zero_()
    state.meta["step"] = 8
    assert saves.wait()
    assert_reads_back(saves.latest())


def test_only_whole_checkpoints_count_towards_those_kept(tmp_path, caplog):
    saves = Saves(str(tmp_path), CheckpointSettings(keep=2), Group())
    for step in (1, 2, 3):
        assert saves.save_now(step, share_of(Group(), step))
    assert saved_names(str(tmp_path)) == ["step-000000002", "step-000000003"]
    alter(tmp_path / "step-000000003" / "dense.safetensors")
    with caplog.at_level(logging.WARNING):
        assert saves.latest().meta == {"step": 2}
    assert "Falling back" in caplog.text
    saves.begin(4, share_of(Group(), 4))
    assert saved_names(str(tmp_path)) == ["step-000000002", "step-000000003"]
    assert saves.wait()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["step-000000002", "step-000000004"]


def test_what_a_killed_upload_left_on_disk_is_removed(tmp_path, monkeypatch):
    killed = "from mist_dist.storage.scratch import *; kept = scratch_folder(); os._exit(9)"
    subprocess.run([sys.executable, "-c", killed], env=os.environ | {"TMPDIR": str(tmp_path)})
    assert len(list(tmp_path.iterdir())) == 1
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with scratch_folder() as in_use:
        write_checkpoint(f"memory://{tmp_path.name}", share_of(Group()), Group())
        assert list(tmp_path.iterdir()) == [Path(in_use)]


def test_the_package_has_no_way_to_unpickle():
    loaders = re.compile(
        r"import \w*pickle|pickle import|torch\.load|allow_pickle|dist\.\w+_object"
    )
    sources = Path(manifest.__file__).parents[1].rglob("*.py")
    assert not [path for path in sources if loaders.search(path.read_text())]
