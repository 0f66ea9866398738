"""From a piece's column of strings or of token lists to its tokens."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import as_text, is_list
from mist_dist.corpus.ragged import from_lists, offsets_of
from mist_dist.corpus.read.sources import MOST_DOCUMENT_TOKENS, column, row_ids
from mist_dist.corpus.read.texts import MOST_DOCUMENT_BYTES
from mist_dist.corpus.text.tokens import Tokens
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

MOST_TOKEN_BYTES = 1_000


def tokenize_rows(rows: pa.Table, settings: DataSettings, new_words: bool = True) -> Tokens:
    """Split raw text into words. Token lists keep their spelling, and lose only named stop words.

    Without `new_words`, a vocabulary is to be applied, which lacks those stop words already.
    """
    text = column(rows, "text")
    assert text is not None
    drop = new_words and (settings.language not in ("auto", "none") or bool(settings.stop_words))
    if is_list(text.type) and not (drop or settings.lemmas) and settings.phrases == 1:
        return _listed(rows, text)
    from mist_dist.corpus.text.tokenizer import sift, tokenize  # ICU and the lists load slowly

    if is_list(text.type):
        return sift(_listed(rows, text), settings, drop)
    text = as_text(text).fill_null("")
    _check_size(rows, pc.binary_length(text).to_numpy(), MOST_DOCUMENT_BYTES, "bytes")
    return tokenize(text, settings)


def _listed(rows: pa.Table, lists: pa.Array) -> Tokens:
    flat, offsets = from_lists(lists)
    _check_size(rows, np.diff(offsets), MOST_DOCUMENT_TOKENS, "tokens")
    if flat.null_count:
        offsets = offsets_of(flat.is_valid().to_numpy(False))[offsets]
        flat = flat.drop_null()
    coded = as_text(flat).dictionary_encode()
    sizes = pc.binary_length(coded.dictionary).to_numpy()
    if sizes.max(initial=0) > MOST_TOKEN_BYTES:
        raise InputError(
            f"the token {coded.dictionary[sizes.argmax()].as_py()[:40]!r}... has {sizes.max():,} "
            f"bytes, and the limit is {MOST_TOKEN_BYTES:,}: pass raw text as strings, not in lists"
        )
    return Tokens(coded.dictionary, coded.indices.to_numpy(), offsets)


def _check_size(rows: pa.Table, sizes: np.ndarray, limit: int, unit: str) -> None:
    if sizes.max(initial=0) > limit:
        name = row_ids(rows)[sizes.argmax()]
        raise InputError(
            f"document {name} has {sizes.max():,} {unit}, and the limit is {limit:,}: "
            "split it into several rows"
        )
