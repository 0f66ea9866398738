"""Reading new text in the way that a model's own corpus was read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from mist_dist.corpus.columns import matches
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.excerpts import Quotable, with_encoded
from mist_dist.corpus.ragged import offsets_of
from mist_dist.corpus.read.ids import IdCheck, without_ids
from mist_dist.corpus.read.links import NewLinks, read_links
from mist_dist.corpus.read.sources import InMemory, column, for_source, read_rows
from mist_dist.corpus.summary import FEWEST_JUDGED, CorpusSummary, to_documents
from mist_dist.corpus.text.encoder import ENCODED_CHARACTERS
from mist_dist.corpus.text.rows import tokenize_rows
from mist_dist.corpus.text.tokens import Tokens
from mist_dist.corpus.values.dates import day_orders
from mist_dist.corpus.values.labels import blank_labels
from mist_dist.corpus.values.times import TimeAxis
from mist_dist.errors import InputError, require_choice
from mist_dist.progress import Progress, log
from mist_dist.settings.data import DataSettings

OF_ONE_FILE = "encoding", "format", "sheet"  # settings that a new file does not inherit


@dataclass(frozen=True)
class Encoded:
    """Consecutive input rows, none left out."""

    ids: pa.Array  # the user's, or else row numbers
    times: pa.Array  # as the user gave them; nulls where there are none
    text: Quotable
    encoder: str | None
    tally: Counter[str]  # of its tokens and rows, for `Arrivals.check`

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


@dataclass(frozen=True)
class Piece:
    """Rows as they were read, with what is needed to encode them in any process."""

    rows: pa.Table
    times: pa.Array | None  # as the user gave them
    settings: DataSettings
    axis: TimeAxis

    def encoded(self, summary: CorpusSummary, links: NewLinks | None = None) -> Encoded:
        rows, settings, ids = self.rows, self.settings, column(self.rows, "id")
        types = (
            summary.feature_types if summary.feature_types or summary.links is not None else None
        )
        tokens = tokenize_rows(rows, settings, new_words=False)
        kept = _unstamped(tokens, summary.boilerplate)
        codes, offsets = tokens.codes[kept], offsets_of(kept)[tokens.offsets]
        word_ids = summary.vocabulary.lookup(tokens.words)
        documents = to_documents(rows, codes, offsets, word_ids, self.axis, types)
        summary.require_fitting(vectors := documents.known_vectors()[1])
        if links:
            linked = links.attach(documents.metadata, has_ids=ids is not None)
            documents = replace(documents, metadata=linked)
        tally = Counter(rows=len(rows), found=len(tokens.codes), vectors=len(vectors))
        tally["known"] = len(documents.words) + len(tokens.codes) - len(codes)
        if not len(tokens.codes) and tokens.text is not None:
            tally["wordless"] = int(matches(tokens.text, r"\S").sum())
        starts = None if tokens.starts is None else tokens.starts[kept][word_ids[codes] >= 0]
        return Encoded(
            column(rows, "row") if ids is None else ids,
            pa.nulls(len(rows)) if self.times is None else self.times,
            Quotable(documents, settings.passage, summary.vocabulary.words, tokens.text, starts),
            settings.encoder,
            tally,
        )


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
        self._rows = _rows(source, self._settings, needs_time, needs_text)

    def pieces(self) -> Iterator[Piece]:
        settings, progress, done = self._settings, Progress(), 0
        axis = replace(
            self._summary.axis, date_format=settings.date_format, day_first=settings.day_first
        )
        for rows in self._rows:
            progress("scoring rows", done := done + len(rows))
            times = column(rows, "time")
            if axis.day_first is None and times is not None:
                orders = set(day_orders(times)) - {None}
                axis = replace(axis, day_first=orders.pop() if len(orders) == 1 else None)
            yield Piece(blank_labels(rows, settings)[0], times, settings, axis)

    def check(self, tally: Counter[str]) -> None:
        """Once all is read: the links, and whether the model knows enough of the words."""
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
            self.links.check()


def encode(summary: CorpusSummary, source: Any, **options: Any) -> Iterator[Encoded]:
    """Stream new input under the summary's vocabulary. `options` are those of `Arrivals`."""
    reading, tally = Arrivals(summary, source, **options), Counter[str]()
    for piece in reading.pieces():
        encoded = piece.encoded(summary, reading.links)
        tally += encoded.tally
        yield encoded
    reading.check(tally)


def _rows(
    source: Any, settings: DataSettings, needs_time: bool, needs_text: bool
) -> Iterator[pa.Table]:
    """Without a column that is merely called id. Past one piece, that takes a pass of its own."""
    read = partial(read_rows, source, settings, needs_time, needs_text)
    if settings.id is not None or isinstance(source, InMemory):
        return read()
    opening, check = list(islice(read(), 2)), IdCheck()
    if whole := len(opening) < 2:
        pieces: Iterable[pa.Table] = opening
    else:
        pieces, opening = read() if "id" in opening[0].column_names else [], []
    for rows in pieces:
        check.add(rows)
    pieces = opening if whole else read()
    return iter(pieces) if check.usable() else map(without_ids, pieces)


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
