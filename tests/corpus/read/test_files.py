import csv
import json
import zipfile
from datetime import date

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from corpus_views import read
from hypothesis import given, settings
from hypothesis import strategies as st

from mist_dist import storage
from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.read.sources import read_rows
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

EXPECTED = [
    (0, date(1790, 1, 8), ["peace", "trade", "navy", "budget"]),
    (1, date(1850, 12, 2), ["café", "prices", "tariffs", "railroads"]),
    (2, date(1950, 3, 25), ["war", "poverty"]),
    (3, date(2020, 2, 4), ["health", "care", "reform"]),
]


def as_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def records(frame):
    return frame.astype({"time": str}).to_dict("records")


def as_lines(frame):
    return "".join(json.dumps(record) + "\n" for record in records(frame))


def texts(path, **options):
    tables = read_rows(path, DataSettings(**options), needs_time=False)
    return [text for rows in tables for text in rows["text"].to_pylist()]


TEXT_FILES = {
    "plain.csv": as_csv,
    "tabs.tsv": lambda f: as_csv(f, sep="\t"),
    "semicolons.csv": lambda f: as_csv(f, sep=";"),
    "pipes.txt": lambda f: as_csv(f, sep="|"),
    "bom.CSV": lambda f: "\ufeff" + as_csv(f),
    "crlf.csv": lambda f: as_csv(f, lineterminator="\r\n"),
    "cr.csv": lambda f: as_csv(f).replace("\n", "\r"),
    "quoted.csv": lambda f: as_csv(f, quoting=csv.QUOTE_ALL),
    "spark.csv": lambda f: as_csv(f, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL),
    "header-case.csv": lambda f: as_csv(f, header=["ID", " Time", "TEXT "]),
    "title.csv": lambda f: "Speeches, by time\n\n" + as_csv(f),
    "padded-title.csv": lambda f: "Speeches;;\n;;\n" + as_csv(f, sep=";"),
    "sep-line.csv": lambda f: "sep=;\n" + as_csv(f, sep=";"),
    "empty-rows.csv": lambda f: as_csv(f).replace("\nb,", "\n\n,,\nb,") + ",,\n\n",
    "joined.csv": lambda f: as_csv(f[:2]) + as_csv(f[2:]),
    "index.csv": lambda f: f.to_csv(),
    "trailing-separator.csv": lambda f: as_csv(f, lineterminator="\x1e").replace("\x1e", ",\n"),
    "plain.jsonl": as_lines,
    "bom-and-blanks.jsonl": lambda f: "\ufeff" + as_lines(f).replace("\n", "\r\n\r\n"),
    "key-case.jsonl": lambda f: as_lines(f).replace('"text"', '"Text"', 1),
    "array.json": lambda f: json.dumps(records(f), indent=2),
}


@pytest.mark.parametrize("name", TEXT_FILES)
def test_every_way_of_saving_gives_the_same(tmp_path, frame, name):
    (tmp_path / name).write_bytes(TEXT_FILES[name](frame).encode())
    assert read(tmp_path / name) == EXPECTED


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_compressed_files(tmp_path, frame, suffix):
    frame.to_csv(tmp_path / f"rows.csv.{suffix}", index=False)
    assert read(tmp_path / f"rows.csv.{suffix}") == EXPECTED


def test_zstandard_and_zipped_folders(tmp_path, frame):
    with pa.output_stream(str(tmp_path / "rows.jsonl.zst")) as file:
        file.write(as_lines(frame).encode())
    with zipfile.ZipFile(tmp_path / "rows.zip", "w") as archive:
        archive.writestr("rows/1.csv", as_csv(frame[:1]))
        archive.writestr("rows/2.jsonl", as_lines(frame[1:]))
        archive.writestr("__MACOSX/._1.csv", b"\xff")
    assert read(tmp_path / "rows.jsonl.zst") == read(tmp_path / "rows.zip") == EXPECTED


def test_parquet_and_data_frames(tmp_path, frame):
    frame.astype({"text": "category"}).to_parquet(tmp_path / "rows.parquet")
    assert read(tmp_path / "rows.parquet") == EXPECTED
    assert read(frame) == read(frame.set_index("time")) == read(pa.table(frame)) == EXPECTED


def test_workbook_with_a_cover_sheet_and_a_title(tmp_path, frame):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Rows")
    for row in ["Speeches"], [], [None, "ID", "Time", "Text"], []:
        sheet.append(row)
    for name, day, text in frame.values:
        sheet.append([None, name, day if day.year > 1900 else str(day), text])
    book.save(tmp_path / "rows.xlsx")
    assert read(tmp_path / "rows.xlsx") == read(tmp_path / "rows.xlsx", sheet="rows") == EXPECTED
    with pytest.raises(InputError, match=r"data.sheet must be one of \['Sheet', 'Rows'\]"):
        read(tmp_path / "rows.xlsx", sheet="Other")


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [], [None, "time", "text"], [None, 1990, "war"], [None, None, "tax"], []:
        book.active.append(row)
    book.active.merge_cells("B3:B6")
    book.save(tmp_path / "rows.xlsx")
    assert read(tmp_path / "rows.xlsx") == [(0, 1990, ["war"]), (1, 1990, ["tax"])]


def test_dates_as_pandas_once_wrote_them_in_json(tmp_path, caplog):
    lines = '{"time": 1583020800000, "text": "war"}\n{"time": 946684800000, "text": "tax"}\n'
    (tmp_path / "rows.jsonl").write_text(lines)
    assert read(tmp_path / "rows.jsonl")[0][1] == 1583020800000
    assert "data.date_format=unix_ms" in caplog.text
    times = [time for _, time, _ in read(tmp_path / "rows.jsonl", date_format="unix_ms")]
    assert times == [date(2020, 3, 1), date(2000, 1, 1)]


def test_folders_and_globs(tmp_path, frame):
    (tmp_path / "b").mkdir()
    frame[:1].to_csv(tmp_path / "a [1].csv")
    frame[1:3].to_parquet(tmp_path / "b" / "part.parquet")
    (tmp_path / "c.jsonl").write_text(as_lines(frame[3:]))
    for name in "_SUCCESS", ".hidden.csv", "~$open.xlsx", "README.txt":
        (tmp_path / name).write_text("not data")
    assert read(tmp_path) == EXPECTED
    assert read(f"{tmp_path}/*.csv") == read(tmp_path / "a [1].csv") == EXPECTED[:1]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_take_a_setting(tmp_path, frame, encoding):
    (tmp_path / "rows.csv").write_bytes(as_csv(frame).encode(encoding))
    with pytest.raises(InputError, match=r"rows.csv is not utf-8 text.*data.encoding="):
        read(tmp_path / "rows.csv")
    assert read(tmp_path / "rows.csv", encoding=encoding) == EXPECTED


def test_a_quote_that_first_comes_late(tmp_path):
    expected = ["plain"] * 30_000 + ['a, "b"\nc']
    pd.DataFrame({"time": 1, "text": expected}).to_csv(tmp_path / "rows.csv", index=False)
    assert texts(tmp_path / "rows.csv") == expected


def test_tab_separated_text_without_quoting(tmp_path):
    expected = ['"Peace, he said', "a 5 inch disk"]
    (tmp_path / "rows.tsv").write_text("time\ttext\n" + "".join(f"1\t{t}\n" for t in expected))
    assert texts(tmp_path / "rows.tsv") == expected


def test_a_single_column_may_hold_commas(tmp_path):
    (tmp_path / "rows.csv").write_text('text\nwar, peace\n"tax, trade"\n')
    assert texts(tmp_path / "rows.csv") == ["war, peace", "tax, trade"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.text("aé \t\n,;|\"'\\#中", min_size=1), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_csv(tmp_path_factory, cells, separator):
    path = tmp_path_factory.mktemp("csv") / "rows.csv"
    pd.DataFrame({"text": cells, "time": 1}).to_csv(path, index=False, sep=separator)
    assert texts(path) == cells


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "year;body\n1;war\n", r"no column 'text', which data.text needs.*year, body"),
        ("a.csv", "year,text\n1,war\n", r"a.csv: there is no column 'time'.*are: year, text"),
        ("a.csv", "time,text\n1,war\n2,war, peace\n", r"Line: 3.*must be in quotes"),
        ("a.csv", 'time,text\n1,"war\n2,peace\n', "a quote is never closed"),
        ("a.csv", "time,text\n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.csv", "time,text\n,war\n", "no row has a time"),
        ("a.csv", "time,text\n1,the 12\n", "holds no words"),
        ("a.jsonl", '{"time": 1, "text": "war"}\n{"time": 2, "te', "line 2 is not JSON"),
        ("a.jsonl", "3\n", "line 1 must hold an object"),
        ("a.parquet", "time,text\n", "cannot read .*a.parquet"),
        ("a.csv.gz", "time,text\n", "cannot read .*a.csv.gz"),
        ("a.xlsx", "time,text\n", "not a readable workbook"),
        ("a.docx", "war", "set data.format"),
    ],
)
def test_bad_files_are_refused_by_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        prepare(tmp_path / name, DataSettings(), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_row_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("mist_dist.corpus.read.cells.MOST_ROW_BYTES", 100_000)
    (tmp_path / "rows.csv").write_text("time,text\n1," + "war " * 30_000 + "\n")
    with pytest.raises(InputError, match="over the limit of 100,000 bytes"):
        read(tmp_path / "rows.csv")


def test_missing_files_are_named(tmp_path):
    with pytest.raises(InputError, match=r"my_rows.csv does not exist"):
        read(tmp_path / "my_rows.csv")
    with pytest.raises(InputError, match=r"no file of data: none ends in .csv"):
        read(f"{tmp_path}/*.csv")


@pytest.mark.services
def test_files_on_s3(s3_bucket, frame):
    storage.write_bytes(f"{s3_bucket}/in/1.csv", as_csv(frame[:2]).encode())
    storage.write_bytes(f"{s3_bucket}/in/2.parquet", frame[2:].to_parquet())
    assert read(f"{s3_bucket}/in") == read(f"{s3_bucket}/in/*") == EXPECTED
