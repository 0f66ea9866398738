from datetime import date

import numpy as np
import pandas as pd
import pytest

from mist_dist.corpus.build import shards
from mist_dist.corpus.read import frames, sources


@pytest.fixture
def frame():
    """Four rows with the characters that trouble CSV files."""
    return pd.DataFrame(
        {
            "id": ["a", "b", "c", "d"],
            "time": [date(1790, 1, 8), date(1850, 12, 2), date(1950, 3, 25), date(2020, 2, 4)],
            "text": [
                'Peace, trade and the "navy" budget',
                "Café prices; tariffs\nrailroads",
                "'War on poverty",
                "#Health care reform'",
            ],
        }
    )


@pytest.fixture
def corpus():
    """600 token lists of 1 to 59 words, sorted by time as corpora usually are."""
    random = np.random.default_rng(0)
    text = [[f"w{n}" for n in random.zipf(1.5, random.integers(1, 60)) % 500] for _ in range(600)]
    ids = [f"doc{row}" for row in range(600)]
    return pd.DataFrame({"id": ids, "time": 1400 + np.arange(600), "text": text})


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes a small corpus span many pieces, merges, shards and blocks."""
    monkeypatch.setattr(frames, "PIECE_BYTES", 8000)
    monkeypatch.setattr(sources, "PIECE_TOKENS", 2000)
    monkeypatch.setattr("mist_dist.corpus.build.counting.MERGE_WORDS", 300)
    monkeypatch.setattr(shards, "SHARD_TOKENS", 4000)
    monkeypatch.setattr(shards, "HAND_TOKENS", 500)
    monkeypatch.setattr(shards, "BLOCK_TOKENS", 1000)
