"""Citations and other links between documents."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import filled_text, to_arrow
from mist_dist.corpus.ragged import offsets_of, to_lists
from mist_dist.corpus.read.frames import WantedColumn, pick_columns
from mist_dist.corpus.read.parts import Parts
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

ENDS = ["source", "target"]
NEIGHBOURS = "id:neighbours"  # in new documents' metadata: the ids that each is linked with


def read_links(links: Any, encoding: str = "utf-8") -> pa.Table:
    """A table `source, target` of string ids, from a file, a DataFrame or pairs of ids."""
    columns = [WantedColumn(end, end, "a links table") for end in ENDS]
    tables: Iterable[pa.Table]
    if isinstance(links, str | os.PathLike):
        tables = Parts.find(os.fspath(links), DataSettings(encoding=encoding)).tables(columns)
    elif isinstance(links, pd.DataFrame | pa.Table):
        tables = [pick_columns(links, columns)]
    else:
        try:
            tables = [pick_columns(pd.DataFrame(links, columns=ENDS), columns)]
        except ValueError:
            raise InputError("links must be a file, a DataFrame or pairs of ids") from None
    parts = [pa.table({end: pa.array([], pa.string()) for end in ENDS})]
    for table in tables:
        parts.append(pa.table({e: filled_text(to_arrow(table[e]), pa.array([""])) for e in ENDS}))
    table = pa.concat_tables(parts).combine_chunks()
    for end in ENDS:
        if table[end].null_count:
            raise InputError(f"link number {pc.index(table[end].is_null(), True)} has no {end}")
    return table


def check_links(links: pa.Table, ids: pa.Array, known: pa.Array | None = None) -> None:
    """Refuse a link to an id that no row has, or several. The ids `known` need no row."""
    ends = link_ends(links)
    rows = _distinct_rows(ends, [ids])
    _require_known(ends, rows if known is None else pa.concat_arrays([rows, known]))


def link_ends(links: pa.Table) -> pa.Array:
    return pa.chunked_array(links["source"].chunks + links["target"].chunks, pa.string()).unique()


class NewLinks:
    """Tells rows that a trained model reads, a piece at a time, whom they are linked with.

    A row with the id of a training document is that document. Row numbers are not such ids, unless
    the links are the training links again: otherwise they go from a row number to a trained id.
    """

    def __init__(self, links: pa.Table, trained: pa.Table, trained_ids: pa.Array) -> None:
        self._links, self._ends, self._known = links, link_ends(links), trained_ids
        self._again = links.equals(trained)

    def linked(self, metadata: pa.Table) -> pa.Array:
        """Those of the rows' ids that a link names."""
        ids = to_arrow(metadata["id"])
        return ids.filter(pc.is_in(ids, self._ends))

    def attach(self, metadata: pa.Table, has_ids: bool) -> pa.Table:
        """The metadata with a `NEIGHBOURS` column, and with blanks for mere row numbers."""
        ids, pairs = to_arrow(metadata["id"]), self._links
        if self._numbered(has_ids):
            metadata = metadata.set_column(0, "id", pa.repeat("", len(ids)))
        else:
            pairs = pa.concat_tables([pairs, pairs.select(ENDS[::-1]).rename_columns(ENDS)])
        found = pa.table({"row": pc.index_in(pairs["source"], ids), "other": pairs["target"]})
        found = found.drop_null().group_by(["row", "other"], use_threads=False).aggregate([])
        found = found.sort_by("row")
        offsets = offsets_of(np.bincount(found["row"].to_numpy(), minlength=len(ids)))
        return metadata.append_column(NEIGHBOURS, to_lists(to_arrow(found["other"]), offsets))

    def check(self, linked: list[pa.Array], has_ids: bool) -> None:
        """Once all rows are read, refuse a link to an id that is neither here nor in training."""
        rows = _distinct_rows(self._ends, linked)
        lacking = "row here, nor any training document,"
        if self._numbered(has_ids):
            _require_known(self._links["source"].unique(), rows, "row")
            _require_known(self._links["target"].unique(), self._known, "training document")
        else:
            _require_known(self._ends, pa.concat_arrays([rows, self._known]), lacking)

    def _numbered(self, has_ids: bool) -> bool:
        return not (has_ids or self._again)


def _distinct_rows(ends: pa.Array, ids: Iterable[pa.Array]) -> pa.Array:
    """The `ends` that are ids of rows."""
    linked = pa.chunked_array([piece.filter(pc.is_in(piece, ends)) for piece in ids], pa.string())
    counted = linked.value_counts()
    repeated = counted.field("values").filter(pc.greater(counted.field("counts"), 1))
    if len(repeated):
        raise InputError(f"links need distinct ids, but several rows have {repeated[0].as_py()!r}")
    return counted.field("values")


def _require_known(ends: pa.Array, known: pa.Array, holder: str = "row") -> None:
    unknown = ends.filter(pc.invert(pc.is_in(ends, known)))
    if len(unknown):
        raise InputError(
            f"a link names the id {unknown[0].as_py()!r}, which no {holder} has "
            f"({len(unknown):,} such in all): check data.links and data.id"
        )
