"""The sharded word table against the whole one."""

import numpy as np
import torch
from ranks import on_ranks

from mist_dist.parallel.table import WordTable


def exchange_at_random(group):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        words = rng.integers(1, 30)
        whole = torch.tensor(rng.normal(size=(words, 3))).float()
        asked = [rng.integers(words, size=rng.integers(20)) for _ in range(group.size)]
        sent = [torch.tensor(rng.normal(size=(len(ids), 3))).float() for ids in asked]
        totals = torch.zeros(words, 3)
        totals.index_add_(0, torch.tensor(np.concatenate(asked)), torch.cat(sent))

        table = WordTable(words, 3, group)
        table.rows.copy_(whole[group.rank :: group.size])
        rows, route = table.fetch(asked[group.rank])
        assert rows.equal(whole[asked[group.rank]])
        local, gradient = table.collect(sent[group.rank], route, repeats=True)
        received = torch.zeros_like(table.rows).index_copy_(0, local, gradient)
        assert torch.allclose(received, totals[group.rank :: group.size], atol=1e-5)
    return len(table.rows), words


def test_rows_and_gradients_reach_their_places_for_any_request():
    shares = on_ranks(3, exchange_at_random)
    assert sum(rows for rows, _ in shares) == shares[0][1]
