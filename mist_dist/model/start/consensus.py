"""The clusters on which many clusterings agree. One alone owes half of its answer to the seed."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from mist_dist.corpus.documents import Documents
from mist_dist.model.guide import Guide
from mist_dist.model.noise import normal
from mist_dist.model.start.clusters import Clusters, Evidence
from mist_dist.model.start.kmeans import improved, kmeans
from mist_dist.model.subspace import leading_subspace
from mist_dist.parallel.group import Group
from mist_dist.threads import side_by_side

BAG_TOKENS, BAG_TOKENS_PER_TOPIC, MOST_BAG_TOKENS = 300_000, 3000, 1_000_000  # of one clustering
POOL_PASSAGES, POOL_BAGS = 20_000, 2  # that all clusterings judge: at most these, and so many bags
CLUSTERED_WORDS, WORD_COVERAGE = (10_000, 50_000), 0.85  # the commonest, for that share of tokens
PARTS, PARTS_EACH = 90, (2, 5)  # found first and then merged: in all, and for each topic
MEMBERSHIP = 20  # logits for each unit of cosine between a passage's votes and a cluster's
FINAL_CONFIDENCE = 0.85


def agreed_members(
    sample: Documents,
    guide: Guide,
    runs: int,
    era_ends: np.ndarray,
    rng: np.random.Generator,
    group: Group,
) -> Tensor:
    """(passages, topics), for a sample in random order in which those with vectors come first."""
    topics, guide = len(guide.centres), guide.on_host()
    common = np.clip(np.quantile(sample.words[::10], WORD_COVERAGE), *CLUSTERED_WORDS)
    words = int(min(common, sample.words.max() + 1))
    evidence = partial(Evidence.of, words=words, era_ends=era_ends, guide=guide)
    usable = sample.take(np.arange(len(sample.known_vectors()[0]) or len(sample)))
    tokens = min(max(BAG_TOKENS, BAG_TOKENS_PER_TOPIC * topics), MOST_BAG_TOKENS)
    bag = int(np.ceil(tokens / usable.lengths.mean()))
    pooled = min(len(usable), POOL_PASSAGES, POOL_BAGS * bag)
    pool = evidence(usable.take(np.arange(pooled)))
    whole = evidence(usable) if len(usable) <= bag else None

    def vote(rng: np.random.Generator) -> Tensor:
        if whole:
            return Clusters.annealed(whole, rng).members[:pooled].clone()
        drawn = evidence(usable.take(rng.choice(len(usable), bag, replace=False)))
        return Clusters.annealed(drawn, rng).judge(pool)

    if runs == 1:
        members = vote(rng)
    else:
        members = _agreement(_votes(vote, runs, (pooled, topics), rng, group), guide.named, rng)
    if pooled == len(sample):
        return members
    rest = evidence(sample.take(np.arange(pooled, len(sample))))
    return torch.cat([members, Clusters(pool, members).judge(rest, FINAL_CONFIDENCE)])


def _votes(
    vote: Callable[[np.random.Generator], Tensor],
    runs: int,
    shape: tuple[int, int],
    rng: np.random.Generator,
    group: Group,
) -> Tensor:
    """(passages, runs, topics). Each worker makes some of the clusterings."""
    own = side_by_side(vote, np.array_split(np.array(rng.spawn(runs)), group.size)[group.rank])
    votes = group.concatenate(np.array([each.numpy() for each in own], "f").reshape(-1, *shape))
    return torch.from_numpy(votes).transpose(0, 1).contiguous()


def _agreement(votes: Tensor, named: int, rng: np.random.Generator) -> Tensor:
    """Clusters of the passages that the votes put together. The `named` ones keep their places."""
    given, topics = votes[..., :named].mean(1), votes.shape[2]
    votes = votes.flatten(1)
    votes -= votes.mean(0)
    gram = votes[::4].T @ votes[::4]
    start = normal(rng, gram[:, : 2 * topics])
    axes = leading_subspace(gram.mm, lambda basis: torch.linalg.qr(basis)[0], start, 4)
    points = normalize(votes @ axes)
    centres = normalize(given.T @ points)
    if free := topics - named:
        taken = given.sum(1)
        rest = points[taken <= taken.quantile(0.1).clamp(min=0.5)]
        parts = min(max(PARTS, PARTS_EACH[0] * free), PARTS_EACH[1] * free)
        merged = _merged(rest, kmeans(rest, parts, rng), free)
        centres = torch.cat([centres, improved(rest, merged, 3)])
    return (MEMBERSHIP * points @ (centres + 1e-3 * normal(rng, centres)).T).softmax(1)


def _merged(points: Tensor, centres: Tensor, count: int) -> Tensor:
    """Joins the two likest clusters until `count` remain. Small ones are joined more readily."""
    sizes = torch.bincount((points @ centres.T).argmax(1), minlength=len(centres)) + 1e-3
    sums = centres * sizes[:, None]
    while len(sums) > count:
        units = normalize(sums)
        costs = (1 - units @ units.T) * (1 / sizes + 1 / sizes[:, None]).rsqrt()
        kept, gone = divmod(int(costs.fill_diagonal_(torch.inf).argmin()), len(sums))
        sums[kept] += sums[gone]
        sizes[kept] += sizes[gone]
        others = torch.arange(len(sums)) != gone
        sums, sizes = sums[others], sizes[others]
    return normalize(sums)
