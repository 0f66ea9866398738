"""From the scanned pieces to a vocabulary, validation documents and training passages."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.build.counting import commonest_first
from mist_dist.corpus.build.holdout import FEWEST_DOCUMENTS, Holdout, lots
from mist_dist.corpus.build.scan import Scan
from mist_dist.corpus.columns import text_bytes
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import distinct_per_row, from_lists, to_lists
from mist_dist.corpus.read.sources import column, row_ids
from mist_dist.corpus.summary import MOST_DISTINCT_TIMES, to_documents
from mist_dist.progress import Progress
from mist_dist.streams import Stream

SAMPLE_PASSAGES = 20_000
EXCERPT_CHARACTERS = 400


class Passages:
    """Reading `training()` to its end fills in the totals, the dropped rows and the validation."""

    def __init__(self, scan: Scan, seed: int, with_metadata: bool, progress: Progress) -> None:
        self._scan, self._seed, self._progress = scan, seed, progress
        self._types = scan.feature_types if with_metadata else None
        counter = scan.counter
        kept = counter.choose(scan.settings)
        self._held_rows, held_words = self._hold_out(kept)
        counts = counter.counts - np.bincount(held_words, minlength=len(kept))
        new = commonest_first(
            np.flatnonzero(kept[counter.known :]) + counter.known, counts, counter.words
        )
        order = np.concatenate([np.arange(counter.known), new])
        self._ids = np.full(len(kept), -1, np.int32)  # by the counter's number
        self._ids[order] = np.arange(len(order))

        self.words, self.counts = counter.words.take(order), counts[order]
        self.coverage = float(counter.counts[kept].sum() / counter.counts.sum())
        self.passage_counts = np.zeros(len(order), np.int64)
        self.piece_sizes: list[int] = []
        self.validation: list[Documents] = []
        self.dropped = [scan.left_out]
        self.first_time, self.last_time = np.inf, -np.inf
        self.distinct_times: np.ndarray | None = np.zeros(0)

    def _hold_out(self, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows to hold out, and their tokens by the counter's numbers."""
        share = self._scan.settings.holdout
        if share == 0 or self._scan.rows < FEWEST_DOCUMENTS:
            return np.zeros(0, np.int64), np.zeros(0, np.int32)
        holdout = Holdout(share)
        for rows, numbers in self._scan.pieces():
            drawn = lots(column(rows, "id"), rows["row"].to_numpy(), self._seed)
            chosen = holdout.contenders(drawn)
            codes, offsets = from_lists(rows["codes"].take(chosen))
            sources = rows["row"].to_numpy()[chosen]
            documents = Documents(numbers[codes.to_numpy()], offsets, drawn[chosen], sources)
            holdout.offer(documents.keep_tokens(kept[documents.words]), drawn[chosen])
            self._progress("holding out documents", rows["row"][-1].as_py() + 1, self._scan.rows)
        held = holdout.chosen()
        if len(held.words) == self._scan.counter.counts[kept].sum():
            held = held.take(np.arange(0))  # nothing would be left to train on
        return held.sources, held.words

    def _split(self, rows: pa.Table, ids: np.ndarray) -> tuple[Documents, np.ndarray, np.ndarray]:
        """A piece's documents, a mask of those for training, and the positions held out."""
        codes, offsets = from_lists(rows["codes"])
        documents = to_documents(rows, codes.to_numpy(), offsets, ids, self._scan.axis, self._types)
        sources = documents.sources
        held_rows = self._held_rows[
            slice(*np.searchsorted(self._held_rows, [sources[0], sources[-1] + 1]))
        ]
        held = np.searchsorted(sources, held_rows)
        training = documents.lengths > 0
        training[held] = False
        return documents, training, held

    def training(self) -> Iterator[Documents]:
        """The training passages, a piece at a time in input order."""
        passage = self._scan.settings.passage
        for rows, numbers in self._scan.pieces():
            documents, training, held = self._split(rows, self._ids[numbers])
            self.validation.append(documents.take(held).cut(passage)[0])
            filled = documents.lengths > 0
            if not filled.all():
                self._note_dropped(rows.filter(~filled))
            self._note_times(documents.times if filled.all() else documents.times[filled])
            passages, _ = documents.keep(training).cut(passage)
            distinct = distinct_per_row(passages.words, passages.offsets, len(self.words))
            np.add.at(self.passage_counts, distinct, 1)
            self.piece_sizes.append(len(passages))
            self._progress("cutting documents", int(documents.sources[-1]) + 1, self._scan.rows)
            yield passages

    def _note_dropped(self, rows: pa.Table) -> None:
        wordless = pc.equal(pc.list_value_length(column(rows, "codes")), 0)
        reasons = pc.if_else(rows["stamped"], "only boilerplate", "no words")
        reasons = pc.if_else(wordless, reasons, "only rare words")
        ids = row_ids(rows)
        self.dropped.append(pa.table({"id": ids, "reason": reasons}))

    def _note_times(self, times: np.ndarray) -> None:
        self.first_time = np.fmin.reduce(times, initial=self.first_time)
        self.last_time = np.fmax.reduce(times, initial=self.last_time)
        if self.distinct_times is not None:
            ordered = np.sort(np.concatenate([self.distinct_times, times[~np.isnan(times)]]))
            distinct = ordered[np.diff(ordered, prepend=-np.inf) > 0]
            self.distinct_times = distinct if len(distinct) <= MOST_DISTINCT_TIMES else None

    def sample(self) -> pa.Table:
        """Random training passages as a table, with the `id` and some `text` of their source."""
        total = sum(self.piece_sizes)
        random = Stream.STORED_SAMPLE.generator(self._seed)
        wanted = np.sort(random.choice(total, min(total, SAMPLE_PASSAGES), replace=False))
        tables, first = [], 0
        pieces = zip(self._scan.pieces(), self._scan.texts(), strict=True)
        for ((rows, numbers), texts), size in zip(pieces, self.piece_sizes, strict=True):
            chosen = wanted[(wanted >= first) & (wanted < first + size)] - first
            first += size
            if len(chosen):
                tables.append(self._sample_piece(rows, self._ids[numbers], texts, chosen))
            self._progress("sampling passages", first, total)
        table = pa.concat_tables(tables)
        return table.take(random.permutation(len(table)))

    def _sample_piece(
        self, rows: pa.Table, ids: np.ndarray, texts: pa.Table, chosen: np.ndarray
    ) -> pa.Table:
        documents, training, _ = self._split(rows, ids)
        passages, owners = documents.keep(training).cut(self._scan.settings.passage)
        owners = np.flatnonzero(training)[owners[chosen]]
        sample = passages.take(chosen)
        if "text" in texts.column_names:
            known = ids[from_lists(rows["codes"])[0].to_numpy()] >= 0
            starts = from_lists(texts["starts"])[0].to_numpy()[known]
            starts = replace(documents, words=starts).keep(training).words[passages.offsets[chosen]]
            starts[np.diff(passages.sources, prepend=-1)[chosen] != 0] = 0  # a text's first passage
            excerpts = _excerpts(column(texts, "text"), owners, starts)
        else:
            joined = pc.binary_join(to_lists(self.words.take(sample.words), sample.offsets), " ")
            excerpts = _excerpts(joined, np.arange(len(chosen)), np.zeros(len(chosen), np.int32))
        names = row_ids(rows).take(owners)
        return sample.to_table().append_column("id", names).append_column("text", excerpts)


def _excerpts(texts: pa.Array, places: np.ndarray, starts: np.ndarray) -> pa.Array:
    """Readable text from some byte of each text at `places`, with an ellipsis where it is cut."""
    data, offsets = text_bytes(texts)
    view, excerpts = data.data, []
    for start, first, last in np.column_stack(
        [starts, offsets[places], offsets[places + 1]]
    ).tolist():
        stop = min(last, first + start + 4 * (EXCERPT_CHARACTERS + 1))
        text = str(view[first + start : stop], "utf-8", "ignore")
        if len(text) > EXCERPT_CHARACTERS:
            space = text.rfind(" ", EXCERPT_CHARACTERS - 30, EXCERPT_CHARACTERS)
            text = text[: space if space > 0 else EXCERPT_CHARACTERS] + "…"
        excerpts.append("…" + text.lstrip() if start else text.strip())
    return pc.binary_join(pc.ascii_split_whitespace(pa.array(excerpts, pa.string())), " ")
