"""Raw text in any language to words.

Text is cut at white space into runs. Most runs repeat, so only the distinct ones go through
Unicode normalisation and ICU's word breaker, and their words are then copied into place.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from icu4py.breakers import WordBreaker

from mist_dist.corpus.columns import matches, text_bytes
from mist_dist.corpus.ragged import (
    first_of_run,
    from_lists,
    offsets_of,
    positions,
    to_lists,
)
from mist_dist.corpus.text.phrases import LONE_HAN, add_phrases, closed_up
from mist_dist.corpus.text.spelling import fold, localised, rejoined, unescaped
from mist_dist.corpus.text.stop_words import commonest_language, find_stop_words
from mist_dist.corpus.text.tokens import Tokens, respelt
from mist_dist.settings.data import DataSettings

LONGEST_WORD = 100  # characters; anything longer is an encoded blob
MARKS = ',.;:!?()"'
MARKUP = "|".join(
    [
        r"(https?://|www\.)[!-~]+",
        r"[\w.+-]+@[\w-]+\.[\w.-]+",
        r"</?[a-zA-Z]+\d?/?>|^<[a-z]+$|&#?\w+;",  # HTML
        r"<[@#!]\w+(\|[^>]*)?>",  # mentions in Slack and Discord
        r"\\[a-z]{2,}",  # LaTeX
        r":[a-z:]+:`",  # roles in reStructuredText
        r"^\[\d[\d;]*m",  # terminal colours
    ]
)
INVISIBLE = r"[\x{AD}\x{FEFF}\x{2060}\x{200E}\x{200F}\x{202A}-\x{202E}\x{FE0F}]|\(cid:173\)"
ELIDED = (  # French and Italian words that lose their vowel before the next
    r"[cdjlmnst]|\pL*qu|\pL*ll|(?:ness|alc|ciasc|qualc)?un|quest|tutt|anch|ch|co[ms]|dov|senz"
    r"|mezz|[st]ant|buon|(?:ve|tre|ce|nie)nt|\pL{3,}ant|quand|sott|contr|gliel|[nv]ostr|ultim"
)
CLITICS = rf"^\pL+n't$|^({ELIDED})'(\pL{{3,}}|\pL*[^dsl]$)|'(s|d|m|ll|re|ve)$|^_+|_+$"
SENTENCE_END = r"^[.!?。।؟։]$"
DEBRIS = "|".join(
    [
        r"^.$",
        r"^[^\pL]",  # 1990s, 21st, 5bn
        r"^[\p{Hiragana}ー]+$",  # inflections and particles
        r"^\p{Han}\p{Hiragana}$",  # bare verb stems
        r"^[にを]\p{Han}\p{Hiragana}+$",  # compound particles, such as に対して
        r"^第?[〇一二三四五六七八九十百千万亿億兆两]+[年月日个届次]?$",
    ]
)


@dataclass(frozen=True)
class Segments:
    """Words and punctuation, in order, as codes into the distinct `words`."""

    words: pa.Array
    codes: np.ndarray
    offsets: np.ndarray
    starts: np.ndarray  # the byte of the whole column at which each begins, to within its run


def tokenize(text: pa.StringArray, settings: DataSettings) -> Tokens:
    """The words of a column without nulls."""
    text = rejoined(text)
    segments = _segment(text, settings.language)
    words, codes = segments.words, segments.codes
    lettered = matches(words, r"\pL")
    stopped = find_stop_words(words, lettered, codes, segments.offsets, settings.language)
    kept = _kept(words, codes, _is_word(words)[codes] & ~stopped, settings)
    pieces = None
    if settings.phrases > 1:
        pieces = _kept(words, codes, matches(words, LONE_HAN)[codes] & ~stopped, settings) & ~kept
    tokens, places = _chosen(words, codes, segments.offsets, kept, settings, pieces)

    starts = segments.starts[places] - np.repeat(text_bytes(text)[1][:-1], np.diff(tokens.offsets))
    ends = np.searchsorted(places, np.flatnonzero(matches(words, SENTENCE_END)[codes]))
    bounds = np.sort(np.append(ends, tokens.offsets))
    return replace(tokens, text=text, starts=starts, sentences=bounds[first_of_run(bounds)])


def sift(tokens: Tokens, settings: DataSettings, drop: bool) -> Tokens:
    """Lists of tokens with their lemmas and phrases. `drop` takes out the named stop words."""
    kept = np.ones(len(tokens.codes), bool)
    if drop:
        words = _folded(tokens.words.to_pylist(), settings.language)
        if settings.language != "auto":
            lettered = matches(words, r"\pL")
            kept = ~find_stop_words(
                words, lettered, tokens.codes, tokens.offsets, settings.language
            )
        kept = _kept(words, tokens.codes, kept, settings)
    return _chosen(tokens.words, tokens.codes, tokens.offsets, kept, settings)[0]


def spelt_as_words(typed: Sequence[str], settings: DataSettings) -> list[str]:
    """Each word or phrase as `tokenize` would spell it."""
    segments = _segment(pa.array(typed, pa.string()), settings.language)
    usable = (_is_word(segments.words) | matches(segments.words, LONE_HAN))[segments.codes]
    words = segments.words.take(segments.codes[usable])
    words = _lemmas(words, settings) if settings.lemmas else words
    joined = pc.binary_join(to_lists(words, offsets_of(usable)[segments.offsets]), " ")
    return closed_up(joined).to_pylist()


def _lemmas(words: pa.Array, settings: DataSettings) -> pa.Array:
    from mist_dist.corpus.text.lemmas import lemmas

    spared = pc.is_in(words, _folded(settings.keep_words, settings.language))
    return pc.if_else(spared, words, lemmas(words, settings.language))


def _is_word(segments: pa.Array) -> np.ndarray:
    usable = ~matches(segments, DEBRIS) | matches(segments, r"^\d[dg]$")
    return (
        usable & matches(segments, r"\pL") & (pc.utf8_length(segments).to_numpy() <= LONGEST_WORD)
    )


def _kept(
    words: pa.Array, codes: np.ndarray, usual: np.ndarray, settings: DataSettings
) -> np.ndarray:
    """The `usual` mask of tokens, as the user's own lists amend it."""
    for listed, keep in (settings.stop_words, False), (settings.keep_words, True):
        if listed:
            usual[pc.is_in(words, _folded(listed, settings.language)).to_numpy(False)[codes]] = keep
    return usual


def _folded(words: list[str], language: str) -> pa.Array:
    local = localised(pa.array(words, pa.string()), language)
    return pa.array(map(fold, local.to_pylist()), pa.string())


def _chosen(
    words: pa.Array,
    codes: np.ndarray,
    offsets: np.ndarray,
    kept: np.ndarray,
    settings: DataSettings,
    pieces: np.ndarray | None = None,
) -> tuple[Tokens, np.ndarray]:
    """The `kept` tokens and their phrases, and the place among `codes` at which each begins.

    The tokens marked in `pieces` count only within phrases.
    """
    if settings.lemmas:
        words, codes = respelt(_lemmas(words, settings), codes)
        kept = kept & _kept(words, codes, kept.copy(), settings)  # a named stop word in any form
    places = np.flatnonzero(kept if pieces is None else kept | pieces)
    codes = codes[places]
    if settings.phrases > 1:
        words, codes, places = add_phrases(words, codes, places, offsets, settings.phrases)
    if pieces is not None:
        whole = ~(pieces[places] & first_of_run(places))
        codes, places = codes[whole], places[whole]
    used = np.zeros(len(words), bool)
    used[codes] = True
    codes = (used.cumsum(dtype=np.int32) - 1)[codes]
    return Tokens(words.filter(used), codes, np.searchsorted(places, offsets)), places


def main_language(text: pa.StringArray) -> str:
    """Judged from the opening of a few hundred documents."""
    probes = text.take(np.arange(0, len(text), len(text) // 400 + 1)).fill_null("")
    segments = _segment(pc.utf8_slice_codeunits(probes, 0, 500))
    counts = np.bincount(segments.codes, minlength=len(segments.words))
    return commonest_language(segments.words, counts * matches(segments.words, r"\pL"))


def _segment(text: pa.StringArray, language: str = "") -> Segments:
    data, text_offsets = text_bytes(text)
    # A run is a view of the column's own bytes, from one space or control character to the next.
    begins = np.append(data <= ord(" "), True)
    begins[text_offsets] = True
    bounds = np.flatnonzero(begins).astype(np.int32)
    runs = pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(data))
    coded = runs.dictionary_encode()
    run_codes = coded.indices.to_numpy().astype(np.intp)

    words, codes, offsets, within = _break_runs(localised(coded.dictionary, language))
    lengths = np.diff(offsets)[run_codes]
    places = positions(offsets[run_codes], lengths)
    starts = np.repeat(bounds[:-1], lengths) + within[places]
    document_offsets = offsets_of(lengths)[np.searchsorted(bounds, text_offsets)]
    return Segments(words, codes[places].astype(np.intp), document_offsets, starts)


def _break_runs(runs: pa.Array) -> tuple[pa.Array, np.ndarray, np.ndarray, np.ndarray]:
    """Distinct segments; each run's, as codes and offsets; and their bytes into the run."""
    cleaned = pc.ascii_ltrim(runs, "".join(map(chr, range(33))))
    # Plain words, hyphenated or between marks, are most of any Latin text and need no breaker.
    opened = pc.ascii_ltrim(cleaned, MARKS)
    bare = pc.ascii_rtrim(opened, MARKS)
    plain = pc.ascii_is_alpha(pc.replace_substring(bare, "-", "")).to_numpy(False)
    simple, others = np.flatnonzero(plain), np.flatnonzero(~plain)
    whole, inner, core = (pc.binary_length(each).to_numpy() for each in (cleaned, opened, bare))
    opens, closes = np.flatnonzero(plain & (inner < whole)), np.flatnonzero(plain & (core < inner))
    closers = pc.ascii_rtrim(opened.take(closes), "\"'),;:")
    closers = pc.if_else(pc.greater(pc.binary_length(closers), core[closes]), ".", ",")
    blank = np.flatnonzero(pc.equal(runs, "\n").to_numpy(False))  # ends a paragraph
    parts, bounds = from_lists(pc.split_pattern(pc.ascii_lower(bare.take(simple)), "-"))
    filled = pc.binary_length(parts).to_numpy() > 0
    broken, owners = _break_with_icu(cleaned.take(others))

    pieces = pa.repeat(",", len(opens)), parts.filter(filled), closers, broken
    coded = pa.concat_arrays([*pieces, pa.repeat(".", len(blank))]).dictionary_encode()
    owners = np.concatenate(
        [opens, np.repeat(simple, np.diff(bounds))[filled], closes, others[owners], blank]
    )
    order = np.argsort(owners, kind="stable")
    codes, owners = coded.indices.to_numpy()[order], owners[order]
    offsets = offsets_of(np.bincount(owners, minlength=len(runs)))
    before = offsets_of(pc.binary_length(coded.dictionary).to_numpy()[codes])
    firsts, lengths = offsets[owners], pc.binary_length(runs).to_numpy()[owners]
    within = before[:-1] - before[firsts]
    within = np.minimum(within, lengths)
    return coded.dictionary, codes, offsets, within.astype(np.int32)


def _break_with_icu(runs: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """All the segments of the runs, and the run that each came from."""
    joined = pa.array(["\n".join(map(unescaped, runs.to_pylist()))], pa.string())
    for pattern, replacement in [
        (INVISIBLE, ""),
        (f"(?m){MARKUP}|[\\p{{So}}\\p{{No}}]|\\(cid:\\d+\\)", "."),
        (r"(\pL\pL)[.:](\pL)", r"\1. \2"),  # a missing space; u.s.a stays whole
    ]:
        joined = pc.replace_substring_regex(joined, pattern, replacement)
    coded = pa.array(
        list(WordBreaker(fold(joined[0].as_py()), "und")), pa.string()
    ).dictionary_encode()
    distinct, codes = coded.dictionary, coded.indices.to_numpy()
    owners = pc.equal(distinct, "\n").to_numpy(False)[codes].cumsum()
    # Spaces and hyphens part two words, yet leave them adjacent for phrases.
    visible = ~matches(distinct, r"^[\s\pZ\-‐]+$")[codes]
    distinct = pc.replace_substring_regex(distinct, CLITICS, r"\2")
    return distinct.take(codes[visible]), owners[visible]
