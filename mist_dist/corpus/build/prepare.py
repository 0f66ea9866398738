"""From a corpus to a dataset."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mist_dist import storage
from mist_dist.corpus.build.cutting import Cutter
from mist_dist.corpus.build.passages import Passages
from mist_dist.corpus.build.scan import Scan, scan
from mist_dist.corpus.build.shards import (
    HAND_TOKENS,
    collect,
    deal,
    decks,
    shard_count,
    write_shard,
)
from mist_dist.corpus.build.shelf import Shelved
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
    DATASET_FILES,
    UNFINISHED,
    WORK,
    WORK_FILES,
    has_work,
    is_mark,
    mark_unfinished,
    remove_own,
    require_safe_output,
)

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
        out: an empty or new folder to stream the dataset into, or one whose preparing was cut
            short. Without it, all stays in memory.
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

    out = None if out is None else storage.absolute(storage.join(out))
    with nullcontext() if out is None else _begun(out, require_lock):
        tasks = tasks if out is None else tasks.reaching(storage.join(out, UNFINISHED))
        folder = out and storage.join(out, WORK)
        scanned = scan(
            source, for_source(settings, source), needs_time, base, folder, tasks, report
        )
        if base is not None:
            counts = scanned.counter.counts
            base.require_known(int(counts[: len(base.vocabulary)].sum()), int(counts.sum()))
        tables = _link_tables(links, scanned, base) | {"boilerplate": scanned.boilerplate}
        if isinstance(source, InMemory) and (columns := source.column_words()) is not None:
            tables["columns"] = pa.table({"word": columns})
        builder = _Builder(scanned, tables, needs_time, seed, tasks, report)
        builder.add_vectors(base)
        dataset = builder.store(out, require_lock) if out else builder.in_memory()
    _log_outcome(dataset, base)
    return dataset


@contextmanager
def _begun(out: str, require_lock: Callable[[], None]) -> Iterator[None]:
    """Bad input leaves `out` as it was. Any other end leaves the work done, to go on from."""
    existed, resumed = storage.exists(out), has_work(out)
    require_lock()
    mark_unfinished(out)
    try:
        yield
    except BaseException as error:
        with suppress(InputError), storage.first_contact(out):  # the store may be the fault
            require_lock()
            worthless = (isinstance(error, InputError) and not resumed) or not has_work(out)
            if worthless and not is_mark(out, MANIFEST):  # another command may have finished
                remove_own(out, DATASET_FILES)
                if existed:
                    storage.make_parent(storage.join(out, MANIFEST))
        raise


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
        tasks: Tasks,
        report: Progress,
    ) -> None:
        self.scan, self.tables, self.needs_time = scanned, tables, needs_time
        self.seed, self.tasks, self.report = seed, tasks, report
        with_metadata = bool(scanned.feature_types) or "links" in tables
        self.passages = Passages(scanned, seed, with_metadata, report)

    def add_vectors(self, base: CorpusSummary | None) -> None:
        """Before the passages are read. An update may do without the vectors that its base had."""
        settings, self.vector_size = self.scan.settings, base.vector_size if base else 0
        if not (settings.vectors or settings.encoder):
            return
        sample = self.passages.sample_vectors(self.tasks)
        vectors = sample.known_vectors()[1]
        if base:
            base.require_fitting(vectors)
        elif len(vectors) == 0:
            raise InputError(f"data.vectors found no vector in a column {settings.vectors!r}")
        else:
            self.tables["vectors"], self.vector_size = sample.to_table(), vectors.shape[1]

    def in_memory(self) -> Dataset:
        passages, parts = self.passages, []
        cut = self.tasks.map(Cutter.training, passages.cutters())
        for part, totals in passages.reported("cutting documents", cut):
            parts.append(part)
            passages.add(totals)
        block, validation = Documents.concat(parts), Documents.concat(passages.validation)
        summary = self._summary(block.times, partial(passages.sample, Tasks()))
        return Dataset(summary, [block], validation, self.scan.rows)

    def store(self, out: str, require_lock: Callable[[], None]) -> Dataset:
        passages, hands = self.passages, self._dealt(storage.join(out, WORK))
        times = collect(first := next(hands))["time"].to_numpy()  # any shard is a random sample
        summary = self._summary(times, partial(passages.sample, self.scan.tasks))

        require_lock()
        _check_free(out)
        remove_own(out, CORPUS_FILES)
        shards, written = [], 0
        write = partial(write_shard, out=out, seed=self.seed)
        for entry in self.tasks.starmap(write, enumerate(chain([first], hands))):
            require_lock()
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
        remove_own(out, WORK_FILES)
        storage.write_json(storage.join(out, MANIFEST), manifest)
        storage.remove(storage.join(out, UNFINISHED))
        return Dataset.open(out)

    def _dealt(self, folder: str) -> Iterator[list[Shelved]]:
        """Cut every piece and deal its passages. Then gives what each shard got, if anything."""
        passages, files, sizes = self.passages, [], []
        shards, tokens = (
            shard_count(int(passages.counts.sum())),
            [p.tokens for p in self.scan.tokenised],
        )
        work = partial(deal, shards=shards, folder=folder, seed=self.seed)
        tasks = self.tasks.for_light(min(len(tokens), sum(tokens) // (shards * HAND_TOKENS)))
        for file, own, totals in tasks.starmap(
            work, enumerate(decks(passages.cutters(), tokens, shards))
        ):
            files.append(file)
            sizes.append(own)
            for each in totals:
                passages.add(each)
            self.report("cutting pieces of the corpus", len(passages.piece_sizes), len(tokens))
        for shard in np.flatnonzero(np.sum(sizes, 0)).tolist():
            yield [file.only(shard) for file, own in zip(files, sizes, strict=True) if own[shard]]

    def _summary(self, times: np.ndarray, sample: Callable[[], pa.Table]) -> CorpusSummary:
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
            {name: table.slice for name, table in tables.items()} | {"sample": sample},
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
            f"Set aside {len(stamped):,} repeated sentence{'s' * (len(stamped) > 1)} as "
            f"boilerplate: {', '.join(shown)}{' and others' * (len(stamped) > 3)}. "
            f"See {place}, or set data.boilerplate=keep."
        )
