"""Effects for the categories that are too many for the GP to give a feature each.

Each adds δ ~ N(0, scale²) to the logits, as a common category does. Its documents' shares in the
ledger have a quasi-Poisson likelihood about what the GP expects, which gives δ's Laplace posterior.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from scipy import sparse
from torch import Tensor

from mist_dist.corpus.documents import Documents
from mist_dist.model.prevalence.combinations import MetadataDesign
from mist_dist.model.prevalence.factors import Levels
from mist_dist.model.prevalence.inputs import KernelInput
from mist_dist.model.prevalence.shares import Expected
from mist_dist.training.fitted import Fitted

NEWTON_STEPS, PIECE = 12, 5000


@dataclass(frozen=True)
class RareEffects:
    column: KernelInput
    values: pa.Array
    prior_variance: float
    means: np.ndarray  # (values, topics)
    variances: np.ndarray

    def loadings(self, documents: Documents) -> sparse.csr_array:
        """(documents, values): 1 / √items for each of these values that a document has."""
        owners, codes, names = self.column.items(documents)
        places = pc.index_in(names, self.values).fill_null(-1).to_numpy()[codes]
        weights, known = np.bincount(owners)[owners] ** -0.5, places >= 0
        entries = weights[known], (owners[known], places[known])
        return sparse.csr_array(entries, (len(documents), len(self.values)))


def rare_effects(fitted: Fitted) -> list[RareEffects]:
    design, found = fitted.network.prevalence.design, []
    if not isinstance(design, MetadataDesign):
        return []
    for factor in design.parts:
        if isinstance(factor, Levels) and factor.left_out and factor.column.kind != "time":
            names = factor.column.items(fitted.ledger.documents)[2]
            values = names.filter(pc.invert(pc.is_in(names, factor.levels))).sort()
            none, prior = np.zeros(0), float(factor.raw_scale.exp()) ** 2
            found.append(_fitted(fitted, RareEffects(factor.column, values, prior, none, none)))
    return found


def with_rare(
    effects: list[RareEffects], documents: Documents, expected: Expected
) -> tuple[Expected, Tensor]:
    """The posterior at each document apart, and the variance (documents, topics) that δ adds."""
    mean, rows, residual = map(
        expected.of_documents, (expected.mean, expected.row_variance, expected.residual)
    )
    variance = torch.zeros_like(mean)
    for each in effects:
        loadings = each.loadings(documents)
        mean += mean.new_tensor(loadings @ each.means)
        variance += mean.new_tensor(loadings.power(2) @ each.variances)
        residual -= mean.new_tensor(loadings.power(2).sum(1)) * each.prior_variance
    own = replace(expected, mean=mean, row_variance=rows, residual=residual.clamp(min=0))
    return own, variance


def _fitted(fitted: Fitted, effects: RareEffects) -> RareEffects:
    ledger, parts = fitted.ledger, []
    for rows in np.array_split(np.arange(len(ledger.shares)), 1 + len(ledger.shares) // PIECE):
        expected = fitted.network.prevalence(ledger.documents.take(rows))
        parts.append(expected.of_documents(expected.mean.softmax(1)).cpu().numpy())
    usual = np.concatenate(parts) * ledger.shares.sum(1, keepdims=True)
    loadings = effects.loadings(ledger.documents).T
    noise = fitted.trained.census.dispersion * (1 - fitted.trained.census.sizes)
    seen, due = loadings @ ledger.shares / noise, loadings @ usual / noise
    means = np.zeros_like(seen)
    for _ in range(NEWTON_STEPS):
        now = due * np.exp(means)
        variances = 1 / (now + 1 / effects.prior_variance)
        means += (variances * (seen - now - means / effects.prior_variance)).clip(-1, 1)
    return replace(effects, means=means, variances=variances)
