"""Reading new text in the way that a model's own corpus was read."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mist_dist.corpus.columns import matches
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.excerpts import Quotable, with_encoded
from mist_dist.corpus.ragged import offsets_of
from mist_dist.corpus.read.links import NewLinks, read_links
from mist_dist.corpus.read.sources import InMemory, for_source, listed, parts_of
from mist_dist.corpus.sections import Glance, Piece, Section, surveyed
from mist_dist.corpus.summary import FEWEST_JUDGED, CorpusSummary, to_documents
from mist_dist.corpus.text.encoder import ENCODED_CHARACTERS
from mist_dist.corpus.text.rows import tokenize_rows
from mist_dist.corpus.text.tokens import Tokens
from mist_dist.errors import InputError, require_choice
from mist_dist.progress import Progress, log, withheld
from mist_dist.settings.data import DataSettings
from mist_dist.threads import side_by_side

OF_ONE_FILE = "encoding", "format", "sheet"  # settings that a new file does not inherit


@dataclass(frozen=True)
class Tally:
    """Of some rows, for `Arrivals.check`."""

    counts: Counter[str]  # of tokens and rows
    linked: pa.Array | None  # the ids that a link names


@dataclass(frozen=True)
class Encoded:
    """Consecutive input rows, none left out."""

    ids: pa.Array  # the user's, or else row numbers
    times: pa.Array  # as the user gave them; nulls where there are none
    text: Quotable
    encoder: str | None
    first_row: int
    tally: Tally

    @property
    def documents(self) -> Documents:
        """Uncut, without unknown words. A missing time is NaN."""
        return self.text.documents

    def passages(self, chosen: np.ndarray | None = None) -> tuple[Documents, np.ndarray]:
        """With the encoder's vectors if there is one, and the position of each one's document."""
        passages, owners = self.text.cut
        if chosen is None:
            chosen = np.arange(len(passages))
        else:
            passages, owners = passages.take(chosen), owners[chosen]
        if self.encoder:
            excerpts = self.text.excerpts(chosen, ENCODED_CHARACTERS)
            report = partial(Progress(), "encoding passages")
            passages = with_encoded(passages, excerpts, self.encoder, report=report)
        return passages, owners


def encode_piece(piece: Piece, summary: CorpusSummary, links: NewLinks | None) -> Encoded:
    rows, settings = piece.rows, piece.settings
    types = summary.feature_types if summary.feature_types or summary.links is not None else None
    tokens = tokenize_rows(rows, settings, new_words=False)
    kept = _unstamped(tokens, summary.boilerplate)
    codes, offsets = tokens.codes[kept], offsets_of(kept)[tokens.offsets]
    word_ids = summary.vocabulary.lookup(tokens.words)
    documents = to_documents(rows, codes, offsets, word_ids, piece.axis, types)
    summary.require_fitting(vectors := documents.known_vectors()[1])
    has_ids, linked = "id" in rows.column_names, links and links.linked(documents.metadata)
    if links:
        documents = replace(documents, metadata=links.attach(documents.metadata, has_ids))
    counts = Counter(rows=len(rows), found=len(tokens.codes), vectors=len(vectors), ids=has_ids)
    counts["known"] = len(documents.words) + len(tokens.codes) - len(codes)
    if not len(tokens.codes) and tokens.text is not None:
        counts["wordless"] = int(matches(tokens.text, r"\S").sum())
    starts = None if tokens.starts is None else tokens.starts[kept][word_ids[codes] >= 0]
    text = Quotable(documents, settings.passage, summary.vocabulary.words, tokens.text, starts)
    first_row = rows["row"][0].as_py()
    return Encoded(piece.ids, piece.times, text, settings.encoder, first_row, Tally(counts, linked))


class Arrivals:
    """New input for a trained model. `overrides` are data settings, such as `text`.

    Links are the `links` of an `InMemory` or of the overrides.
    """

    def __init__(
        self,
        summary: CorpusSummary,
        source: Any,
        *,
        needs_time: bool | None = None,
        needs_text: bool = True,
        **overrides: Any,
    ) -> None:
        for key in overrides:
            require_choice("a data setting", key, *(each.name for each in fields(DataSettings)))
        usual = {key: getattr(DataSettings, key) for key in OF_ONE_FILE}
        self._summary, source = summary, summary.with_columns(source)
        self._settings = for_source(replace(summary.settings, **usual | overrides), source)
        needs_time = summary.needs_time if needs_time is None else needs_time
        given = source.links if isinstance(source, InMemory) else None
        given = overrides.get("links") if given is None else given
        self.links = _new_links(summary, given, self._settings)
        self.source = listed(source, settings := self._settings)
        axis = replace(summary.axis, date_format=settings.date_format, day_first=settings.day_first)
        self._sections = [
            Section(number, part, settings, axis, needs_time, needs_text)
            for number, part in enumerate(parts_of(self.source))
        ]
        self._counts, self._linked = Counter[str](), list[pa.Array]()
        self._progress = Progress()
        self._rows: int | None = None

    def sections(self, survey: Callable[[list[Section]], Iterable[Glance]]) -> list[Section]:
        """`survey` gives all their `glances`. An `InMemory` needs none: its ids are meant."""
        if isinstance(self.source, InMemory):
            return self._sections
        sections, self._rows = surveyed(self._sections, survey(self._sections))
        return sections

    def encoded(self) -> Iterator[Encoded]:
        """All of it, in this process."""
        pieces = chain.from_iterable(map(Section.pieces, self.sections(_surveyed_here)))
        work = partial(encode_piece, summary=self._summary, links=self.links)
        for encoded in side_by_side(work, pieces):
            self.add(encoded.tally)
            yield encoded
        self.check()

    def add(self, tally: Tally) -> None:
        self._counts += tally.counts
        self._linked += [] if tally.linked is None else [tally.linked]
        self._progress("scoring rows", self._counts["rows"], self._rows)

    def check(self) -> None:
        """Once all is added: the links, and whether the model knows enough of the words."""
        tally = self._counts
        if (
            tally["found"]
            and self._summary.vector_size
            and not (tally["vectors"] or self._settings.encoder)
        ):
            log.warning(
                "The model was trained with vectors. This input has none, so words alone count"
            )
        if tally["wordless"] >= FEWEST_JUDGED and not tally["found"]:
            rows, text = tally["rows"], self._settings.text
            raise InputError(f"none of the {rows:,} rows has a word in {text!r}: see data.text")
        self._summary.require_known(tally["known"], tally["found"])
        if self.links:
            self.links.check(self._linked, tally["ids"] > 0)


def encode(summary: CorpusSummary, source: Any, **options: Any) -> Iterator[Encoded]:
    """Stream new input under the summary's vocabulary. `options` are those of `Arrivals`."""
    yield from Arrivals(summary, source, **options).encoded()


def _surveyed_here(sections: list[Section]) -> Iterator[Glance]:
    """Without the readers' messages, which the next pass repeats."""
    for section in sections:
        with withheld():
            glances = list(section.glances())
        yield from glances


def _unstamped(tokens: Tokens, boilerplate: pa.Table) -> np.ndarray:
    """A mask of the tokens outside the sentences that training set aside."""
    if tokens.sentences is None or not len(boilerplate):
        return np.ones(len(tokens.codes), bool)
    stamped = np.isin(tokens.sentence_keys(), boilerplate["key"].to_numpy())
    return np.repeat(~stamped, np.diff(tokens.sentences))


def _new_links(summary: CorpusSummary, given: Any, settings: DataSettings) -> NewLinks | None:
    if summary.links is None:
        if given is not None:
            raise InputError("links were given, but this model was trained without data.links")
        return None
    links = read_links([] if given is None else given, settings.encoding)
    return NewLinks(links, summary.links, summary.linkable_ids())
