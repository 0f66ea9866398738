"""The importance-sampled softmax over a batch's words, with its gradient written out.

This is where a step's arithmetic is: three (words × size × columns) products, in bfloat16 where
the hardware has it. Automatic differentiation would keep several more matrices of that size.
"""

import math
import threading

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from mist_dist.devices import rows_at_once, upload
from mist_dist.model.indices import SubsetIndex
from mist_dist.model.words import Feature, Wide

SIZE_BITS = 4  # that a padded size keeps, so padding adds at most an eighth
SAFE_EXPONENT = 90  # powers of two up to this need no shift: float32 and bfloat16 reach 2^127


class Workspace:
    """Memory for each thread's softmax. Fresh pages would cost more than the product in them."""

    def __init__(self, precision: torch.dtype) -> None:
        self.precision = precision
        self.release()

    def release(self) -> None:
        self._memory: dict[tuple[int, bool], Tensor] = {}

    def spare_rows(self, rows: int, device: torch.device) -> int:
        """Rows to add so that sizes recur. A CPU compiles each new size of bfloat16 product."""
        compiled = device.type == "cpu" and self.precision == torch.bfloat16
        return -rows % (1 << max(0, rows.bit_length() - SIZE_BITS)) if compiled else 0

    def matrix(self, rows: int, columns: int, device: torch.device, exact: bool = False) -> Tensor:
        """A thread has one in the workspace's precision, and an `exact` one in float32."""
        key, size = (threading.get_ident(), exact), rows * columns
        if len(self._memory.get(key, ())) < size:
            self._memory.pop(key, None)
            kind = torch.float32 if exact else self.precision
            self._memory[key] = torch.empty(size * 9 // 8, dtype=kind, device=device)
        return self._memory[key][:size].view(rows, columns)


class SampledSoftmax:
    """One softmax over the words for each of `groups × members` directions.

    `features` (words, size + 2) and `directions` (groups, members, size + 2) are as in
    `WordKernel`: their dot product is log E[exp(logit)]. Each token belongs to one group: under
    the mixture a grid time, whose members are the topics; under the product its own document.
    """

    @torch.no_grad()
    def __init__(
        self,
        features: Tensor,
        directions: Tensor,
        subset: SubsetIndex,
        token_groups: Tensor,
        workspace: Workspace,
    ) -> None:
        self._features, self._directions = features, directions
        self._spare = workspace.spare_rows(len(features), features.device)  # words of weight 0
        self._padded = features = pad(features, (0, 0, 0, self._spare))
        groups, self._members, _ = directions.shape
        self._device, precision = features.device, workspace.precision

        # The bias stays out of the product, so that low precision rounds small numbers only.
        # Base 2, because exp2 is several times faster than exp.
        scaled = directions.flatten(0, 1) * math.log2(math.e)
        scaled[:, Wide.ONE] = 0
        logits = workspace.matrix(len(features), len(scaled), self._device)
        torch.mm(features.to(precision), scaled.to(precision).T, out=logits)
        top = torch.zeros_like(logits[0])
        if features.is_cuda or _largest_logit(features, scaled) > SAFE_EXPONENT:  # without a wait
            top = logits.amax(0)
            logits -= top
        self._mass = logits.exp2_()  # (words, groups · members)
        self._cells = self._mass.view(-1, self._members)
        self._log_shift = top.float().view(groups, -1) * math.log(2)
        self._bias = features[:, Feature.BIAS]
        self._weights = self._biased(subset.weights)

        self._subset, self._token_groups = subset, token_groups
        self._token_cells = torch.add(token_groups, subset.places, alpha=groups)
        self._firsts = subset.order.index_select(0, subset.runs)  # a token of each cell in use
        self._own_cells = self._token_cells.index_select(0, self._firsts)
        self._totals = self._total(self._weights)

    def count_own_words_once(self) -> None:
        """Give a group's own words the weight 1: given the group, they were certain to be here."""
        chances = 1 / self._subset.weights[self._subset.places[self._firsts]]
        self._cells[self._own_cells] *= chances[:, None].to(self._cells)
        self._totals = self._total(self._weights)

    def log_normalisers(self, weights: np.ndarray | None = None) -> Tensor:
        """log Ẑ, (groups, members), under the subset's weights or others."""
        totals = (
            self._totals
            if weights is None
            else self._total(self._biased(upload(weights, self._device)))
        )
        return totals.log() + self._log_shift

    def token_chances(self, tokens: slice | Tensor = slice(None)) -> Tensor:
        """(tokens, members) chances of some tokens' words, less the factor exp(bias) they share."""
        mass = self._cells.index_select(0, self._token_cells[tokens]).float()
        return mass.mul_(self._totals.reciprocal().index_select(0, self._token_groups[tokens]))

    def objective(self, beliefs: Tensor, scales: Tensor, counts: Tensor) -> Tensor:
        """A scalar with the gradient of Σ_tokens Σ_members r · (E[logit] - log Ẑ).

        r = beliefs · scales is (tokens, members), and `counts` (groups, members) is its sum over
        each group's tokens. Uses up this object.
        """
        with torch.no_grad():
            # The residual is seen - weight · mass · push. Both factors go into the thin matrices.
            weights, push = self._weights.float(), counts.clamp(min=1e-6) / self._totals
            left = (self._padded * -weights[:, None]).to(self._mass)
            right = (self._directions * push[..., None]).flatten(0, 1).to(self._mass)
            # A logit's variance enters the normaliser only, so its gradient is taken first.
            by_variance = (self._mass @ right[:, Wide.EXPOSURE, None].contiguous())[:, 0]
            by_exposure = (left[:, Feature.HALF_VARIANCE].contiguous()[None] @ self._mass)[0]

            shares = scales.index_select(0, self._subset.order)
            shares /= weights.index_select(0, self._subset.sorted_places)
            for own, span, starts in self._subset.parts(rows_at_once(self._members, self._device)):
                order, cells = self._subset.order[span], self._own_cells[own]
                seen = embedding_bag(
                    order, beliefs, starts, mode="sum", per_sample_weights=shares[span]
                )
                pushes = push.index_select(0, self._token_groups.index_select(0, self._firsts[own]))
                residual = self._cells.index_select(0, cells).float()
                residual.addcdiv_(seen, pushes, value=-1)
                self._cells.index_copy_(0, cells, residual.to(self._mass))

            by_feature, by_direction = (self._mass @ right).float(), (left.T @ self._mass).T.float()
            by_feature[:, Feature.HALF_VARIANCE] = by_variance
            by_direction[:, Wide.EXPOSURE] = by_exposure
            by_feature *= -weights[:, None]
            by_direction *= push.view(-1, 1)
        return self._features.flatten() @ by_feature[: len(self._features)].flatten() + (
            self._directions.flatten() @ by_direction.flatten()
        )

    def _biased(self, weights: Tensor) -> Tensor:
        return (pad(weights, (0, self._spare)) * self._bias.exp()).to(self._mass)

    def _total(self, weights: Tensor) -> Tensor:
        return (weights[None] @ self._mass).float().view(-1, self._members)


def _largest_logit(features: Tensor, directions: Tensor) -> Tensor:
    """A bound on the logits' size, by the Cauchy-Schwarz inequality, without a pass over them."""
    longest_word = features[:, Feature.EMBEDDING].norm(dim=1).max()
    longest_direction = directions[:, Wide.DIRECTION].norm(dim=1).max()
    noise = features[:, Feature.HALF_VARIANCE].max() * directions[:, Wide.EXPOSURE].max()
    return longest_word * longest_direction + noise
