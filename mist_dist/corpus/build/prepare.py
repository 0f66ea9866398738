"""From a corpus to a dataset."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mist_dist import storage
from mist_dist.corpus.build.passages import Passages
from mist_dist.corpus.build.scan import Scan, scan
from mist_dist.corpus.build.shards import deal, encode_shard
from mist_dist.corpus.build.spool import Spool
from mist_dist.corpus.build.tasks import Tasks
from mist_dist.corpus.dataset import MANIFEST, Dataset, fingerprint
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.read.links import check_links, read_links
from mist_dist.corpus.read.sources import InMemory, for_source, with_default_features
from mist_dist.corpus.summary import FORMAT, TIME_QUANTILES, CorpusSummary
from mist_dist.corpus.tables import csv_bytes, write_table
from mist_dist.corpus.text.encoder import encode_texts, located
from mist_dist.corpus.vocabulary import Vocabulary
from mist_dist.errors import InputError, quoted, require
from mist_dist.progress import Progress
from mist_dist.settings.data import DataSettings
from mist_dist.storage.ownership import (
    CORPUS_FILES,
    UNFINISHED,
    is_mark,
    mark_unfinished,
    remove_own,
    require_safe_output,
)
from mist_dist.storage.scratch import scratch_folder

FROM_BASE = (
    *("language", "stop_words", "keep_words", "lemmas", "phrases", "boilerplate"),
    *("features", "list_separators", "wording", "encoder"),
)
logger = logging.getLogger("mist_dist")


def prepare(
    source: Any,
    settings: DataSettings,
    *,
    out: storage.Url | None = None,
    seed: int = 0,
    needs_time: bool = True,
    tasks: Tasks | None = None,
    base: CorpusSummary | None = None,
    progress: Callable[[str, int, int | None], None] | None = None,
    require_lock: Callable[[], None] = lambda: None,
) -> Dataset:
    """Tokenise a corpus, choose its vocabulary, hold out documents and cut the rest into passages.

    Args:
        source: a path, URL, folder or glob, a DataFrame, or an `InMemory`.
        out: an empty or new folder to stream the dataset into. Without it, all stays in memory.
        needs_time: whether the time column must exist, and rows without a time are dropped.
            Otherwise a missing time is NaN, or zero if no row has one.
        tasks: how many run at once, on the Ray cluster that this process has joined.
        base: an earlier corpus whose tokeniser, axis and word ids are kept. New words follow.
        progress: called with a phase, the count done, and the total if it is known.
        require_lock: called before writing to `out`, and raises an OSError to forbid it.

    Example:
        >>> dataset = prepare("speeches.csv", DataSettings(time="year"), out="speeches")
    """
    require(seed >= 0, "the seed", "0 or more", seed)
    if base is None:
        settings = _with_wording(with_default_features(source, settings))
    else:
        settings = replace(settings, **{key: getattr(base.settings, key) for key in FROM_BASE})
        if settings.day_first is None:
            settings = replace(settings, day_first=base.settings.day_first)
        source = base.with_columns(source)
    if out is not None:
        _check_free(out)
    given = source.links if isinstance(source, InMemory) else None
    given = settings.links if given is None else given
    links = None if given is None else read_links(given, settings.encoding)
    if links is not None:
        settings = replace(settings, id=settings.id or "id")  # never row numbers by surprise
    report, tasks = Progress(progress), tasks or Tasks()
    settings = replace(settings, encoder=located(settings.encoder))
    if settings.encoder:  # a missing model shows at once, and not after the corpus has been read
        list(tasks.map(partial(encode_texts, encoder=settings.encoder), [["a trial"]]))

    with nullcontext() if out is None else scratch_folder() as scratch:
        scanned = scan(
            source, for_source(settings, source), needs_time, base, Spool(scratch), tasks, report
        )
        if base is not None:
            counts = scanned.counter.counts
            base.require_known(int(counts[: len(base.vocabulary)].sum()), int(counts.sum()))
        tables = _link_tables(links, scanned, base) | {"boilerplate": scanned.boilerplate}
        if isinstance(source, InMemory) and (columns := source.column_words()) is not None:
            tables["columns"] = pa.table({"word": columns})
        builder = _Builder(scanned, tables, needs_time, seed, report)
        builder.add_vectors(tasks, base)
        dataset = (
            builder.store(storage.join(out), tasks, require_lock) if out else builder.in_memory()
        )
    _log_outcome(dataset, base)
    return dataset


def _with_wording(settings: DataSettings) -> DataSettings:
    """The column of data.wording is a feature too, since groups may also differ in their shares."""
    if settings.wording is None:
        return settings
    features = [*settings.features, settings.wording]
    name = next(each for each in features if each.casefold() == settings.wording.casefold())
    return replace(settings, wording=name, features=list(dict.fromkeys([*features[:-1], name])))


class _Builder:
    """`tables` go into the summary, beside those that the passages give."""

    def __init__(
        self,
        scanned: Scan,
        tables: dict[str, pa.Table],
        needs_time: bool,
        seed: int,
        report: Progress,
    ) -> None:
        self.scan, self.tables, self.needs_time = scanned, tables, needs_time
        self.seed, self.report = seed, report
        with_metadata = bool(scanned.feature_types) or "links" in tables
        self.passages = Passages(scanned, seed, with_metadata, report)

    def add_vectors(self, tasks: Tasks, base: CorpusSummary | None) -> None:
        """Before the passages are read. An update may do without the vectors that its base had."""
        settings, self.vector_size = self.scan.settings, base.vector_size if base else 0
        if not (settings.vectors or settings.encoder):
            return
        sample = self.passages.sample_vectors(tasks)
        vectors = sample.known_vectors()[1]
        if base:
            base.require_fitting(vectors)
        elif len(vectors) == 0:
            raise InputError(f"data.vectors found no vector in a column {settings.vectors!r}")
        else:
            self.tables["vectors"], self.vector_size = sample.to_table(), vectors.shape[1]

    def in_memory(self) -> Dataset:
        block = Documents.concat(list(self.passages.training()))
        validation = Documents.concat(self.passages.validation)
        return Dataset(self._summary(block.times), [block], validation, self.scan.rows)

    def store(self, out: str, tasks: Tasks, require_lock: Callable[[], None]) -> Dataset:
        passages = self.passages
        tables = deal(passages.training(), passages.counts.sum(), self.scan.spool, self.seed)
        first = next(tables)
        summary = self._summary(first["time"].to_numpy())  # any shard is a random sample
        tables = chain([first], tables)
        del first

        require_lock()
        _check_free(out)
        remove_own(out, CORPUS_FILES)
        mark_unfinished(out)
        shards, written = [], 0
        encode = partial(encode_shard, seed=self.seed)
        for data, entry in tasks.map(encode, enumerate(tables)):
            require_lock()
            storage.write_bytes(storage.join(out, entry["file"]), data)
            shards.append(entry)
            written += sum(entry["blocks"])
            self.report("writing passages", written, summary.passages)
        validation = Documents.concat(passages.validation)
        write_table(storage.join(out, "validation.parquet"), validation.to_table())
        storage.write_bytes(storage.join(out, "dropped.csv"), csv_bytes(summary.table("dropped")))
        if len(stamped := summary.listed_boilerplate()):
            storage.write_bytes(storage.join(out, "boilerplate.csv"), csv_bytes(stamped))
        summary.save(out)
        manifest = {
            "format": FORMAT,
            "fingerprint": fingerprint(summary, validation, [each["digest"] for each in shards]),
            "seed": self.seed,
            "rows": self.scan.rows,
            "shards": shards,
        }
        require_lock()
        storage.write_json(storage.join(out, MANIFEST), manifest)
        storage.remove(storage.join(out, UNFINISHED))
        return Dataset.open(out)

    def _summary(self, times: np.ndarray) -> CorpusSummary:
        passages = self.passages
        ends = [passages.first_time, passages.last_time] if passages.first_time < np.inf else [0, 0]
        times = np.sort(times)
        times = times[: np.searchsorted(times, np.inf)]  # without NaN
        times = times if len(times) else np.array(ends, np.float64)
        quantiles = times[np.linspace(0, len(times) - 1, TIME_QUANTILES).round().astype(np.int64)]
        quantiles[[0, -1]] = ends
        tables = self.tables | {"dropped": pa.concat_tables(passages.dropped)}
        return CorpusSummary(
            self.scan.settings,
            self.scan.axis,
            Vocabulary.of(passages.words, passages.counts, passages.passage_counts),
            sum(passages.piece_sizes),
            int(passages.counts.sum()),
            quantiles,
            passages.distinct_times,
            {name: table.slice for name, table in tables.items()} | {"sample": passages.sample},
            self.scan.feature_types,
            self.needs_time,
            passages.coverage,
            self.vector_size,
        )


def _link_tables(
    links: pa.Table | None, scanned: Scan, base: CorpusSummary | None
) -> dict[str, pa.Table]:
    """The checked `links` after those of the base, and all the `ids` that later links may name."""
    earlier = base if base and base.links is not None else None
    if links is None and earlier is None:
        return {}
    ids = scanned.ids()
    if links is not None:
        check_links(links, ids, earlier.linkable_ids() if earlier else None)
    if earlier:
        links = pa.concat_tables([earlier.links, *([] if links is None else [links])])
        ids = pa.concat_arrays([earlier.linkable_ids(), ids]).unique()
    return {"links": links, "ids": pa.table({"id": ids})}


def _check_free(out: storage.Url) -> None:
    require_safe_output(out)
    names = storage.list_names(out)
    if MANIFEST in names or (names and not is_mark(out, UNFINISHED)):
        problem = "already holds a dataset" if is_mark(out, MANIFEST) else "exists and is not empty"
        raise InputError(f"{storage.redact(out)} {problem}: choose another folder, or remove it")


def _log_outcome(dataset: Dataset, base: CorpusSummary | None) -> None:
    summary, dropped = dataset.summary, len(dataset.dropped)
    words = len(summary.vocabulary)
    new = "" if base is None else f" ({words - len(base.vocabulary):,} new)"
    listed = f" (see {storage.redact(dataset.url)}/dropped.csv)" if dropped and dataset.url else ""
    logger.info(
        f"read {dataset.rows:,} rows: kept {dataset.rows - dropped:,}, dropped {dropped:,}"
        f"{listed}; {summary.passages:,} training passages, {summary.tokens:,} tokens, "
        f"{words:,} words{new}"
    )
    if stamped := summary.listed_boilerplate().to_pylist():
        shown = [f"{quoted(each['words'])} ({each['rows']:,} rows)" for each in stamped[:3]]
        place = f"{storage.redact(dataset.url)}/boilerplate.csv" if dataset.url else "boilerplate_"
        logger.warning(
            f"Set aside {len(stamped):,} repeated sentences as boilerplate, such as "
            f"{', '.join(shown)}. See {place}, or set data.boilerplate=keep."
        )
