"""Sums and products of kernels, as the features that drive prevalence."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from mist_dist.corpus.documents import Documents
from mist_dist.devices import take_rows, upload_index
from mist_dist.model.prevalence.design import Design, joint_sites
from mist_dist.model.prevalence.factors import Levels, Linear, Smooth
from mist_dist.model.prevalence.graph import Graph
from mist_dist.model.prevalence.inputs import KernelInput
from mist_dist.parallel.group import Group

FACTORS: dict[str, Any] = {"smooth": Smooth, "linear": Linear, "same": Levels, "diffusion": Graph}


class Combination(Design):
    def __init__(self, parts: Sequence[Design]) -> None:
        super().__init__()
        self.parts, self.sizes = nn.ModuleList(parts), [len(part) for part in parts]

    def aligned(self, documents: Documents) -> tuple[list[Tensor], list[Tensor], np.ndarray]:
        """Each part's features and residuals at the sites that all parts together tell apart."""
        results = [part(documents) for part in self.parts]
        first, sites = joint_sites([own for _, _, own in results])
        features, residuals = [], []
        for values, residual, own in results:
            index = upload_index(own[first], values.device)
            features.append(take_rows(values, index))
            residuals.append(take_rows(residual, index))
        return features, residuals, sites


class KernelProduct(Combination):
    """k₁ k₂ has the features ψ₁ ⊗ ψ₂: its inducing points are the grid of its factors' points."""

    def __len__(self) -> int:
        return math.prod(self.sizes)

    def forward(self, documents: Documents) -> tuple[Tensor, Tensor, np.ndarray]:
        factors, residuals, sites = self.aligned(documents)
        features = factors[0]
        for factor in factors[1:]:
            features = (features[:, :, None] * factor[:, None]).flatten(1)
        explained = torch.stack([factor.square().sum(1) for factor in factors])
        residual = (explained + torch.stack(residuals)).prod(0) - explained.prod(0)
        return features, residual.detach(), sites


class MetadataDesign(Combination):
    """The kernel that `plan_metadata` describes. A sum has its terms' features side by side."""

    def __init__(self, facts: dict[str, Any]) -> None:
        terms = [[build_factor(factor) for factor in term] for term in facts["terms"]]
        super().__init__([term[0] if len(term) == 1 else KernelProduct(term) for term in terms])
        self.factors = [factor for term in terms for factor in term]

    def __len__(self) -> int:
        return sum(self.sizes)

    def forward(self, documents: Documents) -> tuple[Tensor, Tensor, np.ndarray]:
        features, residuals, sites = self.aligned(documents)
        return torch.cat(features, 1), torch.stack(residuals).sum(0), sites

    def initialise(self, links: pa.Table | None, group: Group) -> None:
        """Embed the graph. All workers must call this together, and go by the first one's."""
        for factor in self.factors:
            if isinstance(factor, Graph):
                if group.rank == 0:
                    factor.embed(links)
                for buffer in factor.buffers():
                    buffer.copy_(group.first(buffer))


def build_factor(facts: dict[str, Any]) -> Any:
    return FACTORS[facts["family"]](KernelInput(**facts["column"]), **facts["arguments"])
