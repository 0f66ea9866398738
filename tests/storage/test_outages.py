"""Requests to an S3 store that is away."""

from concurrent.futures import ThreadPoolExecutor

import boto3
import pandas as pd
import pytest
import s3fs
from botocore.exceptions import ClientError
from harness import Gate, until

from mist_dist import storage
from mist_dist.corpus.build.prepare import prepare
from mist_dist.errors import InputError
from mist_dist.service.lock import locked
from mist_dist.settings.data import DataSettings
from mist_dist.storage import s3
from mist_dist.storage.ownership import require_safe_output
from mist_dist.training.layout import RunFolder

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


def test_a_request_timeout_is_tried_again(s3_bucket, monkeypatch):
    real, failures = s3fs.S3FileSystem._call_s3, []

    async def slow_once(self, *arguments, **options):
        if failures:
            return await real(self, *arguments, **options)
        reply = {"Error": {"Code": "RequestTimeout"}, "ResponseMetadata": {"HTTPStatusCode": 400}}
        failures.append(ClientError(reply, "PutObject"))
        raise s3fs.errors.translate_boto_error(failures[0])

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", slow_once)
    storage.write_bytes(f"{s3_bucket}/a", b"kept")
    assert failures and storage.read_bytes(f"{s3_bucket}/a") == b"kept"


def test_a_claim_that_landed_without_a_reply_is_still_ours(s3_bucket, monkeypatch):
    real, lost = s3fs.S3FileSystem._call_s3, []

    async def lose_a_reply(self, method, *arguments, **options):
        reply = await real(self, method, *arguments, **options)
        if method == "put_object" and not lost:
            lost.append(reply)
            raise TimeoutError
        return reply

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", lose_a_reply)
    with locked(RunFolder(f"{s3_bucket}/run"), print) as claim:
        assert lost and claim.held


def test_a_folder_made_in_the_console_is_empty(s3_bucket):
    boto3.client("s3").put_object(Bucket=s3_bucket.removeprefix("s3://"), Key="new/")
    RunFolder(f"{s3_bucket}/new").require_writable()
    frame = pd.DataFrame({"text": ["war"], "time": [1]})
    assert prepare(frame, DataSettings(), out=f"{s3_bucket}/new").rows == 1
    with pytest.raises(InputError, match="inside the saved dataset"):
        require_safe_output(f"{s3_bucket}/new/shards/a.csv".replace("s3:", "s3a:"))
