"""From the scanned pieces to a vocabulary, validation documents and training passages."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from mist_dist.corpus.build.counting import commonest_first
from mist_dist.corpus.build.cutting import Cutter, PieceTotals
from mist_dist.corpus.build.holdout import FEWEST_DOCUMENTS, Holdout
from mist_dist.corpus.build.pieces import ScannedPiece
from mist_dist.corpus.build.scan import Scan
from mist_dist.corpus.build.tasks import Tasks
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.excerpts import with_encoded
from mist_dist.corpus.ragged import offsets_of
from mist_dist.corpus.summary import MOST_DISTINCT_TIMES
from mist_dist.corpus.text.encoder import ENCODED_CHARACTERS
from mist_dist.progress import Progress
from mist_dist.streams import Stream

SAMPLE_PASSAGES = 20_000
EXCERPT_CHARACTERS = 400


class Passages:
    """Once every piece's totals are added, it has the dropped rows and the validation too."""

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
        self._encoded: dict[int, tuple[np.ndarray, pa.Array]] = {}  # by piece
        self.dropped = [scan.left_out]
        self.first_time, self.last_time = np.inf, -np.inf
        self.distinct_times: np.ndarray | None = np.zeros(0)

    def _hold_out(self, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows to hold out, and their tokens by the counter's numbers."""
        share = self._scan.settings.holdout
        if share == 0 or self._scan.rows < FEWEST_DOCUMENTS:
            return np.zeros(0, np.int64), np.zeros(0, np.int32)
        holdout = Holdout(share)
        calls = ((piece, holdout.so_far(), self._seed) for piece in self._scan.pieces())
        found = self._scan.tasks.starmap(ScannedPiece.contenders, calls)
        for documents, lots in self.reported("holding out documents", found):
            holdout.offer(documents.keep_tokens(kept[documents.words]), lots)
        held = holdout.chosen()
        if len(held.words) == self._scan.counter.counts[kept].sum():
            held = held.take(np.arange(0))  # nothing would be left to train on
        return held.sources, held.words

    def cutters(self) -> Iterator[Cutter]:
        settings = self._scan.settings
        for number, piece in enumerate(self._scan.pieces()):
            ids, encoded = self._ids[piece.numbers], self._encoded.get(number)
            yield Cutter(piece, ids, self._held_rows, self._types, settings, encoded)

    def reported(self, phase: str, results: Iterable[Any]) -> Iterator[Any]:
        """Passes on a result for each piece, and shows how many documents are done."""
        done = np.cumsum([piece.rows for piece in self._scan.tokenised]).tolist()
        for result, rows in zip(results, done, strict=True):
            self._progress(phase, rows, done[-1])
            yield result

    def add(self, totals: PieceTotals) -> None:
        """Those of the next piece."""
        self.piece_sizes.append(totals.passages)
        self.passage_counts[totals.words] += totals.passage_counts
        self.validation.append(totals.validation)
        self.dropped += [totals.dropped] if len(totals.dropped) else []
        self.first_time = totals.times.min(initial=self.first_time)
        self.last_time = totals.times.max(initial=self.last_time)
        if self.distinct_times is not None:
            distinct = np.union1d(self.distinct_times, totals.times)
            self.distinct_times = distinct if len(distinct) <= MOST_DISTINCT_TIMES else None

    def sample(self, tasks: Tasks) -> pa.Table:
        """Random training passages as a table, with the `id` and some `text` of their source."""
        random = Stream.STORED_SAMPLE.generator(self._seed)
        drawn = _draw(self.piece_sizes, SAMPLE_PASSAGES, random)
        passages, ids, texts = self._quoted(drawn, EXCERPT_CHARACTERS, tasks)
        table = replace(passages, vectors=None).to_table()
        table = table.append_column("id", ids).append_column("text", texts)
        return table.take(random.permutation(len(table)))

    def sample_vectors(self, tasks: Tasks) -> Documents:
        """Random training passages with their vectors. Those made here go into the shards too."""
        settings, random = self._scan.settings, Stream.VECTOR_SAMPLE.generator(self._seed)
        found = self._scan.tasks.map(Cutter.vector_places, self.cutters())
        eligible = list(self.reported("counting passages", found))
        drawn = _draw(list(map(len, eligible)), settings.vector_sample, random)
        places = [own[chosen] for own, chosen in zip(eligible, drawn, strict=True)]
        characters = ENCODED_CHARACTERS * bool(settings.encoder)
        sample, _, texts = self._quoted(places, characters, self._scan.tasks)
        if settings.encoder:
            report = partial(self._progress, "encoding passages")
            sample = with_encoded(sample, texts, settings.encoder, tasks.map, report)
            assert sample.vectors is not None
            for number, (a, b) in enumerate(pairwise(offsets_of(np.array([*map(len, places)])))):
                self._encoded[number] = places[number], sample.vectors.take(np.arange(a, b))
        return sample

    def _quoted(
        self, places: list[np.ndarray], characters: int, tasks: Tasks
    ) -> tuple[Documents, pa.Array, pa.Array]:
        """`Cutter.quoted` for all the pieces together."""
        calls = zip(self.cutters(), places, strict=True)
        found = tasks.starmap(partial(Cutter.quoted, characters=characters), calls)
        parts, ids, texts = zip(*self.reported("sampling passages", found), strict=True)
        return Documents.concat(parts), pa.concat_arrays(ids), pa.concat_arrays(texts)


def _draw(sizes: list[int], most: int, random: np.random.Generator) -> list[np.ndarray]:
    """Ascending places in pieces of those sizes, drawn evenly from all of them."""
    bounds = offsets_of(np.array(sizes))
    total = sum(sizes)
    wanted = np.sort(random.choice(total, min(total, most), replace=False))
    parts = np.split(wanted, np.searchsorted(wanted, bounds[1:-1]))
    return [part - first for part, first in zip(parts, bounds[:-1], strict=True)]
