"""The only pass over the input: tokenise it, count its words, and set the pieces aside."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa

from mist_dist.corpus.build.boilerplate import SAMPLED_SENTENCES, Sentences, find_boilerplate
from mist_dist.corpus.build.counting import WordCounter, default_min_df
from mist_dist.corpus.build.intake import Intake
from mist_dist.corpus.build.pieces import ScannedPiece, Tokenised, tokenise
from mist_dist.corpus.build.tasks import Tasks
from mist_dist.corpus.columns import as_text, is_list, to_arrow
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.read.sources import column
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
                each.tables, numbers, self.has_ids, self.axis, self.boilerplate["key"]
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
    intake = Intake(settings, needs_time, base)
    pieces = intake.pieces(source)
    first = next(pieces)
    settings = _with_language(settings, first)
    pieces = chain([first], pieces)
    del first

    counter = WordCounter(None if base is None else base.vocabulary.words)
    tokenised, done = [], 0
    work = partial(tokenise, settings=settings, folder=folder)
    for piece, words, ids in tasks.map(work, pieces):
        intake.ids.join(ids)
        counter.add(to_arrow(words["word"]), *(each.to_numpy() for each in words.columns[1:]))
        tokenised.append(piece)
        progress("reading documents", done := done + piece.rows)
    counter.merge()
    if found := sum(piece.rows for piece in tokenised if piece.found):
        log.info(f"Resumed: {found:,} of the documents had been tokenised")

    axis, types = intake.axis(), intake.feature_types()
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
    min_df = settings.min_df or default_min_df(done, int(counter.counts.sum()))
    scanned.settings = replace(settings, min_df=min_df, day_first=axis.day_first)
    return scanned


def _with_language(settings: DataSettings, rows: pa.Table) -> DataSettings:
    """Settle the main language on the first piece, so that every task uses the same."""
    if is_list(rows["text"].type) or settings.language != "auto":
        return settings
    from mist_dist.corpus.text.tokenizer import main_language

    return replace(settings, language=f"{main_language(as_text(column(rows, 'text')))},auto")
