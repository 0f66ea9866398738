"""What the architecture guide promises beside the layers, which import-linter checks."""

import ast
import inspect
from collections import Counter
from pathlib import Path

import pytest

import mist_dist
from mist_dist.report.plots.figures import Plots

SOURCES = sorted(Path(mist_dist.__file__).parent.rglob("*.py"))
PUBLIC = [
    method
    for owner in (mist_dist.Mist, Plots)
    for name, method in inspect.getmembers(owner, inspect.isfunction)
    if not name.startswith("_") and method.__module__.startswith("mist_dist")
]


def test_no_folder_has_more_than_16_modules():
    assert max(Counter(path.parent for path in SOURCES).values()) <= 16


def test_no_two_classes_have_one_name():
    modules = (ast.parse(path.read_text()).body for path in SOURCES)
    names = Counter(n.name for body in modules for n in body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("method", [*PUBLIC, mist_dist.load], ids=lambda each: each.__qualname__)
def test_a_public_docstring_explains_every_argument(method):
    arguments = set(inspect.signature(method).parameters) - {"self"}
    assert {name for name in arguments if f" {name}: " in method.__doc__} == arguments
