"""Reading new text in the way that a model's own corpus was read."""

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


def encode(
    summary: CorpusSummary,
    source: Any,
    *,
    needs_time: bool | None = None,
    needs_text: bool = True,
    **overrides: Any,
) -> Iterator[Encoded]:
    """Stream new input under the summary's vocabulary. `overrides` are data settings, as `text`.

    Links are the `links` of an `InMemory` or of the overrides. They are checked at the end, and so
    is whether the model knows enough of the words.
    """
    for key in overrides:
        require_choice("a data setting", key, *(each.name for each in fields(DataSettings)))
    usual = {key: getattr(DataSettings, key) for key in OF_ONE_FILE}
    source = summary.with_columns(source)
    settings = for_source(replace(summary.settings, **usual | overrides), source)
    axis = replace(summary.axis, date_format=settings.date_format, day_first=settings.day_first)
    types = summary.feature_types if summary.feature_types or summary.links is not None else None
    needs_time = summary.needs_time if needs_time is None else needs_time
    given = source.links if isinstance(source, InMemory) else None
    links = _new_links(summary, overrides.get("links") if given is None else given, settings)
    progress, done, found, known, wordless, with_vectors = Progress(), 0, 0, 0, 0, 0
    for rows in _rows(source, settings, needs_time, needs_text):
        progress("scoring rows", done := done + len(rows))
        ids, times = column(rows, "id"), column(rows, "time")
        rows = blank_labels(rows, settings)[0]
        if axis.day_first is None and times is not None:
            orders = set(day_orders(times)) - {None}
            axis = replace(axis, day_first=orders.pop() if len(orders) == 1 else None)
        tokens = tokenize_rows(rows, settings, new_words=False)
        found += len(tokens.codes)
        if not found and tokens.text is not None:
            wordless += int(matches(tokens.text, r"\S").sum())
        kept = _unstamped(tokens, summary.boilerplate)
        codes, offsets = tokens.codes[kept], offsets_of(kept)[tokens.offsets]
        word_ids = summary.vocabulary.lookup(tokens.words)
        documents = to_documents(rows, codes, offsets, word_ids, axis, types)
        summary.require_fitting(vectors := documents.known_vectors()[1])
        with_vectors += len(vectors)
        known += len(documents.words) + len(tokens.codes) - len(codes)
        if links:
            linked = links.attach(documents.metadata, has_ids=ids is not None)
            documents = replace(documents, metadata=linked)
        starts = None if tokens.starts is None else tokens.starts[kept][word_ids[codes] >= 0]
        yield Encoded(
            column(rows, "row") if ids is None else ids,
            pa.nulls(len(rows)) if times is None else times,
            Quotable(documents, settings.passage, summary.vocabulary.words, tokens.text, starts),
            settings.encoder,
        )
    if found and summary.vector_size and not (with_vectors or settings.encoder):
        log.warning("The model was trained with vectors. This input has none, so words alone count")
    if wordless >= FEWEST_JUDGED and not found:
        raise InputError(
            f"none of the {done:,} rows has a word in {settings.text!r}: see data.text"
        )
    summary.require_known(known, found)
    if links:
        links.check()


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
