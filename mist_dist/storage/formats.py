"""The JSON files that say which version of a stored format a folder is in."""

from typing import Any

from mist_dist import storage
from mist_dist.errors import InputError


class DamagedFile(InputError):
    """A stored file is missing, or is not what was written."""

    def __init__(self, url: str, problem: str = "") -> None:
        super().__init__(f"{storage.redact(url)} {problem}".strip())


def read_manifest(url: str, newest: int) -> dict[str, Any]:
    """A JSON object whose `format` is `newest` or an earlier one."""
    try:
        manifest = storage.read_json(url)
        version = manifest["format"]
    except FileNotFoundError, NotADirectoryError:
        raise DamagedFile(url, "is missing") from None
    except ValueError, KeyError, TypeError:
        raise DamagedFile(url, "is damaged: it is not a manifest") from None
    require_format(storage.redact(url), version, newest)
    return manifest


def require_format(name: str, version: object, newest: int) -> None:
    if version not in range(1, newest + 1):
        raise InputError(
            f"{name} has format {version}, and this mist-dist reads up to format {newest}. "
            "Install the version that wrote it."
        )
