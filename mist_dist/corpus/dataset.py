"""A prepared corpus, in memory or stored."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from mist_dist import storage
from mist_dist.corpus.columns import as_text, text_bytes, to_arrow
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.summary import FORMAT, CorpusSummary
from mist_dist.corpus.tables import read_table
from mist_dist.storage.formats import read_manifest
from mist_dist.storage.ownership import is_mark
from mist_dist.streams import Stream

MANIFEST = "dataset.json"


@dataclass(frozen=True)
class StoredBlock:
    """One row group of a shard."""

    url: str
    row_group: int
    passages: int

    def __len__(self) -> int:
        return self.passages


class Dataset:
    """Training passages in blocks, each of which is a random sample of the corpus.

    In memory there is one block, in input order. A stored dataset reads a block when asked for it.
    """

    def __init__(
        self,
        summary: CorpusSummary,
        blocks: list[Documents] | list[StoredBlock],
        validation: Documents,
        rows: int,
        url: str | None = None,
        fingerprint: str | None = None,
    ) -> None:
        self.summary = summary
        self.validation = validation  # the passages of the held-out documents
        self.rows = rows  # read from the input: those kept plus those dropped
        self.url = url  # None in memory
        self.block_sizes = np.array([len(block) for block in blocks], np.int64)
        self._blocks, self._fingerprint = blocks, fingerprint

    @staticmethod
    def is_dataset(url: storage.Url) -> bool:
        # A damaged one counts, and a folder with someone's own dataset.json does not.
        return is_mark(url, MANIFEST) or all(
            storage.exists(storage.join(url, name)) for name in (MANIFEST, "validation.parquet")
        )

    @staticmethod
    def open(url: storage.Url) -> Dataset:
        """Open a stored dataset.

        Args:
            url: The folder that `mist prepare` wrote.

        Returns:
            The dataset, whose shards are read when asked for.
        """
        url = storage.join(url)
        manifest = read_manifest(storage.join(url, MANIFEST), FORMAT)
        blocks = [
            StoredBlock(storage.join(url, shard["file"]), row_group, passages)
            for shard in manifest["shards"]
            for row_group, passages in enumerate(shard["blocks"])
        ]
        validation = Documents.from_table(read_table(storage.join(url, "validation.parquet")))
        summary, rows = CorpusSummary.load(url), manifest["rows"]
        return Dataset(summary, blocks, validation, rows, url, manifest["fingerprint"])

    @property
    def dropped(self) -> pa.Table:
        """The `id` of every row left out, and the `reason`."""
        return self.summary.table("dropped")

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that training reads, in its order."""
        if self._fingerprint is not None:
            return self._fingerprint
        return fingerprint(self.summary, self.validation, [digest(b) for b in self.blocks()])

    def block(self, index: int) -> Documents:
        """Read one block.

        Args:
            index: From 0 to `len(block_sizes) - 1`.

        Returns:
            Its passages, which are a random sample of the corpus.
        """
        block = self._blocks[index]
        if isinstance(block, Documents):
            return block
        return Documents.from_table(read_table(block.url, block.row_group))

    def blocks(self) -> Iterator[Documents]:
        return map(self.block, range(len(self._blocks)))

    def sample(self, tokens: int, seed: int) -> Documents:
        """Random training passages that hold about `tokens` tokens, or all of them."""
        random = Stream.DRAWN_SAMPLE.generator(seed)
        wanted = max(1, int(np.ceil(tokens * self.summary.passages / self.summary.tokens)))
        parts = []
        for index in random.permutation(len(self._blocks)).tolist():
            block = self.block(index)
            parts.append(block.take(random.choice(len(block), min(wanted, len(block)), False)))
            wanted -= len(parts[-1])
            if wanted == 0:
                break
        return Documents.concat(parts)


def digest(documents: Documents) -> str:
    """A hash of the content alone, so that it outlives changes in how Parquet is encoded."""
    state = hashlib.sha256()
    for array in documents.words, documents.offsets, documents.times, documents.sources:
        state.update(np.ascontiguousarray(array).data)
    for values in [] if documents.metadata is None else documents.metadata.columns:
        _hash_text(state, as_text(to_arrow(values)))
    for array in () if documents.vectors is None else documents.known_vectors():
        state.update(array.tobytes())
    return state.hexdigest()


def fingerprint(summary: CorpusSummary, validation: Documents, digests: list[str]) -> str:
    state = hashlib.sha256("".join([digest(validation), *digests]).encode())
    links = [] if summary.links is None else summary.links.columns
    for values in summary.vocabulary.words, *links:
        _hash_text(state, to_arrow(values))
    return state.hexdigest()[:32]


def _hash_text(state: hashlib._Hash, text: pa.Array) -> None:
    data, offsets = text_bytes(text.fill_null(""))
    state.update(offsets.data)
    state.update(data.data)
