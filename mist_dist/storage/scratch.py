"""Temporary folders that hold gigabytes, and so must not pile up when workers are killed."""

import os
import shutil
import socket
import tempfile
from pathlib import Path

import psutil


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """A new temporary folder. Those that dead processes of this machine left are removed first."""
    prefix = f"mist-scratch-{socket.gethostname()}+"
    for folder in Path(tempfile.gettempdir()).glob(f"{prefix}*+*"):
        owner = folder.name.removeprefix(prefix).partition("+")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder, ignore_errors=True)
    return tempfile.TemporaryDirectory(prefix=f"{prefix}{os.getpid()}+")
