"""From a corpus to a dataset."""

import logging
import tempfile
from collections.abc import Callable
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
from mist_dist.corpus.build.tasks import map_in_order
from mist_dist.corpus.dataset import MANIFEST, Dataset, fingerprint
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.read.links import check_links, read_links
from mist_dist.corpus.read.sources import InMemory, with_default_features
from mist_dist.corpus.summary import FORMAT, TIME_QUANTILES, CorpusSummary
from mist_dist.corpus.tables import csv_bytes, write_table
from mist_dist.corpus.vocabulary import Vocabulary
from mist_dist.errors import InputError, require
from mist_dist.progress import Progress
from mist_dist.settings.data import DataSettings

UNFINISHED = "unfinished"  # marks a folder whose files an interrupted `prepare` left behind
FROM_BASE = "language", "stop_words", "keep_words", "phrases", "features", "list_separators"
logger = logging.getLogger("mist_dist")


def prepare(
    source: Any,
    settings: DataSettings,
    *,
    out: storage.Url | None = None,
    seed: int = 0,
    needs_time: bool = True,
    workers: int = 1,
    base: CorpusSummary | None = None,
    progress: Callable[[str, int, int | None], None] | None = None,
) -> Dataset:
    """Tokenise a corpus, choose its vocabulary, hold out documents and cut the rest into passages.

    Args:
        source: a path, URL, folder or glob, a DataFrame, or an `InMemory`.
        out: an empty or new folder to stream the dataset into. Without it, all stays in memory.
        needs_time: whether the time column must exist, and rows without a time are dropped.
            Otherwise a missing time is NaN, or zero if no row has one.
        workers: Ray tasks to run at once, on the cluster that this process has joined.
        base: an earlier corpus whose tokeniser, axis and word ids are kept. New words follow.
        progress: called with a phase, the count done, and the total if it is known.

    Example:
        >>> dataset = prepare("speeches.csv", DataSettings(time="year"), out="speeches")
    """
    require(workers >= 1, "workers", "at least 1", workers)
    require(seed >= 0, "the seed", "0 or more", seed)
    if base is None:
        settings = with_default_features(source, settings)
    else:
        settings = replace(settings, **{key: getattr(base.settings, key) for key in FROM_BASE})
        if settings.day_first is None:
            settings = replace(settings, day_first=base.settings.day_first)
    if out is not None:
        _check_free(out)
    given = source.links if isinstance(source, InMemory) else None
    given = settings.links if given is None else given
    links = None if given is None else read_links(given, settings.encoding)
    report = Progress(progress)

    def build(spool: Spool) -> Dataset:
        scanned = scan(source, settings, needs_time, base, spool, workers, report)
        builder = _Builder(scanned, _all_links(links, scanned, base), needs_time, seed, report)
        return builder.in_memory() if out is None else builder.store(storage.join(out), workers)

    if out is None:
        dataset = build(Spool())
    else:
        with tempfile.TemporaryDirectory(prefix="mist-prepare-") as scratch:
            dataset = build(Spool(scratch))
    _log_outcome(dataset, base)
    return dataset


class _Builder:
    def __init__(
        self, scanned: Scan, links: pa.Table | None, needs_time: bool, seed: int, report: Progress
    ) -> None:
        self.scan, self.links, self.needs_time = scanned, links, needs_time
        self.seed, self.report = seed, report
        with_metadata = bool(scanned.feature_types) or links is not None
        self.passages = Passages(scanned, seed, with_metadata, report)

    def in_memory(self) -> Dataset:
        block = Documents.concat(list(self.passages.training()))
        validation = Documents.concat(self.passages.validation)
        dropped = pa.concat_tables(self.passages.dropped)
        return Dataset(self._summary(block.times), [block], validation, self.scan.rows, dropped)

    def store(self, out: str, workers: int) -> Dataset:
        passages = self.passages
        tables = deal(passages.training(), passages.counts.sum(), self.scan.spool, self.seed)
        first = next(tables)
        summary = self._summary(first["time"].to_numpy())  # any shard is a random sample
        tables = chain([first], tables)
        del first

        _check_free(out)
        storage.write_bytes(storage.join(out, UNFINISHED), b"")
        storage.remove(storage.join(out, "shards"))
        shards, written = [], 0
        encode = partial(encode_shard, seed=self.seed)
        for data, entry in map_in_order(encode, enumerate(tables), workers):
            storage.write_bytes(storage.join(out, entry["file"]), data)
            shards.append(entry)
            written += sum(entry["blocks"])
            self.report("writing passages", written, summary.passages)
        validation = Documents.concat(passages.validation)
        dropped = pa.concat_tables(passages.dropped)
        write_table(storage.join(out, "validation.parquet"), validation.to_table())
        write_table(storage.join(out, "dropped.parquet"), dropped)
        storage.write_bytes(storage.join(out, "dropped.csv"), csv_bytes(dropped))
        summary.save(out)
        manifest = {
            "format": FORMAT,
            "fingerprint": fingerprint(summary, validation, [each["digest"] for each in shards]),
            "seed": self.seed,
            "rows": self.scan.rows,
            "shards": shards,
        }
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
        return CorpusSummary(
            self.scan.settings,
            self.scan.axis,
            Vocabulary.of(passages.words, passages.counts, passages.passage_counts),
            sum(passages.piece_sizes),
            int(passages.counts.sum()),
            quantiles,
            passages.distinct_times,
            passages.sample,
            self.links,
            self.scan.feature_types,
            self.needs_time,
        )


def _all_links(
    links: pa.Table | None, scanned: Scan, base: CorpusSummary | None
) -> pa.Table | None:
    """The checked links, after those of the base."""
    known = None if base is None else base.links
    if links is None:
        return known
    check_links(links, scanned.ids(), known)
    return links if known is None else pa.concat_tables([known, links])


def _check_free(out: storage.Url) -> None:
    names = storage.list_names(out)
    if MANIFEST in names or (names and UNFINISHED not in names):
        problem = "already holds a dataset" if MANIFEST in names else "exists and is not empty"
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
