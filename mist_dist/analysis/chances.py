"""The chances of words in shown topics, whatever was merged."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mist_dist.analysis.trends import shares_over_time
from mist_dist.devices import add_rows_
from mist_dist.model.words import Wide, exp_, log_sum_exp_
from mist_dist.training.fitted import Fitted


@dataclass(frozen=True)
class TopicsAt:
    """Cells of a shown topic and a time. A merged topic is the mixture of its members, by share.

    The arrays have a row for each member, in order of cell.
    """

    fitted: Fitted
    cells: np.ndarray
    topics: np.ndarray  # trained ids
    times: np.ndarray
    directions: Tensor
    weights: Tensor  # add up to 1 in each cell
    group: int | None = None  # the code of a value of data.wording
    normalisers: Tensor | None = None  # logs

    @staticmethod
    def of(
        fitted: Fitted, places: np.ndarray | int, times: np.ndarray, group: int | None = None
    ) -> TopicsAt:
        """A cell for each pair, once `places` and `times` have been broadcast and flattened."""
        flat, times = (each.ravel() for each in np.broadcast_arrays(places, times))
        cells, topics = np.nonzero(fitted.shown.members.T[flat])
        distinct, when = np.unique(times[cells], return_inverse=True)
        directions = fitted.network.topic_directions(distinct)[
            torch.from_numpy(when), torch.from_numpy(topics)
        ]
        if fitted.network.plan.cautious:  # or long training would put rare words first
            directions[:, Wide.EXPOSURE] *= -1
        weights = np.ones(len(cells))
        if len(cells) > len(flat):
            shares = shares_over_time(fitted.trained, distinct)[0].cpu().numpy()[when, topics]
            weights = shares / np.bincount(cells, shares)[cells]
        own = cells, topics, times[cells], directions, directions.new_tensor(weights)
        return TopicsAt(fitted, *own, group)

    def __len__(self) -> int:
        return int(self.cells[-1]) + 1

    def take(self, cells: np.ndarray) -> TopicsAt:
        """Some ascending cells, once they are normalised."""
        assert self.normalisers is not None
        rows = np.flatnonzero(np.isin(self.cells, cells))
        arrays = {name: getattr(self, name)[rows] for name in ROW_FIELDS}
        return replace(self, cells=np.searchsorted(cells, self.cells[rows]), **arrays)

    def normalised(self) -> TopicsAt:
        """After a pass over the word table, its logits are log chances."""
        if self.normalisers is not None:
            return self
        total = torch.full_like(self.weights, -torch.inf)
        for ids, features in self.features():
            total = total.logaddexp(log_sum_exp_(self.member_logits(ids, features)))
        return replace(self, normalisers=total)

    def features(self) -> Iterator[tuple[np.ndarray, Tensor]]:
        """One pass over the word table: ids and their features, block by block."""
        for ids, rows in self.fitted.source.blocks(len(self.cells)):
            yield ids.numpy(), self.fitted.network.words.features(rows.to(self.directions.device))

    def member_logits(self, ids: np.ndarray, features: Tensor) -> Tensor:
        """(members, words), with the words' factors."""
        logits = self.fitted.sharpened(self.directions @ features.T, ids, self.times)
        if self.group is not None and self.fitted.wording:
            self.fitted.wording.add_to(logits, self.group, self.topics, ids)
        return logits if self.normalisers is None else logits.sub_(self.normalisers[:, None])

    def logits(self, ids: np.ndarray, features: Tensor) -> Tensor:
        """(cells, words). Cells with several members must have been normalised."""
        logits = self.member_logits(ids, features)
        return logits if len(self) == len(logits) else self.mixed(exp_(logits)).log_()

    def mixed(self, chances: Tensor) -> Tensor:
        """(cells, n) from the members' (members, n)."""
        cells = torch.as_tensor(self.cells, device=chances.device)
        totals = chances.new_zeros(len(self), chances.shape[1])
        return add_rows_(totals, cells, chances * self.weights[:, None])

    def comparable(self) -> TopicsAt:
        """Ready for `logits`, with a pass over the table only if something was merged."""
        return self if len(self) == len(self.cells) else self.normalised()


ROW_FIELDS = "topics", "times", "directions", "weights", "normalisers"
