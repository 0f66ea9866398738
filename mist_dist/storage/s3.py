"""An S3 file system that outlasts a store that is away for a couple of minutes.

botocore's own retries draw on a quota for the whole client. A few busy threads spend it within a
minute, and from then on every request fails at once.
"""

import asyncio
import logging
from typing import Any

from aiohttp import ClientConnectionError
from botocore import exceptions
from s3fs import S3FileSystem

LONGEST_WAIT_SECONDS = 15
PASSING_CODES = "RequestTimeout", "ConditionalRequestConflict", "OperationAborted"  # 400 and 409
CLIENT_OPTIONS = {
    "retries": {"mode": "standard", "total_max_attempts": 1},
    "connect_timeout": 10,
    "read_timeout": 60,
}


class PatientS3(S3FileSystem):
    """Makes each request up to `attempts` times, waiting 0.5, 1, 2, 4, 8, 15, 15... seconds."""

    def __init__(self, attempts: int, **options: Any) -> None:
        super().__init__(**options | {"config_kwargs": CLIENT_OPTIONS})
        self.attempts = attempts

    async def _call_s3(self, *arguments: Any, **options: Any) -> Any:
        failures = 0
        while True:
            try:
                return await super()._call_s3(*arguments, **options)
            except Exception as error:
                failures += 1
                if not _may_pass(error):
                    raise
                if failures >= self.attempts:
                    raise ConnectionError(str(error)) from error
            await asyncio.sleep(min(2**failures / 4, LONGEST_WAIT_SECONDS))


def _may_pass(error: Exception) -> bool:
    if isinstance(refusal := error.__cause__, exceptions.ClientError):
        status = refusal.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        code = refusal.response.get("Error", {}).get("Code")
        return status in (408, 429, 500, 502, 503, 504) or code in PASSING_CODES
    return isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError | TimeoutError)


def _is_news(record: logging.LogRecord) -> bool:
    """aiohttp logs a traceback for each cut connection, although the request is made again."""
    return not (record.exc_info and isinstance(record.exc_info[1], ClientConnectionError))


logging.getLogger("asyncio").addFilter(_is_news)
