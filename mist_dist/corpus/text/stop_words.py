"""Finding stop words, each document by its own language."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import stopwordsiso
from scipy import sparse

from mist_dist.corpus.columns import matches
from mist_dist.corpus.ragged import offsets_of
from mist_dist.corpus.text.content_words import ADDED, BORROWED, KEPT, MISREAD
from mist_dist.corpus.text.spelling import fold, localised
from mist_dist.errors import InputError

LANGUAGES = ["en", *sorted(stopwordsiso.langs() - {"en"})]
# A document is in a language when that list holds this many of its words, and this share of them.
FEWEST_HITS, LEAST_SHARE = 4, 0.15
HOME_ADVANTAGE = 1.5  # related languages share many words, so the corpus's own wins a close count


@dataclass(frozen=True)
class Lists:
    words: pa.Array
    holds: np.ndarray  # (words + 1, languages) whether a list holds the word; last row: any other
    signals: np.ndarray  # the same, but only where the word is evidence of that language


def stop_list(language: str) -> set[str]:
    """The folded words of Stopwords ISO, without those that can say what a text is about."""
    listed = "\n".join(stopwordsiso.stopwords(BORROWED.get(language, language)))
    if encoding := MISREAD.get(language):
        listed = listed.translate(
            {byte: bytes([byte]).decode(encoding) for byte in range(192, 255)}
        )
    kept = KEPT.get(BORROWED.get(language, language), "")
    added = "\n".join(ADDED.get(language, "").split())
    listed = localised(pa.array([f"{listed}\n{added}"]), language)[0].as_py()
    return set(fold(listed).split("\n")) - {"", *fold(kept).split()}


@cache
def _lists() -> Lists:
    members = []
    for language in LANGUAGES:
        members.append(pa.array(sorted(stop_list(language))))
    coded = pa.concat_arrays(members).dictionary_encode()
    words, languages = coded.dictionary, np.repeat(range(len(members)), list(map(len, members)))
    holds = np.zeros((len(words) + 1, len(LANGUAGES)), bool)
    holds[coded.indices.to_numpy(), languages] = True
    # English turns up everywhere, and so do single Latin and Greek letters, as symbols.
    signals = holds.copy()
    signals[holds[:, 0], 1:] = False
    signals[:-1][matches(words, r"^[\x00-\x{3FF}]$")] = False
    signals[:-1][matches(words, "^..$") & _in_any(holds[:-1, 1:]), 0] = False
    return Lists(words, holds, signals)


def _places(words: pa.Array) -> np.ndarray:
    lists = _lists()
    return pc.index_in(words, lists.words).fill_null(len(lists.words)).to_numpy()


def _in_any(lists: np.ndarray) -> np.ndarray:
    return np.logical_or.reduce(lists, axis=1)


def commonest_language(words: pa.Array, counts: np.ndarray) -> str:
    """The language with the most stop words among these, or English if there are hardly any."""
    lists, places = _lists(), _places(words)
    # One word proves nothing, however often it occurs: "war" is a stop word in Breton.
    used = places[counts > 0]
    varied = lists.holds[used].sum(axis=0) > 1
    hits = counts @ lists.signals[places] * varied
    return LANGUAGES[hits.argmax()] if hits.max() > 0.05 * counts.sum() else "en"


def parse_languages(setting: str) -> tuple[list[int], bool]:
    """The positions in LANGUAGES that `data.language` names, and whether it says "auto"."""
    names = [name.strip().lower() for name in setting.split(",")]
    if unknown := set(names) - {"auto", "none", *LANGUAGES}:
        raise InputError(
            f"data.language must be auto, none, or codes among {', '.join(sorted(LANGUAGES))}; "
            f"not {min(unknown)!r}"
        )
    return [LANGUAGES.index(name) for name in names if name in LANGUAGES], "auto" in names


def find_stop_words(
    words: pa.Array, lettered: np.ndarray, codes: np.ndarray, offsets: np.ndarray, setting: str
) -> np.ndarray:
    """A (tokens,) mask of stop words. `lettered` marks the `words` that are not punctuation.

    Without "auto", the named lists apply to every document. With it, English applies to all, and
    the named ones to those that are not plainly in another language. So "war" goes from a German
    text and stays in an English one.
    """
    named, automatic = parse_languages(setting)
    lists, places = _lists(), _places(words)
    if not automatic:
        return _in_any(lists.holds[:, named])[places][codes]
    stopped = lists.holds[places, 0][codes]
    home = [language for language in named if language]
    signals = lists.signals if home else lists.signals & (np.arange(len(LANGUAGES)) > 0)

    def per_document(marked_words: np.ndarray) -> np.ndarray:
        return np.diff(offsets_of(marked_words[codes])[offsets])

    telling = np.flatnonzero(_in_any(signals)[places][codes])
    bounds = np.searchsorted(telling, offsets)
    enough = np.maximum(FEWEST_HITS, LEAST_SHARE * per_document(lettered))
    doubtful = np.flatnonzero(np.diff(bounds) >= enough)
    found = (np.ones(len(telling), np.int32), places[codes[telling]], bounds)
    counts = sparse.csr_array(found, (len(enough), len(signals)))[doubtful]
    hits = (counts @ sparse.csr_array(signals, dtype=np.int32)).toarray().astype(np.float32)
    # English counts only where no other language is plain, and then it outweighs the corpus's own.
    hits[(hits[:, 1:] >= enough[doubtful, None]).any(axis=1), 0] = 0
    hits[hits[:, 0] >= enough[doubtful], 1:] = 0
    hits[:, home] *= HOME_ADVANTAGE
    hits[hits < enough[doubtful, None]] = 0

    # Column 0 of `applied` is English, the last is all the named languages together.
    applied = np.column_stack([lists.holds, lists.holds[:, home].any(axis=1)])
    languages = np.full(len(enough), len(LANGUAGES) if home else 0)
    plain = hits.any(axis=1) & ~np.isin(hits.argmax(axis=1), home)
    languages[doubtful[plain]] = hits[plain].argmax(axis=1)
    if languages.any():
        tokens = np.flatnonzero(np.repeat(languages > 0, np.diff(offsets)))
        spoken = np.repeat(languages[languages > 0], np.diff(offsets)[languages > 0])
        listed = places[codes[tokens]]
        stops = applied[listed, spoken]
        stopped[tokens] |= stops
    return stopped
