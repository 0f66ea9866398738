"""Runs of adjacent words as words of their own."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import matches
from mist_dist.corpus.ragged import pack, unpack
from mist_dist.corpus.text.tokens import respelt

LONE_HAN = r"^\p{Han}$"  # no word alone, but ICU cuts names into such pieces


def add_phrases(
    words: pa.Array, codes: np.ndarray, places: np.ndarray, offsets: np.ndarray, longest: int
) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """After each word, add the phrases it opens: kept words with nothing dropped between them."""
    opens_document = np.zeros(offsets[-1] + 1, bool)
    opens_document[offsets] = True
    joined = (np.diff(places) == 1) & ~opens_document[places[1:]]
    joins_next = np.append(joined, False)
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
    words, codes = pa.concat_arrays(all_words), np.concatenate(all_codes)[order]
    if matches(all_words[0], LONE_HAN).any():
        words, codes = respelt(closed_up(words), codes)
    return words, codes, places[order]


def closed_up(phrases: pa.Array) -> pa.Array:
    """Those with a lone Han character lose their spaces, so that a name is spelt as it was."""
    lone = matches(phrases, r"(^| )\p{Han}( |$)")
    return pc.if_else(lone, pc.replace_substring(phrases, " ", ""), phrases)
