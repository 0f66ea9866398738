"""Comparing numbers of topics on one prepared dataset, and so on one split."""

import logging
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from mist_dist import storage
from mist_dist.analysis.evaluation import evaluate
from mist_dist.analysis.stability import stability
from mist_dist.config import flatten
from mist_dist.corpus.build.holdout import FEWEST_DOCUMENTS
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.tables import csv_bytes
from mist_dist.errors import InputError, require
from mist_dist.progress import phase
from mist_dist.report.plots.comparison import comparison
from mist_dist.service import run
from mist_dist.service.preparing import prepare_dataset
from mist_dist.service.recipe import Recipe, with_absolute_paths
from mist_dist.service.tracking.tracker import Tracker
from mist_dist.settings import Settings
from mist_dist.storage import first_contact
from mist_dist.storage.ownership import DATASET_FILES, remove_own, require_safe_output
from mist_dist.training.fitted import Fitted
from mist_dist.training.layout import RunFolder

log = logging.getLogger("mist_dist")

RECORD, RUN_PREFIX = "sweep.json", "topics-"
STABILITY, MOST_SEEDS = "stability.csv", 100
TOLERANCE = 0.02
# Held-out text is too little to count pairs of words in, so coherence is judged on training text.
COHERENCE_TOKENS = 500_000
RULE = (
    f"of the models whose held-out perplexity is within {TOLERANCE:.0%} of the best, "
    "take the highest coherence (NPMI) × diversity, and on a tie the fewest topics"
)


def sweep(
    corpus: storage.Url, out: storage.Url, topics: list[int], settings: Settings, seeds: int = 1
) -> tuple[pd.DataFrame, str]:
    """Train a RUN in `out` for each number of topics, or go on with those that are unfinished.

    Args:
        corpus: A CORPUS or DATASET.
        out: A new folder, or that of a sweep to go on with.
        topics: The numbers of topics to compare.
        settings: Those of every RUN, from `mist_dist.config.load_settings`.
        seeds: With more than one, each number of topics is also trained under the next seeds.

    Returns:
        The table `topics, perplexity, npmi, diversity, recommended, run`, and the recommendation
        with its rule. Both are also written in `out`, with a plot. Several seeds add the column
        `stability`, and each topic's own in `stability.csv`.
    """
    require(1 <= seeds <= MOST_SEEDS, "--seeds", f"from 1 to {MOST_SEEDS}", seeds)
    require(len(topics) > 0, "--topics", "one or more numbers, as in 10,20,40", topics)
    models = {count: replace(settings.model, topics=count) for count in sorted(set(topics))}
    folder, settings = RunFolder(storage.absolute(out)), with_absolute_paths(settings)
    dataset = _dataset(storage.absolute(corpus), folder, settings)
    settings = replace(settings, data=dataset.summary.settings)
    sample, rows = dataset.sample(COHERENCE_TOKENS, settings.train.seed), []
    name, stable = settings.tracking.name or folder.name, []

    with Tracker(settings.tracking, name, folder.tracking) as tracker:
        tracker.begin(flatten(settings) | {"model.topics": list(models)})
        tracking = replace(settings.tracking, name=name, parent=tracker.run_id())
        for count, model in models.items():
            own = replace(settings, model=model, tracking=tracking)
            first, *others = (_trained(dataset, folder, own, repeat) for repeat in range(seeds))
            scores = _scores(first, sample)
            if others:
                stable.append(stability(first, others, sample))
                stable[-1].insert(0, "topics", count)
                scores["stability"] = stable[-1]["stability"].mean()
            tracker.record_at(count, scores)
            rows.append({"topics": count, **scores, "run": f"{RUN_PREFIX}{count}"})

        table = pd.DataFrame(rows)
        best, advice = recommend(table)
        table.insert(len(table.columns) - 1, "recommended", table["topics"] == best)
        files = {
            "sweep.csv": table.to_csv(index=False),
            "sweep.html": comparison(table, best, RULE).to_html(config={"displaylogo": False}),
            "recommendation.txt": advice + "\n",
        }
        if stable:
            listed = pa.Table.from_pandas(pd.concat(stable), preserve_index=False)
            files[STABILITY] = csv_bytes(listed).decode()
        for file, text in files.items():
            storage.write_bytes(storage.join(folder.url, file), text.encode())
            tracker.attach(file, text)
    return table, advice


def recommend(table: pd.DataFrame) -> tuple[int, str]:
    """The number of topics that RULE picks from a table in ascending order, and why."""
    fitting = table[table["perplexity"] <= (1 + TOLERANCE) * table["perplexity"].min()]
    # Times a negative coherence, more diversity would count against a model.
    quality = fitting["npmi"] * fitting["diversity"].where(fitting["npmi"] > 0, 1)
    best = int(fitting["topics"][quality.idxmax()])
    advice = f"Recommended: {best} topics. Rule: {RULE}."
    if best == table["topics"].max():
        advice += " This is the most that was tried, so more may be better."
    elif best == table["topics"].min() and best > 2:
        advice += " This is the fewest that was tried, so fewer may be better."
    return best, advice


def _trained(dataset: Dataset, folder: RunFolder, settings: Settings, repeat: int) -> Fitted:
    """The sweep's RUN for these settings, under the seed that comes `repeat` after theirs."""
    topics, train = (
        settings.model.topics,
        replace(settings.train, seed=settings.train.seed + repeat),
    )
    name = f"{RUN_PREFIX}{topics}" + f"-seed-{train.seed}" * bool(repeat)
    child = RunFolder(storage.join(folder.url, name))
    log.info(f"{name}: {'already trained' if child.finished else 'training'}")
    if not child.finished:
        tracking = replace(settings.tracking, name=f"{settings.tracking.name}/{name}")
        run.train(str(dataset.url), child.url, replace(settings, train=train, tracking=tracking))
    return Fitted.load(child.url)


def _scores(fitted: Fitted, sample: Documents) -> dict[str, float]:
    with phase("scoring the topics"):
        scores = evaluate(fitted, [sample])
    held_out = fitted.history[-1]["perplexity"]
    return {"perplexity": held_out, "npmi": scores["npmi"], "diversity": scores["diversity"]}


def _dataset(corpus: str, folder: RunFolder, settings: Settings) -> Dataset:
    record = storage.join(folder.url, RECORD)
    with first_contact(folder.url):
        require_safe_output(folder.url)
        earlier = Recipe.load(record)
    with first_contact(corpus):
        wanted = Recipe.of(corpus, settings, None, earlier)
    del wanted.given["model.topics"]
    own = corpus if Dataset.is_dataset(corpus) else folder.dataset
    with first_contact(folder.url):
        _claim(folder, wanted, earlier)
    if not Dataset.is_dataset(own):
        prepare_dataset(corpus, own, settings)
    dataset = Dataset.open(own)
    if len(dataset.validation.words) == 0:
        raise InputError(
            "a sweep compares models on held-out documents, and there are none: it needs "
            f"{FEWEST_DOCUMENTS} documents or more, and data.holdout above 0"
        )
    return dataset


def _claim(folder: RunFolder, wanted: Recipe, earlier: Recipe | None) -> None:
    """Make sure that every RUN in the folder is of the same corpus and settings."""
    names = [name for name in storage.list_names(folder.url) if not name.startswith(".")]
    if earlier:
        if wanted.resumes(earlier, folder, any(name.startswith(RUN_PREFIX) for name in names)):
            return
        remove_own(folder.dataset, DATASET_FILES)
    elif names:
        raise InputError(f"{folder} is not empty and is not a sweep. Choose a new folder.")
    wanted.save(storage.join(folder.url, RECORD))
