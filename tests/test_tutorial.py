"""The tutorial's code runs as it is written, and finds what the tutorial says."""

import re
import shlex
from pathlib import Path

from mist_dist.cli import main

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


def test_the_tutorial_reaches_its_finding(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", TUTORIAL.read_text(), re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        for program, *arguments in map(shlex.split, code.splitlines()):
            assert (program, main(arguments)) == ("mist", 0)
    assert 1800 <= names["peak"].time.year < 1900
    assert {"gold", "silver", "banks", "currency"} & set(names["words"])
    assert names["ratio"] > 2 and "Money" in Path("trends.csv").read_text()
    assert names["words"][0] in Path("report.html").read_text()
