"""Shuffling passages into Parquet shards, with the help of scratch files."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from mist_dist.corpus.build.spool import Spool
from mist_dist.corpus.dataset import digest
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.tables import parquet_bytes
from mist_dist.streams import Stream

BLOCK_TOKENS = 1 << 19
SHARD_TOKENS = 1 << 21
APPEND_TOKENS = 2048  # the least worth appending to a scratch file
MOST_SHARDS = 4096  # past this, shards grow instead


def deal(pieces: Iterable[Documents], tokens: int, spool: Spool, seed: int) -> Iterator[pa.Table]:
    """Deal each passage to a random shard at once, then give the shards one by one."""
    count = min(math.ceil(tokens / SHARD_TOKENS), MOST_SHARDS)
    random = Stream.SHARD_CHOICE.generator(seed)
    for passages in _gather(pieces, count * APPEND_TOKENS):
        shards = random.integers(count, size=len(passages), dtype=np.int16)
        table = passages.to_table().take(np.argsort(shards, kind="stable"))
        sizes = np.bincount(shards)
        for shard, stop in zip(np.flatnonzero(sizes), sizes.cumsum()[sizes > 0], strict=True):
            spool.add(f"shard-{shard}", table.slice(stop - sizes[shard], sizes[shard]))
    return _collect(spool, count)


def _gather(pieces: Iterable[Documents], tokens: int) -> Iterator[Documents]:
    waiting: list[Documents] = []
    for piece in pieces:
        waiting.append(piece)
        if sum(len(each.words) for each in waiting) >= tokens:
            yield Documents.concat(waiting)
            waiting = []
    if waiting:
        yield Documents.concat(waiting)


def _collect(spool: Spool, count: int) -> Iterator[pa.Table]:
    for shard in range(count):
        if tables := list(spool.read(f"shard-{shard}")):
            spool.discard(f"shard-{shard}")
            yield pa.concat_tables(tables)


def encode_shard(numbered: tuple[int, pa.Table], seed: int) -> tuple[bytes, dict[str, Any]]:
    """A shard's file, shuffled and in near-equal row groups, and its entry in the manifest."""
    number, table = numbered
    table = table.take(Stream.SHARD_ORDER.generator(seed, number).permutation(len(table)))
    passages = Documents.from_table(table)
    size = math.ceil(len(table) / math.ceil(len(passages.words) / BLOCK_TOKENS))
    entry = {
        "file": f"shards/{number:05}.parquet",
        "blocks": [min(size, len(table) - start) for start in range(0, len(table), size)],
        "digest": digest(passages),
    }
    return parquet_bytes(table, row_group_size=size), entry
