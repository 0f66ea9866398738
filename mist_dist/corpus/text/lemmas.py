"""The dictionary form of words, each judged without its sentence."""

from collections.abc import Callable
from functools import cache, partial
from itertools import takewhile
from typing import Any

import pyarrow as pa
import simplemma
from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

from mist_dist.corpus.text.spelling import fold
from mist_dist.errors import InputError

RENAMED = {"no": "nb", "hr": "hbs"}  # simplemma's codes, where the stop lists' differ
UNINFLECTED = {"zh", "th", "vi"}
# Kiwi's tags of particles, endings, the copula, and suffixes that make verbs of nouns.
KOREAN_ENDINGS = "J", "E", "VC", "XSV", "XSA"


def lemmas(words: pa.Array, language: str) -> pa.Array:
    """Of folded words, by the first of the languages in `data.language` that knows each."""
    lemma = _lemmatiser(language)
    return pa.array([lemma(word) if word else word for word in words.to_pylist()], pa.string())


@cache
def _lemmatiser(language: str) -> Callable[[str], str]:
    named = [code.strip().lower() for code in language.split(",")]
    codes = [RENAMED.get(code, code) for code in named if code not in {"auto", "none"}]
    known = tuple(code for code in codes if code in SUPPORTED_LANGUAGES)
    if not codes or {*codes} - {*known, "ko"} - UNINFLECTED:
        raise InputError(
            f"data.lemmas has no dictionary for data.language={language}. "
            "Name the language, as in data.language=de, or do without lemmas"
        )
    korean = partial(_korean, _kiwi()) if "ko" in codes else None

    def lemma(word: str) -> str:
        if korean and "가" <= word[-1] <= "힣":
            return korean(word)
        word = word.capitalize() if known[:1] == ("de",) else word  # or Haus becomes hausen
        return fold(simplemma.lemmatize(word, known)) if known else word

    return lemma


def _kiwi() -> Any:
    try:
        from kiwipiepy import Kiwi
    except ImportError:
        raise InputError(
            "data.lemmas needs the package kiwipiepy for Korean: "
            'run pip install ".[korean]" in mist-dist\'s folder'
        ) from None
    return Kiwi(num_workers=1)


def _korean(kiwi: Any, word: str) -> str:
    """The word up to its first ending or plural mark, with a verb in its citation form."""
    parts = kiwi.tokenize(word)
    stem = takewhile(lambda part: not part.tag.startswith(KOREAN_ENDINGS), parts[1:])
    kept = [*parts[:1], *(part for part in stem if part.tagged_form != "들/XSN")]
    return fold("".join([part.form for part in kept[:-1]] + [part.lemma for part in kept[-1:]]))
