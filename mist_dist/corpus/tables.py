"""Writing and reading the product's own Parquet and CSV files."""

from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from mist_dist import storage
from mist_dist.corpus.values.escaping import formula_safe
from mist_dist.errors import InputError


def parquet_bytes(table: pa.Table, **options: Any) -> bytes:
    sink = pa.BufferOutputStream()
    options = {"use_dictionary": False, "write_statistics": False} | options
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True, **options)
    return sink.getvalue().to_pybytes()


def write_table(url: str, table: pa.Table) -> None:
    storage.write_bytes(url, parquet_bytes(table))


def read_table(
    url: str, row_group: int | None = None, columns: list[str] | None = None
) -> pa.Table:
    """A whole Parquet file, or only one of its row groups or some of its columns."""
    fs, path = storage.resolve(url)
    try:
        with fs.open(path, "rb", cache_type="none") as file:
            parquet = pq.ParquetFile(file, page_checksum_verification=True)
            groups = range(parquet.num_row_groups) if row_group is None else [row_group]
            return parquet.read_row_groups(groups, columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{storage.redact(url)} is missing or damaged: {error}") from None


def csv_bytes(table: pa.Table) -> bytes:
    """A table as CSV that is safe to open in a spreadsheet."""
    sink = pa.BufferOutputStream()
    safe = pa.table(
        [formula_safe(column.cast(pa.string())) for column in table.columns], table.column_names
    )
    pyarrow.csv.write_csv(safe, sink)
    return sink.getvalue().to_pybytes()
