"""The lock on a RUN, on a disk and on S3."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from mist_dist import storage
from mist_dist.errors import InputError
from mist_dist.service import lock
from mist_dist.training.layout import RunFolder


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.services)])
def run(request, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.1)
    place = tmp_path if request.param == "disk" else request.getfixturevalue("s3_bucket")
    return RunFolder(storage.join(place, "run"))


def ignore():
    """What the holders in these tests do about a lost lock."""


def test_of_jobs_that_start_together_one_gets_the_lock(run):
    start, end = threading.Barrier(4), threading.Barrier(4)

    def attempt(_):
        start.wait()
        try:
            with lock.locked(run, ignore):
                end.wait()
                return "held"
        except InputError:
            end.wait()
            return "refused"

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(attempt, range(4))) == ["held", "refused", "refused", "refused"]
    assert storage.list_names(run.lock) == []


def test_a_live_job_on_another_machine_keeps_the_lock(run, monkeypatch):
    with lock.locked(run, ignore):
        monkeypatch.setattr(lock, "_process_space", lambda: "another machine")
        with pytest.raises(InputError, match="another job is training"), lock.locked(run, ignore):
            pass


def test_a_dead_job_on_another_machine_loses_it_after_the_lease(run, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1)
    storage.write_json(storage.join(run.lock, "000000"), {"processes": "another machine", "pid": 1})
    with lock.locked(run, ignore):
        assert [name for name in storage.list_names(run.lock) if name.isdigit()] == ["000001"]


def test_a_job_that_was_taken_for_dead_is_told(run):
    lost = threading.Event()
    with lock.locked(run, lost.set):
        storage.write_json(storage.join(run.lock, "000001"), {"processes": "another machine"})
        assert lost.wait(60)
    assert "000001" in storage.list_names(run.lock)


def test_a_claim_of_the_same_number_by_a_later_job_is_not_ours(run):
    with lock.locked(run, ignore) as claim:
        claim.require()
        stranger = replace(claim, token="another")
        with pytest.raises(PermissionError, match="taken over"):
            stranger.require()
