"""One piece of a corpus, tokenised, and what a task can work out from that piece alone."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist import storage
from mist_dist.corpus.build.boilerplate import Sentences
from mist_dist.corpus.build.holdout import Holdout, lots
from mist_dist.corpus.build.shelf import Shelved, write_stream
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import distinct_per_row, from_lists, offsets_of, pack, to_lists, unpack
from mist_dist.corpus.read.ids import without_ids
from mist_dist.corpus.read.sources import column, row_ids, shifted
from mist_dist.corpus.summary import FORMAT, to_documents
from mist_dist.corpus.text.rows import tokenize_rows
from mist_dist.corpus.values.times import TimeAxis
from mist_dist.settings.data import DataSettings

# A piece's tables. ROWS is the input, numbered from zero, with `codes` that index WORDS for text.
# WORDS has each `word`, its `count` and its `documents`. TEXTS has any raw `text`, and the byte at
# which each token `starts`. SENTENCES has the `key` and `length` of each sentence of raw text.
ROWS, WORDS, TEXTS, SENTENCES = range(4)
type Tables = list[pa.Table] | Shelved


@dataclass(frozen=True)
class Tokenised:
    tables: Tables
    rows: int
    tokens: int
    sentences: int
    found: bool  # the work had been done
    first_row: int = 0


def tokenise(
    rows: pa.Table, first_row: int, settings: DataSettings, folder: str | None
) -> tuple[Tokenised, pa.Table]:
    """A piece and its WORDS. A file is named by all that it is made from, so none is stale."""
    tables: Tables
    if folder is None:
        found, tables = False, _tables(rows, first_row, settings)
    else:
        key = hashlib.sha256(f"{FORMAT} {settings}".encode())
        key.update(write_stream(pa.BufferOutputStream(), shifted(rows, -first_row)).getvalue())
        url = storage.join(folder, f"piece-{key.hexdigest()[:32]}.arrow")
        if found := storage.exists(url):
            tables = Shelved.reopen(url)
        else:
            tables = Shelved.write(url, _tables(rows, first_row, settings))
    words = tables[WORDS]
    tokens = int(words["count"].to_numpy().sum())
    return Tokenised(tables, len(rows), tokens, len(tables[SENTENCES]), found), words


def _tables(rows: pa.Table, first_row: int, settings: DataSettings) -> list[pa.Table]:
    tokens = tokenize_rows(rows, settings)
    rows = shifted(rows, -first_row)
    texts, lengths = rows.select(["row"]), np.zeros(0, np.int64)
    if tokens.starts is not None and tokens.sentences is not None:
        texts = pa.table({"text": tokens.text, "starts": to_lists(tokens.starts, tokens.offsets)})
        lengths = np.diff(tokens.sentences)
    rows = rows.drop_columns("text").append_column("codes", to_lists(tokens.codes, tokens.offsets))
    counts = _counts(tokens.codes, tokens.offsets, len(tokens.words), settings)
    words = pa.table([tokens.words, *counts], ["word", "count", "documents"])
    return [rows, words, texts, pa.table({"key": tokens.sentence_keys(), "length": lengths})]


def _counts(
    codes: np.ndarray, offsets: np.ndarray, size: int, settings: DataSettings
) -> np.ndarray:
    """(2, size): each code's tokens and documents."""
    counts = np.bincount(codes, minlength=size)
    if settings.min_df == 1:
        return np.stack([counts, counts])  # all that matters is whether the second is zero
    return np.stack([counts, np.bincount(distinct_per_row(codes, offsets, size), minlength=size)])


@dataclass(frozen=True)
class ScannedPiece:
    """A piece, with what has been learnt from the whole corpus."""

    tables: Tables
    first_row: int
    numbers: np.ndarray  # of its words, in the corpus's counter
    has_ids: bool
    axis: TimeAxis
    boilerplate: pa.ChunkedArray  # the keys of the sentences to leave out

    @cached_property
    def rows(self) -> pa.Table:
        """Without their boilerplate, of which `stamped` tells."""
        rows = self._whole_rows
        codes = self._unstamped(rows["codes"])
        stamped = pc.less(pc.list_value_length(codes), pc.list_value_length(rows["codes"]))
        rows = rows.drop_columns("codes").append_column("codes", codes)
        return rows.append_column("stamped", stamped)

    def texts(self) -> pa.Table:
        texts = self.tables[TEXTS]
        if "starts" not in texts.column_names:
            return texts
        return texts.set_column(1, "starts", self._unstamped(texts["starts"]))

    def ids(self) -> pa.Array:
        return row_ids(self._whole_rows)

    def sampled_sentences(self, share: float) -> Sentences:
        """Those of that share of the rows."""
        rows, sentences = self._whole_rows, self._sentences
        chosen = (lots(None, rows["row"].to_numpy(), 0) < share) & (len(sentences) > 0)
        kept, rows = chosen[self._sentence_rows], rows.filter(chosen)
        codes, offsets = from_lists(rows["codes"])
        whole = to_documents(rows, codes.to_numpy(), offsets, self.numbers, self.axis, None)
        owners = offsets_of(chosen)[self._sentence_rows[kept]]
        bounds = offsets_of(sentences["length"].to_numpy()[kept])
        documents = Documents(whole.words, bounds, whole.times[owners], whole.sources[owners])
        return Sentences(documents, sentences["key"].to_numpy()[kept])

    def stamped_counts(self, settings: DataSettings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows that have each sentence of boilerplate; the words whose counts fall; by what."""
        places = pc.index_in(self._sentences["key"], self.boilerplate).fill_null(-1).to_numpy()
        owners, places = unpack(np.unique(pack(self._sentence_rows, places)[places >= 0]))
        before, after = (
            _counts(codes.to_numpy(), offsets, len(self.numbers), settings)
            for rows in (self._whole_rows, self.rows)
            for codes, offsets in [from_lists(rows["codes"].take(np.unique(owners)))]
        )
        fallen = before[0] > after[0]
        rows = np.bincount(places, minlength=len(self.boilerplate))
        return rows, self.numbers[fallen], (after - before)[:, fallen]

    def contenders(self, holdout: Holdout, seed: int) -> tuple[Documents, np.ndarray]:
        """The documents that may be held out, in the counter's numbers, and their lots."""
        sources = self.rows["row"].to_numpy()
        drawn = lots(column(self.rows, "id"), sources, seed)
        chosen = holdout.contenders(drawn)
        codes, offsets = from_lists(self.rows["codes"].take(chosen))
        words = self.numbers[codes.to_numpy()]
        return Documents(words, offsets, drawn[chosen], sources[chosen]), drawn[chosen]

    @cached_property
    def _whole_rows(self) -> pa.Table:
        rows = shifted(self.tables[ROWS], self.first_row)
        return rows if self.has_ids else without_ids(rows)

    @cached_property
    def _sentences(self) -> pa.Table:
        return self.tables[SENTENCES]

    @cached_property
    def _sentence_rows(self) -> np.ndarray:
        starts = offsets_of(self._sentences["length"].to_numpy())[:-1]
        return np.searchsorted(from_lists(self._whole_rows["codes"])[1], starts, "right") - 1

    def _unstamped(self, lists: pa.ChunkedArray) -> pa.Array:
        """Lists with a value for each token, without those of boilerplate."""
        if len(self.boilerplate) == 0:
            return lists
        stamped = pc.is_in(self._sentences["key"], self.boilerplate).to_numpy()
        if not stamped.any():
            return lists
        kept = np.repeat(~stamped, self._sentences["length"].to_numpy())
        values, offsets = from_lists(lists)
        return to_lists(values.filter(kept), offsets_of(kept)[offsets])
