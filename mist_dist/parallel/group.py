"""Collective operations that are no-ops in one process, so that one loop serves one and many."""

from collections.abc import Sequence
from dataclasses import dataclass, field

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
    def joined(cls, device: torch.device) -> "Group":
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
