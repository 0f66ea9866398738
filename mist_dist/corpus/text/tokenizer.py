"""Raw text in any language to words.

Text is cut at white space into runs. Most runs repeat, so only the distinct ones go through
Unicode normalisation and ICU's word breaker, and their words are then copied into place.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from icu4py.breakers import WordBreaker

from mist_dist.corpus.columns import matches, text_bytes
from mist_dist.corpus.ragged import from_lists, offsets_of, pack, positions, unpack
from mist_dist.corpus.text.stop_words import commonest_language, find_stop_words, fold
from mist_dist.settings.data import DataSettings

LONGEST_WORD = 100  # characters; anything longer is an encoded blob
MARKS = ',.;:!?()"'
MARKUP = "|".join(
    [
        r"(https?://|www\.)[!-~]+",
        r"[\w.+-]+@[\w-]+\.[\w.-]+",
        r"</?[a-zA-Z]+\d?/?>|^<[a-z]+$|&#?\w+;",  # HTML
        r"\\[a-z]{2,}",  # LaTeX
        r":[a-z:]+:`",  # roles in reStructuredText
        r"^\[\d[\d;]*m",  # terminal colours
    ]
)
INVISIBLE = r"[\x{AD}\x{FEFF}\x{2060}\x{200E}\x{200F}\x{202A}-\x{202E}\x{FE0F}]|\(cid:173\)"
CLITICS = (
    r"^\pL+n't$|^([cdjlmnst]|\pL*qu|\pL*ll|un)'(\pL{3,}|\pL*[^ds]$)|'(s|d|m|ll|re|ve)$|^_+|_+$"
)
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


def tokenize(
    text: pa.StringArray, settings: DataSettings
) -> tuple[pa.Array, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Tokens` for a column without nulls."""
    segments = _segment(text)
    words, codes = segments.words, segments.codes
    lettered = matches(words, r"\pL")
    usable = ~matches(words, DEBRIS) | matches(words, r"^\d[dg]$")
    usable &= lettered & (pc.utf8_length(words).to_numpy() <= LONGEST_WORD)
    usable &= ~_among(words, settings.stop_words)
    stopped = find_stop_words(words, lettered, codes, segments.offsets, settings.language)
    kept = usable[codes] & ~stopped
    if settings.keep_words:
        kept |= _among(words, settings.keep_words)[codes]

    places = np.flatnonzero(kept)
    codes = codes[places]
    if settings.phrases > 1:
        words, codes, places = _add_phrases(
            words, codes, places, segments.offsets, settings.phrases
        )
    offsets = np.searchsorted(places, segments.offsets)
    starts = segments.starts[places] - np.repeat(text_bytes(text)[1][:-1], np.diff(offsets))
    used = np.zeros(len(words), bool)
    used[codes] = True
    return words.filter(used), (used.cumsum(dtype=np.int32) - 1)[codes], offsets, starts


def main_language(text: pa.StringArray) -> str:
    """Judged from the opening of a few hundred documents."""
    probes = text.take(np.arange(0, len(text), len(text) // 400 + 1)).fill_null("")
    segments = _segment(pc.utf8_slice_codeunits(probes, 0, 500))
    counts = np.bincount(segments.codes, minlength=len(segments.words))
    return commonest_language(segments.words, counts * matches(segments.words, r"\pL"))


def _among(words: pa.Array, listed: list[str]) -> np.ndarray:
    return pc.is_in(words, pa.array([fold(word) for word in listed], pa.string())).to_numpy(False)


def _segment(text: pa.StringArray) -> Segments:
    data, text_offsets = text_bytes(text)
    # A run is a view of the column's own bytes, from one space or control character to the next.
    begins = np.append(data <= ord(" "), True)
    begins[text_offsets] = True
    bounds = np.flatnonzero(begins).astype(np.int32)
    runs = pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(data))
    coded = runs.dictionary_encode()
    run_codes = coded.indices.to_numpy().astype(np.intp)

    words, codes, offsets, within = _break_runs(coded.dictionary)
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
    parts, bounds = from_lists(pc.split_pattern(pc.ascii_lower(bare.take(simple)), "-"))
    filled = pc.binary_length(parts).to_numpy() > 0
    broken, owners = _break_with_icu(cleaned.take(others))

    pieces = pa.repeat(".", len(opens)), parts.filter(filled), pa.repeat(".", len(closes)), broken
    coded = pa.concat_arrays(pieces).dictionary_encode()
    owners = np.concatenate(
        [opens, np.repeat(simple, np.diff(bounds))[filled], closes, others[owners]]
    )
    order = np.argsort(owners, kind="stable")
    codes, owners = coded.indices.to_numpy()[order], owners[order]
    offsets = offsets_of(np.bincount(owners, minlength=len(runs)))
    before = offsets_of(pc.binary_length(coded.dictionary).to_numpy()[codes])
    within = np.minimum(
        before[:-1] - before[offsets[owners]], pc.binary_length(runs).to_numpy()[owners]
    )
    return coded.dictionary, codes, offsets, within.astype(np.int32)


def _break_with_icu(runs: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """All the segments of the runs, and the run that each came from."""
    joined = pa.array(["\n".join(runs.to_pylist())], pa.string())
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
    return pc.replace_substring_regex(distinct, CLITICS, r"\2").take(codes[visible]), owners[
        visible
    ]


def _add_phrases(
    words: pa.Array, codes: np.ndarray, places: np.ndarray, offsets: np.ndarray, longest: int
) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """After each word, add the phrases it opens: kept words with nothing dropped between them."""
    opens_document = np.zeros(offsets[-1] + 1, bool)
    opens_document[offsets] = True
    joins_next = np.append((np.diff(places) == 1) & ~opens_document[places[1:]], False)
    all_words, all_codes, all_places = [words], [codes], [places]
    firsts, shorter, shorter_codes = np.arange(len(codes)), words, codes
    for length in range(2, longest + 1):
        extends = joins_next[firsts + length - 2]
        firsts = firsts[extends]
        pairs = pack(shorter_codes[extends], codes[firsts + length - 1])
        coded = pa.array(pairs).dictionary_encode()
        heads, tails = unpack(coded.dictionary.to_numpy())
        shorter_codes = coded.indices.to_numpy()
        shorter = pc.binary_join_element_wise(shorter.take(heads), words.take(tails), " ")
        all_codes.append(shorter_codes + sum(map(len, all_words)))
        all_words.append(shorter)
        all_places.append(places[firsts])
    places = np.concatenate(all_places)
    order = np.argsort(places, kind="stable")
    return pa.concat_arrays(all_words), np.concatenate(all_codes)[order], places[order]
