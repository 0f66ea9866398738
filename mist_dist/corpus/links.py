"""Citations and other links between documents."""

import os
from collections.abc import Iterable
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import filled_text, to_arrow
from mist_dist.corpus.files import read_files
from mist_dist.corpus.frames import Column, pick_columns
from mist_dist.corpus.settings import DataSettings
from mist_dist.errors import InputError

ENDS = ["source", "target"]


def read_links(links: Any, encoding: str = "utf-8") -> pa.Table:
    """A table `source, target` of string ids, from a file, a DataFrame or pairs of ids."""
    columns = [Column(end, end, "a links table") for end in ENDS]
    tables: Iterable[pa.Table]
    if isinstance(links, str | os.PathLike):
        tables = read_files(os.fspath(links), columns, DataSettings(encoding=encoding))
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


def check_links(links: pa.Table, ids: Iterable[pa.Array], known: pa.Table | None = None) -> None:
    """Refuse a link to an id that no row has, or several. Ends of `known` links need no row."""
    ends = _ends(links)
    linked = pa.chunked_array([piece.filter(pc.is_in(piece, ends)) for piece in ids], pa.string())
    counted = linked.value_counts()
    repeated = counted.field("values").filter(pc.greater(counted.field("counts"), 1))
    if len(repeated):
        raise InputError(f"links need distinct ids, but several rows have {repeated[0].as_py()!r}")
    unknown = ends.filter(pc.invert(pc.is_in(ends, counted.field("values"))))
    if known is not None:
        unknown = unknown.filter(pc.invert(pc.is_in(unknown, _ends(known))))
    if len(unknown):
        raise InputError(
            f"a link names the id {unknown[0].as_py()!r}, which no row has "
            f"({len(unknown):,} such in all): check data.links and data.id"
        )


def _ends(links: pa.Table) -> pa.Array:
    return pa.chunked_array(links["source"].chunks + links["target"].chunks, pa.string()).unique()
