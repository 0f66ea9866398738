"""Requests to an S3 store that is away."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Gate, until

from mist_dist import storage
from mist_dist.storage import s3

pytestmark = pytest.mark.services


@pytest.fixture
def gate(s3_server, s3_bucket, monkeypatch):
    with Gate(s3_server) as gate:
        monkeypatch.setenv("AWS_ENDPOINT_URL", gate.url)
        monkeypatch.setattr(s3, "LONGEST_WAIT_SECONDS", 0.1)
        s3.PatientS3.clear_instance_cache()
        yield gate
    s3.PatientS3.clear_instance_cache()


def test_many_requests_outlast_more_failures_than_botocore_allows(gate, s3_bucket, caplog):
    urls = [f"{s3_bucket}/{number}" for number in range(30)]
    with ThreadPoolExecutor(len(urls)) as pool, gate.shut():
        writes = [pool.submit(storage.write_bytes, url, b"kept") for url in urls]
        until(lambda: gate.turned_away > 500, "many failures")
    assert [write.exception() for write in writes] == [None] * len(urls)
    assert storage.read_bytes(urls[-1]) == b"kept"
    assert "Traceback" not in caplog.text


def test_retries_end_in_an_os_error(gate, s3_bucket, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    with gate.shut(), pytest.raises(ConnectionError, match=gate.url):
        storage.read_bytes(f"{s3_bucket}/any")
