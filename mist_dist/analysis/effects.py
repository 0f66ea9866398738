"""How each feature moves each topic's share."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch

from mist_dist.analysis.averages import Averager
from mist_dist.analysis.tables import long_table, named
from mist_dist.analysis.trends import banded
from mist_dist.corpus.columns import as_text, is_list, spell, to_arrow
from mist_dist.corpus.documents import Documents
from mist_dist.errors import InputError
from mist_dist.model.prevalence.combinations import MetadataDesign
from mist_dist.model.prevalence.factors import Levels
from mist_dist.model.prevalence.inputs import KernelInput
from mist_dist.training.fitted import Fitted

BACKGROUND = 2000  # passages whose other features are averaged over
SHOWN_VALUES = 15  # of a number, date, point or the links
MISSING = "(missing)"


def effects(fitted: Fitted, level: float = 0.9) -> pd.DataFrame:
    """Table `feature, value, topic, share, lower, upper`, with values as text.

    `share` is the topic's mean share if every document had that value and kept its other features.
    Numbers, dates and time are shown at quantiles, lists at each item alone, points at the
    commonest ones, and links at the places in the graph of the most linked documents.
    """
    design = fitted.network.prevalence.design
    if not isinstance(design, MetadataDesign):
        raise InputError("this model has no effects: it was trained without data.features or links")
    averager, tables = Averager(fitted), []
    background = averager.sample.take(np.arange(min(BACKGROUND, len(averager.sample))))
    for column in dict.fromkeys(factor.column for factor in design.factors):
        values = _values(fitted, design, column, averager.sample)
        versions = _versions(background, column, values)
        bands = torch.stack([banded(averager.draws(each), level) for each in versions], 1)
        axes = {
            "feature": [column.name],
            "value": _labels(fitted, column, values),
            "topic": fitted.shown.ids,
        }
        tables.append(long_table(axes, share=bands[0], lower=bands[1], upper=bands[2]))
    return named(fitted, pd.concat(tables, ignore_index=True))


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


def _versions(documents: Documents, column: KernelInput, values: pa.Array) -> Iterator[Documents]:
    """The documents with each of the values in turn. A document's id is its place in the graph."""
    metadata = documents.metadata
    for place in range(len(values)):
        same = values.take(np.full(len(documents), place))
        if column.kind == "time":
            yield replace(documents, times=same.to_numpy(False))
            continue
        assert metadata is not None
        name = "id" if column.kind == "links" else column.name
        changed = metadata.set_column(metadata.column_names.index(name), name, same)
        yield replace(documents, metadata=changed)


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
