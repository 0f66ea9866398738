"""From the scanned pieces to a vocabulary, validation documents and training passages."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.build.counting import commonest_first
from mist_dist.corpus.build.holdout import FEWEST_DOCUMENTS, Holdout, lots
from mist_dist.corpus.build.scan import Scan
from mist_dist.corpus.build.tasks import Tasks
from mist_dist.corpus.columns import to_arrow
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.excerpts import Quotable, with_encoded
from mist_dist.corpus.ragged import distinct_per_row, from_lists, offsets_of
from mist_dist.corpus.read.sources import column, row_ids
from mist_dist.corpus.summary import MOST_DISTINCT_TIMES, to_documents
from mist_dist.corpus.text.encoder import ENCODED_CHARACTERS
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
        self._encoded: list[tuple[np.ndarray, pa.Array]] = []  # each piece's places and vectors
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
        for number, (rows, numbers) in enumerate(self._scan.pieces()):
            documents, training, held = self._split(rows, self._ids[numbers])
            self.validation.append(replace(documents, vectors=None).take(held).cut(passage)[0])
            filled = documents.lengths > 0
            if not filled.all():
                self._note_dropped(rows.filter(~filled))
            self._note_times(documents.times if filled.all() else documents.times[filled])
            passages, _ = documents.keep(training).cut(passage)
            if self._encoded:
                passages = passages.with_vectors(*self._encoded[number])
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
        random, tables = Stream.STORED_SAMPLE.generator(self._seed), []
        drawn = _draw(self.piece_sizes, SAMPLE_PASSAGES, random)
        for (rows, piece), chosen in zip(self._quotable("sampling passages"), drawn, strict=True):
            passages, owners = piece.cut
            table = replace(passages, vectors=None).take(chosen).to_table()
            table = table.append_column("id", row_ids(rows).take(owners[chosen]))
            tables.append(table.append_column("text", piece.excerpts(chosen, EXCERPT_CHARACTERS)))
        table = pa.concat_tables(tables)
        return table.take(random.permutation(len(table)))

    def sample_vectors(self, tasks: Tasks) -> Documents:
        """Random training passages with their vectors. Those made here go into `training()` too."""
        settings, random = self._scan.settings, Stream.VECTOR_SAMPLE.generator(self._seed)

        def eligible(passages: Documents) -> np.ndarray:
            return np.arange(len(passages)) if settings.encoder else passages.known_vectors()[0]

        sizes = [len(eligible(piece.cut[0])) for _, piece in self._quotable("counting passages")]
        drawn, parts, places, texts = _draw(sizes, settings.vector_sample, random), [], [], []
        for (_, piece), chosen in zip(self._quotable("sampling passages"), drawn, strict=True):
            places.append(eligible(piece.cut[0])[chosen])
            parts.append(piece.cut[0].take(places[-1]))
            texts.append(piece.excerpts(places[-1], ENCODED_CHARACTERS * bool(settings.encoder)))
        sample = Documents.concat(parts)
        if settings.encoder:
            report = partial(self._progress, "encoding passages")
            sample = with_encoded(
                sample, pa.concat_arrays(texts), settings.encoder, tasks.map, report
            )
            bounds = pairwise(offsets_of(np.array(list(map(len, places)))))
            assert sample.vectors is not None
            self._encoded = [
                (at, sample.vectors[a:b]) for at, (a, b) in zip(places, bounds, strict=True)
            ]
        return sample

    def _quotable(self, phase: str) -> Iterator[tuple[pa.Table, Quotable]]:
        """The rows for training of each piece, and their documents."""
        for (rows, numbers), texts in zip(self._scan.pieces(), self._scan.texts(), strict=True):
            ids = self._ids[numbers]
            documents, training, _ = self._split(rows, ids)
            piece = Quotable(documents.keep(training), self._scan.settings.passage, self.words)
            if "text" in texts.column_names:
                known = ids[from_lists(rows["codes"])[0].to_numpy()] >= 0
                starts = from_lists(texts["starts"])[0].to_numpy()[known]
                starts = starts[np.repeat(training, documents.lengths)]
                piece = replace(
                    piece, texts=to_arrow(texts["text"].filter(training)), starts=starts
                )
            self._progress(phase, int(documents.sources[-1]) + 1, self._scan.rows)
            yield rows.select({"id", "row"} & {*rows.column_names}).filter(training), piece


def _draw(sizes: list[int], most: int, random: np.random.Generator) -> list[np.ndarray]:
    """Ascending places in pieces of those sizes, drawn evenly from all of them."""
    bounds = offsets_of(np.array(sizes))
    wanted = np.sort(random.choice(bounds[-1], min(bounds[-1], most), replace=False))
    parts = np.split(wanted, np.searchsorted(wanted, bounds[1:-1]))
    return [part - first for part, first in zip(parts, bounds[:-1], strict=True)]
