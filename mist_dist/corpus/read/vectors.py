"""Document vectors that the user has made."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import VECTORS, filled_text, is_list, to_arrow
from mist_dist.corpus.ragged import to_lists
from mist_dist.errors import InputError

VECTOR_SIZES = 2, 8192


def vector_column(given: Any) -> pa.Array:
    """Of a matrix with a row for each document, or a sequence of vectors."""
    if isinstance(given, str) or not hasattr(given, "__len__"):
        raise InputError(
            "vectors must be an array of documents × numbers. data.vectors names a column"
        )
    if isinstance(given, pd.DataFrame) or getattr(given, "ndim", 1) == 2:
        matrix = np.asarray(given)
        return to_lists(matrix.ravel(), np.arange(len(matrix) + 1) * matrix.shape[1])
    return to_arrow(given)


def checked_vectors(values: pa.Array, first_row: int, size: int) -> tuple[pa.Array, int]:
    """From lists of numbers or from text such as [0.1, 0.2], and their size, which was `size` or 0.

    A row that is blank or all NaN has no vector.
    """
    try:
        if not is_list(values.type):
            text = filled_text(pc.utf8_trim(filled_text(values), "[]{}() \n"))
            values = pc.split_pattern_regex(text, r"[\s,;]+")
        vectors = values.cast(VECTORS, safe=False)
    except pa.ArrowException as error:
        raise InputError(
            f"data.vectors must hold lists of numbers, in full: {error!s:.200}"
        ) from None
    lengths = vectors.value_lengths().fill_null(0).to_numpy()
    numbers = vectors.flatten().to_numpy(False)
    rows, size = np.flatnonzero(lengths), size or int(lengths.max(initial=0))
    if (wrong := rows[lengths[rows] != size]).size:
        found = f"row {first_row + wrong[0]} has {lengths[wrong[0]]} numbers"
        raise InputError(f"vectors must be of one size, but {found} and another {size}")
    if size and not VECTOR_SIZES[0] <= size <= VECTOR_SIZES[1]:
        raise InputError(
            "vectors must hold {} to {:,} numbers, not {:,}".format(*VECTOR_SIZES, size)
        )
    matrix, known = numbers.reshape(len(rows), size), np.zeros(len(vectors), bool)
    known[rows] = ~np.isnan(matrix).all(1)
    if (wrong := rows[known[rows] & ~np.isfinite(matrix).all(1)]).size:
        raise InputError(
            f"the vector of row {first_row + wrong[0]} has a number that is not finite"
        )
    return vectors.take(pa.array(np.arange(len(vectors)), mask=~known)), size
