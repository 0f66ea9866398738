"""From `model.kernel` and a sample of the corpus to the facts that shape a `MetadataDesign`."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mist_dist.corpus.columns import find_column
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.errors import InputError
from mist_dist.model.prevalence.combinations import FACTORS, build_factor
from mist_dist.model.prevalence.formula import SMOOTH, Factor, parse
from mist_dist.model.prevalence.graph import Graph
from mist_dist.model.prevalence.inputs import KernelInput
from mist_dist.settings.model import ModelSettings

# The kernels that suit each kind of column, the default first.
SUITED = {
    **dict.fromkeys(["time", "number", "date"], (*SMOOTH, "linear", "same")),
    **dict.fromkeys(["category", "boolean", "list"], ("same",)),
    "point": SMOOTH,
    "links": ("diffusion",),
}
POINTS = {"number": 24, "date": 32, "point": 128, "links": 128}
LEVELS = 256
CHANGING_LEVELS, CHANGING_FEATURES = 32, 3  # at most, in the default kernel's products with time
TERM_FEATURES = 512  # a product's factors shrink to fit this, but for those with `points=`
MOST_FEATURES = 4096  # a step costs their square, and a refresh their cube


def plan_metadata(summary: CorpusSummary, model: ModelSettings) -> dict[str, Any] | None:
    """None when prevalence follows time alone.

    By default the kernel is a sum with one term for time, one for each feature and one for links,
    and the product of time with each feature that has few values.
    """
    columns = [KernelInput(name, each.kind) for name, each in summary.feature_types.items()]
    if summary.links is not None and len(summary.links):
        columns.append(KernelInput("links", "links"))
    if model.kernel is None and not columns:
        return None
    if summary.axis.kind != "none" and (model.kernel is not None or model.prevalence_knots):
        columns.insert(0, KernelInput("time", "time"))
    sample = summary.sample()
    if model.kernel is None:
        terms = [[(column, Factor(column.name))] for column in columns]
        terms += [[terms[0][0], (each, Factor(each.name))] for each in _changing(columns, sample)]
    else:
        terms = [[(_find(f.column, columns, summary), f) for f in t] for t in parse(model.kernel)]

    planned = [_plan_term(term, summary, sample, model) for term in terms]
    if (size := sum(math.prod(map(_size, term)) for term in planned)) > MOST_FEATURES:
        raise InputError(
            f"the kernel on metadata needs {size:,} inducing points, and {MOST_FEATURES:,} is the "
            "most: in model.kernel, use fewer terms, or fewer points as in same(author, points=100)"
        )
    return {"terms": planned}


def _changing(columns: list[KernelInput], sample: Documents) -> list[KernelInput]:
    """The features whose groups get trends of their own, those with the fewest values first."""
    if columns[0].kind != "time":
        return []
    sizes = {c: len(c.items(sample)[2]) for c in columns if SUITED[c.kind] == ("same",)}
    few = [column for column in sizes if 1 < sizes[column] <= CHANGING_LEVELS]
    return sorted(few, key=sizes.__getitem__)[:CHANGING_FEATURES]


def _find(name: str, columns: list[KernelInput], summary: CorpusSummary) -> KernelInput:
    """A feature goes before the words time and links. Time also answers to its column's name."""
    features = [column for column in columns if column.kind not in ("time", "links")]
    others = [column for column in columns if column not in features]
    named = [(column.name, column) for column in features + others]
    named += [(summary.settings.time, column) for column in others if column.kind == "time"]
    place = find_column(name, [each for each, _ in named])
    if place is not None:
        return named[place][1]
    remedies = {"time": "the corpus has no times: set data.time", "links": "data.links has none"}
    raise InputError(
        f"model.kernel names {name!r}, but {remedies.get(name, 'data.features does not')}. "
        f"It can name: {', '.join(column.name for column in columns) or 'nothing yet'}"
    )


def _plan_term(
    term: list[tuple[KernelInput, Factor]],
    summary: CorpusSummary,
    sample: Documents,
    model: ModelSettings,
) -> list[dict[str, Any]]:
    """Each factor's facts. To fit a product, smooth factors give up points before the others."""
    factors = [_with_kernel(column, factor, model) for column, factor in term]

    def plan(place: int, points: int) -> dict[str, Any]:
        column, factor = term[place][0], factors[place]
        family = "smooth" if factor.kernel in SMOOTH else str(factor.kernel)
        if family == "diffusion":
            arguments = Graph.arguments_for(summary.links, points)
        else:
            arguments = FACTORS[family].arguments_for(column, factor, sample, points)
        return {"family": family, "column": asdict(column), "arguments": arguments}

    limits = [
        factor.points or _default_points(column, factor, model)
        for (column, _), factor in zip(term, factors, strict=True)
    ]
    planned = [plan(place, limit) for place, limit in enumerate(limits)]
    while math.prod(sizes := list(map(_size, planned))) > TERM_FEATURES:
        free = [i for i, f in enumerate(factors) if not f.points and min(limits[i], sizes[i]) > 4]
        if not free:
            break
        place = free[np.argmax([(factors[i].kernel in SMOOTH) * 1e6 + sizes[i] for i in free])]
        fitting = sizes[place] * TERM_FEATURES // math.prod(sizes)
        limits[place] = max(4, min(limits[place] - 1, max(fitting, sizes[place] // 2)))
        planned[place] = plan(place, limits[place])
    return planned


def _with_kernel(column: KernelInput, factor: Factor, model: ModelSettings) -> Factor:
    suited = SUITED[column.kind]
    if factor.kernel is None:
        return replace(
            factor, kernel=model.prevalence_kernel if column.kind == "time" else suited[0]
        )
    if factor.kernel not in suited:
        raise InputError(
            f"model.kernel puts {factor.kernel} on {factor.column!r}, which is of the type "
            f"{column.kind} and takes {', '.join(suited)}"
        )
    return factor


def _default_points(column: KernelInput, factor: Factor, model: ModelSettings) -> int:
    if factor.kernel == "same":
        return LEVELS
    return POINTS.get(column.kind, max(2, model.prevalence_knots))


def _size(facts: dict[str, Any]) -> int:
    return len(build_factor(facts))
