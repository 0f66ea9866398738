"""Temporary folders, which may hold users' text or gigabytes, and so must not outlast a kill."""

import errno
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from mist_dist.errors import RunError


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """A new temporary folder that only this user can read."""
    remove_abandoned()
    return tempfile.TemporaryDirectory(prefix=f"{_prefix()}{os.getpid()}+")


def remove_abandoned() -> None:
    """Delete the temporary folders that dead processes of this machine left."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_prefix()}*+*"):
        owner = folder.name.removeprefix(_prefix()).partition("+")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder, ignore_errors=True)


def _prefix() -> str:
    return f"mist-scratch-{socket.gethostname()}+"


@contextmanager
def writing_scratch() -> Iterator[None]:
    """Within the block, a lack of space is the temporary folder's, and no fault of the input."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise RunError(
            f"the temporary folder {tempfile.gettempdir()} is full ({os.strerror(error.errno)}). "
            "Free some space there, or set TMPDIR to a larger disk."
        ) from None
