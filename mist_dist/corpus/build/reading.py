"""Reading and tokenising a corpus: on each worker its own files, or else piece by piece."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import batched, chain
from typing import Any

import pyarrow as pa

from mist_dist.corpus.build.counting import WordCounter
from mist_dist.corpus.build.intake import Intake
from mist_dist.corpus.build.pieces import Tokenised, tokenise
from mist_dist.corpus.build.tasks import Tasks
from mist_dist.corpus.columns import as_text, is_list, to_arrow
from mist_dist.corpus.read.parts import Parts
from mist_dist.corpus.read.sources import column, listed, read_rows
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

PIECES_AT_ONCE = 16  # that a worker counts together before the driver hears of them
WORKERS_FED = 8  # about as many as the driver's reading keeps busy


@dataclass
class Taken:
    """Consecutive rows, tokenised and counted."""

    intake: Intake
    counter: WordCounter
    pieces: list[Tokenised] = field(default_factory=list)

    def join(self, later: Taken) -> None:
        before = self.intake.rows
        self.pieces += [replace(each, first_row=each.first_row + before) for each in later.pieces]
        self.intake.join(later.intake)
        self.counter.add(later.counter)


@dataclass(frozen=True)
class CorpusReader:
    """The pieces are set aside in `folder`, or else in memory."""

    settings: DataSettings
    needs_time: bool
    finds_types: bool
    folder: str | None

    def begin(self, source: Any, tasks: Tasks) -> tuple[DataSettings, Generator[Taken]]:
        """The settings with the language settled, and all the rows in order."""
        pieces = read_rows(source := listed(source, self.settings), self.settings, self.needs_time)
        if (first := next(pieces, None)) is None:
            raise InputError("the corpus has no rows")
        reader = replace(self, settings=_with_language(self.settings, first))
        spread = isinstance(source, Parts) and source.most_readers >= min(
            tasks.workers, WORKERS_FED
        )
        if spread and tasks.workers > 1 and tasks.see_alike(source.facts):
            return reader.settings, reader._by_workers(source.apart(), tasks)
        return reader.settings, tasks.map(reader._piece, chain([first], pieces))

    def nothing(self, known: pa.Array | None = None) -> Taken:
        return Taken(Intake(self.settings, self.needs_time, self.finds_types), WordCounter(known))

    def _piece(self, rows: pa.Table) -> Taken:
        taken, first_row = self.nothing(), rows["row"][0].as_py()
        if len(rows := taken.intake.admit(rows)):
            piece, words = tokenise(rows, first_row, self.settings, self.folder)
            counts = (each.to_numpy() for each in words.columns[1:])
            taken.counter = WordCounter.of_piece(to_arrow(words["word"]), *counts)
            taken.pieces.append(piece)
        return taken

    def _part(self, part: Parts) -> Iterator[Taken]:
        pieces = map(self._piece, read_rows(part, self.settings, self.needs_time))
        for some in batched(pieces, PIECES_AT_ONCE, strict=False):
            taken = self.nothing()
            for each in some:
                taken.join(each)
            taken.counter.merge()
            yield taken

    def _by_workers(self, parts: list[Parts], tasks: Tasks) -> Generator[Taken]:
        done = 0
        with closing(tasks.streams(self._part, parts)) as streams:
            for part, results in zip(parts, streams, strict=True):
                first_row = done
                try:
                    for taken in results:
                        done += taken.intake.rows
                        yield taken
                except InputError:  # again, since the worker could not know the row's number
                    deque(self._part(replace(part, first_row=first_row)), 0)
                    raise


def _with_language(settings: DataSettings, rows: pa.Table) -> DataSettings:
    """Settle the main language on the first piece, so that every task uses the same."""
    if is_list(rows["text"].type) or settings.language != "auto":
        return settings
    from mist_dist.corpus.text.tokenizer import main_language

    return replace(settings, language=f"{main_language(as_text(column(rows, 'text')))},auto")
