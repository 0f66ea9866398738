import numpy as np
import pyarrow as pa
from corpus_views import contents, training
from hypothesis import given, settings
from hypothesis import strategies as st

from mist_dist.corpus.batches import BatchReader
from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import distinct_per_row, offsets_of
from mist_dist.settings.data import DataSettings

quick = settings(max_examples=80, derandomize=True, deadline=None)


def numbered(lengths, first=0):
    rows, offsets = first + np.arange(len(lengths)), offsets_of(np.array(lengths, np.int64))
    words = np.arange(offsets[-1], dtype=np.int32)
    return Documents(words, offsets, rows / 2, rows, pa.table({"id": rows}))


@quick
@given(st.lists(st.integers(0, 50), max_size=8), st.integers(0, 12))
def test_cutting_keeps_every_token_in_near_equal_passages(lengths, passage):
    documents = numbered(lengths)
    passages, owners = documents.cut(passage)
    assert passages.words.tolist() == documents.words.tolist()
    assert passages.sources.tolist() == passages.metadata["id"].to_pylist() == owners.tolist()
    for row, length in enumerate(lengths):
        own = passages.lengths[owners == row]
        assert len(own) == (max(1, length // passage) if passage else 1)
        assert own.sum() == length and np.ptp(own) <= 1


@quick
@given(st.lists(st.lists(st.integers(0, 9), max_size=8)), st.sampled_from([1, 10**8]))
def test_distinct_values_per_row(rows, scale):
    values = np.array([value * scale for row in rows for value in row], np.int32)
    offsets = offsets_of(np.array([len(row) for row in rows], np.int64))
    expected = [value * scale for row in rows for value in sorted(set(row))]
    assert distinct_per_row(values, offsets, 10 * scale).tolist() == expected


@quick
@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.integers(1, 40), st.integers(1, 5))
def test_every_passage_is_read_once_an_epoch(sizes, size, lanes):
    firsts = offsets_of(np.array(sizes))
    blocks = [numbered([2] * count, first) for count, first in zip(sizes, firsts, strict=False)]
    batches = BatchReader(Dataset(None, blocks, numbered([]), sum(sizes)), size, lanes, seed=0)
    steps = batches.steps_per_epoch
    for epoch in 0, 3:
        parts = [
            batches.get(epoch * steps + s, lane) for s in range(steps) for lane in range(lanes)
        ]
        assert sorted(Documents.concat(parts).sources) == list(range(sum(sizes)))
        assert np.ptp([len(part) for part in parts]) <= 1
        assert sum(sizes) < lanes or all(1 <= len(part) <= 1.5 * size + 1 for part in parts)


def test_a_batch_depends_only_on_seed_step_and_lane(tmp_path, corpus, small_pieces):
    dataset = prepare(corpus, DataSettings(passage=10), out=tmp_path)
    one_worker = BatchReader(dataset, 50, 3, seed=0)
    steps = one_worker.steps_per_epoch
    seen = {(s, lane): one_worker.get(s, lane) for s in range(2 * steps) for lane in range(3)}
    epoch = Documents.concat([batch for (step, _), batch in seen.items() if step < steps])
    assert contents(epoch, dataset.summary) == contents(training(dataset), dataset.summary)
    for step, lane in (steps + 2, 1), (0, 2), (steps - 1, 0):
        resumed = BatchReader(Dataset.open(tmp_path), 50, 3, seed=0).get(step, lane)
        assert resumed.words.tolist() == seen[step, lane].words.tolist()
    assert set(seen[0, 0].sources) != set(seen[steps, 0].sources)
    assert set(seen[0, 0].sources) != set(BatchReader(dataset, 50, 3, seed=1).get(0, 0).sources)


def test_a_lane_reads_only_its_own_blocks_once(tmp_path, corpus, small_pieces, monkeypatch):
    dataset = prepare(corpus, DataSettings(passage=10), out=tmp_path)
    reads, read_block = [], dataset.block
    monkeypatch.setattr(dataset, "block", lambda index: reads.append(index) or read_block(index))
    batches = BatchReader(dataset, 20, 4, seed=0)
    for step in range(batches.steps_per_epoch):
        batches.get(step, 1)
    assert len(reads) <= len(dataset.block_sizes) / 4 + 3  # two straddled, and one read ahead
