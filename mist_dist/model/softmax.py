"""The importance-sampled softmax over a batch's words, with its gradient written out.

This is where a step's arithmetic is: three (words × size × columns) products, in bfloat16 where
the hardware has it. Automatic differentiation would keep several more matrices of that size.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from mist_dist.model.sampling import Subset
from mist_dist.parallel.table import run_starts

SAFE_EXPONENT = 90  # powers of two up to this need no shift: float32 and bfloat16 reach 2^127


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
        subset: Subset,
        token_groups: np.ndarray,
        precision: torch.dtype,
    ) -> None:
        self._features, self._directions = features, directions
        groups, self._members, _ = directions.shape
        self._device = features.device
        self._left = features.to(precision)
        self._right = directions.flatten(0, 1).to(precision)

        # The bias stays out of the product, so that low precision rounds small numbers only.
        # Base 2, because exp2 is several times faster than exp.
        scaled = directions.flatten(0, 1) * math.log2(math.e)
        scaled[:, -1] = 0
        logits = self._left @ scaled.to(precision).T
        top = torch.zeros_like(logits[0])
        if _largest_logit(features, scaled) > SAFE_EXPONENT:
            top = logits.amax(0)
            logits -= top
        self._mass = logits.exp2_()  # (words, groups · members)
        self._cells = self._mass.view(-1, self._members)
        self._log_shift = top.float().view(groups, -1) * math.log(2)
        self._bias = features[:, -1]
        self._weights = self._biased(subset.weights)

        self._order = subset.order
        self._sorted_cells = subset.sorted_places * groups + token_groups[subset.order]
        cells = np.empty_like(self._sorted_cells)
        cells[subset.order] = self._sorted_cells
        self._token_cells = self._tensor(cells)
        self._token_groups = self._tensor(token_groups)
        self._totals = self._total(self._weights)

    def count_own_words_once(self, subset: Subset) -> None:
        """Give a group's own words the weight 1: given the group, they were certain to be here."""
        cells = self._sorted_cells[run_starts(self._sorted_cells)]
        chances = 1 / self._tensor(subset.weights[cells // len(self._totals)])
        self._cells[self._tensor(cells)] *= chances[:, None].to(self._cells)
        self._totals = self._total(self._weights)

    def log_normalisers(self, weights: np.ndarray | None = None) -> Tensor:
        """log Ẑ, (groups, members), under the subset's weights or others."""
        totals = self._totals if weights is None else self._total(self._biased(weights))
        return totals.log() + self._log_shift

    def token_chances(self) -> Tensor:
        """(tokens, members) chances of each token's word, less the factor exp(bias) they share."""
        mass = self._cells.index_select(0, self._token_cells).float()
        return mass.mul_(self._totals.reciprocal().index_select(0, self._token_groups))

    def objective(self, beliefs: Tensor, scales: Tensor, counts: Tensor) -> Tensor:
        """A scalar with the gradient of Σ_tokens Σ_members r · (E[logit] - log Ẑ).

        r = beliefs · scales is (tokens, members), and `counts` (groups, members) is its sum over
        each group's tokens. Tokens must be sorted by group. Uses up this object.
        """
        with torch.no_grad():
            residual = self._mass.mul_((-counts / self._totals).flatten().to(self._mass))
            residual.mul_(self._weights[:, None])
            # A logit's variance enters the normaliser only, so its gradient is taken first.
            by_variance = (residual @ self._right[:, -2:-1].contiguous())[:, 0]
            by_exposure = (self._left[:, -2].contiguous()[None] @ residual)[0]

            starts, order = run_starts(self._sorted_cells), self._tensor(self._order)
            seen = embedding_bag(
                order, beliefs, self._tensor(starts), mode="sum", per_sample_weights=scales[order]
            )
            cells = self._tensor(self._sorted_cells[starts])
            seen += self._cells.index_select(0, cells)
            self._cells.index_copy_(0, cells, seen.to(residual))

            by_feature = (residual @ self._right).float()
            by_direction = (residual.T @ self._left).float()
            by_feature[:, -2], by_direction[:, -2] = by_variance, by_exposure
        return self._features.flatten() @ by_feature.flatten() + (
            self._directions.flatten() @ by_direction.flatten()
        )

    def _biased(self, weights: np.ndarray) -> Tensor:
        return (self._tensor(weights) * self._bias.exp()).to(self._mass)

    def _total(self, weights: Tensor) -> Tensor:
        return (weights[None] @ self._mass).float().view(-1, self._members)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self._device)


def _largest_logit(features: Tensor, directions: Tensor) -> Tensor:
    """A bound on the logits' size, by the Cauchy-Schwarz inequality, without a pass over them."""
    latent, variance = features[:, :-2].norm(dim=1).max(), features[:, -2].max()
    return latent * directions[:, :-2].norm(dim=1).max() + variance * directions[:, -2].max()


def fastest_precision(setting: str, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 only where there are instructions for it; emulated, it is far slower."""
    if setting != "auto":
        return getattr(torch, setting)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
