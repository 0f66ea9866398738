"""Keeping users' text as text, in a terminal and in a spreadsheet."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import NUMBER

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, so that a terminal shows it as text."""
    return CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def formula_safe(text: pa.Array) -> pa.Array:
    """Put an apostrophe before each cell that a spreadsheet would run as a formula."""
    quoted = pc.replace_substring_regex(text, r"^(\s*[=+\-@]|[\t\r])", r"'\1")
    return pc.if_else(pc.match_substring_regex(text, NUMBER), text, quoted)
