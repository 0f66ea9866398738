"""Arithmetic on flat values plus offsets."""

import itertools

import numpy as np
import pyarrow as pa

SORT_TOKENS = 1 << 16  # sorted at once, which stays in the processor's cache


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def positions(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges [start, start + length), end to end."""
    offsets = offsets_of(lengths)
    shifts = starts - offsets[:-1]
    flat = np.repeat(shifts, lengths)
    flat += np.arange(offsets[-1])
    return flat


def spans(offsets: np.ndarray, size: int) -> list[tuple[int, int]]:
    """Consecutive (start, stop) ranges of rows that hold about `size` values each."""
    cuts = np.searchsorted(offsets, np.arange(size, offsets[-1], size)).tolist()
    bounds = sorted({0, *cuts, len(offsets) - 1})
    return list(itertools.pairwise(bounds))


def pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Pairs of 32-bit numbers as one key each. Keys sort many times faster than pairs do."""
    return high.astype(np.int64, copy=False) << 32 | low


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


def first_of_run(ordered: np.ndarray) -> np.ndarray:
    """A mask of the values that differ from the one before."""
    first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first


def run_starts(ordered: np.ndarray) -> np.ndarray:
    return np.flatnonzero(first_of_run(ordered))


def sort_into_runs(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stable order that sorts `ids`, where each run of equal ids starts, and the runs' ids."""
    ordered, order = unpack(np.sort(pack(ids, np.arange(len(ids)))))
    starts = run_starts(ordered)
    return order, starts, ordered[starts]


def distinct_per_row(values: np.ndarray, offsets: np.ndarray, size: int) -> np.ndarray:
    """Each row's distinct values, end to end. The values lie in range(size).

    Unlike `pack`'s, its keys are as short as `size` allows, since 32 bits sort twice as fast.
    """
    bits = size.bit_length()
    distinct = [values[:0]]
    for start, stop in spans(offsets, SORT_TOKENS):
        kind: type[np.signedinteger] = np.int32 if (stop - start) << bits < 2**31 else np.int64
        rows = np.arange(stop - start, dtype=kind) << bits
        bounds = offsets[start : stop + 1]
        lengths, own = np.diff(bounds), values[bounds[0] : bounds[-1]]
        keys = np.repeat(rows, lengths)
        keys |= own
        keys.sort()
        distinct.append(keys.compress(first_of_run(keys)) & ((1 << bits) - 1))
    return np.concatenate(distinct, dtype=np.int32)


def to_lists(values: np.ndarray | pa.Array, offsets: np.ndarray) -> pa.LargeListArray:
    return pa.LargeListArray.from_arrays(offsets, values)


def from_lists(lists: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The flat values and offsets of an Arrow list column, in which null is an empty list."""
    if isinstance(lists, pa.ChunkedArray):
        lists = lists.chunk(0) if lists.num_chunks == 1 else lists.combine_chunks()
    if lists.null_count or pa.types.is_fixed_size_list(lists.type):
        return lists.flatten(), offsets_of(lists.value_lengths().fill_null(0).to_numpy())
    offsets = lists.offsets.to_numpy()
    return lists.flatten(), np.subtract(offsets, offsets[0], dtype=np.int64)
