"""Collective operations that are no-ops in one process, so that one loop serves one and many."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Group:
    """This worker's place among `size` workers. Word w belongs to rank `w % size`."""

    rank: int = 0
    size: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    @classmethod
    def joined(cls, device: torch.device) -> Group:
        """The group of the `torch.distributed` process group that this process has joined."""
        return cls(dist.get_rank(), dist.get_world_size(), device)

    def owned(self, words: int) -> range:
        """The ids that this worker owns in a vocabulary of that many words."""
        return range(self.rank, words, self.size)

    def sum(self, values: Tensor) -> Tensor:
        """Add `values` over the workers, in place."""
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def gather(self, values: Tensor) -> Tensor:
        """Every worker's `values`, stacked on a new first axis."""
        if self.size == 1:
            return values[None]
        parts = [torch.empty_like(values) for _ in range(self.size)]
        dist.all_gather(parts, values.contiguous())
        return torch.stack(parts)

    def first(self, values: Tensor) -> Tensor:
        """Rank 0's `values`, on every worker."""
        if self.size > 1:
            values = values.contiguous()
            dist.broadcast(values, 0)
        return values

    def exchange(self, values: Tensor, sent: Sequence[int], received: Sequence[int]) -> Tensor:
        """All-to-all: the next `sent[r]` rows go to rank r, and `received[r]` come from it."""
        if self.size == 1:
            return values
        arrived = values.new_empty(sum(received), *values.shape[1:])
        dist.all_to_all_single(arrived, values.contiguous(), list(received), list(sent))
        return arrived

    def sum_array(self, values: np.ndarray, largest: bool = False) -> np.ndarray:
        """The workers' `values` added up, or with `largest` their maximum."""
        if self.size == 1:
            return values
        combined = torch.tensor(values, device=self.device)
        dist.all_reduce(combined, dist.ReduceOp.MAX if largest else dist.ReduceOp.SUM)
        return combined.cpu().numpy()

    def to_owners(self, words: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Send each row to the owner of its word, and return those that arrive here."""
        if self.size == 1:
            return rows
        owners = (words % self.size).astype(np.uint16)
        sent = np.bincount(owners, minlength=self.size).tolist()
        return self._send(rows[np.argsort(owners, kind="stable")], sent)

    def concatenate(self, rows: np.ndarray) -> np.ndarray:
        """Every worker's rows, end to end, on every worker."""
        if self.size == 1:
            return rows
        return self._send(np.concatenate([rows] * self.size), [len(rows)] * self.size)

    def tables(self, table: pa.Table) -> list[pa.Table]:
        """Every worker's table, on every worker."""
        if self.size == 1:
            return [table]
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
            writer.write_table(table)
        own = np.frombuffer(sink.getvalue(), np.uint8)
        ends = self.concatenate(np.array([len(own)])).cumsum()
        parts = np.split(self.concatenate(own), ends[:-1])
        return [pa.ipc.open_stream(part.tobytes()).read_all() for part in parts]

    def _send(self, rows: np.ndarray, sent: list[int]) -> np.ndarray:
        one_each = [1] * self.size
        received = self.exchange(torch.tensor(sent, device=self.device), one_each, one_each)
        values = torch.as_tensor(rows, device=self.device)
        return self.exchange(values, sent, received.tolist()).cpu().numpy()
