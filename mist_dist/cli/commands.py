"""What each command does. Each imports only what it needs, since torch takes a second or two."""

import json
import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from importlib.resources import files
from io import BytesIO
from itertools import chain
from typing import TYPE_CHECKING, Any

from mist_dist import storage
from mist_dist.cli import output
from mist_dist.config import flatten, load_settings
from mist_dist.corpus.values.escaping import printable
from mist_dist.errors import InputError, require
from mist_dist.settings import Settings
from mist_dist.storage.ownership import require_safe_output

if TYPE_CHECKING:
    import pandas as pd

    from mist_dist.corpus.encoding import Encoded
    from mist_dist.training.fitted import Fitted

# The data settings that say how a file is laid out. The others belong to the trained model.
LAYOUT_KEYS = (
    "text",
    "time",
    "id",
    "format",
    "encoding",
    "sheet",
    "date_format",
    "day_first",
    "links",
    "vectors",
    "encoder",
)


def train(args: Namespace) -> None:
    _train(args, load_settings(args.config, args.settings), None)


def example(args: Namespace) -> None:
    args.corpus = str(files("mist_dist") / "data" / "sotu.parquet")
    train(args)


def update(args: Namespace) -> None:
    from mist_dist.training.update.planning import inherit

    settings, named = load_settings(args.config, args.settings), _keys(args)
    _train(args, inherit(settings, _fitted(args.run), named), args.run)


def prepare(args: Namespace) -> None:
    from mist_dist.service.preparing import prepare_dataset

    dataset = prepare_dataset(args.corpus, args.out, load_settings(args.config, args.settings))
    summary, dropped = dataset.summary, len(dataset.dropped)
    counts = {"rows": dataset.rows, "kept": dataset.rows - dropped, "dropped": dropped}
    sizes = {"words": len(summary.vocabulary), "passages": summary.passages}
    print(json.dumps(counts | sizes | {"tokens": summary.tokens}))


def submit(args: Namespace) -> int:
    from mist_dist.service.ray import submit

    settings = load_settings(args.config, args.settings)
    return submit.submit(args.corpus, args.out, settings, args.address, args.detach)


def job(args: Namespace) -> int:
    from mist_dist.service.ray.submit import show_job, stop_job

    return (show_job if args.action == "show" else stop_job)(args.address, args.job)


def sweep(args: Namespace) -> None:
    import pandas as pd

    from mist_dist.sweep import STABILITY, sweep

    settings = load_settings(args.config, args.settings)
    counts = (str(settings.model.topics) if args.topics is None else args.topics).split(",")
    listed = all(count.strip().isdecimal() for count in counts)
    require(listed, "--topics", "numbers such as 10,20,40", args.topics)
    table, advice = sweep(args.corpus, args.out, list(map(int, counts)), settings, args.seeds)
    if args.seeds > 1:
        each = pd.read_csv(BytesIO(storage.read_bytes(storage.join(args.out, STABILITY))))
        output.emit(each[each["topics"].isin(table["topics"][table["recommended"]])], None)
    output.emit(table, None)
    print(advice)


def topics(args: Namespace) -> None:
    from mist_dist.analysis.topics import topic_words

    output.check_destination(args.out)
    table = topic_words(_fitted(args.run), args.at, args.top, args.relevance, args.where)
    if args.out:
        return output.emit(table, args.out)
    for (topic, time), rows in table.groupby(["topic", "time"], sort=False, dropna=False):
        pairs = zip(rows["word"], rows["probability"], strict=True)
        words = printable(", ".join(f"{word} {chance:.3f}" for word, chance in pairs))
        name = f"{printable(rows['name'].iloc[0])}: " if "name" in rows else ""
        print(f"topic {topic:<3} {'' if rows['time'].isna().all() else time}  {name}{words}")


def trends(args: Namespace) -> None:
    from mist_dist.analysis.trends import trends

    _answer(args, trends, args.at, args.by, args.level, args.per)


def events(args: Namespace) -> None:
    from mist_dist.analysis.events import events

    _answer(args, events)


def correlations(args: Namespace) -> None:
    from mist_dist.analysis.trends import correlations

    _answer(args, correlations, args.at)


def effects(args: Namespace) -> None:
    from mist_dist.analysis.groups.effects import effects

    _answer(args, effects, args.level)


def contrast(args: Namespace) -> None:
    from mist_dist.analysis.groups.effects import contrast

    _answer(args, contrast, args.feature, args.a, args.b, args.level)


def documents(args: Namespace) -> None:
    from mist_dist.analysis.examples import best_documents

    layout = _layout(args)
    output.check_destination(args.out, _inputs(args.corpus, layout))
    table = best_documents(_fitted(args.run), args.corpus, args.topic, args.at, args.top, **layout)
    if args.out:
        return output.emit(table, args.out)
    for row in table.itertuples():
        print(printable(f"{row.rank}. id {row.id}, {row.time}, {row.share:.0%}"))
        print(f"    {printable(row.passage)}\n")


def search(args: Namespace) -> None:
    from mist_dist.analysis.search import search

    _answer(args, search, " ".join(args.phrase), args.top)


def edit(args: Namespace) -> None:
    from mist_dist.analysis.overview import describe
    from mist_dist.service.editing import edit_run

    if fixed := [key for key in _keys(args) if not key.startswith("tracking.")]:
        raise InputError(f"{fixed[0]} was fixed by training. Here you may set tracking.*")
    require(bool(args.name or args.merge or args.drop), "an edit", "--name, --merge or --drop", "")
    for given in args.name:
        require("=" in given, "--name", "like 3=Oil", given)
    names = dict(given.split("=", 1) for given in args.name)
    merges, drops = (
        [each.replace(" ", "").split(",") for each in given] for given in (args.merge, args.drop)
    )
    fitted, tracking = _fitted(args.run), load_settings(None, args.settings).tracking
    edit_run(fitted, fitted.shown.edited(names, merges, list(chain(*drops))), args.out, tracking)
    print(describe(_fitted(args.out)))


def trajectory(args: Namespace) -> None:
    from mist_dist.analysis.words import word_trajectory

    _answer(args, word_trajectory, args.word, args.topic, args.at, args.by, args.level)


def nearest(args: Namespace) -> None:
    from mist_dist.analysis.words import nearest_words

    _answer(args, nearest_words, args.word, args.top)


def word_correlations(args: Namespace) -> None:
    from mist_dist.analysis.words import word_correlations

    _answer(args, word_correlations, args.words)


def infer(args: Namespace) -> None:
    from mist_dist.analysis.documents import share_table
    from mist_dist.service.scoring import scored

    layout, cluster = _layout(args, "cluster."), load_settings(None, args.settings).cluster
    score = partial(scored, args.run, args.corpus, cluster=cluster, layout=layout)
    if not (args.out or "").endswith(("/", os.sep)):
        output.check_destination(args.out, _inputs(args.corpus, layout))
        with closing(score(share_table)) as tables:
            return output.emit_pieces(tables, args.out)
    folder = storage.absolute(args.out)
    with output.new_folder(folder) as marker:
        if not list(score(partial(_write_shares, folder), marker=marker)):
            raise InputError("the input has no rows")


def predict(args: Namespace) -> None:
    from mist_dist.analysis.without_text import predicted_shares

    layout = _layout(args)
    output.check_destination(args.out, _inputs(args.corpus, layout))
    pieces = predicted_shares(_fitted(args.run), args.corpus, args.level, **layout)
    output.emit_pieces(pieces, args.out)


def evaluate(args: Namespace) -> None:
    from mist_dist.analysis.evaluation import Judge
    from mist_dist.service.scoring import scored

    layout, cluster = _layout(args, "cluster."), load_settings(None, args.settings).cluster
    judge = Judge.of(_fitted(args.run))
    counts = scored(
        args.run,
        args.corpus,
        lambda fitted, rows: judge.counts(fitted, rows.documents),
        cluster,
        layout,
    )
    print(json.dumps(judge.verdict(counts)))


def report(args: Namespace) -> None:
    from mist_dist.report import render

    require(args.out.lower().endswith((".html", ".htm")), "--out", "an .html file", args.out)
    require_safe_output(args.out)
    storage.write_bytes(args.out, render(_fitted(args.run), title=args.title).encode())


def _train(args: Namespace, settings: Settings, base: str | None) -> None:
    from mist_dist.analysis.overview import describe
    from mist_dist.service import run

    run.train(args.corpus, args.out, settings, base)
    print(describe(_fitted(args.out)))


def _write_shares(folder: str, fitted: Fitted, rows: Encoded) -> None:
    from mist_dist.analysis.documents import share_table

    output.write_rows(share_table(fitted, rows), folder, rows.first_row)


def _keys(args: Namespace) -> list[str]:
    return [override.partition("=")[0] for override in args.settings]


def _fitted(run: str) -> Fitted:
    from mist_dist.training.fitted import Fitted

    return Fitted.load(run)


def _answer(args: Namespace, question: Callable[..., pd.DataFrame], *details: Any) -> None:
    output.check_destination(args.out)
    output.emit(question(_fitted(args.run), *details), args.out)


def _inputs(corpus: str, layout: dict[str, Any]) -> Iterator[str]:
    """The files that a command reads. They are listed only if its output exists."""
    from mist_dist.corpus.read.listing import CorpusFiles

    yield from CorpusFiles.find(corpus, layout.get("format")).urls
    if links := layout.get("links"):
        yield from CorpusFiles.find(links, None).urls


def _layout(args: Namespace, *others: str) -> dict[str, Any]:
    """The data settings given on the command line, for reading a corpus with a trained model."""
    values = flatten(load_settings(None, args.settings))
    given = [key for key in _keys(args) if not key.startswith(others)]
    allowed = [f"data.{key}" for key in LAYOUT_KEYS]
    if fixed := [key for key in given if key not in allowed]:
        raise InputError(f"{fixed[0]} was fixed by training. Here you may set {', '.join(allowed)}")
    return {key.removeprefix("data."): values[key] for key in given}
