"""The splits and the scores that every model in ktm.py shares."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from split import WORD

TOPICS, WORDS, PASSAGE = 10, 5000, 100
HELD_OUT = 0.2  # of whole documents
SCORED_PASSAGES = 2000
SHOWN = {"half": PASSAGE, "few": 5, "none": 0}  # most words seen of a held-out passage's first half

Score = dict[str, float]


@dataclass(frozen=True)
class Case:
    """Passages to score. `rows` has the `id`, `time` and any feature of each one's document."""

    rows: pd.DataFrame
    observed: list[list[str]]
    scored: list[list[str]]


@dataclass(frozen=True)
class Task:
    train: pd.DataFrame  # id, time, tokens and any feature, of whole documents
    cases: dict[str, Case]
    words: list[str]
    feature: str | None
    links: pd.DataFrame | None  # all of them; a model may use those that end in `train`

    def perplexity(self, case: Case, chances: np.ndarray, vocabulary: list[str]) -> float:
        """Per token, from one distribution over `vocabulary` for each passage."""
        assert np.allclose(chances.sum(1, dtype=np.float64), 1, atol=1e-3)
        rows, columns = flatten(case.scored, vocabulary)
        return round(float(np.exp(-np.log(chances[rows, columns].astype(np.float64)).mean())), 1)

    def neighbours(self) -> dict[str, list[str]]:
        """Each document's linked training documents, in either direction."""
        assert self.links is not None
        turned = self.links.rename(columns={"source": "target", "target": "source"})
        pairs = pd.concat([self.links, turned]).drop_duplicates()
        return pairs[pairs.target.isin(self.train.id)].groupby("source").target.agg(list).to_dict()


def flatten(passages: list[list[str]], vocabulary: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each token's passage, and its place in the vocabulary."""
    index = {word: place for place, word in enumerate(vocabulary)}
    rows = np.repeat(np.arange(len(passages)), [len(words) for words in passages])
    return rows, np.array([index[word] for words in passages for word in words], np.int64)


def passages_of(documents: pd.DataFrame) -> pd.DataFrame:
    """A row for each passage, cut where `data.passage` cuts."""

    def cut(words: list[str]) -> list[list[str]]:
        parts = max(1, len(words) // PASSAGE)
        ends = np.arange(parts + 1) * len(words) // parts
        return [words[ends[part] : ends[part + 1]] for part in range(parts)]

    return documents.assign(tokens=documents.tokens.map(cut)).explode("tokens", ignore_index=True)


def make_task(corpus: str, feature: str | None, links: str | None, share: float) -> Task:
    """Whole documents are held out. Of each document, a stretch of that `share` is used."""
    rng = np.random.default_rng(0)
    table = pd.read_parquet(corpus, columns=["id", "text", "time", *filter(None, [feature])])
    if not pd.api.types.is_numeric_dtype(table.time):
        dates = pd.to_datetime(table.time)
        table["time"] = dates.dt.year + (dates.dt.day_of_year - 1) / 366
    held = rng.random(len(table)) < HELD_OUT

    def tokens(text: str) -> list[str]:
        start = int(rng.random() * (1 - share) * len(text))
        stretch = text[start : start + int(share * len(text))].lower()
        return [word for word in WORD.findall(stretch) if word not in ENGLISH_STOP_WORDS]

    texts = table.pop("text").map(tokens)
    counts = Counter(word for words in texts[~held] for word in words)
    kept = {word: word for word, _ in counts.most_common(WORDS)}
    table["tokens"] = texts.map(lambda words: [kept[word] for word in words if word in kept])
    usable = table.tokens.map(len) >= 2
    train, test = table[usable & ~held], table[usable & held]

    def sampled(documents: pd.DataFrame) -> tuple[pd.DataFrame, list[list[str]]]:
        rows = passages_of(documents).sample(frac=1, random_state=0).head(SCORED_PASSAGES)
        return rows, [rng.permutation(words).tolist() for words in rows.pop("tokens")]

    rows, passages = sampled(train)
    cases = {"training": Case(rows, passages, passages)}
    rows, passages = sampled(test)
    for name, most in SHOWN.items():
        observed = [words[: min(most, len(words) // 2)] for words in passages]
        cases[name] = Case(rows, observed, [words[len(words) // 2 :] for words in passages])
    return Task(train, cases, list(kept), feature, pd.read_parquet(links) if links else None)
