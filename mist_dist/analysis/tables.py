"""Long tables from arrays."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mist_dist.errors import require
from mist_dist.training.fitted import Fitted


def long_table(axes: dict[str, Any], **values: Tensor | np.ndarray) -> pd.DataFrame:
    """One row for each cell of arrays whose axes have these names and labels, in that order."""
    places = np.indices([len(labels) for labels in axes.values()]).reshape(len(axes), -1)
    columns = {name: np.asarray(axes[name])[at] for name, at in zip(axes, places, strict=True)}
    for name, cells in values.items():
        columns[name] = (cells.cpu().numpy() if isinstance(cells, Tensor) else cells).ravel()
    return pd.DataFrame(columns)


def named(fitted: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """With a column `name` after `topic`, if the model has names or has been edited."""
    if fitted.edits.names or fitted.edits.homes:
        names = {topic: fitted.shown.name(topic) for topic in fitted.shown.ids.tolist()}
        table.insert(list(table).index("topic") + 1, "name", table["topic"].map(names).astype(str))
    return table


def banded(draws: Tensor, level: float) -> Tensor:
    """The mean over the first axis and the ends of the central interval, stacked."""
    require(0 < level < 1, "level", "between 0 and 1", level)
    ends = np.quantile(draws.cpu().numpy(), [(1 - level) / 2, (1 + level) / 2], axis=0)
    return torch.cat([draws.mean(0, keepdim=True), draws.new_tensor(ends)])
