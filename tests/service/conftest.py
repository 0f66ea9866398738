"""A small corpus with planted topics, for the tests of jobs and faults."""

import numpy as np
import pandas as pd
import pytest

TOPICS, WORDS_PER_TOPIC, DOCUMENTS, LENGTH = 4, 100, 4000, 30


@pytest.fixture(scope="session")
def planted_file(tmp_path_factory):
    random = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, WORDS_PER_TOPIC + 1)
    ranks = random.choice(WORDS_PER_TOPIC, (DOCUMENTS, LENGTH), p=frequencies / frequencies.sum())
    texts = [[f"t{row % TOPICS}w{rank}" for rank in ranks[row]] for row in range(DOCUMENTS)]
    path = tmp_path_factory.mktemp("planted") / "corpus.parquet"
    pd.DataFrame({"text": texts, "time": random.integers(2000, 2020, DOCUMENTS)}).to_parquet(path)
    return path
