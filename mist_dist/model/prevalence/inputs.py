"""Typed metadata columns as arrays for kernels."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import as_text, is_list, to_arrow
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import from_lists, pack, unpack

MICROSECONDS_A_YEAR = 365.2425 * 24 * 3600e6


@dataclass(frozen=True)
class KernelInput:
    """`kind` is a `FeatureType`'s, or "time" for the corpus's time, or "links"."""

    name: str
    kind: str

    def values(self, documents: Documents) -> pa.Array:
        if self.kind == "time":
            return to_arrow(documents.times)
        assert documents.metadata is not None, "a corpus with features or links has metadata"
        return to_arrow(documents.metadata[self.name])

    def numbers(self, documents: Documents) -> np.ndarray:
        """(documents, 1), or (documents, 2) for points. Dates are in years, and missing is NaN."""
        values = self.values(documents)
        if self.kind == "point":
            points = np.full((len(values), 2), np.nan)
            points[values.is_valid().to_numpy(False)] = values.flatten().to_numpy().reshape(-1, 2)
            return points
        unit = 1.0
        if self.kind == "date":
            values, unit = values.cast(pa.timestamp("us")).cast(pa.int64()), MICROSECONDS_A_YEAR
        numbers = values.cast(pa.float64(), safe=False).to_numpy(False) / unit
        return np.where(np.isfinite(numbers), numbers, np.nan)[:, None]

    def items(self, documents: Documents) -> tuple[np.ndarray, np.ndarray, pa.Array]:
        """The distinct pairs of a document and an item, in order of document, and the items' text.

        A single value is a list of one. A missing value or an empty list is the one item null.
        """
        values, owners = self.values(documents), np.arange(len(documents))
        if is_list(values.type):
            filled = pc.greater(pc.list_value_length(values), 0).fill_null(False)
            values, offsets = from_lists(pc.if_else(filled, values, pa.scalar([None], values.type)))
            owners = np.repeat(owners, np.diff(offsets))
        coded = values.dictionary_encode(null_encoding="encode")
        pairs = np.unique(pack(owners, coded.indices.to_numpy()))
        return *unpack(pairs), as_text(coded.dictionary)
