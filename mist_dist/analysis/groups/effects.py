"""How each feature moves each topic's share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from mist_dist.analysis.groups.averages import Averager
from mist_dist.analysis.groups.rare import rare_effects
from mist_dist.analysis.groups.values import MISSING, feature_named, typed_value
from mist_dist.analysis.tables import banded, long_table, named
from mist_dist.corpus.columns import as_text, is_list, spell, to_arrow
from mist_dist.corpus.documents import Documents
from mist_dist.errors import InputError
from mist_dist.model.noise import normal
from mist_dist.model.prevalence.combinations import MetadataDesign
from mist_dist.model.prevalence.factors import Levels
from mist_dist.model.prevalence.inputs import KernelInput
from mist_dist.training.fitted import Fitted

BACKGROUND = 2000  # passages whose other features are averaged over
SHOWN_VALUES = 15  # of a number, date, point or the links


class Effects:
    """Draws of each topic's mean share if every document had one value of a feature."""

    def __init__(self, fitted: Fitted) -> None:
        design = fitted.network.prevalence.design
        if not isinstance(design, MetadataDesign):
            raise InputError(
                "this model has no effects: it was trained without data.features or links"
            )
        self._fitted, self._design, self._averager = fitted, design, Averager(fitted)
        self._rare = {each.column: each for each in rare_effects(fitted)}
        self.columns = list(dict.fromkeys(factor.column for factor in design.factors))

    def values(self, column: KernelInput) -> pa.Array:
        """Those to show."""
        values = _values(self._fitted, self._design, column, self._averager.sample)
        if column not in self._rare:
            return values
        return pa.concat_arrays([values, self._rare[column].values.cast(values.type)]).sort()

    def draws(self, column: KernelInput, values: pa.Array) -> Iterator[Tensor]:
        """(DRAWS, topics) for each value. The rare ones differ only by their own effects."""
        sample, rare, usual = self._averager.sample, self._rare.get(column), None
        background = sample.take(np.arange(min(BACKGROUND, len(sample))))
        places = pc.index_in(as_text(values), rare.values).to_pylist() if rare else []
        for number, place in zip_longest(range(len(values)), places):
            if rare is None or place is None:
                draws = self._averager.draws(_version(background, column, values, number))
            else:
                if usual is None:
                    version = _version(background, column, values, number)
                    usual = self._averager.draws(version, explained=rare.prior_variance).log()
                noise = normal(np.random.default_rng(place), usual)
                mean, variance = usual.new_tensor(
                    np.array([rare.means[place], rare.variances[place]])
                )
                draws = (usual + mean + variance.sqrt() * noise).softmax(1)
            yield self._fitted.shown.shares(draws)


def effects(fitted: Fitted, level: float = 0.9) -> pd.DataFrame:
    """Table `feature, value, topic, share, lower, upper`, with values as text.

    `share` is the topic's mean share if every document had that value and kept its other features.
    Numbers, dates and time are shown at quantiles, lists at each item alone, points at the
    commonest ones, and links at the places in the graph of the most linked documents.
    """
    model, tables = Effects(fitted), []
    for column in model.columns:
        values = model.values(column)
        bands = torch.stack([banded(each, level) for each in model.draws(column, values)], 1)
        labels = _labels(fitted, column, values)
        axes = {"feature": [column.name], "value": labels, "topic": fitted.shown.ids}
        tables.append(long_table(axes, share=bands[0], lower=bands[1], upper=bands[2]))
    return named(fitted, pd.concat(tables, ignore_index=True))


def effect_draws(fitted: Fitted, feature: str, values: Sequence[Any]) -> Tensor:
    """(values, DRAWS, topics). All values share each draw of the GP, so differences are valid."""
    column, model = feature_named(fitted, feature), Effects(fitted)
    if column not in model.columns:
        raise InputError(f"{column.name} has no effect, since model.kernel leaves it out")
    typed = pa.concat_arrays([typed_value(fitted, column, value) for value in values])
    return torch.stack(list(model.draws(column, typed)))


def contrast(fitted: Fitted, feature: str, a: Any, b: Any, level: float = 0.9) -> pd.DataFrame:
    """Table `topic, difference, lower, upper`: the effect of the value `a` less that of `b`."""
    first, second = effect_draws(fitted, feature, [a, b])
    difference, lower, upper = banded(first - second, level)
    table = long_table({"topic": fitted.shown.ids}, difference=difference, lower=lower, upper=upper)
    return named(fitted, table)


def _values(
    fitted: Fitted, design: MetadataDesign, column: KernelInput, sample: Documents
) -> pa.Array:
    """The values to show, in a type that the column's kernels read."""
    if column.kind == "links":
        links = fitted.summary.links
        assert links is not None
        return _commonest(pa.concat_arrays([to_arrow(end) for end in links.columns]))
    values = column.values(sample)
    own = [each for each in design.factors if isinstance(each, Levels) and each.column == column]
    if own:
        levels = max(own, key=len).levels
        return levels if is_list(values.type) else levels.cast(values.type).sort()
    present = values.drop_null()
    if column.kind == "point":
        text = as_text(present)
        shown = present.take(pc.index_in(_commonest(text), text))
    elif len(shown := present.unique().sort()) > SHOWN_VALUES:
        places = np.linspace(0.01, 0.99, SHOWN_VALUES) * len(present)
        shown = present.sort().take(places.astype(np.int64)).unique()
    return pa.concat_arrays([shown, pa.nulls(min(1, values.null_count), values.type)])


def _commonest(values: pa.Array) -> pa.Array:
    counted = pa.Table.from_struct_array(values.value_counts()).sort_by([("counts", "descending")])
    return to_arrow(counted["values"][:SHOWN_VALUES])


def _version(documents: Documents, column: KernelInput, values: pa.Array, place: int) -> Documents:
    """The documents, all with one of the values. A document's id is its place in the graph."""
    metadata, same = documents.metadata, values.take(np.full(len(documents), place))
    if column.kind == "time":
        return replace(documents, times=same.to_numpy(False))
    assert metadata is not None
    name = "id" if column.kind == "links" else column.name
    changed = metadata.set_column(metadata.column_names.index(name), name, same)
    return replace(documents, metadata=changed)


def _labels(fitted: Fitted, column: KernelInput, values: pa.Array) -> list[str]:
    cells = values.to_pylist()
    if column.kind == "time":
        shown = iter(pd.Series(fitted.summary.axis.show(values.drop_null())).astype(str))
        cells = [None if cell is None else next(shown) for cell in cells]
    elif column.kind == "point":
        cells = [cell and ", ".join(map(str, cell)) for cell in cells]
    elif column.kind == "boolean":
        cells = as_text(values).to_pylist()
    return [spell(cell) or MISSING for cell in cells]
