"""Shuffling passages into Parquet shards: some tasks deal them out, and others collect them."""

import math
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from mist_dist import storage
from mist_dist.corpus.build.cutting import Cutter, PieceTotals
from mist_dist.corpus.build.shelf import Shelved
from mist_dist.corpus.dataset import digest
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import offsets_of
from mist_dist.corpus.tables import parquet_bytes
from mist_dist.streams import Stream

BLOCK_TOKENS = 1 << 19
SHARD_TOKENS = 1 << 21
HAND_TOKENS = 8192  # the least that is worth a request: what one task deals to one shard
MOST_SHARDS = 4096  # past this, shards grow instead
READS_AT_ONCE = 16


def shard_count(tokens: int) -> int:
    return min(math.ceil(tokens / SHARD_TOKENS), MOST_SHARDS)


def decks(cutters: Iterable[Cutter], tokens: list[int], shards: int) -> Iterator[list[Cutter]]:
    """The pieces, which hold so many `tokens` each, in groups that one task deals."""
    deck, size = [], 0
    for number, cutter in enumerate(cutters):
        deck.append(cutter)
        size += tokens[number]
        if size >= shards * HAND_TOKENS or number + 1 == len(tokens):
            yield deck
            deck, size = [], 0


def deal(
    number: int, deck: list[Cutter], shards: int, folder: str, seed: int
) -> tuple[Shelved, np.ndarray, list[PieceTotals]]:
    """Each passage goes to a random shard. Gives a table for each, their sizes, and the totals."""
    parts, totals = zip(*map(Cutter.training, deck), strict=True)
    passages = Documents.concat(parts)
    random = Stream.SHARD_CHOICE.generator(seed, number)
    chosen = random.integers(shards, size=len(passages), dtype=np.int16)
    table = passages.to_table().take(np.argsort(chosen, kind="stable"))
    sizes = np.bincount(chosen, minlength=shards)
    hands = (table.slice(start, stop - start) for start, stop in pairwise(offsets_of(sizes)))
    url = storage.join(folder, f"dealt-{uuid.uuid4().hex}.arrow")
    return Shelved.write(url, hands), sizes, list(totals)


def collect(hands: list[Shelved]) -> pa.Table:
    with ThreadPoolExecutor(READS_AT_ONCE) as pool:
        return pa.concat_tables(pool.map(itemgetter(0), hands))


def write_shard(number: int, hands: list[Shelved], out: str, seed: int) -> dict[str, Any]:
    """Shuffled and in near-equal row groups. Gives its entry in the manifest."""
    table = collect(hands)
    table = table.take(Stream.SHARD_ORDER.generator(seed, number).permutation(len(table)))
    passages, name = Documents.from_table(table), f"shards/{number:05}.parquet"
    size = math.ceil(len(table) / math.ceil(len(passages.words) / BLOCK_TOKENS))
    storage.write_bytes(storage.join(out, name), parquet_bytes(table, row_group_size=size))
    blocks = [min(size, len(table) - start) for start in range(0, len(table), size)]
    return {"file": name, "blocks": blocks, "digest": digest(passages)}
