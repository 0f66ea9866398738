"""The settings, plan and corpus summary of a model that goes on from a finished one."""

from collections.abc import Collection
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa

from mist_dist.corpus.summary import MOST_DISTINCT_TIMES, CorpusSummary
from mist_dist.corpus.vocabulary import Vocabulary
from mist_dist.errors import InputError
from mist_dist.model.plan import Plan
from mist_dist.model.timeline import Timeline, extended_points, without_strays
from mist_dist.settings import Settings
from mist_dist.settings.data import DataSettings
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.streams import repeatable
from mist_dist.training.fitted import Fitted

STEPS = 120  # enough for new words to settle, since the topics are known
BATCH_DIVISOR, FEWEST_STEPS_PER_EPOCH = 3, 4  # new documents are few, so batches are smaller
RATE_GAIN, WORD_RATE_GAIN = 3, 1.5  # over the usual rates: the later knots start from zero
EPOCHS = 2, 12  # the fewest and the most that those steps may come to


def inherit(settings: Settings, base: Fitted, named: Collection[str] = ()) -> Settings:
    """The settings of an update: the model's are the base's. `named` keys were given outright."""
    model, defaults = base.network.plan.model, asdict(ModelSettings())
    for name, value in asdict(settings.model).items():
        given = value != defaults[name] or f"model.{name}" in named
        if given and value != getattr(model, name):
            raise InputError(
                f"an update keeps the model's settings: model.{name} is "
                f"{getattr(model, name)!r}, and cannot become {value!r}"
            )
    if not model.word_sharing:
        raise InputError("a model trained with model.word_sharing=false cannot be updated")
    old, unset = base.summary.settings, DataSettings()
    columns = {
        key: getattr(old, key)
        for key in ("text", "time", "id", "vectors", "date_format")
        if getattr(settings.data, key) == getattr(unset, key) and f"data.{key}" not in named
    }
    return replace(
        settings,
        data=replace(settings.data, passage=old.passage, **columns),
        model=replace(model, embeddings=None),
    )


def update_plan(
    old: Plan, usual: Plan, train: TrainSettings, merged: CorpusSummary, tokens: int, births: int
) -> Plan:
    """`usual` is the plan for all the data, of which `tokens` are new.

    Each new topic brings a latent dimension of its own, in which the old topics are zero.
    """
    model = replace(
        usual.model, topics=old.model.topics + births, latent_size=old.latent_size + births
    )
    timeline = _extended_timeline(old.timeline, usual.timeline, merged)
    train = _training(train, usual, tokens)
    return replace(
        usual,
        model=model,
        train=train,
        timeline=timeline,
        stride=1,
        patience=1,
        guided_words=max(old.guided_words, usual.guided_words),
    )


def _training(train: TrainSettings, usual: Plan, tokens: int) -> TrainSettings:
    """An update takes few and long steps, on smaller batches than is `usual` for all the data."""
    lanes = usual.micro_batches // usual.stride
    batch = train.batch_tokens or max(
        1, min(usual.batch_tokens // BATCH_DIVISOR, tokens // (FEWEST_STEPS_PER_EPOCH * lanes))
    )
    return replace(
        usual.train,
        batch_tokens=batch,
        micro_batches=lanes,
        epochs=train.epochs or float(np.clip(STEPS * batch * lanes / tokens, *EPOCHS)),
        rate=train.rate or RATE_GAIN * (usual.train.rate or 0),
        word_rate=train.word_rate or WORD_RATE_GAIN * (usual.train.word_rate or 0),
    )


def _extended_timeline(old: Timeline, fresh: Timeline, merged: CorpusSummary) -> Timeline:
    """Old grid times and knots stay, and more follow. Prevalence is laid out afresh."""
    quantiles, distinct = without_strays(merged.time_quantiles, merged.distinct_times)
    return replace(
        old,
        grid=extended_points(old.grid, quantiles, distinct),
        topic_knots=extended_points(old.topic_knots, quantiles, distinct),
        correlation_knots=extended_points(old.correlation_knots, quantiles, distinct),
        prevalence_knots=fresh.prevalence_knots,
    )


def merged_summary(old: CorpusSummary, new: CorpusSummary) -> CorpusSummary:
    """The summary of both corpora. The vocabulary of `new` begins with that of `old`."""
    added = 0, len(new.vocabulary) - len(old.vocabulary)
    counts = np.pad(old.vocabulary.counts, added) + new.vocabulary.counts
    passage_counts = np.pad(old.vocabulary.passage_counts, added) + new.vocabulary.passage_counts

    times = np.concatenate([old.time_quantiles, new.time_quantiles])
    weights = np.repeat([old.passages, new.passages], len(old.time_quantiles))
    levels = np.linspace(0, 1, len(old.time_quantiles))
    quantiles = np.quantile(times, levels, method="inverted_cdf", weights=weights)
    distinct = None
    if old.distinct_times is not None and new.distinct_times is not None:
        distinct = np.union1d(old.distinct_times, new.distinct_times)

    def sample() -> pa.Table:
        """The same share of each corpus's passages."""
        parts = [(each.table("sample"), each.passages) for each in (old, new)]
        share = min(max(len(table) for table, _ in parts) / (old.passages + new.passages), 1)
        tables = [table.slice(0, int(np.ceil(share * passages))) for table, passages in parts]
        # Row numbers start again in each corpus, so the old ones are moved below the new.
        sources = tables[0]["source"].to_numpy()
        place = tables[0].schema.get_field_index("source")
        tables[0] = tables[0].set_column(place, "source", pa.array(sources - sources.max() - 1))
        table = pa.concat_tables(tables, promote_options="permissive")
        return table.take(repeatable().permutation(len(table)))

    return replace(
        new,
        vocabulary=Vocabulary.of(new.vocabulary.words, counts, passage_counts),
        passages=old.passages + new.passages,
        tokens=old.tokens + new.tokens,
        time_quantiles=quantiles,
        distinct_times=None
        if distinct is None or len(distinct) > MOST_DISTINCT_TIMES
        else distinct,
        readers=old.readers | new.readers | {"sample": sample},
    )
