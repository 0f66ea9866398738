"""The share of text that each topic is expected to have, as a GP over time or metadata."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mist_dist.corpus.documents import Documents
from mist_dist.gp.inducing import with_constant
from mist_dist.gp.matrix_normal import MatrixNormal
from mist_dist.model.batch import normal
from mist_dist.model.timeline import Timeline

TIME_STEPS = 512  # documents closer than this share of the span are evaluated once


class Design(nn.Module):
    """Whitened GP features of the facts about documents. `len` is the number of features."""

    def __len__(self) -> int:
        raise NotImplementedError

    def forward(self, documents: Documents) -> tuple[Tensor, Tensor, np.ndarray]:
        """Features (sites, len) and residual variances (sites,), and each document's site."""
        raise NotImplementedError


class TimeDesign(Design):
    def __init__(self, timeline: Timeline, kernel: str) -> None:
        super().__init__()
        self.timeline = timeline
        self.time = timeline.process(timeline.prevalence_knots, kernel, length=0.1, scale=0.7)

    def __len__(self) -> int:
        return len(self.time)

    def forward(self, documents: Documents) -> tuple[Tensor, Tensor, np.ndarray]:
        steps = (self.timeline.scaled(documents.times)[:, 0].numpy() * TIME_STEPS).round()
        distinct, sites = np.unique(steps, return_inverse=True)
        x = torch.as_tensor(distinct / TIME_STEPS, device=self.time.points.device)[:, None]
        features, residual = self.time(x)
        return features, residual * bool(len(self)), sites


@dataclass(frozen=True)
class Expected:
    """The posterior of the logits m at the distinct inputs of some documents."""

    features: Tensor  # (sites, features)
    residual: Tensor  # (sites,)
    mean: Tensor  # (sites, topics)
    variance: Tensor  # (sites, topics)
    sites: Tensor  # (documents,)

    def of_documents(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.sites)


class Prevalence(nn.Module):
    """softmax(m(x)) is the expected share of each topic in a document with facts x."""

    def __init__(self, topics: int, design: Design) -> None:
        super().__init__()
        self.design = design
        self.weights = MatrixNormal(1, 1 + len(design), topics)

    def forward(self, documents: Documents) -> Expected:
        features, residual, sites = self.design(documents)
        features = with_constant(features)
        mean, variance = self.weights.moments(features)
        index = torch.as_tensor(sites, device=features.device)
        return Expected(features, residual, mean[0], variance[0] + residual[:, None], index)

    def draw(self, expected: Expected, rng: np.random.Generator, count: int) -> Tensor:
        """Draws of m, (count, sites, topics), right in their marginal at each site.

        All sites share the noise, so that bands are smooth and no site depends on another.
        """
        noise = normal(rng, self.weights.mean[:, :1].expand(2, count, 1, -1))
        spread = self.weights.row_variance(expected.features).sqrt().T
        explained = spread * (noise[0] @ self.weights.column_root[0].T)
        return expected.mean + explained + expected.residual.sqrt()[:, None] * noise[1]

    def objective(
        self, expected: Expected, shares: Tensor, lengths: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """A scalar with the gradient of the quasi-likelihood of documents' inferred shares.

        Document d sends the score s = ω (shares - softmax(m)) and the curvature s², where
        1 / ω = ρ + (1 - ρ) / length, and ρ is how much tokens of one document agree. Unlike a fit
        to the logits, this makes softmax(m) the mean share whatever the shape of the spread.
        Also returns the two Kronecker factors of the curvature.
        """
        with torch.no_grad():
            predicted = expected.of_documents(expected.mean.softmax(1))
            error, chance = shares - predicted, lengths.reciprocal()
            spread = error.square().sum() / (len(shares) - predicted.square().sum())
            agreement = (spread - chance.mean()) / (1 - chance.mean()).clamp(min=1e-3)
            scores = error / torch.lerp(chance, chance.new_ones(()), agreement.clamp(0.01, 1))
            both = torch.cat([scores, scores.square()], 1)
            sums = both.new_zeros(len(expected.mean), both.shape[1])
            score, curvature = sums.index_add_(0, expected.sites, both).chunk(2, 1)
            statistics = {
                "prevalence_rows": expected.features.T * curvature.sum(1) @ expected.features,
                "prevalence_columns": scores.T @ scores,
            }
        return (score * expected.mean - curvature * expected.variance / 2).sum(), statistics

    def fit_covariance(self, rows: Tensor, columns: Tensor) -> None:
        self.weights.fit_covariance(rows, columns / columns.trace().clamp(min=1e-12))
