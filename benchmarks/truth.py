"""Is what the installed mist_dist says about a corpus true? Uses only its public interface.

    python benchmarks/truth.py CORPUS.parquet --topics K [--period M] [--peers] [KEY=VALUE ...]

CORPUS has `text`, `time` and, for the first two figures, a `label` that people gave each document.
Needs sentence-transformers, which judges `switched` and is the second peer.

labels       NMI between each document's main topic and its label.
label_trend  The share of the labels' movement over periods that the topics' shares explain.
stability    Adjusted Rand index between the main topics from two seeds.
peaks        Of each sharp rise in documents' own shares, the part that `trends` shows. 1 is all.
             NaN if there is no sharp rise.
false_peaks  With the times shuffled, the largest relative swing in any topic's trend. 0 is none.
early        Use that the model gives new words before anyone wrote them, over their real use.
switched     The share of topics whose words, early and late in their own life, differ in subject.
"""

import argparse
import json
import time
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.preprocessing import normalize

SAME_SUBJECT = 0.2  # below this cosine: banks and health care, or travel and virus variants


def read(path: str, period: str) -> pd.DataFrame:
    """Times become fractional years, and `period` each document's year, month (M) or week (W)."""
    corpus = pd.read_parquet(path).dropna(subset=["text", "time"]).reset_index(drop=True)
    if pd.api.types.is_numeric_dtype(corpus.time):
        return corpus.assign(period=corpus.time, time=corpus.time.astype(float))
    dates = pd.to_datetime(corpus.time)
    years = dates.dt.year + (dates.dt.day_of_year - 1) / 366
    return corpus.assign(period=dates.dt.to_period(period), time=years)


def trend_table(model: Any, times: np.ndarray) -> np.ndarray:
    """(times, topics), for ascending times."""
    table = model.trends(at=list(times)).sort_values("topic", kind="stable")
    return table.share.to_numpy().reshape(-1, len(times)).T


def against_labels(corpus: pd.DataFrame, shares: np.ndarray, again: np.ndarray) -> dict[str, float]:
    found = {"stability": adjusted_rand_score(shares.argmax(1), again.argmax(1))}
    if "label" not in corpus:
        return found
    labels = pd.get_dummies(corpus.label).astype(float)
    fitted = pd.DataFrame(shares @ np.linalg.lstsq(shares, labels, rcond=None)[0])
    true, explained = (each.groupby(corpus.period).mean().to_numpy() for each in (labels, fitted))
    error = np.square(true - explained).sum() / np.square(true - true.mean(0)).sum()
    nmi = normalized_mutual_info_score(corpus.label, shares.argmax(1))
    return {"labels": nmi, "label_trend": 1 - error, **found}


def peaks(model: Any, corpus: pd.DataFrame, shares: np.ndarray) -> float:
    """A sharp rise doubles the median of the 25 periods around it, by six standard errors."""
    groups = pd.DataFrame(shares).groupby(corpus.period)
    observed, error = groups.mean(), groups.sem()
    usual = observed.rolling(25, center=True, min_periods=1).median()
    sharp = ((observed > 2 * usual) & (observed - usual > 6 * error)).to_numpy()
    shown = trend_table(model, corpus.time.groupby(corpus.period).mean().to_numpy())
    parts = ((shown - usual) / (observed - usual)).to_numpy()[sharp]
    return float(parts.clip(0, 1).mean()) if sharp.any() else float("nan")


def false_peaks(model: Any, corpus: pd.DataFrame) -> float:
    shown = trend_table(model, np.linspace(*corpus.time.quantile([0.01, 0.99]), 500))
    usual = np.median(shown, 0)
    return float((np.abs(shown - usual) / usual.clip(min=0.01)).max())


def early(model: Any, corpus: pd.DataFrame) -> float:
    """A new word is in 30 documents or more, and in none of the first fifth of them."""
    ordered, words = corpus.sort_values("time"), list(model.vocabulary_)
    counter = CountVectorizer(vocabulary=words, token_pattern=r"[^\W\d_]{2,}")
    counts, times = counter.transform(ordered.text).tocsc(), ordered.time.to_numpy()
    used = np.flatnonzero(np.diff(counts.indptr) >= 30)
    first = times[counts.indices[counts.indptr[used]]]
    new, first = used[first > np.quantile(times, 0.2)], first[first > np.quantile(times, 0.2)]
    moments, sizes = np.unique(
        np.quantile(np.repeat(times, counts.sum(1).A1), np.linspace(0, 1, 300), method="nearest"),
        return_counts=True,
    )
    expected = sum(
        size / 300 * (share @ np.asarray(model.word_distributions(at=at))[:, new])[at < first].sum()
        for at, size, share in zip(moments, sizes, trend_table(model, moments), strict=True)
    )
    return float(expected * counts.sum() / counts[:, new].sum()) if len(new) else float("nan")


def switched(model: Any, corpus: pd.DataFrame) -> float:
    """Compares the 15 leading words when a tenth, and nine tenths, of a topic had been written."""
    moments = np.unique(corpus.time.quantile(np.linspace(0, 1, 200)))
    life = trend_table(model, moments).cumsum(0)

    def leading(topic: int, part: float) -> list[str]:
        at = moments[np.searchsorted(life[:, topic], part * life[-1, topic])]
        table = model.topic_words(at=at, top=15, relevance=0.6)
        return table.word[table.topic == topic].tolist()

    lists = [leading(topic, part) for topic in range(life.shape[1]) for part in (0.1, 0.9)]
    words = sorted({word for each in lists for word in each})
    vectors = pd.DataFrame(encoder().encode(words, normalize_embeddings=True), index=words)
    means = normalize([(vectors - vectors.mean()).loc[each].mean() for each in lists])
    return float(((means[::2] * means[1::2]).sum(1) < SAME_SUBJECT).mean())


@cache
def encoder() -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")


def ours(corpus: pd.DataFrame, topics: int, settings: dict[str, str]) -> dict[str, float]:
    from mist_dist import Mist

    def fit(seed: int, times: pd.Series = corpus.time) -> Any:
        return Mist(topics=topics, seed=seed, settings=settings or None).fit(corpus.text, times)

    start, model = time.process_time(), fit(0)
    seconds = time.process_time() - start
    shares, again = (np.asarray(m.transform(corpus.text, corpus.time)) for m in (model, fit(1)))
    shuffled = pd.Series(np.random.default_rng(0).permutation(corpus.time))
    return {
        **against_labels(corpus, shares, again),
        "peaks": peaks(model, corpus, shares),
        "false_peaks": false_peaks(fit(0, shuffled), corpus),
        "early": early(model, corpus),
        "switched": switched(model, corpus),
        "cpu_s": seconds,
    }


def lda(corpus: pd.DataFrame, topics: int) -> dict[str, float]:
    import tomotopy

    start, words, runs = time.process_time(), CountVectorizer(stop_words="english"), []
    for seed in (0, 1):
        model = tomotopy.LDAModel(k=topics, min_df=3, seed=seed)
        for tokens in map(words.build_analyzer(), corpus.text):
            model.add_doc(tokens or ["_"], ignore_empty_words=False)
        model.train(500, workers=1)
        runs.append(np.nan_to_num([doc.get_topic_dist() for doc in model.docs], nan=1 / topics))
    return {**against_labels(corpus, *runs), "cpu_s": (time.process_time() - start) / 2}


def clusters(corpus: pd.DataFrame, topics: int) -> dict[str, float]:
    """k-means on a sentence encoder's vectors: BERTopic's way, without its outliers."""
    start = time.process_time()
    vectors = encoder().encode(corpus.text.tolist(), batch_size=128, normalize_embeddings=True)
    vectors, runs = normalize(vectors - vectors.mean(0)), []
    for seed in (0, 1):
        centres = KMeans(topics, n_init=1, random_state=seed).fit(vectors).cluster_centers_
        runs.append(normalize(np.exp(20 * vectors @ normalize(centres).T), "l1"))
    return {**against_labels(corpus, *runs), "cpu_s": time.process_time() - start}


def bertopic(corpus: pd.DataFrame, topics: int) -> dict[str, float]:
    """With its defaults, reduced to that many topics, and its outliers given to the nearest."""
    from bertopic import BERTopic
    from umap import UMAP

    start, texts, runs = time.process_time(), corpus.text.tolist(), []
    vectors = encoder().encode(texts, batch_size=128, normalize_embeddings=True)
    encoded = time.process_time()
    for seed in (0, 1):
        reducer = UMAP(15, 5, metric="cosine", min_dist=0.0, random_state=seed)
        model = BERTopic(embedding_model=encoder(), umap_model=reducer, nr_topics=topics + 1)
        found = model.fit_transform(texts, vectors)[0]
        found = model.reduce_outliers(texts, found, strategy="embeddings", embeddings=vectors)
        runs.append(np.eye(topics + 1)[found])
    seconds = encoded - start + (time.process_time() - encoded) / 2
    return {**against_labels(corpus, *runs), "cpu_s": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--topics", type=int, required=True)
    parser.add_argument("--period", choices=["Y", "M", "W"], default="M")
    parser.add_argument("--peers", action="store_true", help="run the two peers instead")
    parser.add_argument("--bertopic", action="store_true", help="needs pip install bertopic")
    args = parser.parse_intermixed_args()
    corpus, settings = read(args.corpus, args.period), dict(s.split("=", 1) for s in args.settings)
    peers = {"bertopic": bertopic} if args.bertopic else {"lda": lda, "clusters": clusters}
    for name, tool in (
        peers if args.peers or args.bertopic else {"ours": partial(ours, settings=settings)}
    ).items():
        found = {key: round(float(value), 3) for key, value in tool(corpus, args.topics).items()}
        print(json.dumps({"tool": name, **found}), flush=True)


if __name__ == "__main__":
    main()
