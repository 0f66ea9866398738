"""Tables set aside between passes over a corpus, in files that any worker can read."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from mist_dist import storage
from mist_dist.errors import RunError


@dataclass(frozen=True)
class Shelved:
    """A file of Arrow streams, one for each table. A table is read when it is asked for."""

    url: str
    offsets: list[int]

    @staticmethod
    def write(url: str, tables: Iterable[pa.Table]) -> Shelved:
        sink, offsets = pa.BufferOutputStream(), [0]
        for table in tables:
            write_stream(sink, table)
            offsets.append(sink.tell())
        try:
            storage.write_bytes(url, memoryview(sink.getvalue()))
        except OSError as error:
            raise RunError(f"cannot write {storage.redact(url)}: {error}") from None
        return Shelved(url, offsets)

    @staticmethod
    def reopen(url: str) -> Shelved:
        file, offsets = pa.BufferReader(storage.read_bytes(url)), [0]
        while file.tell() < file.size():
            pa.ipc.open_stream(file).read_all()
            offsets.append(file.tell())
        return Shelved(url, offsets)

    def only(self, index: int) -> Shelved:
        return Shelved(self.url, self.offsets[index : index + 2])

    def __getitem__(self, index: int) -> pa.Table:
        (fs, path), (start, end) = storage.resolve(self.url), self.offsets[index : index + 2]
        return pa.ipc.open_stream(fs.cat_file(path, start=start, end=end)).read_all()


def write_stream(sink: pa.NativeFile, table: pa.Table) -> pa.NativeFile:
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return sink
