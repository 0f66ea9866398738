"""The MIST paper's State of the Union row, under its own protocol.

    python benchmarks/paper.py mist_dist/data/sotu.parquet

Whole speeches, the 4,583 commonest words after stop words, 20 topics, and a quarter of the times
held out. Perplexity is exp(-mean over speeches of (E log p(words) - KL) / length), where inference
sees all the words that are scored. The KL is that of the speech's topic shares. In Eq. 11 the
expectation is also over the topics' posterior. A second figure holds the topics at their means.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import tomotopy
import torch
from scipy.special import digamma, gammaln
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from split import WORD, fractional_year
from torch.distributions import MultivariateNormal, Normal, kl_divergence

from mist_dist import Mist
from mist_dist.config import flatten, load_settings
from mist_dist.corpus.encoding import encode
from mist_dist.corpus.read.sources import InMemory
from mist_dist.model.words import Feature, Wide

CONFIG = Path(__file__).parents[1] / "conf" / "paper.yaml"
DRAWS, REFINING_STEPS = 32, 300


def speeches(corpus: str, size: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    raw = pd.read_parquet(corpus)
    tokens = [[w for w in WORD.findall(t.lower()) if w not in ENGLISH_STOP_WORDS] for t in raw.text]
    table = pd.DataFrame({"tokens": tokens, "time": fractional_year(raw.time)})
    times = table.time.unique()
    held = table.time.isin(np.random.default_rng(seed).choice(times, len(times) // 4, False))
    counts = Counter(word for words in table.tokens[~held] for word in words)
    kept = {word for word, _ in counts.most_common(size)}
    table["tokens"] = [[word for word in words if word in kept] for words in table.tokens]
    return table[~held], table[held]


def mist_bounds(model: Mist, test: pd.DataFrame) -> np.ndarray:
    """Each speech's q(η) sets out from the encoder's and then climbs its bound, as LDA's does."""
    fitted, rng = model.fitted_, np.random.default_rng(0)
    network, words = fitted.network, len(fitted.summary.vocabulary)
    speeches = next(encode(fitted.summary, InMemory(list(test.tokens), list(test.time)))).documents
    counts = torch.zeros(len(speeches), words)
    owners = np.repeat(np.arange(len(speeches)), speeches.lengths)
    np.add.at(counts.numpy(), (owners, speeches.words), 1)
    rows, x = fitted.source.rows(np.arange(words)), network.plan.timeline.scaled(speeches.times)
    expected, covariance = network.prevalence(speeches), network.wishart(x)

    def bounds(posterior: Normal, drawn: np.random.Generator | None) -> torch.Tensor:
        """One estimate. Without `drawn`, the topics are at their means."""
        logits = network.prevalence.draw(expected, rng, 1)[0]
        mean = expected.of_documents(logits) + network.likelihood.offset
        directions, variance = network.topics(x, drawn)
        shares = posterior.rsample().softmax(1)[:, None]
        wide = network.words.widen(shares @ directions, shares.square() @ variance)[:, 0]
        features = network.words.features(rows, drawn)
        logits = wide @ features.T
        logs = logits.log_softmax(1)
        if drawn:  # a logit's variance enters the normaliser only
            logs = logs - wide[:, Wide.EXPOSURE, None] * features[:, Feature.HALF_VARIANCE]
        own = MultivariateNormal(posterior.mean, scale_tril=posterior.stddev.diag_embed())
        return (counts * logs).sum(1) - kl_divergence(own, MultivariateNormal(mean, covariance))

    torch.manual_seed(0)
    mean = fitted.predictor.shares(speeches).log().requires_grad_()
    log_sd = torch.full_like(mean, -1.0, requires_grad=True)
    optimizer = torch.optim.Adam([mean, log_sd], maximize=True)
    for step in range(REFINING_STEPS):
        optimizer.param_groups[0]["lr"] = 0.2 * (1 - step / REFINING_STEPS)
        optimizer.zero_grad()
        bounds(Normal(mean, log_sd.exp()), rng).sum().backward()
        optimizer.step()
    posterior = Normal(mean.detach(), log_sd.detach().exp())
    return np.array(
        [
            np.mean([bounds(posterior, each).numpy() for _ in range(DRAWS)], 0)
            for each in (rng, None)
        ]
    )


def lda_bounds(train: pd.DataFrame, test: pd.DataFrame, topics: int, seed: int) -> np.ndarray:
    """Under the Dirichlet posterior of the topics after Gibbs sampling, and at its mean."""
    model = tomotopy.LDAModel(k=topics, eta=0.05, seed=seed)
    for words in train.tokens:
        model.add_doc(words)
    model.train(1000, workers=1)
    column = {word: place for place, word in enumerate(model.used_vocabs)}
    counts = np.array([model.get_topic_word_dist(k, False) for k in range(topics)], np.float64)
    totals, alpha = counts.sum(1, keepdims=True), np.array(model.alpha, np.float64)
    return np.array(
        [
            [lda_bound([column[word] for word in words], chances, alpha) for words in test.tokens]
            for chances in (np.exp(digamma(counts) - digamma(totals)), counts / totals)
        ]
    )


def lda_bound(words: list[int], chances: np.ndarray, alpha: np.ndarray) -> float:
    """The variational bound of Blei, Ng and Jordan for one document."""
    ids, counts = np.unique(words, return_counts=True)
    gamma, chances = alpha + len(words) / len(alpha), chances[:, ids]
    for _ in range(500):
        log_shares = digamma(gamma) - digamma(gamma.sum())
        joint = np.exp(log_shares)[:, None] * chances
        before, gamma = gamma, alpha + joint / joint.sum(0) @ counts
    kl = gammaln(before.sum()) - gammaln(alpha.sum()) + (before - alpha) @ log_shares
    return np.log(joint.sum(0)) @ counts - kl + (gammaln(before) - gammaln(alpha)).sum()


def frequency_bounds(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    counts = train.tokens.explode().value_counts(normalize=True)
    return np.array([[np.log(counts[words]).sum() for words in test.tokens]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    settings, defaults = flatten(load_settings(str(CONFIG))), flatten(load_settings())
    topics, likelihood = settings.pop("model.topics"), settings.pop("model.likelihood")
    epochs = settings.pop("train.epochs")
    changed = {key: value for key, value in settings.items() if value != defaults[key]}
    train, test = speeches(args.corpus, changed["data.max_words"], args.seed)
    model = Mist(topics, seed=args.seed, min_df=1, likelihood=likelihood)
    model.set_params(settings=changed | {"data.holdout": 0}, epochs=epochs)
    results = {
        "mist": mist_bounds(model.fit(list(train.tokens), train.time), test),
        "lda": lda_bounds(train, test, topics, args.seed),
        "word frequencies": frequency_bounds(train, test),
    }
    lengths = test.tokens.map(len).to_numpy()
    for name, bounds in results.items():
        print(f"{name:17}", *np.exp(-(bounds / lengths).mean(1)).round().astype(int))


if __name__ == "__main__":
    main()
