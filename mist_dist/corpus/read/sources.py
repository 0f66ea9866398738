"""Any corpus as a stream of tables with the same column names.

Each table has `row` (the number of the input row) and `text` (strings or token lists), and where
the corpus has them `id`, `time`, `vector` and one column of strings per feature, named FEATURE +
its name. Rows of CSV files and workbooks also have `cells.DEPTH`.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from mist_dist.corpus.columns import as_text, id_text, is_list, is_missing, to_arrow
from mist_dist.corpus.ragged import offsets_of, spans, to_lists
from mist_dist.corpus.read.frames import PIECE_BYTES, WantedColumn, even_pieces, pick_columns
from mist_dist.corpus.read.parts import Parts
from mist_dist.corpus.read.vectors import checked_vectors, vector_column
from mist_dist.errors import InputError, quoted
from mist_dist.settings.data import DataSettings
from mist_dist.streams import repeatable

FEATURE = "feature:"
PIECE_TOKENS = 1 << 20
MOST_DOCUMENT_TOKENS = 20_000_000


@dataclass(frozen=True)
class InMemory:
    """A corpus held in Python objects, all in the same order.

    Attributes:
        documents: strings, token lists, or sparse counts, documents × words.
        times: numbers or dates in any spelling.
        metadata: a DataFrame. Its features are `data.features`, or else all its other columns.
        links: a DataFrame or file with columns source and target, or pairs of ids.
        ids: by default the metadata's id column, or else the row numbers.
        vocabulary: the words of a count matrix's columns; by default their numbers.
        vectors: an array of documents × numbers.
    """

    documents: Any
    times: Any = None
    metadata: Any = None
    links: Any = None
    ids: Any = None
    vocabulary: Any = None
    vectors: Any = None

    def column_words(self) -> pa.Array | None:
        """The `vocabulary` of a count matrix, if it has one."""
        words = self.vocabulary
        if words is None or not sparse.issparse(self.documents):
            return None
        if isinstance(words, dict):  # as in CountVectorizer.vocabulary_
            words = sorted(words, key=words.__getitem__)
        return as_text(to_arrow(words))


def with_default_features(source: Any, settings: DataSettings) -> DataSettings:
    """Metadata passed in Python is all meant as features, unless some are named."""
    if not isinstance(source, InMemory) or source.metadata is None or settings.features:
        return settings
    roles = {"id", (settings.id or "id").casefold(), settings.text.casefold()}
    roles.add((settings.vectors or "id").casefold())
    if source.times is not None:
        roles.add(settings.time.casefold())
    names = [str(name) for name in _frame(source.metadata).columns]
    return replace(settings, features=[name for name in names if name.casefold() not in roles])


def for_source(settings: DataSettings, source: Any) -> DataSettings:
    """A count matrix has no order of words, and so no phrases but those among its columns."""
    if isinstance(source, InMemory) and sparse.issparse(source.documents):
        return replace(settings, phrases=1)
    return settings


def listed(source: Any, settings: DataSettings) -> Any:
    """The `Parts` of a path, URL, folder or glob, and any other source as it is."""
    if isinstance(source, str | os.PathLike):
        return Parts.find(os.fspath(source), settings)
    return source


def parts_of(source: Any) -> list[Any]:
    """A listed source as several, in order."""
    return source.apart() if isinstance(source, Parts) else [source]


def read_rows(
    source: Any,
    settings: DataSettings,
    needs_time: bool,
    needs_text: bool = True,
    skim: bool = False,
) -> Iterator[pa.Table]:
    """The rows of files, a DataFrame or an `InMemory`, a few megabytes at a time.

    With `skim`, the same rows come, but their texts may be empty.
    """
    defaults = DataSettings()
    columns = [
        WantedColumn("text", settings.text, "data.text", skimmed=skim),
        WantedColumn(
            "time", settings.time, "data.time", needs_time or settings.time != defaults.time
        ),
        WantedColumn("id", settings.id or "id", "data.id", settings.id not in (None, "id")),
        *(WantedColumn(FEATURE + name, name, "data.features") for name in settings.features),
    ]
    if settings.vectors:
        columns.append(WantedColumn("vector", settings.vectors, "data.vectors", required=False))
    if isinstance(source := listed(source, settings), InMemory):
        tables = _read_memory(source, columns[2:], needs_time)
    else:
        read, wanted = (_read_tables, columns) if needs_text else (_read_without_text, columns[1:])
        tables = chain.from_iterable(even_pieces(read(part, wanted)) for part in parts_of(source))
    first, size = source.first_row if isinstance(source, Parts) else 0, 0
    for table in tables:
        if (given := column(table, "vector")) is not None:
            vectors, size = checked_vectors(given, first, size)
            table = table.drop_columns("vector").append_column("vector", vectors)
        if len(table):
            yield table.append_column("row", pa.array(np.arange(first, first + len(table))))
            first += len(table)


def column(rows: pa.Table, name: str) -> pa.Array | None:
    return to_arrow(rows[name]) if name in rows.column_names else None


def shifted(rows: pa.Table, by: int) -> pa.Table:
    """With that much added to their numbers."""
    return rows.set_column(rows.schema.get_field_index("row"), "row", pc.add(rows["row"], by))


def row_ids(rows: pa.Table) -> pa.Array:
    return id_text(column(rows, "id"), rows["row"].to_numpy())


def _read_tables(source: Any, columns: list[WantedColumn]) -> Iterator[pa.Table]:
    if isinstance(source, pd.DataFrame | pa.Table):
        return iter([pick_columns(source, columns)])
    if isinstance(source, Parts):
        return source.tables(columns)
    raise InputError(f"a corpus must be a path or a DataFrame, not {type(source).__name__}")


def _read_without_text(source: Any, columns: list[WantedColumn]) -> Iterator[pa.Table]:
    """Every row gets an empty text. The id must be there if no other column has to."""
    if not any(each.required for each in columns):
        columns = [replace(each, required=each.key == "id") for each in columns]
    tables = _read_tables(source, columns)
    return (table.append_column("text", pa.repeat("", len(table))) for table in tables)


def _frame(metadata: Any) -> pd.DataFrame:
    return metadata.to_pandas() if isinstance(metadata, pa.Table) else pd.DataFrame(metadata)


def _read_memory(
    source: InMemory, columns: list[WantedColumn], needs_time: bool
) -> Iterator[pa.Table]:
    documents = source.documents
    if sparse.issparse(documents):
        count, pieces = documents.shape[0], _matrix_pieces(documents, source.column_words())
    elif isinstance(documents, np.ndarray) and documents.dtype.kind in "biuf":
        raise InputError("pass word counts as a scipy sparse matrix, not a dense array")
    elif isinstance(documents, str | bytes | pd.DataFrame) or not hasattr(documents, "__iter__"):
        raise InputError(
            "documents must be a list of strings, a list of token lists or a sparse count "
            f"matrix, not {type(documents).__name__}"
        )
    else:
        if isinstance(documents, pa.Array | pa.ChunkedArray):
            documents = documents.to_pylist()
        documents = documents if isinstance(documents, list) else list(documents)
        count, pieces = len(documents), _list_pieces(documents)

    others = {}
    if source.metadata is not None:
        wanted = [replace(columns[0], required=False), *columns[1:]]
        table = pick_columns(_frame(source.metadata), wanted)
        others = {name: table[name] for name in table.column_names}
    elif names := ", ".join(each.name for each in columns[1:] if each.required):
        raise InputError(f"metadata is needed, with the features {names}")
    if source.times is None and needs_time:
        raise InputError("times are needed: give one number or date for each document")
    for name, values in ("time", source.times), ("id", source.ids):
        if values is not None:
            if isinstance(values, str) or not hasattr(values, "__len__"):
                raise InputError(
                    f"{name}s must be a list with one per document, not {quoted(values)}"
                )
            others[name] = to_arrow(values)
    if source.vectors is not None:
        others["vector"] = vector_column(source.vectors)
    for name, values in others.items():
        if len(values) != count:
            what = "rows of metadata" if name.startswith(FEATURE) else f"{name}s"
            raise InputError(f"there are {count:,} documents but {len(values):,} {what}")

    first = 0
    for text in pieces:
        yield pa.table({"text": text} | {k: v.slice(first, len(text)) for k, v in others.items()})
        first += len(text)


def _list_pieces(documents: list[Any]) -> Iterator[pa.Array]:
    probes = [d for d in documents[:: len(documents) // 256 + 1] if hasattr(d, "__len__")]
    size = PIECE_BYTES if probes and isinstance(probes[0], str) else PIECE_TOKENS
    step = max(1, size * (len(probes) + 1) // (sum(map(len, probes)) + len(probes) + 1))
    for start in range(0, len(documents), step):
        piece = documents[start : start + step]
        kinds = set(map(type, piece))
        if kinds <= {list, tuple}:
            try:
                yield pa.array(piece, pa.list_(pa.string()))
                continue
            except pa.ArrowException, UnicodeError:
                pass  # tokens that are not strings
        yield _mixed_piece(piece, start)


def _mixed_piece(documents: list[Any], first: int) -> pa.Array:
    present = [document for document in documents if not is_missing(document)]
    if all(isinstance(document, str | bytes) for document in present):
        return as_text(to_arrow(documents))
    for row, document in enumerate(documents, first):
        if not (is_missing(document) or isinstance(document, list | tuple | np.ndarray)):
            raise InputError(
                f"documents must be all strings or all token lists, but number {row} is "
                f"{document!r:.60}"
            )
    lists = [() if is_missing(document) else document for document in documents]
    tokens = to_arrow([token for document in lists for token in document])
    if is_list(tokens.type) or pa.types.is_floating(tokens.type):
        raise InputError("tokens must be strings; pass word counts as a scipy sparse matrix")
    return to_lists(as_text(tokens), offsets_of(np.array([len(document) for document in lists])))


def _matrix_pieces(counts: Any, words: pa.Array | None) -> Iterator[pa.Array]:
    matrix = sparse.csr_array(counts)
    words = as_text(to_arrow(np.arange(matrix.shape[1]))) if words is None else words
    if len(words) != matrix.shape[1]:
        raise InputError(
            f"the matrix has {matrix.shape[1]:,} columns but {len(words):,} words: "
            "give the words of its columns as vocabulary="
        )
    if not (
        np.isfinite(matrix.data) & (matrix.data >= 0) & (matrix.data == np.rint(matrix.data))
    ).all():
        raise InputError("a sparse matrix must hold whole counts, not weights such as tf-idf")
    if matrix.astype(np.float64).sum(axis=1).max(initial=0) > MOST_DOCUMENT_TOKENS:
        raise InputError(f"a row of the matrix counts over {MOST_DOCUMENT_TOKENS:,} tokens")
    repeats = matrix.data.astype(np.int64)
    offsets = offsets_of(repeats)[matrix.indptr]
    for start, stop in spans(offsets, PIECE_TOKENS):
        entries = slice(matrix.indptr[start], matrix.indptr[stop])
        tokens = np.repeat(matrix.indices[entries], repeats[entries])
        bounds = offsets[start : stop + 1] - offsets[start]
        # A bag has no order. In column order, its passages would each get a range of the alphabet.
        rows = np.repeat(np.arange(stop - start), np.diff(bounds))
        shuffled = np.argsort(rows + repeatable().random(len(rows)) / 2)
        yield to_lists(words.take(tokens[shuffled]), bounds)
