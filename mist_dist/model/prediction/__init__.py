"""Topic shares and word chances for new documents, under the posterior."""

from torch import Tensor

from mist_dist.model.changes.factors import WordFactors
from mist_dist.model.likelihood.product import Product
from mist_dist.model.network import Network
from mist_dist.model.prediction.base import Predictor
from mist_dist.model.prediction.mixture import MixturePredictor
from mist_dist.model.prediction.product import ProductPredictor
from mist_dist.model.words import WordSource


def predictor(
    network: Network,
    source: WordSource,
    normalisers: Tensor | None = None,
    factors: WordFactors | None = None,
    draws: int = 12,
) -> Predictor:
    """`normalisers`, from an earlier pass, and `factors` are the mixture's. `draws` is not."""
    if isinstance(network.likelihood, Product):
        return ProductPredictor(network, source, draws)
    return MixturePredictor(network, source, normalisers, factors)
