"""Whether a column that is merely called id holds ids."""

import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import filled_text, matches, to_arrow


def id_keys(ids: pa.Array) -> np.ndarray:
    """A uint64 for each string: a whole number itself, and the hash of anything else."""
    whole = matches(ids, r"^(0|[1-9]\d{0,17})$")
    keys = pc.if_else(whole, ids, "0").cast(pa.uint64()).to_numpy().copy()
    keys[~whole] = pd.util.hash_array(ids.filter(~whole).to_numpy(False), categorize=False)
    return keys


class IdCheck:
    """Keeps 8 bytes for each row, to find whether every row has a value of its own."""

    def __init__(self) -> None:
        self._keys = [np.zeros(0, np.uint64)]
        self._blank = self._found = False

    def add(self, rows: pa.Table) -> None:
        if "id" not in rows.column_names:
            self._blank = True
            return
        ids = filled_text(to_arrow(rows["id"]), pa.array([""]))
        self._found, self._blank = True, self._blank or ids.null_count > 0
        if not self._blank:
            self._keys.append(id_keys(ids))

    def join(self, other: IdCheck) -> None:
        self._keys += other._keys
        self._blank, self._found = self._blank or other._blank, self._found or other._found

    def usable(self) -> bool:
        keys = np.concatenate(self._keys)
        keys.sort()
        usable = self._found and not (self._blank or (keys[1:] == keys[:-1]).any())
        if self._found and not usable:
            logging.getLogger("mist_dist").warning(
                f"The column id has {'blanks' if self._blank else 'repeats'}, so the ids are row "
                "numbers. To use it all the same, set data.id=id."
            )
        return usable


def without_ids(rows: pa.Table) -> pa.Table:
    return rows.drop_columns("id") if "id" in rows.column_names else rows
