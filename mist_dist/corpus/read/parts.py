"""Dividing a corpus's files into parts, each of which any process can read by itself."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mist_dist import storage
from mist_dist.corpus.ragged import offsets_of, spans
from mist_dist.corpus.read.files import CorpusFile, naming
from mist_dist.corpus.read.frames import WantedColumn
from mist_dist.corpus.read.listing import COMPRESSED, CorpusFiles, format_of, short_names
from mist_dist.settings.data import DataSettings

PART_BYTES = 1 << 24  # as stored
OPENING_BYTES = 1 << 14  # what a file costs beside its content
MOST_FILE_PARTS = 256  # each reads the whole of its file's footer


@dataclass(frozen=True)
class Parts:
    """They are cut by size alone, so that results do not depend on who reads them."""

    url: str
    files: list[list[CorpusFile]]  # of each part
    first_row: int = 0

    @staticmethod
    def find(url: str, settings: DataSettings) -> Parts:
        """Of a file, or of those in a folder or glob in order of name."""
        with naming(url, settings):
            found = CorpusFiles.find(url, settings.format)
        relatives, files = list(map(found.relative, found.infos)), []
        for path, relative, name in zip(
            found.infos, relatives, short_names(relatives), strict=True
        ):
            size = found.infos[path].get("size") or 0
            with naming(path if relative else url, settings):
                files += _divided(CorpusFile(path, relative, name, settings, size), found)
        offsets = offsets_of(np.array([file.size + OPENING_BYTES for file in files]))
        return Parts(url, [files[start:stop] for start, stop in spans(offsets, PART_BYTES)])

    def apart(self) -> list[Parts]:
        """Each numbers its rows from zero."""
        return [Parts(self.url, [files]) for files in self.files]

    @property
    def most_readers(self) -> float:
        """How many times faster than one they could be. Only Parquet files can be divided."""
        sizes = [sum(file.size + OPENING_BYTES for file in files) for files in self.files]
        return sum(sizes) / max(sizes)

    def facts(self) -> dict[str, Any]:
        """About the first file, by which to tell whether another machine sees the same."""
        return storage.resolve(self.url, storage.FEW_ATTEMPTS)[0].info(self.files[0][0].path)

    def tables(self, columns: list[WantedColumn]) -> Iterator[pa.Table]:
        fs = storage.resolve(self.url)[0]
        for file in (file for files in self.files for file in files):
            name = file.path if file.relative else self.url
            with naming(name, file.settings), fs.open(file.path, "rb") as opened:
                yield from file.read(opened, columns)


def _divided(file: CorpusFile, found: CorpusFiles) -> list[CorpusFile]:
    """A large Parquet file as ranges of its row groups."""
    path = file.plain_path
    is_parquet = format_of(path, file.settings.format) == "parquet"
    if (
        file.size <= PART_BYTES
        or not is_parquet
        or PurePosixPath(path.lower()).suffix in COMPRESSED
    ):
        return [file]
    with found.open(file.path) as opened:
        footer = pq.read_metadata(opened)
    sizes = [footer.row_group(group).total_byte_size for group in range(footer.num_row_groups)]
    offsets = offsets_of(np.array(sizes, np.int64))
    offsets = (offsets * (file.size / max(1, offsets[-1]))).astype(np.int64)
    ranges = spans(offsets, max(PART_BYTES, file.size // MOST_FILE_PARTS))
    return [
        replace(file, size=int(offsets[stop] - offsets[start]), row_groups=range(start, stop))
        for start, stop in ranges
    ] or [file]
