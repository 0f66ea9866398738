"""Turn a spectral start into the first rows of the word table and the first topics."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.model.network import Network
from mist_dist.model.noise import normal
from mist_dist.model.plan import Plan
from mist_dist.model.prevalence.combinations import MetadataDesign
from mist_dist.model.start.embeddings import read_embeddings
from mist_dist.model.start.names import GroupWords
from mist_dist.model.start.spectral import Start, spectral_start
from mist_dist.model.trajectories import LEVEL
from mist_dist.model.wording import groups_of
from mist_dist.model.words import SquaredExponentialWords
from mist_dist.parallel.group import Group
from mist_dist.parallel.table import Row, WordTable
from mist_dist.streams import Stream

REACH = 2.0  # length of a topic's first direction
PRODUCT_GAIN = 1.5  # the product averages directions, so each must be longer
SAMPLE_TOKENS, FEWEST_SAMPLE_TOKENS = 2_000_000, 300_000  # that the start is computed from
TINY = 0.05  # of the mean cluster's size
SPARE_SCALE = 0.7  # of a latent's dimensions that no topic uses yet
JITTER = 0.1  # parts inducing words that coincide, and fills dimensions that have no start


@torch.no_grad()
def initialise(network: Network, table: WordTable, dataset: Dataset) -> None:
    """Fill this worker's rows. All workers must call this together."""
    plan, summary, device = network.plan, dataset.summary, network.device
    rng, topics = Stream.START.generator(plan.train.seed), plan.model.topics
    prepare_design(network, summary, table.group)
    sample, guide = _sample(dataset, plan), network.guide
    if guide.size:
        guide.mean.copy_(torch.from_numpy(sample.known_vectors()[1].mean(0, np.float64)))
    pairs = GroupWords(sample, groups_of(sample, plan.wording)) if plan.wording else None
    clustered = pairs.thinned(rng) if pairs else sample
    start = spectral_start(
        clustered, guide, plan.train.starts or 0, rng, plan.anchored, table.group
    )
    if pairs:
        guide.set_own(pairs.own(start.members.numpy()))
        table.group.first(guide.own)
    if guide.size:
        guide.refresh(table.group.first(start.members.to(device).T @ guide.directions(sample)))
    # Eigenvectors may differ in sign between machines, so all go by the first worker's.
    start.preferences.copy_(table.group.first(start.preferences.to(device)))

    guide.prefer(start.words, slice(None), start.preferences)

    if plan.anchored:  # started at a mean share, a tiny subject would be drowned in other text
        sizes = table.group.first((topics * start.members.mean(0)).to(device))
        network.prevalence.weights.mean[0, 0] = torch.where(sizes < TINY, (sizes + 1e-3).log(), 0)

    words, latents = start.words, _latents(network, start, rng)
    if plan.model.embeddings:
        vocabulary, size = summary.vocabulary, plan.latent_size
        known, vectors = read_embeddings(plan.model.embeddings, vocabulary, size)
        _set_rows(table, known, vectors)
        _, here, there = np.intersect1d(words, known, True, return_indices=True)
        latents = _in_user_space(latents, here, vectors[torch.from_numpy(there)], start.weights)
    latents = table.group.first(latents.to(device))
    if isinstance(network.words, SquaredExponentialWords):
        points = network.words.inducing.points
        chances = (start.weights[:, 0].double() ** 0.5).numpy()
        chosen = rng.choice(
            len(words), len(points), len(words) < len(points), chances / chances.sum()
        )
        points.copy_(latents[chosen.tolist()] + JITTER * normal(rng, points))

    features, weights = network.words.embed(latents), start.weights.to(device)
    if plan.model.word_sharing:
        directions = _regress(
            features - weights.T @ features, start.preferences.to(device), weights
        )
        gain = PRODUCT_GAIN if plan.model.likelihood == "product" else 1
        network.topics.weights.mean[:-1, 0] = gain * directions.T / LEVEL
    directions = network.topics(network.grid[:1])[0][0]
    logits = features @ directions.T
    excess = logits.logsumexp(1) - np.log(topics)
    if plan.model.likelihood == "product":
        excess = excess / 2

    start_from_counts(table, summary, directions)
    local, mine = _set_rows(table, words, latents)
    table.rows[local, Row.BIAS] -= excess[mine]


def _sample(dataset: Dataset, plan: Plan) -> Documents:
    """Random passages, after some that have vectors. A short run spends little on its start."""
    summary, seed = dataset.summary, plan.train.seed
    wanted = max(FEWEST_SAMPLE_TOKENS, (plan.train.epochs or 1) * summary.tokens)
    sample = dataset.sample(int(min(SAMPLE_TOKENS, wanted)), seed)
    if not summary.vector_size:
        return sample
    known = Documents.from_table(summary.table("vectors"))
    known = known.take(Stream.DRAWN_SAMPLE.generator(seed).permutation(len(known)))
    rest = sample.keep(~np.isin(sample.sources, known.sources))
    return Documents.concat([known, replace(rest, vectors=None)])


def prepare_design(network: Network, summary: CorpusSummary, group: Group) -> None:
    if isinstance(network.prevalence.design, MetadataDesign):
        network.prevalence.design.initialise(summary.links, group)


def start_from_counts(table: WordTable, summary: CorpusSummary, directions: Tensor) -> None:
    """Each word's bias is its log frequency, and its latent is surer the commoner it is."""
    owned = table.group.owned(table.words)
    counts = directions.new_tensor(summary.vocabulary.counts[owned.start :: owned.step])
    table.rows[:, Row.LOG_SD] = -(counts * directions.square().mean()).log1p() / 2 - 0.3
    table.rows[:, Row.BIAS] = ((counts + 0.5) / summary.tokens).log()


def _latents(network: Network, start: Start, rng: np.random.Generator) -> Tensor:
    """One axis for each topic where there is room, so that a step on an axis moves one topic."""
    size, topics = network.plan.latent_size, network.plan.model.topics
    if not network.plan.model.word_sharing:
        return pad(start.preferences / (3 * LEVEL), (0, size - topics))
    if network.plan.model.word_kernel == "linear" and size >= topics:
        spare = SPARE_SCALE * start.latents.clamp(-3, 3)
        latents = torch.cat([start.preferences / REACH, spare], 1)
    else:
        spread = start.preferences.T @ (start.weights * start.preferences)
        values, basis = torch.linalg.eigh(spread)
        latents = start.preferences @ (basis / (values + 0.05 * values.max() + 1e-9).sqrt()).flip(1)
    missing = max(0, size - latents.shape[1])
    return torch.cat(
        [latents[:, :size], JITTER * normal(rng, latents[:, :1].expand(-1, missing))], 1
    )


def _in_user_space(latents: Tensor, known: np.ndarray, vectors: Tensor, weights: Tensor) -> Tensor:
    """The user's vectors for the `known` words, and a linear guess at them for the others."""
    guessed = latents @ _regress(latents[known], vectors, weights[known])
    guessed[known] = vectors
    return guessed


def _regress(inputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Weighted ridge regression."""
    weighted = (weights * inputs).T
    gram = weighted @ inputs
    ridge = 1e-3 * gram.diagonal().mean() + 1e-9
    identity = torch.eye(len(gram), device=gram.device)
    return torch.linalg.solve(gram + ridge * identity, weighted @ targets)


def _set_rows(
    table: WordTable, words: np.ndarray, latents: Tensor
) -> tuple[np.ndarray, np.ndarray]:
    """Write the latents of this worker's words; return their rows, and their places in `words`."""
    mine = np.flatnonzero(words % table.group.size == table.group.rank)
    local = words[mine] // table.group.size
    table.rows[local, Row.LATENT] = latents[torch.from_numpy(mine)].to(table.rows)
    return local, mine
