"""The word table: q(H) and the word biases, sharded by `word % workers`.

A step has three phases: `fetch` rows from their owners, `collect` the gradients at the owners, and
`RowOptimizer.step` there.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mist_dist.corpus.ragged import sort_into_runs
from mist_dist.devices import upload_index
from mist_dist.parallel.group import Group

CHUNK_ROWS = 65_536  # read at once in a pass over the table


class Row:
    """The parts of a word's row, as in `rows[:, Row.BIAS]`."""

    LATENT = slice(None, -2)  # the mean of q(h)
    LOG_SD = -2  # of q(h), the same in every dimension
    BIAS = -1

    @staticmethod
    def width(latent_size: int) -> int:
        return latent_size + 2


@dataclass(frozen=True)
class Route:
    """Where fetched rows came from, so that their gradients can go home the same way."""

    order: Tensor | None  # positions in the request, grouped by owner; None with one worker
    asked: list[int]  # rows asked of each rank
    served: list[int]  # rows served to each rank
    local: Tensor  # the served rows' places in this worker's share


class WordTable:
    def __init__(self, words: int, width: int, group: Group) -> None:
        self.words, self.group = words, group
        self.rows = torch.zeros(len(group.owned(words)), width, device=group.device)

    def fetch(self, words: np.ndarray) -> tuple[Tensor, Route]:
        """The rows of `words`, wherever they live. Every worker must call this together."""
        group = self.group
        if group.size == 1:
            local = upload_index(words, group.device)
            return self.rows.index_select(0, local), Route(None, [], [], local)
        owners = (words % group.size).astype(np.uint16)
        by_owner = np.argsort(owners, kind="stable")
        asked = torch.as_tensor(np.bincount(owners, minlength=group.size), device=group.device)
        one_each = [1] * group.size
        served = group.exchange(asked, one_each, one_each).tolist()
        places = torch.as_tensor(words[by_owner] // group.size, device=group.device).long()
        route = Route(
            order := torch.as_tensor(by_owner, device=group.device),
            asked.tolist(),
            served,
            group.exchange(places, asked.tolist(), served),
        )
        arrived = group.exchange(self.rows.index_select(0, route.local), served, route.asked)
        return torch.empty_like(arrived).index_copy_(0, order, arrived), route

    def collect(self, gradients: Tensor, route: Route, repeats: bool) -> tuple[Tensor, Tensor]:
        """Send gradients to the rows' owners; return this worker's touched rows and their sums.

        `repeats` says whether several micro-batches, here or elsewhere, may share a word.
        """
        if route.order is not None:
            by_owner = gradients.index_select(0, route.order)
            gradients = self.group.exchange(by_owner, route.asked, route.served)
        if not repeats:
            return route.local, gradients
        order, starts, distinct = sort_into_runs(route.local.cpu().numpy())
        local, order_, starts_ = (
            torch.as_tensor(part, device=gradients.device) for part in (distinct, order, starts)
        )
        return local, torch.nn.functional.embedding_bag(order_, gradients, starts_, mode="sum")

    def chunks(self) -> Iterator[tuple[Tensor, Tensor]]:
        """This worker's share as (word ids, rows)."""
        for start in range(0, len(self.rows), CHUNK_ROWS):
            rows = self.rows[start : start + CHUNK_ROWS]
            yield torch.arange(start, start + len(rows)) * self.group.size + self.group.rank, rows
