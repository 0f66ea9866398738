"""Corpora whose topic shares follow known metadata."""

import numpy as np
import pandas as pd
from planted import Planted
from scipy.special import softmax

SHIFTS = {"red": [1.2, 0, 0, 0], "green": [0, 0, 0, 0], "blue": [-0.8, 0.8, 0, 0]}


def documents_with(logits, rng, length=40):
    shares = np.array([rng.dirichlet(2 * mean) for mean in softmax(logits, 1)])
    return Planted().documents(shares, rng, length)


def party_and_age_logits(parties, ages):
    """A party shifts topics 0 and 1. Topic 2 swells and fades with age."""
    logits = np.array([SHIFTS[party] for party in parties], float)
    logits[:, 2] += 1.6 * np.sin(np.pi * (np.asarray(ages, float) - 20) / 60) - 0.8
    return logits


def party_and_age(count=2000, seed=0):
    """Documents and their metadata, in which `coin` has no effect."""
    rng = np.random.default_rng(seed)
    metadata = pd.DataFrame(
        {
            "party": rng.choice(list(SHIFTS), count),
            "age": rng.uniform(20, 80, count).round(1),
            "coin": rng.random(count) < 0.5,
        }
    )
    return documents_with(party_and_age_logits(metadata.party, metadata.age), rng), metadata


def communities(count=900, seed=0):
    """Documents, ids and links. Document d is in community d % 3, which favours that topic."""
    rng = np.random.default_rng(seed)
    sources = np.repeat(np.arange(count), 4)
    inside = (sources + 3 * rng.integers(1, count // 3, len(sources))) % count
    targets = np.where(
        rng.random(len(sources)) < 0.9, inside, rng.integers(count, size=len(inside))
    )
    ids = np.array([f"d{number}" for number in range(count)])
    links = pd.DataFrame({"source": ids[sources], "target": ids[targets]})
    logits = 2.0 * np.eye(4)[np.arange(count) % 3]
    return documents_with(logits, rng), pd.DataFrame({"id": ids}), links


def columns_of(table, order):
    """The share and the band's ends, each (rows, planted topics), from a table with topics last."""
    return [table[name].to_numpy().reshape(-1, 4)[:, order] for name in ("share", "lower", "upper")]
