"""Topics of a dated text collection and how they change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mist_dist.errors import InputError

if TYPE_CHECKING:
    from mist_dist.api import KernelTopicModel, Mist, load

__all__ = ["InputError", "KernelTopicModel", "Mist", "load"]


def __getattr__(name: str) -> Any:
    """Import torch only when a model is asked for, so that `mist --help` is quick."""
    if name in __all__:
        return getattr(import_module("mist_dist.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
