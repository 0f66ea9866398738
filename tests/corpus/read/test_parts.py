"""A corpus in parts says what it says as a whole."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.encoding import encode
from mist_dist.corpus.read.parts import Parts
from mist_dist.corpus.read.sources import read_rows
from mist_dist.corpus.values.features import TypeFinder
from mist_dist.corpus.values.times import AxisFinder
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

CELLS = [None, "1999", "2000.5", "20200315", "2020-03-15", "2020-03-15 10:30", "13/02/2020"]
CELLS += ["02/13/2020", "01/02/2020", "2020-03-15T10:30+02:00", "yes", "007", "1,5", "[1, 2]"]


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("mist_dist.corpus.read.parts.PART_BYTES", 3000)


@pytest.mark.parametrize("seed", range(5))
def test_parts_hold_every_row_once_and_in_order(seed, corpus, small_parts, tmp_path):
    random = np.random.default_rng(seed)
    rows = corpus.assign(text=corpus.text.str.join(" "))
    bounds = [0, *sorted(random.integers(200, size=3)), len(rows)]
    rows[: bounds[1]].to_csv(tmp_path / "a.csv.gz", index=False)
    rows[bounds[1] : bounds[2]].to_json(tmp_path / "b.jsonl", orient="records", lines=True)
    rows[bounds[2] : bounds[3]].to_parquet(tmp_path / "c.parquet")
    rows[bounds[3] :].to_parquet(tmp_path / "d.parquet", row_group_size=random.integers(5, 60))
    parts = Parts.find(str(tmp_path), DataSettings()).apart()
    assert len(parts) > 4
    for skim in False, True:
        tables = [t for part in parts for t in read_rows(part, DataSettings(), True, skim=skim)]
        assert [each for table in tables for each in table["id"].to_pylist()] == list(rows.id)


def test_rows_keep_their_numbers_across_parts(corpus, small_parts, tmp_path):
    rows = corpus.drop(columns="id").assign(time=corpus.time.where(corpus.index % 250 != 7))
    rows.to_parquet(path := tmp_path / "rows.parquet", row_group_size=50)
    dataset, whole = (prepare(each, DataSettings(min_df=1)) for each in (path, rows))
    assert dataset.dropped["id"].to_pylist() == ["7", "257", "507"]
    assert dataset.validation.sources.tolist() == whole.validation.sources.tolist()
    pieces = list(encode(dataset.summary, path))
    assert len(pieces) > 4
    assert np.concatenate([piece.ids for piece in pieces]).tolist() == list(range(600))


def test_a_late_file_settles_the_order_of_dates_and_the_type_of_ids(frame, small_parts, tmp_path):
    summary = prepare(frame, DataSettings()).summary
    for name, key, day in ("a", 1, "01/02/1900"), ("b", "x", "13/02/1900"):
        pd.DataFrame({"id": [key], "time": day, "text": "navy"}).to_parquet(
            tmp_path / f"{name}.parquet"
        )
    first, second = encode(summary, tmp_path)
    assert first.ids.to_pylist() + second.ids.to_pylist() == ["1", "x"]
    assert first.documents.times[0] == pytest.approx(1900 + 31 / 365)


def test_vectors_of_two_sizes_are_refused_across_parts(frame, small_parts, tmp_path):
    for size in 2, 3:
        frame.assign(v=[[1.0] * size] * 4).to_parquet(tmp_path / f"{size}.parquet")
    with pytest.raises(InputError, match="one size"):
        prepare(tmp_path, DataSettings(vectors="v"))


def found(new, result, pieces):
    try:
        whole = new()
        for cells in pieces:
            (finder := new()).add(pa.array(cells, pa.string()))
            whole.join(finder)
        return result(whole)
    except InputError:
        return "refused"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(*[st.lists(st.sampled_from(CELLS), min_size=1, max_size=2)] * 2)
def test_times_and_features_have_one_type_however_they_are_divided(first, second):
    finders = (
        (AxisFinder, AxisFinder.axis),
        (lambda: TypeFinder("f", DataSettings()), TypeFinder.result),
    )
    for new, result in finders:
        assert found(new, result, [first, second]) == found(new, result, [first + second])
