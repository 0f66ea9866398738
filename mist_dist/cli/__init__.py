"""The `mist` command's arguments. Nothing heavy is imported until a command runs."""

import argparse
import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence

from mist_dist.errors import InputError

ARGUMENTS: dict[str, tuple[str, dict]] = {
    "corpus": ("corpus", {"metavar": "CORPUS", "help": "a file, folder or glob; a path or URL"}),
    "run": ("run", {"metavar": "RUN", "help": "a finished run"}),
    "out_run": ("--out", {"metavar": "RUN", "required": True, "help": "a folder for the run"}),
    "out_folder": ("--out", {"metavar": "FOLDER", "required": True, "help": "a new folder"}),
    "out_page": ("--out", {"metavar": "FILE.html", "required": True}),
    "out_table": ("--out", {"metavar": "FILE", "help": "write a .csv or .parquet file"}),
    "out_rows": ("--out", {"metavar": "FILE", "help": "write a .csv or .parquet file, or FOLDER/"}),
    "config": ("--config", {"metavar": "FILE.yaml", "help": "settings; key=value overrides them"}),
    "at": ("--at", {"metavar": "TIME", "action": "append", "help": "any time; may be repeated"}),
    "by": (
        "--by",
        {
            "choices": ["day", "week", "month", "quarter", "year"],
            "help": "a row for each such period",
        },
    ),
    "level": ("--level", {"type": float, "default": 0.9, "help": "of the bands (default 0.9)"}),
    "top": ("--top", {"type": int, "default": 10, "help": "how many words (default 10)"}),
    "relevance": (
        "--relevance",
        {"type": float, "default": 1.0, "help": "1 ranks by probability, 0.6 by distinctiveness"},
    ),
    "word": ("word", {"metavar": "WORD"}),
    "words": ("words", {"metavar": "WORD", "nargs": "+"}),
    "topic": ("--topic", {"help": "an id or name; by default the word's main topic"}),
    "one_topic": ("--topic", {"required": True, "help": "an id or name"}),
    "one_time": ("--at", {"metavar": "TIME", "help": "prefer documents from near this time"}),
    "rows": ("--top", {"type": int, "default": 10, "help": "how many rows (default 10)"}),
    "phrase": ("phrase", {"metavar": "PHRASE", "nargs": "+"}),
    "feature": ("feature", {"metavar": "FEATURE", "help": "one of data.features"}),
    "a": ("a", {"metavar": "A", "help": "one of its values"}),
    "b": ("b", {"metavar": "B", "help": "another, whose share is subtracted"}),
    "per": ("--per", {"metavar": "FEATURE", "help": "a trend for each of its values"}),
    "where": ("--where", {"metavar": "COLUMN=VALUE", "help": "a group of data.wording"}),
    "name": ("--name", {"metavar": "3=Oil", "action": "append", "default": []}),
    "merge": ("--merge", {"metavar": "4,9", "action": "append", "default": []}),
    "drop": ("--drop", {"metavar": "7", "action": "append", "default": []}),
    "title": ("--title", {"help": "the corpus's name; by default its file's"}),
    "topics": ("--topics", {"metavar": "10,20,40", "help": "by default model.topics"}),
    "seeds": ("--seeds", {"type": int, "default": 1, "help": "to judge stability by (default 1)"}),
    "address": ("--address", {"metavar": "URL", "required": True, "help": "of the Ray dashboard"}),
    "detach": ("--detach", {"action": "store_true", "help": "return once the job has started"}),
    "action": ("action", {"choices": ["show", "stop"]}),
    "job": ("job", {"metavar": "ID"}),
}

# A command's summary and arguments. Those with "settings" also take key=value.
COMMANDS = {
    "train": ("train a model, or resume an unfinished run", "corpus out_run config settings"),
    "example": ("train on the State of the Union addresses", "out_run config settings"),
    "prepare": ("write the vocabulary and shuffled shards", "corpus out_folder config settings"),
    "submit": ("train as a Ray job", "corpus out_run address detach config settings"),
    "job": ("show or stop a submitted job", "action job address"),
    "update": ("go on from a run with later documents", "run corpus out_run config settings"),
    "sweep": (
        "compare numbers of topics, or seeds",
        "corpus out_folder topics seeds config settings",
    ),
    "topics": ("each topic's words", "run at top relevance where out_table"),
    "trends": ("each topic's share over time, with bands", "run at by level per out_table"),
    "events": ("bursts and lasting shifts, with their words", "run out_table"),
    "correlations": ("which topics go together", "run at out_table"),
    "effects": ("how metadata moves each topic's share", "run level out_table"),
    "contrast": ("how two groups differ in their shares", "run feature a b level out_table"),
    "documents": (
        "the documents that show a topic best",
        "run corpus one_topic one_time rows out_table settings",
    ),
    "search": ("the topics that are about a phrase", "run phrase rows out_table"),
    "edit": ("name, merge and drop topics, into a new run", "run out_run name merge drop settings"),
    "trajectory": ("a word's probability over time", "run word topic at by level out_table"),
    "nearest": ("the words used most like a word", "run word top out_table"),
    "word-correlations": ("correlations between words", "run words out_table"),
    "infer": ("the topic shares of every row of a corpus", "run corpus out_rows settings"),
    "predict": ("shares, with bands, from metadata alone", "run corpus level out_table settings"),
    "evaluate": ("perplexity, coherence and diversity on a corpus", "run corpus settings"),
    "report": ("one interactive page that works offline", "run out_page title"),
}


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="mist", description="Find the topics of dated texts, and how they change."
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, arguments) in COMMANDS.items():
        epilog = "Settings follow as key=value, such as data.text=body or model.topics=30."
        command = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog * ("settings" in arguments)
        )
        for flag, options in (ARGUMENTS[key] for key in arguments.split() if key != "settings"):
            command.add_argument(flag, **options)
    args, rest = parser.parse_known_args(argv)
    args.settings = rest
    takes_settings = "settings" in COMMANDS[args.command][1]
    if stray := [item for item in args.settings if item.startswith("-") or not takes_settings]:
        parser.error(f"unrecognized arguments: {' '.join(stray)}")
    return args


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(argv)
    log = logging.getLogger("mist_dist")
    if not log.handlers:
        log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False

    atexit.register(gc.freeze)  # or exiting takes a second, to collect what torch has imported
    # Idle OpenMP threads spin for long by default, and crawl if another program wants a core.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    from mist_dist import storage
    from mist_dist.cli import commands, output
    from mist_dist.errors import RunError
    from mist_dist.storage.scratch import remove_abandoned

    output.spell_out_unprintables()
    remove_abandoned()
    try:
        return getattr(commands, args.command.replace("-", "_"))(args) or 0
    except BrokenPipeError:  # as with `| head`; keep the interpreter's last flush quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt as stop:
        print(str(stop) or "Stopped.", file=sys.stderr)
        return 130
    except (InputError, RunError, OSError) as error:
        print(f"mist: {storage.redact(str(error))}", file=sys.stderr)
        return 1 if isinstance(error, RunError) else 2
