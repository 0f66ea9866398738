"""Cutting one piece's documents into passages, once the vocabulary and the holdout are known."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.build.pieces import WORDS, ScannedPiece
from mist_dist.corpus.columns import to_arrow
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.excerpts import Quotable
from mist_dist.corpus.ragged import distinct_per_row, from_lists
from mist_dist.corpus.read.sources import column, row_ids
from mist_dist.corpus.summary import MOST_DISTINCT_TIMES, to_documents
from mist_dist.corpus.values.features import FeatureType
from mist_dist.settings.data import DataSettings


@dataclass(frozen=True)
class PieceTotals:
    passages: int
    words: np.ndarray  # distinct ids
    passage_counts: np.ndarray  # of those words
    validation: Documents
    dropped: pa.Table
    times: np.ndarray  # distinct and ascending; if they are many, only the first few and the last


@dataclass(frozen=True)
class Cutter:
    """Words keep the piece's own codes until they leave, so that no task needs the vocabulary."""

    piece: ScannedPiece
    ids: np.ndarray  # of the piece's words, or -1
    held_rows: np.ndarray
    types: dict[str, FeatureType] | None
    settings: DataSettings
    encoded: tuple[np.ndarray, pa.Array] | None  # the places of some passages, and their vectors

    def training(self) -> tuple[Documents, PieceTotals]:
        """The training passages in input order."""
        (documents, _, held), (passages, _) = self._split, self._cut
        distinct = distinct_per_row(passages.words, passages.offsets, len(self.ids))
        counts, known = np.bincount(distinct, minlength=len(self.ids)), self.ids >= 0
        validation, _ = replace(documents, vectors=None).take(held).cut(self.settings.passage)
        times = np.unique(documents.times[(documents.lengths > 0) & ~np.isnan(documents.times)])
        totals = PieceTotals(
            len(passages),
            self.ids[known],
            counts[known],
            self._with_ids(validation),
            self._dropped(self.piece.rows.filter(documents.lengths == 0)),
            np.union1d(times[: MOST_DISTINCT_TIMES + 1], times[-1:]),
        )
        passages = self._with_ids(passages)
        return passages.with_vectors(*self.encoded) if self.encoded else passages, totals

    def vector_places(self) -> np.ndarray:
        """Of the passages that have a vector, or can be given one."""
        passages, _ = self._cut
        return np.arange(len(passages)) if self.settings.encoder else passages.known_vectors()[0]

    def quoted(self, chosen: np.ndarray, characters: int) -> tuple[Documents, pa.Array, pa.Array]:
        """Some training passages, the ids of their documents, and the text that they begin with."""
        (documents, training, _), (passages, owners) = self._split, self._cut
        rows, texts = self.piece.rows, self.piece.texts()
        words = to_arrow(self.piece.tables[WORDS]["word"])
        quotable = Quotable(documents.keep(training), self.settings.passage, words)
        if "text" in texts.column_names:
            known = self.ids[from_lists(rows["codes"])[0].to_numpy()] >= 0
            starts = from_lists(texts["starts"])[0].to_numpy()[known]
            starts = starts[np.repeat(training, documents.lengths)]
            texts = to_arrow(texts["text"].filter(training))
            quotable = replace(quotable, texts=texts, starts=starts)
        sources = rows.select({"id", "row"} & {*rows.column_names})
        ids = row_ids(sources.take(np.flatnonzero(training)[owners[chosen]]))
        return self._with_ids(passages.take(chosen)), ids, quotable.excerpts(chosen, characters)

    @cached_property
    def _split(self) -> tuple[Documents, np.ndarray, np.ndarray]:
        """The documents, a mask of those for training, and the positions held out."""
        rows, kept = self.piece.rows, np.arange(len(self.ids), dtype=np.int32)
        kept[self.ids < 0] = -1
        codes, offsets = from_lists(rows["codes"])
        documents = to_documents(rows, codes.to_numpy(), offsets, kept, self.piece.axis, self.types)
        held = np.isin(documents.sources, self.held_rows)
        return documents, (documents.lengths > 0) & ~held, np.flatnonzero(held)

    @cached_property
    def _cut(self) -> tuple[Documents, np.ndarray]:
        documents, training, _ = self._split
        return documents.keep(training).cut(self.settings.passage)

    def _with_ids(self, documents: Documents) -> Documents:
        return replace(documents, words=self.ids.take(documents.words))

    @staticmethod
    def _dropped(rows: pa.Table) -> pa.Table:
        wordless = pc.equal(pc.list_value_length(column(rows, "codes")), 0)
        reasons = pc.if_else(rows["stamped"], "only boilerplate", "no words")
        reasons = pc.if_else(wordless, reasons, "only rare words")
        return pa.table({"id": row_ids(rows), "reason": reasons})
