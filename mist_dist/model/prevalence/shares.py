"""The share of text that each topic is expected to have, as a GP over time or metadata."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mist_dist.corpus.documents import Documents
from mist_dist.devices import add_rows_, take_rows, upload_index
from mist_dist.gp.inducing import with_constant
from mist_dist.gp.matrix_normal import MatrixNormal
from mist_dist.model.noise import normal
from mist_dist.model.prevalence.design import Design

LEAST_AGREEMENT = 0.01  # so that no passage counts for more than a hundred tokens


@dataclass(frozen=True)
class Expected:
    """The posterior of the logits m at some documents' sites: their distinct kernel inputs."""

    features: Tensor  # (sites, features)
    residual: Tensor  # (sites,)
    mean: Tensor  # (sites, topics)
    row_variance: Tensor  # (sites,)
    variance: Tensor  # (sites, topics), of the centred logits
    sites: Tensor  # (documents,)
    sources: np.ndarray  # (documents,) shared by the passages of one text

    def of_documents(self, values: Tensor) -> Tensor:
        return take_rows(values, self.sites)


class Prevalence(nn.Module):
    """softmax(m(x)) is the expected share of each topic in a document with facts x.

    Passages of one text are correlated, so they tell less than as many texts would.
    `redundancy` is how many times less: the design effect of a clustered sample. As with
    cluster-robust errors, it widens the posterior and leaves the fit of the mean alone.
    """

    redundancy: Tensor

    def __init__(self, topics: int, design: Design) -> None:
        super().__init__()
        self.design = design
        self.weights = MatrixNormal(1, 1 + len(design), topics)
        self.register_buffer("redundancy", torch.ones(()))

    def forward(self, documents: Documents) -> Expected:
        features, residual, sites = self.design(documents)
        features = with_constant(features)
        mean, rows = features @ self.weights.mean[0], self.weights.row_variance(features)[0]
        variance = rows[:, None] * self._column_root.square().sum(1) + residual[:, None]
        index = upload_index(sites, features.device)
        return Expected(features, residual, mean, rows, variance, index, documents.sources)

    def draw(self, expected: Expected, rng: np.random.Generator, count: int) -> Tensor:
        """Draws of m, (count, sites, topics), right in their marginal at each site.

        All sites share the noise, so that bands are smooth and no site depends on another.
        """
        noise = normal(rng, self.weights.mean[:, :1].expand(2, count, 1, -1))
        spread = expected.row_variance.sqrt()[:, None]
        explained = spread * (noise[0] @ self.weights.column_root[0].T)
        return expected.mean + explained + expected.residual.sqrt()[:, None] * noise[1]

    def objective(
        self, expected: Expected, shares: Tensor, lengths: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """A scalar with the gradient of the quasi-likelihood of passages' inferred shares.

        Passage d sends the score s = ω (shares - softmax(m)) and the curvature s sᵀ, where
        1 / ω = ρ + (1 - ρ) / length, and ρ is how much tokens of one passage agree. Unlike a fit
        to the logits, this makes softmax(m) the mean share whatever the shape of the spread.
        Also returns the statistics for `refresh`.
        """
        with torch.no_grad():
            at_sites = expected.mean.softmax(1)
            predicted = expected.of_documents(at_sites)
            error, chance = shares - predicted, lengths.reciprocal()
            spread = error.square().sum() / (len(shares) - predicted.square().sum())
            agreement = (spread - chance.mean()) / (1 - chance.mean()).clamp(min=1e-3)
            weights = torch.lerp(
                chance, chance.new_ones(()), agreement.clamp(LEAST_AGREEMENT, 1)
            ).reciprocal()
            scores = weights * error
            sizes = [each.square().sum(1, True) for each in (scores, scores @ self._column_root)]
            sent, topics = torch.cat([scores, *sizes], 1), scores.shape[1]
            sums = add_rows_(sent.new_zeros(len(at_sites), sent.shape[1]), expected.sites, sent)
            score, curvature, doubted = sums[:, :topics], *sums[:, topics:].T
            statistics = {
                "prevalence_rows": expected.features.T * curvature @ expected.features,
                "prevalence_columns": scores.T @ scores,
                "prevalence_pairs": self._pairs(expected, at_sites, scores, weights),
            }
        doubt = doubted @ expected.row_variance / self.redundancy + curvature @ expected.residual
        return (score * expected.mean).sum() - doubt / 2, statistics

    def statistic_shapes(self) -> dict[str, tuple[int, ...]]:
        _, rows, topics = self.weights.mean.shape
        return {
            "prevalence_rows": (rows, rows),
            "prevalence_columns": (topics, topics),
            "prevalence_pairs": (3,),
        }

    def refresh(self, statistics: dict[str, Tensor]) -> None:
        """Set the redundancy and the posterior's covariance, from the corpus's statistics."""
        pairs, squares, passages = statistics["prevalence_pairs"]
        self.redundancy.copy_(1 + (pairs * passages / squares.clamp(min=1e-12)).clamp(min=0))
        rows, columns = statistics["prevalence_rows"], statistics["prevalence_columns"]
        self.weights.fit_covariance(
            rows / self.redundancy, columns / columns.trace().clamp(min=1e-12)
        )

    @property
    def _column_root(self) -> Tensor:
        """Of the centred logits. A shift of all logits changes no share, so it is left out."""
        root = self.weights.column_root[0]
        return root - root.mean(0)

    def _pairs(self, expected: Expected, shares: Tensor, scores: Tensor, weights: Tensor) -> Tensor:
        """Σ E[s·s'] over pairs of passages of one text, per passage; Σ |s|²; and the passages.

        Residuals understate that correlation, since the GP has fitted part of it. Taking the
        expectation over the posterior adds that part back. Pairs grow with the square of a
        batch's size, hence the division.
        """
        distinct, texts = np.unique(expected.sources, return_inverse=True)
        pairs = scores.new_zeros(())
        if len(distinct) < len(texts):
            root = self._column_root
            centre = shares @ root
            moves = root.square().sum(1) - 2 * centre @ root.T + centre.square().sum(1, True)
            doubt = (shares.square() * moves).sum(1) * expected.row_variance
            own = expected.of_documents(doubt.clamp(min=0).sqrt()[:, None])
            parts = torch.cat([scores, weights * own], 1)
            sums = parts.new_zeros(len(distinct), parts.shape[1])
            add_rows_(sums, upload_index(texts, parts.device), parts)
            pairs = (sums.square().sum() - parts.square().sum()) / len(texts)
        return torch.stack([pairs, scores.square().sum(), pairs.new_full((), len(texts))])
