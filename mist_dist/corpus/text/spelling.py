"""One spelling for each word, whatever its case, encoding or place on the line."""

import html
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import text_bytes

# NFKC takes apart these letters of Thai, Lao and Armenian, which are written and looked up whole.
WHOLE = {"\u0e4d\u0e32": "\u0e33", "\u0ecd\u0eb2": "\u0eb3", "\u0eab\u0e99": "\u0edc"}
WHOLE |= {"\u0eab\u0ea1": "\u0edd", "\u0565\u0582": "\u0587"}
# Apostrophes of other shapes; Arabic's stretching line; Armenian's marks of tone within a word.
ALIKE = {"’": "'", "ʼ": "'", "\u0640": "", "\u055b": "", "\u055c": "", "\u055e": ""}
# The dot that lower-casing İ leaves, and that Lithuanian keeps under an accent.
DOTS = {"i\u0307\u0300": "ì", "i\u0307\u0301": "í", "i\u0307\u0303": "ĩ", "i\u0307": "i"}
# What only the language can tell: Turkish I has no dot, and Irish nAthair is not nathair.
LOCAL = {
    "tr": [("I", "ı"), (r"(\pL\pL)['’]\pL+", r"\1")],  # a name's endings follow an apostrophe
    "ga": [(r"(^|\PL)(?:[nth]-?|[mgb]h?|d)([A-ZÁÉÍÓÚ]\p{Ll})", r"\1\2")],
    "ro": [("[şŞ]", "ș"), ("[ţŢ]", "ț")],
    "fa": [("[يى]", "ی"), ("ك", "ک")],
}
LINE_END = r"[-‐\x{AD}][ \t]?\r?\n[ \t]*"
HYPHEN_BYTES = [hyphen.encode()[-1] for hyphen in "-‐\xad"]
AND = "and|or|und|oder|en|och|og"  # after which a hyphen stands for a shared ending
# A backslash before n, r or t is a written line break or tab, except in these commands of LaTeX.
LATEX = (
    r"\w+\{|(?:n(?:abla|e[gq]|ewline|o(?:indent|number|t|tin))|r(?:angle|ceil|floor|ho|ight\w*|m)"
    r"|t(?:an|anh|au|ext\w*|heta|ilde|imes|op|riangle\w*))(?![a-z])"
)
ESCAPE = re.compile(
    r"\b[A-Za-z]:\\[!-~]+|&#?\w+;|(?:\\u[0-9a-fA-F]{4})+|(?:\\x[0-9a-fA-F]{2})+"
    rf"|\\+(?!{LATEX})[nrt]"
)


def fold(word: str) -> str:
    """Composed and lower case, with ligatures and full-width forms spelt out."""
    if word.isascii():
        return word.lower()
    word = unicodedata.normalize("NFKC", word.replace("´", "'")).lower()
    for written, plain in (WHOLE | ALIKE | DOTS).items():
        word = word.replace(written, plain)
    return word


def localised(text: pa.Array, language: str) -> pa.Array:
    """Before `fold`, what the first of the languages in `data.language` does otherwise."""
    for pattern, replacement in LOCAL.get(language.split(",")[0].strip().lower(), []):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def rejoined(text: pa.StringArray) -> pa.StringArray:
    """Words that a hyphen parts at the end of a line, put together again."""
    data, offsets = text_bytes(text)
    ends = np.flatnonzero(data == ord("\n"))
    hyphenated = np.isin(data.take([ends - 1, ends - 2, ends - 3], mode="clip"), HYPHEN_BYTES).any(
        0
    )
    if not hyphenated.any():
        return text
    chosen = np.diff(np.searchsorted(ends[hyphenated], offsets)) > 0
    some = pc.replace_substring_regex(text.filter(chosen), rf"{LINE_END}({AND}) ", r"- \1 ")
    some = pc.replace_substring_regex(some, rf"(\pL){LINE_END}(\p{{Ll}})", r"\1\2")
    return pc.replace_with_mask(text, chosen, some)


def unescaped(text: str) -> str:
    r"""Written escapes such as \n, \u00e9 and &eacute; as what they mean. None gives a newline."""
    return ESCAPE.sub(_meaning, text) if "\\" in text or "&" in text else text


def _meaning(found: re.Match[str]) -> str:
    escape = found[0]
    if escape[0] == "&":
        meaning = html.unescape(escape)
    elif escape[:2] == r"\u":
        meaning = bytes.fromhex(escape.replace(r"\u", "")).decode("utf-16-be", "ignore")
    elif escape[:2] == r"\x":
        meaning = bytes.fromhex(escape.replace(r"\x", "")).decode(errors="ignore")
    else:  # a break, or a path on Windows
        meaning = " " if escape[0] == "\\" else "."
    return re.sub(r"[\x00-\x20]", " ", meaning)
