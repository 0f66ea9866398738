"""The groups of documents that a feature makes, as users name them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mist_dist.corpus.columns import find_column, spell
from mist_dist.errors import InputError, quoted, require
from mist_dist.model.changes.trend import fit_trend
from mist_dist.model.prevalence.inputs import KernelInput
from mist_dist.model.wording import group_codes
from mist_dist.progress import log
from mist_dist.training.fitted import Fitted

MISSING = "(missing)"
MOST_TRENDS = 300  # values of a feature that get a trend each
SUGGESTED = 8


def feature_named(fitted: Fitted, name: str) -> KernelInput:
    types = fitted.summary.feature_types
    if not types:
        raise InputError("this model has no groups: it was trained without data.features")
    if (place := find_column(name, list(types))) is None:
        raise InputError(f"the model has no feature {quoted(name)}. It has {', '.join(types)}")
    return KernelInput(found := list(types)[place], types[found].kind)


def members(fitted: Fitted, column: KernelInput) -> dict[str, np.ndarray]:
    """Each value's places in the ledger, the commonest first. A list counts for each item."""
    owners, codes, names = column.items(fitted.ledger.documents)
    places = np.split(owners[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum()[:-1])
    labels = [spell(name) or MISSING for name in names.to_pylist()]
    return dict(sorted(zip(labels, places, strict=True), key=lambda pair: -len(pair[1])))


def typed_value(fitted: Fitted, column: KernelInput, given: Any) -> pa.Array:
    """One value, as the model stores that feature. A category must be one that it has seen."""
    text, kind = spell(given) or MISSING, fitted.summary.feature_types[column.name]
    if column.kind in ("category", "list"):
        known = list(members(fitted, column))
        alike = [each for each in known if each.casefold() == text.strip().casefold()]
        if not alike:
            common = ", ".join(map(quoted, known[:SUGGESTED]))
            raise InputError(f"{column.name} has no value {quoted(text)}. It has such as {common}")
        text = text if text in alike else alike[0]
    cell = None if text == MISSING else text
    if column.kind == "list":  # one item, which its kernel takes for a list of one
        return pa.array([cell], pa.string())
    try:
        return kind.convert(pa.array([cell], pa.string()))
    except ValueError:
        raise InputError(f"{column.name} is a {column.kind}, and {quoted(text)} is not") from None


def wording_group(fitted: Fitted, where: Any) -> int | None:
    """The code of the group that "column=value" or {column: value} names."""
    if where is None:
        return None
    pairs = list(where.items()) if isinstance(where, Mapping) else [str(where).split("=", 1)]
    require([len(pair) for pair in pairs] == [2], "where", "like party=Labour", where)
    column = feature_named(fitted, pairs[0][0])
    if column.name != fitted.network.plan.wording:
        raise InputError(f"groups have words of their own only under data.wording={column.name}")
    return int(group_codes(typed_value(fitted, column, pairs[0][1]))[0])


def group_models(fitted: Fitted, feature: str) -> dict[str, Fitted]:
    """For each value, the model with the census and the trend of that value's documents alone."""
    column = feature_named(fitted, feature)
    groups, dated = members(fitted, column), np.isfinite(fitted.ledger.documents.times)
    if len(groups) > MOST_TRENDS:
        if column.kind not in ("category", "list"):
            raise InputError(f"{column.name} has too many values for a trend each. See the effects")
        log.warning(f"Giving the {MOST_TRENDS} commonest of {len(groups):,} values a trend each")
    models = {}
    for value in pd.Index(list(groups)[:MOST_TRENDS]).sort_values():
        if dated[groups[value]].any():
            census = fitted.ledger.census(groups[value], fitted.trained.census)
            own = census.tensors() | fit_trend(census, fitted.summary.axis.in_years).tensors()
            models[value] = replace(fitted, dense=fitted.dense | own)
    return models
