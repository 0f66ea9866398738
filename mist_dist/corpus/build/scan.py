"""The only pass over the input: tokenise it, count its words, and set the pieces aside."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa

from mist_dist import storage
from mist_dist.corpus.build.boilerplate import SAMPLED_SENTENCES, Sentences, find_boilerplate
from mist_dist.corpus.build.counting import WordCounter, default_min_df
from mist_dist.corpus.build.pieces import ScannedPiece, Tokenised
from mist_dist.corpus.build.reading import CorpusReader
from mist_dist.corpus.build.tasks import Tasks
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.summary import BOILERPLATE, CorpusSummary
from mist_dist.corpus.values.features import FeatureType
from mist_dist.corpus.values.times import TimeAxis
from mist_dist.progress import Progress, log
from mist_dist.settings.data import DataSettings


@dataclass
class Scan:
    """What is known once every row has been read."""

    settings: DataSettings
    axis: TimeAxis
    feature_types: dict[str, FeatureType]
    counter: WordCounter
    tokenised: list[Tokenised]
    tasks: Tasks  # for a pass over the pieces
    rows: int
    has_ids: bool
    left_out: pa.Table  # the `id` of each row that has no time, and the `reason`
    boilerplate: pa.Table = field(default_factory=BOILERPLATE.empty_table)

    def pieces(self) -> Iterator[ScannedPiece]:
        for each, numbers in zip(self.tokenised, self.counter.numbers, strict=True):
            yield ScannedPiece(
                each.tables,
                each.first_row,
                numbers,
                self.has_ids,
                self.axis,
                self.boilerplate["key"],
            )

    def ids(self) -> pa.Array:
        """Of all the rows that were read."""
        kept = self.tasks.map(ScannedPiece.ids, self.pieces())
        return pa.concat_arrays([*self.left_out["id"].chunks, *kept])

    def find_boilerplate(self) -> pa.Table:
        if not (sentences := sum(each.sentences for each in self.tokenised)):
            return BOILERPLATE.empty_table()
        sample = methodcaller("sampled_sentences", SAMPLED_SENTENCES / sentences)
        parts = list(self.tasks.map(sample, self.pieces()))
        documents = Documents.concat([part.documents for part in parts])
        keys = np.concatenate([part.keys for part in parts])
        return find_boilerplate(Sentences(documents, keys), self.counter.words)

    def set_aside(self, boilerplate: pa.Table) -> None:
        """From now on leave those sentences out, and count the rows that have each."""
        self.boilerplate, counts = boilerplate, np.zeros(len(boilerplate), np.int64)
        count = methodcaller("stamped_counts", self.settings)
        pieces = self.pieces() if len(boilerplate) else []
        for rows, numbers, changes in self.tasks.map(count, pieces):
            counts += rows
            self.counter.amend(numbers, *changes)
        self.boilerplate = boilerplate.set_column(1, "rows", pa.array(counts))


def scan(
    source: Any,
    settings: DataSettings,
    needs_time: bool,
    base: CorpusSummary | None,
    folder: str | None,
    tasks: Tasks,
    progress: Progress,
) -> Scan:
    """The pieces are set aside in `folder`, or else in memory."""
    resumed = bool(folder and storage.list_names(folder))
    reader = CorpusReader(settings, needs_time, base is None, folder)
    settings, stream = reader.begin(source, tasks)
    taken = reader.nothing(None if base is None else base.vocabulary.words)
    intake, counter, tokenised = taken.intake, taken.counter, taken.pieces
    with closing(stream):
        for each in stream:
            taken.join(each)
            progress("reading documents", intake.rows)
    intake.require_rows()
    counter.merge()
    if resumed and (found := sum(piece.rows for piece in tokenised if piece.found)):
        log.info(f"Resumed: {found:,} of the documents had been tokenised")

    axis, types = intake.axis(base), intake.feature_types(base)
    has_ids = settings.id is not None or intake.ids.usable()
    tasks, left_out = tasks.for_light(len(tokenised)), intake.left_out(has_ids)
    scanned = Scan(settings, axis, types, counter, tokenised, tasks, intake.rows, has_ids, left_out)
    if settings.boilerplate == "drop":
        stamped = scanned.find_boilerplate()
        if base is not None:
            known = base.boilerplate
            others = known.filter(~np.isin(known["key"], stamped["key"]))
            stamped = pa.concat_tables([stamped, others])
        scanned.set_aside(stamped)
    documents = sum(piece.rows for piece in tokenised)
    min_df = settings.min_df or default_min_df(documents, int(counter.counts.sum()))
    scanned.settings = replace(settings, min_df=min_df, day_first=axis.day_first)
    return scanned
