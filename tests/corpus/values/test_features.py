from datetime import date

import pandas as pd
import pytest
from corpus_views import training

from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.encoding import encode
from mist_dist.corpus.read.links import read_links
from mist_dist.corpus.read.sources import InMemory
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

FEATURES = {
    "score": [1.5, None, -2.0],
    "day": [date(1790, 1, 8), date(2020, 2, 4), None],
    "spoken": [True, None, False],
    "country": ["NA", "FR", None],
    "postcode": ["01234", "75001", None],
    "authors": [["Ann", "O'Neil, B"], [], None],
    "place": [[48.1, 11.6], None, [-33.9, 151.2]],
}
ROWS = pd.DataFrame({"id": [7, 8, 9], "time": 2000, "text": ["war", "tax", "oil"]} | FEATURES)


def feature(values, **options):
    source = InMemory(["war"] * len(values), [0] * len(values), pd.DataFrame({"x": values}))
    return training(prepare(source, DataSettings(**options))).metadata["x"].to_pylist()


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "parquet"])
def test_features_have_the_same_types_in_every_format(tmp_path, suffix):
    path = tmp_path / f"rows.{suffix}"
    if suffix == "jsonl":
        ROWS.assign(day=["1790-01-08", "2020-02-04", None]).to_json(
            path, orient="records", lines=True
        )
    else:
        rows = (
            ROWS.assign(day=["8 January 1790", *FEATURES["day"][1:]]) if suffix == "xlsx" else ROWS
        )
        getattr(rows, f"to_{suffix}".replace("xlsx", "excel"))(path, index=False)
    prepare(path, DataSettings(features=list(FEATURES)), out=tmp_path / "out")
    dataset = Dataset.open(tmp_path / "out")
    expected = {"id": ["7", "8", "9"]} | FEATURES
    assert training(dataset).metadata.sort_by("id").to_pydict() == expected
    assert next(encode(dataset.summary, path)).documents.metadata.to_pydict() == expected


def test_numbers_as_spreadsheets_write_them():
    assert feature(["1,234.5", "2", "n/a"]) == [1234.5, 2, None]
    assert feature(["1.234,5", "1\u00a0234,5", "#DIV/0!"]) == [1234.5, 1234.5, None]
    assert feature(["１．５", "−2"]) == [1.5, -2]
    assert feature(["(1,234.5)", "3.5-"]) == [-1234.5, -3.5]
    with pytest.raises(InputError, match=r"'1,234'.*data.decimal"):
        feature(["1,234", "5"])
    assert feature(["1,234", "5"], decimal=",") == [1.234, 5]
    assert feature(["1,234", "5"], decimal=".") == [1234, 5]


def test_one_word_among_numbers_makes_a_category_and_says_so(caplog, small_pieces):
    assert feature(["1", "2", "about 3"]) == ["1", "2", "about 3"]
    assert "'about 3' is not a number" in caplog.text


def test_lists_with_a_separator():
    options = {"features": ["x"], "list_separators": {"x": ";"}}
    assert feature(["Ann; Bo", "Cy"], **options) == [["Ann", "Bo"], ["Cy"]]


def test_unknown_features_and_wrong_values_are_named():
    with pytest.raises(InputError, match=r"no column 'party', which data.features needs"):
        prepare(ROWS, DataSettings(features=["party"]))
    summary = prepare(ROWS, DataSettings(features=["score"])).summary
    with pytest.raises(InputError, match="'score' is a number, but one value is 'high'"):
        list(encode(summary, ROWS.assign(score="high")))
    with pytest.raises(InputError, match="metadata is needed, with the features score"):
        list(encode(summary, InMemory(["war"], [2000])))


def test_links(tmp_path):
    (tmp_path / "links.csv").write_text("Source;Target\n7;8\n9;7\n")
    expected = {"source": ["7", "9"], "target": ["8", "7"]}
    assert read_links([(7, 8), (9, 7)]).to_pydict() == expected
    assert read_links(pd.DataFrame(expected).astype(float)).to_pydict() == expected
    rows = ROWS.assign(text=["war", "tax", ""])  # a link may name a dropped row
    dataset = prepare(rows, DataSettings(links=str(tmp_path / "links.csv")), out=tmp_path / "out")
    assert dataset.summary.links.to_pydict() == expected
    assert training(dataset).metadata.sort_by("id").to_pydict() == {"id": ["7", "8"]}


@pytest.mark.parametrize(
    ("ids", "links", "message"),
    [
        (["a", "b"], [("a", "z")], "the id 'z', which no row has"),
        (["a", "a"], [("a", "a")], "several rows have 'a'"),
        (["a", "b"], [("a", None)], "link number 0 has no target"),
        (["a", "b"], pd.DataFrame({"from": ["a"], "to": ["b"]}), "no column 'source'"),
    ],
)
def test_bad_links(ids, links, message):
    with pytest.raises(InputError, match=message):
        prepare(InMemory(["war", "tax"], [1, 2], links=links, ids=ids), DataSettings())
