"""tomotopy's Dirichlet-multinomial regression (DMR) and LDA, on the tasks of ktm.py."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import tomotopy
from ktm_tasks import TOPICS, Case, Score, Task, flatten, passages_of
from scipy import sparse

BASES, RADIUS = 100, 5.0  # radial basis functions of time, and their reach in years
CHECKPOINTS = 5
STRENGTHS = (0.5, 1, 2, 4)  # factors on a peer's prior, of which the best for the test is taken


class Peer:
    """DMR's features can only be 0 or 1 in tomotopy, so its basis functions are boxes.

    A link is an indicator of the document at its other end, which that document carries too.
    """

    def __init__(self, task: Task, kind: str, interval: int, **options: Any) -> None:
        self.task, self.regresses = task, kind == "dmr"
        self.centres = np.linspace(task.train.time.min(), task.train.time.max(), BASES)
        self.neighbours = {} if task.links is None else task.neighbours()
        build = tomotopy.DMRModel if self.regresses else tomotopy.LDAModel
        self.model = build(k=TOPICS, **{"eta": 0.05} | options)
        self.model.optim_interval = interval
        rows = passages_of(task.train)
        features = self.features(rows)
        self.known = {name for names in features for name in names}
        for words, names in zip(rows.tokens, features, strict=True):
            self.model.add_doc(words, **self.given(names))

    def features(self, rows: pd.DataFrame) -> list[list[str]]:
        if not self.regresses:
            return [[]] * len(rows)
        found = {}
        for row in rows.drop_duplicates("id").itertuples():
            names = [f"t{i}" for i in np.flatnonzero(np.abs(self.centres - row.time) <= RADIUS)]
            if self.task.feature:
                names.append(f"is {getattr(row, self.task.feature)}")
            if linked := self.neighbours.get(row.id):
                names += [f"near {other}" for other in [row.id, *linked]]
            found[row.id] = names
        return [found[name] for name in rows.id]

    def given(self, names: list[str]) -> dict[str, Any]:
        return {"multi_metadata": [n for n in names if n in self.known]} if self.regresses else {}

    def score(self, own_inference: bool) -> Score:
        """The lowest perplexity among several ways to infer shares."""
        model, vocabulary, scores = self.model, list(self.model.used_vocabs), {}
        topics = np.array([model.get_topic_word_dist(topic) for topic in range(TOPICS)])
        for name, case in self.task.cases.items():
            given = [self.given(names) for names in self.features(case.rows)]
            priors = np.array([model.get_topic_prior(**g) if g else model.alpha for g in given])
            strengths = (1,) if name in ("training", "none") else STRENGTHS
            guesses = [fold_in(topics, s * priors, case.observed, vocabulary) for s in strengths]
            if own_inference and name in ("half", "few"):
                guesses.append(self.infer(case, given))
            chances = (shares.astype(np.float32) @ topics for shares in guesses)
            scores[name] = min(self.task.perplexity(case, each, vocabulary) for each in chances)
        return scores

    def infer(self, case: Case, given: list[dict[str, Any]]) -> np.ndarray:
        """The mean of five of tomotopy's own draws."""
        draws = []
        for iterations in range(30, 35):
            new = [self.model.make_doc(w, **g) for w, g in zip(case.observed, given, strict=True)]
            draws.append(self.model.infer(new, iterations, workers=1, together=True)[0])
        return np.mean(draws, 0)


def fold_in(
    topics: np.ndarray, priors: np.ndarray, passages: list[list[str]], vocabulary: list[str]
) -> np.ndarray:
    """Mean shares by collapsed variational inference (CVB0), under a Dirichlet for each passage."""
    rows, columns = flatten(passages, vocabulary)
    entries = np.ones(len(rows), np.float32), (rows, np.arange(len(rows)))
    add = sparse.csr_array(entries, (len(passages), len(rows)))
    chances, beliefs = topics.T[columns], np.zeros((len(rows), len(topics)), np.float32)
    for _ in range(15):
        beliefs = ((add @ beliefs + priors)[rows] - beliefs).clip(min=1e-12) * chances
        beliefs /= beliefs.sum(1, keepdims=True)
    weights = add @ beliefs + priors
    return weights / weights.sum(1, keepdims=True)


def peer_curve(task: Task, kind: str, seconds: float, **options: Any) -> Iterator[Score]:
    """Scores at doubling times. Building the model is timed, and scoring is not."""
    start = time.process_time()
    peer = Peer(task, kind, **options)
    for mark in seconds / 2.0 ** np.arange(CHECKPOINTS)[::-1]:
        before = peer.model.global_step
        while time.process_time() - start < mark:
            peer.model.train(5, workers=1)
        if peer.model.global_step > before:
            spent = time.process_time() - start
            score = peer.score(own_inference=spent >= seconds)
            yield {"seconds": round(spent, 2), "sweeps": peer.model.global_step, **score}
            start = time.process_time() - spent
