"""The posterior of the mean share over a group of documents."""

import numpy as np
import torch
from torch import Tensor

from mist_dist.corpus.documents import Documents
from mist_dist.gp.inducing import with_constant
from mist_dist.model.noise import normal
from mist_dist.streams import repeatable
from mist_dist.training.fitted import Fitted

DRAWS = 300
STAND_INS = 96  # documents that stand for a group in each draw


class Averager:
    """Draws the GP's weights once, so that all groups are judged under the same draws.

    Attributes:
        sample: Random training passages, without their words.
    """

    def __init__(self, fitted: Fitted) -> None:
        self._prevalence, rng = fitted.network.prevalence, repeatable()
        weights = self._prevalence.weights
        noise = normal(rng, weights.mean.expand(DRAWS // 2, -1, -1))
        self._weights = weights.draw(torch.cat([noise, -noise])).transpose(0, 1).contiguous()
        noise = normal(rng, self._weights[0, : DRAWS // 2].expand(2, -1, -1))
        self._beyond, self._sampling = torch.cat([noise, -noise], 1)
        self.sample = fitted.summary.sample().without_words()

    def draws(
        self, documents: Documents, weights: np.ndarray | None = None, explained: float = 0
    ) -> Tensor:
        """Posterior draws of the documents' weighted mean share, (DRAWS, trained topics).

        Evaluating every document under every draw would be slow. So the mean is computed exactly
        at the posterior mean, and each draw multiplies it by two factors:

        - The draw's mean share over `STAND_INS` of the documents, divided by theirs at the
          posterior mean. It includes the residual variance that all the documents have, as at a
          time or in a category never seen. The rest of the residual averages out, and the
          caller answers for the part that is `explained`.
        - The sampling error of the mean, since the documents are a sample of the corpus.
        """
        weights = np.ones(len(documents)) if weights is None else weights
        weights = weights / weights.sum()
        features, residual, sites = self._prevalence.design(documents)
        features = with_constant(features)
        shares = (features @ self._prevalence.weights.mean[0]).softmax(1)
        mass, squares = (shares.new_tensor(np.bincount(sites, w)) for w in (weights, weights**2))
        mean = mass @ shares
        error = (squares @ (shares - mean).square()).sqrt() / mean

        if len(mass) > STAND_INS:
            levels = (torch.arange(STAND_INS, device=mass.device) + 0.5) / STAND_INS
            chosen = torch.searchsorted(mass.cumsum(0), levels)
            features, shares = features[chosen], shares[chosen]
            mass = torch.full_like(levels, 1 / STAND_INS)
        used, beyond = features.any(0), (residual.min() - explained).clamp(min=0).sqrt()
        logits = torch.tensordot(features[:, used], self._weights[used], 1)
        moved = torch.tensordot(mass, (logits + beyond * self._beyond).softmax(2), 1)
        draws = mean * moved / (mass @ shares) * (error * self._sampling).exp()
        return draws / draws.sum(1, keepdim=True)
