"""Fitting each group's wording, from a sample of passages under the trained topics.

A factor is the ratio of a group's count of a word to what its own topics and times lead one to
expect. Only ratios beyond chance are kept: first those of a word, then those within one topic.
"""

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.documents import Documents
from mist_dist.model.prediction.mixture import MixturePredictor
from mist_dist.model.wording import ALL_TOPICS, Wording, groups_of

SAMPLE_CELLS, SAMPLE_TOKENS = 120_000_000, (300_000, 4_000_000)  # tokens × topics, and the range
WORD_CELLS = 2**24  # the commonest words × grid times × topics, whose chances are held
MOST_GROUPS, FEWEST_TOKENS = 2000, 100  # the largest groups, with at least these in the sample
DEVIANCE = 12  # that a factor needs, over the word's dispersion
PRIOR_COUNT, ROUNDS = 1, 3


def fit_wording(dataset: Dataset, predictor: MixturePredictor, earlier: Wording | None) -> Wording:
    """Groups that this dataset lacks keep their `earlier` factors."""
    summary, plan = dataset.summary, predictor.network.plan
    topics, column = plan.model.topics, str(summary.settings.wording)
    sample = dataset.sample(int(np.clip(SAMPLE_CELLS // topics, *SAMPLE_TOKENS)), plan.train.seed)
    sample = sample.keep(np.isfinite(sample.times)) if np.isfinite(sample.times).any() else sample
    shares, slots = predictor.shares(sample).cpu().numpy(), predictor.slots(sample).host
    counts = summary.vocabulary.counts
    words = np.sort(
        np.argsort(-counts, kind="stable")[: WORD_CELLS // (len(predictor.grid) * topics)]
    )
    chances = predictor.chances_on_grid(words).cpu().numpy()
    clumping = 2 * counts[words] / summary.vocabulary.passage_counts[words].clip(min=1) - 1

    codes, groups = np.unique(groups_of(sample, column), return_inverse=True)
    sizes, entries = np.bincount(groups, sample.lengths), [np.zeros((4, 0))]
    for group in np.argsort(-sizes)[: min(MOST_GROUPS, (sizes >= FEWEST_TOKENS).sum())]:
        own = np.flatnonzero(groups == group)
        found = _factors(sample.take(own), shares[own], slots[own], words, chances, clumping)
        entries.append(np.vstack([np.full(found.shape[1], codes[group]), found]))
    if earlier:
        stored = np.vstack([earlier.groups, earlier.topics, earlier.words, earlier.logs])
        entries.append(stored[:, ~np.isin(earlier.groups, np.hstack(entries)[0])])
    table = np.hstack(entries)
    table = table[:, np.argsort(table[0], kind="stable")]
    return Wording(*table[:3].astype(np.int64), table[3].astype(np.float32))  # type: ignore[call-arg]


def _factors(
    passages: Documents,
    shares: np.ndarray,
    slots: np.ndarray,
    words: np.ndarray,
    chances: np.ndarray,
    clumping: np.ndarray,
) -> np.ndarray:
    """One group's topics, words and logs, (3, entries). `chances` is (grid, words, topics)."""
    written = np.zeros_like(chances[:, 0])
    tokens = shares * passages.lengths[:, None]
    np.add.at(written, slots, tokens)
    used = np.unique(slots)
    due = np.einsum("gwk,gk->wk", chances[used], written[used]) + 1e-9
    passages = passages.keep_tokens(np.isin(passages.words, words))
    places = np.searchsorted(words, passages.words)
    owners = np.repeat(np.arange(len(passages)), passages.lengths)
    overall = _ratios(np.bincount(places, minlength=len(words)), due.sum(1), clumping)
    due *= overall[:, None]

    joint, within = chances[slots[owners], places] * shares[owners], np.ones_like(due)
    entries = np.ones(len(places), np.float32), places, np.arange(len(places) + 1)
    by_word = sparse.csc_array(entries, (len(words), len(places)))
    for _ in range(ROUNDS):
        beliefs = joint * within[places] + 1e-30
        within = _ratios(by_word @ (beliefs / beliefs.sum(1)[:, None]), due, clumping[:, None])
    logs = np.log(np.column_stack([overall, within]))
    at, column = np.nonzero(logs)
    return np.vstack([column + ALL_TOPICS, words[at], logs[at, column]])


def _ratios(seen: np.ndarray, due: np.ndarray, clumping: np.ndarray) -> np.ndarray:
    """1, but where the quasi-Poisson deviance rules out chance."""
    deviance = 2 * (xlogy(seen, seen / due) - seen + due)
    explained = due / seen.clip(min=1e-9)
    smoothed = due + PRIOR_COUNT * explained.clip(max=1)
    ratios = (seen + PRIOR_COUNT) / smoothed
    return np.where(deviance > DEVIANCE * clumping.clip(min=1), ratios, 1).astype(np.float32)
