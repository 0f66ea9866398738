"""What a saved model carries about its corpus, and reading new text the same way."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from mist_dist import storage
from mist_dist.corpus.columns import to_arrow
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.read.links import NewLinks, read_links
from mist_dist.corpus.read.sources import InMemory, column, read_rows
from mist_dist.corpus.tables import read_table, write_table
from mist_dist.corpus.text.tokens import tokenize_rows
from mist_dist.corpus.values.dates import day_orders
from mist_dist.corpus.values.features import FeatureType, metadata_of
from mist_dist.corpus.values.times import TimeAxis
from mist_dist.corpus.vocabulary import Vocabulary
from mist_dist.errors import InputError, require_choice
from mist_dist.progress import Progress
from mist_dist.settings.data import DataSettings
from mist_dist.storage.formats import read_manifest

FORMAT = 1
MOST_DISTINCT_TIMES = 256
TIME_QUANTILES = 257


@dataclass(frozen=True)
class Encoded:
    """Consecutive input rows, none left out."""

    ids: pa.Array  # the user's, or else row numbers
    times: pa.Array  # as the user gave them; nulls where there are none
    documents: Documents  # uncut, without unknown words; a missing time is NaN


@dataclass(eq=False)
class CorpusSummary:
    settings: DataSettings
    axis: TimeAxis
    vocabulary: Vocabulary
    passages: int  # for training
    tokens: int  # for training
    time_quantiles: np.ndarray  # (257,) of training passages; the ends are those of all kept rows
    distinct_times: np.ndarray | None  # sorted, if there are at most 256
    read_sample: Callable[[], pa.Table]
    links: pa.Table | None = None
    feature_types: dict[str, FeatureType] = field(default_factory=dict)
    needs_time: bool = True

    @cached_property
    def _sample(self) -> pa.Table:
        return self.read_sample()

    def sample(self) -> tuple[Documents, pa.Table]:
        """Up to 20,000 random training passages, and a table of each one's `id` and `text`."""
        return Documents.from_table(self._sample), self._sample.select(["id", "text"])

    def encode(
        self,
        source: Any,
        *,
        needs_time: bool | None = None,
        needs_text: bool = True,
        **overrides: Any,
    ) -> Iterator[Encoded]:
        """Stream new input under this vocabulary. `overrides` are data settings, such as `text`.

        Links are the `links` of an `InMemory` or of the overrides, and are checked at the end.
        """
        for key in overrides:
            require_choice("a data setting", key, *(each.name for each in fields(DataSettings)))
        settings = replace(self.settings, **overrides)
        axis = replace(self.axis, date_format=settings.date_format, day_first=settings.day_first)
        types = self.feature_types if self.feature_types or self.links is not None else None
        needs_time = self.needs_time if needs_time is None else needs_time
        given = source.links if isinstance(source, InMemory) else None
        links = self._new_links(overrides.get("links") if given is None else given, settings)
        progress, done = Progress(), 0
        for rows in read_rows(source, settings, needs_time, needs_text):
            progress("scoring rows", done := done + len(rows))
            ids, times = column(rows, "id"), column(rows, "time")
            if axis.day_first is None and times is not None:
                orders = set(day_orders(times)) - {None}
                axis = replace(axis, day_first=orders.pop() if len(orders) == 1 else None)
            tokens = tokenize_rows(rows, settings)
            known = self.vocabulary.lookup(tokens.words)
            documents = to_documents(rows, tokens.codes, tokens.offsets, known, axis, types)
            if links:
                linked = links.attach(documents.metadata, has_ids=ids is not None)
                documents = replace(documents, metadata=linked)
            yield Encoded(
                column(rows, "row") if ids is None else ids,
                pa.nulls(len(rows)) if times is None else times,
                documents,
            )
        if links:
            links.check()

    def _new_links(self, given: Any, settings: DataSettings) -> NewLinks | None:
        if self.links is None:
            if given is not None:
                raise InputError("links were given, but this model was trained without data.links")
            return None
        links = read_links([] if given is None else given, settings.encoding)
        return NewLinks(links, self.links, to_arrow(self._sample["id"]))

    def save(self, url: str) -> None:
        """Write into the folder `url`, with summary.json last."""
        self.vocabulary.save(storage.join(url, "vocabulary.parquet"))
        write_table(storage.join(url, "sample.parquet"), self._sample)
        if self.links is not None:
            write_table(storage.join(url, "links.parquet"), self.links)
        links = self.settings.links and storage.redact(self.settings.links)
        facts = {
            "format": FORMAT,
            "settings": asdict(replace(self.settings, links=links)),
            "axis": asdict(self.axis),
            "feature_types": {name: asdict(kind) for name, kind in self.feature_types.items()},
            "needs_time": self.needs_time,
            "has_links": self.links is not None,
            "words": len(self.vocabulary),
            "passages": self.passages,
            "tokens": self.tokens,
            "time_quantiles": self.time_quantiles.tolist(),
            "distinct_times": None if self.distinct_times is None else self.distinct_times.tolist(),
        }
        storage.write_json(storage.join(url, "summary.json"), facts)

    @staticmethod
    def load(url: str) -> "CorpusSummary":
        facts = read_manifest(storage.join(url, "summary.json"), FORMAT)
        types = {
            name: FeatureType(**kind | {"axis": kind["axis"] and TimeAxis(**kind["axis"])})
            for name, kind in facts["feature_types"].items()
        }
        return CorpusSummary(
            DataSettings(**facts["settings"]),
            TimeAxis(**facts["axis"]),
            Vocabulary.load(storage.join(url, "vocabulary.parquet"), facts["words"]),
            facts["passages"],
            facts["tokens"],
            np.array(facts["time_quantiles"]),
            None if facts["distinct_times"] is None else np.array(facts["distinct_times"]),
            partial(read_table, storage.join(url, "sample.parquet")),
            read_table(storage.join(url, "links.parquet")) if facts["has_links"] else None,
            types,
            facts["needs_time"],
        )


def to_documents(
    rows: pa.Table,
    codes: np.ndarray,
    offsets: np.ndarray,
    ids: np.ndarray,
    axis: TimeAxis,
    types: dict[str, FeatureType] | None,
) -> Documents:
    """A piece's rows, whose token `codes` index word `ids`. Words with the id -1 are skipped."""
    values = column(rows, "time")
    times = axis.parse(
        pa.nulls(len(rows), pa.float64()) if values is None else values, allow_missing=True
    )
    metadata = None if types is None else metadata_of(rows, types)
    sources = np.array(rows["row"])
    documents = Documents(ids.take(codes), offsets, np.array(times), sources, metadata)
    return documents if ids.min(initial=0) >= 0 else documents.keep_tokens(documents.words >= 0)
