"""What stands in for the old documents while a model learns from new ones.

The old model is taken as the truth about its period. There, topic k wrote N_tk tokens at grid time
t, and its direction v_tk and normaliser Z_tk stay fixed. The Poisson form of their likelihood,

    Σ_w  pull_w · row_w  -  Σ_tk N_tk exp(logit_tkw) / Z_tk,

is a sum over words, so it is sampled like the rest. Each word's pull is set so that its old row is
the optimum. A new word has no pull, and so is pressed out of the old period.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mist_dist.corpus.summary import CorpusSummary
from mist_dist.gp.parameters import rate_share
from mist_dist.model.network import Network
from mist_dist.model.start.initialise import prepare_design, start_from_counts
from mist_dist.model.words import Wide, WordSource, exp_, prior_gradient
from mist_dist.parallel.table import WordTable
from mist_dist.training.dense import DenseOptimizer
from mist_dist.training.fitted import Fitted, section

ABSENT = 5.0  # logits below the mean, at which a new topic is held in the old period
WEIGHT = 0.3  # of an old token. At 1, words fit the new period 3% worse and the old 0.5% better


class Past:
    """Building it starts `network` and `table` from the base. All workers do so together."""

    @torch.no_grad()
    def __init__(
        self,
        base: Fitted,
        network: Network,
        table: WordTable,
        optimizer: DenseOptimizer,
        merged: CorpusSummary,
    ) -> None:
        self._network, old = network, base.network
        born = network.plan.model.topics - base.topics
        self.statistics = _resized(section(base.dense, "statistics"), network.empty_statistics())
        _inherit_weights(old, network, optimizer)
        network.topics.loosen()
        prepare_design(network, merged, table.group)
        self._carry_prevalence(base)

        directions = network.topic_directions(np.array(old.plan.timeline.grid)).flatten(0, 1)
        start_from_counts(table, merged, directions[:, Wide.DIRECTION])
        for ids, rows in base.source.chunks():
            mine = ids % table.group.size == table.group.rank
            latents, others = rows[mine].tensor_split([old.plan.latent_size], 1)
            widened = torch.cat([pad(latents, (0, born)), others], 1)
            table.rows[ids[mine] // table.group.size] = widened.to(table.rows)

        known = table.rows[: len(table.group.owned(len(base.summary.vocabulary)))]
        chunks = [(torch.arange(len(known)), known)]
        source = WordSource(known.__getitem__, chunks.copy, table.group.gather)
        tokens = self.statistics["tokens"][: len(old.grid)].flatten()
        tokens = tokens * (WEIGHT * base.summary.tokens / tokens.sum())
        self._directions = directions
        self._log_rates = (tokens + 1e-9).log() - source.log_normalisers(network.words, directions)
        self._pulls = WordTable(table.words, table.rows.shape[1], table.group)
        for places, rows in source.blocks(len(directions)):
            prior = prior_gradient(rows, network.plan.temperature)
            self._pulls.rows[places] = self._push(rows) - prior

    def row_gradient(self, words: np.ndarray, rows: Tensor) -> Tensor:
        """Of the old documents' likelihood, for the `rows` of `words`. Called on all workers."""
        blocks = rows.split(max(256, (2**26 if rows.is_cuda else 2**18) // len(self._directions)))
        return self._pulls.fetch(words)[0] - torch.cat([self._push(block) for block in blocks])

    def penalty(self) -> Tensor:
        """Minus the old documents' Gaussian likelihood of the prevalence weights."""
        weights, statistics = self._network.prevalence.weights.mean[0], self.statistics
        change, columns = weights - self._weights, statistics["prevalence_columns"]
        curved = statistics["prevalence_rows"] @ change @ (columns / columns.trace().clamp(1e-12))
        return (change * curved).sum() / 2 - (self._weights * weights).sum()

    def _push(self, rows: Tensor) -> Tensor:
        """The gradient of the words' expected counts in the old period."""
        with torch.enable_grad():
            rows = rows.detach().requires_grad_()
            features = self._network.words.features(rows)
        counts = exp_(torch.addmm(self._log_rates, features.detach(), self._directions.T))
        return torch.autograd.grad(features, rows, counts @ self._directions)[0]

    def _carry_prevalence(self, base: Fitted) -> None:
        """Express the old posterior in the new features, through the old corpus's sample."""
        sample, prevalence = base.summary.sample(), self._network.prevalence
        before, now = base.network.prevalence(sample), prevalence(sample)
        features = now.of_documents(now.features).double()
        logits = before.of_documents(before.mean).to(features)
        absent = logits.mean(1, keepdim=True).expand(-1, now.mean.shape[1] - base.topics) - ABSENT
        logits, columns = torch.cat([logits, absent], 1), self.statistics["prevalence_columns"]
        columns.diagonal()[base.topics :] = columns.trace() / base.topics
        gram = features.T @ features / len(sample)
        ridge = 1e-6 * torch.eye(len(gram)).to(gram)
        self._weights = torch.linalg.solve(gram + ridge, features.T @ logits / len(sample)).float()
        prevalence.weights.mean[0] = self._weights
        information = self.statistics["prevalence_rows"]
        information.copy_(information[0, 0] * gram)  # the first feature is the constant 1


def _inherit_weights(old: Network, network: Network, optimizer: DenseOptimizer) -> None:
    """Copy the old values. Only prevalence, the later knots and the new topics may move."""
    optimizer.rates.zero_()
    values, topics = old.state_dict(), old.plan.model.topics
    for name, value in network.state_dict().items():
        if name.startswith("prevalence.design.") and name not in optimizer.rates_of:
            continue  # inducing points and the graph belong to the new layout
        if name in values and values[name].shape == value.shape:
            value.copy_(values[name])
        elif name in values and name in optimizer.rates_of:
            corner: list[slice | list[int]] = [slice(size) for size in values[name].shape]
            if name.startswith("topics."):  # the shared drift stays the last
                corner[0] = [*range(topics), -1]
            value[tuple(corner)] = values[name]
            optimizer.rates_of[name].fill_(rate_share(network.get_parameter(name)))
            optimizer.rates_of[name][tuple(corner)] = 0
    knots = old.topics.weights.mean.shape[1]
    optimizer.rates_of["topics.weights.mean"][[*range(topics), -1], :knots] = 0
    optimizer.rates_of["prevalence.weights.mean"].fill_(1)
    network.guide.inherit(old.guide)
    if network.anchors and old.anchors:
        network.anchors.inherit(old.anchors)


def _resized(statistics: dict[str, Tensor], like: dict[str, Tensor]) -> dict[str, Tensor]:
    """Padded with zeros for the later grid times and the new topics."""
    resized = {}
    for name, value in statistics.items():
        growth = np.subtract(like[name].shape, value.shape)[::-1].tolist()
        resized[name] = pad(value, [size for more in growth for size in (0, more)]).to(like[name])
    return resized
