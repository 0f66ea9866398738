"""Numbers as spreadsheets spell them in any country."""

import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import NO_TEXT, NUMBER

ACCOUNTING = r"^\((\d[\d.,]*)\)$|^(\d[\d.,]*)-$"  # negatives, as (3.5) or 3.5-
GROUPED = {
    ".": r"^[+-]?[1-9]\d{0,2}([, '’]\d{3})+(\.\d*)?$",
    ",": r"^[+-]?([1-9]\d{0,2}([. '’]\d{3})+|\d+)(,\d+)?([eE][+-]?\d+)?$",
}


def read_numbers(text: pa.Array, decimal: str) -> pa.Array:
    """float64, with null for what is no number under the decimal mark "." or ","."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    text = pc.replace_substring_regex(text, ACCOUNTING, r"-\1\2")
    grouped = pc.match_substring_regex(text, GROUPED[decimal])
    if grouped.true_count:
        bare = pc.replace_substring_regex(text, rf"[^\d{decimal}eE+-]", "")
        plain = pc.if_else(grouped, pc.replace_substring(bare, ",", "."), text)
    else:
        plain = text
    valid = grouped if decimal == "," else pc.match_substring_regex(plain, NUMBER)
    return pc.if_else(valid, plain, NO_TEXT).cast(pa.float64())
