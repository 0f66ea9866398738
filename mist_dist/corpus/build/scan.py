"""The only pass over the input: tokenise it, count its words, and set the pieces aside."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.build.boilerplate import SAMPLED_SENTENCES, Sentences, find_boilerplate
from mist_dist.corpus.build.counting import WordCounter, default_min_df
from mist_dist.corpus.build.holdout import lots
from mist_dist.corpus.build.intake import Intake
from mist_dist.corpus.build.spool import Spool
from mist_dist.corpus.build.tasks import Tasks
from mist_dist.corpus.columns import as_text, is_list
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import distinct_per_row, from_lists, offsets_of, pack, to_lists, unpack
from mist_dist.corpus.read.ids import without_ids
from mist_dist.corpus.read.sources import column, row_ids
from mist_dist.corpus.summary import BOILERPLATE, CorpusSummary, to_documents
from mist_dist.corpus.text.rows import tokenize_rows
from mist_dist.corpus.values.features import FeatureType
from mist_dist.corpus.values.times import TimeAxis
from mist_dist.progress import Progress
from mist_dist.settings.data import DataSettings


@dataclass
class Scan:
    """What is known once every row has been read.

    The spool holds one table per piece in each of four queues. "rows" is the input with `codes`
    (token lists, numbered within the piece) in place of its text; "numbers" turns those codes into
    the counter's; "texts" has any raw `text`, and the byte at which each token `starts`;
    "sentences" has the `key` and `length` of each sentence of raw text.
    """

    settings: DataSettings
    axis: TimeAxis
    feature_types: dict[str, FeatureType]
    counter: WordCounter
    spool: Spool
    rows: int
    has_ids: bool
    left_out: pa.Table  # the `id` of each row that has no time, and the `reason`
    boilerplate: pa.Table = field(default_factory=BOILERPLATE.empty_table)

    def pieces(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """The rows without their boilerplate, of which `stamped` tells, and the codes' numbers."""
        for rows, numbers, sentences in self._whole_pieces():
            codes = self._unstamped(rows["codes"], sentences)
            stamped = pc.less(pc.list_value_length(codes), pc.list_value_length(rows["codes"]))
            rows = rows.drop_columns("codes").append_column("codes", codes)
            yield rows.append_column("stamped", stamped), numbers

    def texts(self) -> Iterator[pa.Table]:
        for texts, sentences in zip(*map(self.spool.read, ["texts", "sentences"]), strict=True):
            if "starts" in texts.column_names:
                texts = texts.set_column(1, "starts", self._unstamped(texts["starts"], sentences))
            yield texts

    def ids(self) -> pa.Array:
        """Of all the rows that were read."""
        kept = [row_ids(rows) for rows, *_ in self._whole_pieces()]
        return pa.concat_arrays([*self.left_out["id"].chunks, *kept])

    def sampled_sentences(self) -> Sentences:
        share = SAMPLED_SENTENCES / max(1, sum(map(len, self.spool.read("sentences"))))
        parts, keys = [Documents.wordless(np.zeros(0))], [np.zeros(0, np.uint64)]
        for rows, numbers, sentences in self._whole_pieces():
            if len(sentences):
                each = self._as_documents(rows, numbers, sentences)
                chosen = lots(None, each.sources, 0) < share
                parts.append(each.keep(chosen))
                keys.append(sentences["key"].to_numpy()[chosen])
        return Sentences(Documents.concat(parts), np.concatenate(keys))

    def set_aside(self, boilerplate: pa.Table) -> None:
        """From now on leave those sentences out, and count the rows that have each."""
        self.boilerplate, counts = boilerplate, np.zeros(len(boilerplate), np.int64)
        for rows, numbers, sentences in self._whole_pieces() if len(boilerplate) else []:
            places = pc.index_in(sentences["key"], boilerplate["key"]).fill_null(-1).to_numpy()
            if (places >= 0).any():
                sources = self._as_documents(rows, numbers, sentences).sources
                np.add.at(counts, unpack(np.unique(pack(sources, places)[places >= 0]))[1], 1)
                touched = np.searchsorted(rows["row"].to_numpy(), np.unique(sources[places >= 0]))
                for sign, codes in (
                    (-1, rows["codes"]),
                    (1, self._unstamped(rows["codes"], sentences)),
                ):
                    values, offsets = from_lists(codes.take(touched))
                    found = _counts(values.to_numpy(), offsets, len(numbers), self.settings)
                    self.counter.amend(numbers, *(sign * each for each in found))
        self.boilerplate = boilerplate.set_column(1, "rows", pa.array(counts))

    def _whole_pieces(self) -> Iterator[tuple[pa.Table, np.ndarray, pa.Table]]:
        queues = map(self.spool.read, ["rows", "numbers", "sentences"])
        for rows, numbers, sentences in zip(*queues, strict=True):
            yield rows if self.has_ids else without_ids(rows), numbers[0].to_numpy(), sentences

    def _as_documents(self, rows: pa.Table, numbers: np.ndarray, sentences: pa.Table) -> Documents:
        codes, offsets = from_lists(rows["codes"])
        whole = to_documents(rows, codes.to_numpy(), offsets, numbers, self.axis, None)
        bounds = offsets_of(sentences["length"].to_numpy())
        owners = np.searchsorted(offsets, bounds[:-1], "right") - 1
        return Documents(whole.words, bounds, whole.times[owners], whole.sources[owners])

    def _unstamped(self, lists: pa.ChunkedArray, sentences: pa.Table) -> pa.Array:
        """Lists with a value for each token, without those of boilerplate."""
        stamped = pc.is_in(sentences["key"], self.boilerplate["key"]).to_numpy()
        if not stamped.any():
            return lists
        kept = np.repeat(~stamped, sentences["length"].to_numpy())
        values, offsets = from_lists(lists)
        return to_lists(values.filter(kept), offsets_of(kept)[offsets])


def scan(
    source: Any,
    settings: DataSettings,
    needs_time: bool,
    base: CorpusSummary | None,
    spool: Spool,
    tasks: Tasks,
    progress: Progress,
) -> Scan:
    intake = Intake(settings, needs_time, base)
    pieces = intake.pieces(source)
    first = next(pieces)
    settings = _with_language(settings, first)
    pieces = chain([first], pieces)
    del first

    counter = WordCounter(None if base is None else base.vocabulary.words)
    done = 0
    for tables, *counts in tasks.map(partial(_count, settings=settings), pieces):
        for queue, table in tables.items():
            spool.add(queue, table)
        for numbers in counter.add(*counts):
            spool.add("numbers", pa.table({"number": numbers}))
        done += len(tables["rows"])
        progress("reading documents", done)
    for numbers in counter.merge():
        spool.add("numbers", pa.table({"number": numbers}))

    axis, types = intake.axis(), intake.feature_types()
    has_ids = settings.id is not None or intake.ids.usable()
    scanned = Scan(
        settings, axis, types, counter, spool, intake.rows, has_ids, intake.left_out(has_ids)
    )
    if settings.boilerplate == "drop":
        found = find_boilerplate(scanned.sampled_sentences(), counter.words)
        if base is not None:
            known = base.boilerplate
            found = pa.concat_tables([found, known.filter(~np.isin(known["key"], found["key"]))])
        scanned.set_aside(found)
    min_df = settings.min_df or default_min_df(done, int(counter.counts.sum()))
    scanned.settings = replace(settings, min_df=min_df, day_first=axis.day_first)
    return scanned


def _with_language(settings: DataSettings, rows: pa.Table) -> DataSettings:
    """Settle the main language on the first piece, so that every task uses the same."""
    if is_list(rows["text"].type) or settings.language != "auto":
        return settings
    from mist_dist.corpus.text.tokenizer import main_language

    return replace(settings, language=f"{main_language(as_text(column(rows, 'text')))},auto")


def _count(rows: pa.Table, settings: DataSettings) -> tuple[Any, ...]:
    """A piece's tables for the spool, then its words, their counts and document counts."""
    tokens = tokenize_rows(rows, settings)
    texts, lengths = rows.select(["row"]), np.zeros(0, np.int64)
    if tokens.starts is not None and tokens.sentences is not None:
        texts = pa.table({"text": tokens.text, "starts": to_lists(tokens.starts, tokens.offsets)})
        lengths = np.diff(tokens.sentences)
    rows = rows.drop_columns("text").append_column("codes", to_lists(tokens.codes, tokens.offsets))
    sentences = pa.table({"key": tokens.sentence_keys(), "length": lengths})
    counts = _counts(tokens.codes, tokens.offsets, len(tokens.words), settings)
    return {"rows": rows, "texts": texts, "sentences": sentences}, tokens.words, *counts


def _counts(
    codes: np.ndarray, offsets: np.ndarray, size: int, settings: DataSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Of each code's tokens and documents."""
    counts = np.bincount(codes, minlength=size)
    if settings.min_df == 1:
        return counts, counts  # all that matters is whether the second is zero
    return counts, np.bincount(distinct_per_row(codes, offsets, size), minlength=size)
