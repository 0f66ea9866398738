"""Tables set aside between passes over a corpus."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from mist_dist.storage.scratch import writing_scratch


class Spool:
    """Named queues of tables, in memory or else in the files of a local scratch folder."""

    def __init__(self, folder: str | None = None) -> None:
        self._folder = None if folder is None else Path(folder)
        self._tables: dict[str, list[pa.Table]] = defaultdict(list)

    def add(self, name: str, table: pa.Table) -> None:
        if self._folder is None:
            self._tables[name].append(table)
            return
        with (
            writing_scratch(),
            pa.OSFile(str(self._folder / name), "ab") as file,
            pa.ipc.new_stream(file, table.schema) as stream,
        ):
            stream.write_table(table)

    def read(self, name: str) -> Iterator[pa.Table]:
        if self._folder is None or not (self._folder / name).exists():
            yield from self._tables[name]
            return
        with pa.OSFile(str(self._folder / name)) as file:
            while file.tell() < file.size():
                yield pa.ipc.open_stream(file).read_all()

    def discard(self, name: str) -> None:
        self._tables.pop(name, None)
        if self._folder is not None:
            (self._folder / name).unlink(missing_ok=True)
