"""The tokens of a piece of a corpus, numbered within that piece."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import as_text, id_text, is_list
from mist_dist.corpus.ragged import from_lists, offsets_of
from mist_dist.corpus.read.sources import MOST_DOCUMENT_TOKENS, column
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

MOST_DOCUMENT_BYTES = 50_000_000
MOST_TOKEN_BYTES = 1_000


@dataclass(frozen=True)
class Tokens:
    words: pa.Array  # distinct strings
    codes: np.ndarray  # (tokens,) int32 positions in `words`
    offsets: np.ndarray  # (documents + 1,) int64
    starts: np.ndarray | None = None  # (tokens,) int32 byte at which each begins in its raw text


def tokenize_rows(rows: pa.Table, settings: DataSettings) -> Tokens:
    """Split raw text into words. Token lists are used untouched."""
    text = column(rows, "text")
    assert text is not None
    if not is_list(text.type):
        from mist_dist.corpus.text.tokenizer import (
            tokenize,  # ICU and stop words load only for text
        )

        text = as_text(text).fill_null("")
        _check_size(rows, pc.binary_length(text).to_numpy(), MOST_DOCUMENT_BYTES, "bytes")
        return Tokens(*tokenize(text, settings))

    flat, offsets = from_lists(text)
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
        name = id_text(column(rows, "id"), rows["row"].to_numpy())[sizes.argmax()]
        raise InputError(
            f"document {name} has {sizes.max():,} {unit}, and the limit is {limit:,}: "
            "split it into several rows"
        )
