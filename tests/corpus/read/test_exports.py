"""Files shaped like people's real exports."""

import functools
import http.server
import json
import threading
import zipfile
from compression import zstd
from datetime import date, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpus_views import read
from hypothesis import given, settings
from hypothesis import strategies as st

from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.encoding import encode
from mist_dist.corpus.read.nested import flattened
from mist_dist.corpus.read.sources import read_rows
from mist_dist.corpus.read.texts import date_in
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

TEXTS, DAYS = (
    ["river flood", "tariff budget", "nurse clinic"],
    ["2020-01-14", "2020-02-05", "2021-03-09"],
)
ROWS = pd.DataFrame({"text": TEXTS, "time": DAYS})
EXPECTED = [(row, date.fromisoformat(DAYS[row]), TEXTS[row].split()) for row in range(3)]


def ids(source, **options):
    return sorted(
        prepare(source, DataSettings(**options)).summary.table("sample")["id"].to_pylist()
    )


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_dotted_names_reach_nested_fields_in_any_format(tmp_path):
    tweets = [{"text": text, "at": {"day": day}} for text, day in zip(TEXTS, DAYS, strict=True)]
    pages = [{"data": tweets[:2], "meta": {"count": 2}}, {"data": tweets[2:], "meta": {"count": 1}}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, pages)))
    pq.write_table(pa.Table.from_pylist(pages), tmp_path / "a.parquet")
    for source in tmp_path / "a.jsonl", tmp_path / "a.parquet", pd.DataFrame(pages):
        assert read(source, text="data.text", time="Data.at.day") == EXPECTED
        with pytest.raises(InputError, match=r"no column 'data\.body'"):
            read(source, text="data.body", time="data.at.day")


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.text(max_size=3), max_size=3), max_size=4))
def test_each_item_of_each_page_is_one_record_in_order(pages):
    records = [{"page": n, "a": {"b": [{"c": c} for c in page]}} for n, page in enumerate(pages)]
    found = [(each["page"], each["a.b.c"]) for each in flattened(records, ["a.b.c", "page"])]
    assert found == [(number, text) for number, page in enumerate(pages) for text in page]


def test_several_columns_are_joined_unless_one_has_that_name(tmp_path):
    frame = pd.DataFrame({"Title": ["river", "tariff budget", None], "time": DAYS})
    frame["Body"] = ["flood", None, "nurse clinic"]
    frame.to_csv(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "a.parquet")
    for source in frame, tmp_path / "a.csv", tmp_path / "a.parquet":
        assert read(source, text="title, body") == EXPECTED
    assert read(frame, text="Title,Body", phrases=2)[0][2] == ["river", "flood"]
    assert read(frame.assign(**{"Title,Body": TEXTS[::-1]}), text="Title,Body")[0][2][0] == "nurse"


def test_a_folder_of_texts_has_a_document_for_each(tmp_path):
    names = ["2020/2020-01-14_a.txt", "2020/b 20200205.txt", "2021/03/09/c.txt"]
    write_files(tmp_path / "in", dict(zip(names, TEXTS, strict=True)) | {"undated.txt": "notes"})
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for name in names:
            archive.write(tmp_path / "in" / name, name)
    for source in tmp_path / "in", tmp_path / "in.zip", f"{tmp_path}/in/**/*.txt":
        assert read(source) == EXPECTED
        assert ids(source) == ["2020-01-14_a.txt", "b 20200205.txt", "c.txt"]
    assert prepare(tmp_path / "in", DataSettings()).dropped["id"].to_pylist() == ["undated.txt"]
    ROWS[:1].to_csv(tmp_path / "in/index.csv")
    assert (
        read(tmp_path / "in") == EXPECTED[:1] and read(tmp_path / "in", format="text") == EXPECTED
    )


@pytest.mark.parametrize(
    ("path", "day"),
    [("Lincoln_1861.txt", "1861"), ("1999/25-03-2020.txt", "25/03/2020"), ("no12345.txt", None)],
)
def test_the_date_in_a_name(path, day):
    assert date_in(path) == day


@pytest.mark.parametrize("header", ["text\ttime", "AB\tPY"])
def test_a_folder_of_txt_tables(tmp_path, header):
    lines = [f"{text}\t{day}\n" for text, day in zip(TEXTS, DAYS, strict=True)]
    files = {"a.txt": f"{header}\n{lines[0]}{lines[1]}", "b.txt": f"{header}\n{lines[2]}"}
    columns = dict(zip(("text", "time"), header.split(), strict=True))
    assert read(write_files(tmp_path, files), **columns) == EXPECTED


def test_rows_of_labels_under_each_header_are_dropped_and_listed(tmp_path):
    head = 'time,text,score\nRecorded Date,What worries you?,Rate 1-5\n"{""Id"":""QID3""}",{},{}\n'
    rows = [
        f"{day},{text},{row}\n" for row, (text, day) in enumerate(zip(TEXTS, DAYS, strict=True))
    ]
    write_files(tmp_path, {"a.csv": head + rows[0], "b.csv": head + rows[1] + rows[2]})
    dataset = prepare(tmp_path, DataSettings(features=["score"]))
    assert dataset.dropped.to_pydict() == {
        "id": ["0", "1", "3", "4"],
        "reason": ["labels under the header"] * 4,
    }
    assert dataset.summary.feature_types["score"].kind == "number"
    assert sum(len(piece.ids) for piece in encode(dataset.summary, tmp_path)) == 7
    write_files(tmp_path, {"b.csv": head + rows[1] + "soon,later,1\n"})
    with pytest.raises(InputError, match="cannot read 'soon'"):
        read(tmp_path)


@pytest.mark.parametrize("values", [["a", "b", "a"], ["a", None, "c"]])
def test_a_column_that_is_merely_called_id_is_not_used(values, monkeypatch):
    monkeypatch.setattr("mist_dist.corpus.read.frames.PIECE_BYTES", 20)
    frame, summary = ROWS.assign(ID=values), prepare(ROWS, DataSettings()).summary
    assert ids(frame) == ["0", "1", "2"] and "a" in ids(frame, id="id")
    for given_ids, expected in (values, [0, 1, 2]), (["x", "y", "z"], ["x", "y", "z"]):
        pieces = encode(summary, ROWS.assign(ID=given_ids))
        assert [each for piece in pieces for each in piece.ids.to_pylist()] == expected


def test_every_sheet_with_the_columns_is_read(tmp_path, caplog):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        ROWS[:2].to_excel(book, sheet_name="2020")
        pd.DataFrame({"note": ["made by hand"]}).to_excel(book, sheet_name="Notes")
        ROWS[2:].to_excel(book, sheet_name="2021")
    assert read(tmp_path / "a.xlsx") == EXPECTED and "'2021' (1 rows)" in caplog.text
    assert read(tmp_path / "a.xlsx", sheet="2020") == EXPECTED[:2]


def test_hive_partitions_are_columns(tmp_path):
    ROWS.assign(party=["a b", "c/d", None]).to_parquet(tmp_path, partition_cols=["time", "party"])
    assert read(tmp_path) == EXPECTED
    metadata = prepare(tmp_path, DataSettings(features=["party"])).block(0).metadata
    assert metadata["party"].to_pylist() == ["a b", "c/d", None]


def test_zstd_with_a_long_window_and_a_name_that_tells_no_format(tmp_path):
    long = {zstd.CompressionParameter.window_log: 31}
    with zstd.open(tmp_path / "RC_2020-01.zst", "wb", options=long) as file:
        file.write(ROWS.to_json(orient="records", lines=True).encode())
    assert read(tmp_path / "RC_2020-01.zst", format="jsonl") == EXPECTED
    with pytest.raises(InputError, match=r"set data\.format"):
        read(tmp_path / "RC_2020-01.zst")


def test_messages_name_the_member_and_never_quote_a_column(tmp_path):
    with zipfile.ZipFile(tmp_path / "slack.zip", "w") as archive:
        archive.writestr("channels.json", '[{"name": "general"}]')
        archive.writestr("general/a.json", ROWS.to_json(orient="records"))
    with pytest.raises(InputError, match=r"channels\.json: there is no column.*zip://"):
        read(tmp_path / "slack.zip")
    assert read(f"zip://general/*::{tmp_path}/slack.zip") == EXPECTED
    many = pd.concat([ROWS] * 500, ignore_index=True)
    many.to_json(tmp_path / "a.json")
    (tmp_path / "b.json").write_text(json.dumps(many.to_dict("list")))
    for name, message in ("a.json", 'orient="records"'), ("b.json", "cannot read"):
        with pytest.raises(InputError, match=message) as refusal:
            read(tmp_path / name)
        assert len(str(refusal.value)) < 250


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (202003, date(2020, 3, 1)),
        ("mardi 3 mars 2020", date(2020, 3, 3)),
        ("mar. 3 mars 2020", date(2020, 3, 3)),
        ("Dienstag, 3. März 2020 um 14:05 Uhr", datetime(2020, 3, 3, 14, 5)),
        ("terça-feira, 3 de março de 2020", date(2020, 3, 3)),
        ("3. maaliskuuta 2020", date(2020, 3, 3)),
        ("3 Μαρτίου 2020", date(2020, 3, 3)),
        ("2020年3月3日(火) 午後2:05", datetime(2020, 3, 3, 14, 5)),
        ("2020/03/03 2:05:00 p. m.", datetime(2020, 3, 3, 14, 5)),
        ("2020/03/03 2:05:00 PM AST", datetime(2020, 3, 3, 14, 5)),
        ("Tue Mar 03 14:05:00 CST 2020", datetime(2020, 3, 3, 14, 5)),
    ],
)
def test_local_spellings_of_a_time(written, meant):
    assert read(pd.DataFrame({"text": ["flood"], "time": [written]}))[0][1] == meant


def test_cst_is_american_in_american_company():
    rows = pd.DataFrame({"text": "flood", "time": ["2020-01-03 11:00 CST", "2020-01-03 12:00 EST"]})
    assert {time for _, time, _ in read(rows)} == {pd.Timestamp("2020-01-03 17:00Z")}


def test_a_new_file_is_not_read_in_the_encoding_of_the_old_one(tmp_path):
    frame = ROWS.assign(text="café flood")
    frame.to_csv(tmp_path / "old.csv", encoding="cp1252")
    frame.to_csv(tmp_path / "new.csv")
    summary = prepare(tmp_path / "old.csv", DataSettings(encoding="cp1252")).summary
    assert next(encode(summary, tmp_path / "new.csv")).documents.lengths.tolist() == [2, 2, 2]


def test_a_url_with_a_query_is_a_file(tmp_path):
    ROWS.to_csv(tmp_path / "a.csv")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.csv?signature=abc"
        assert not Dataset.is_dataset(url) and read(url) == EXPECTED
        server.shutdown()


def test_a_folder_with_a_dataset_json_of_its_own_is_a_corpus(tmp_path):
    ROWS.to_json(tmp_path / "dataset.json", orient="records")
    assert not Dataset.is_dataset(tmp_path) and read(tmp_path) == EXPECTED


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_a_table_with_over_2_gb_of_text_is_read_in_pieces(kind):
    chunk = pa.array(["flood " * 100_000] * 36, kind)
    table = pa.table({"text": pa.chunked_array([chunk] * 101), "time": range(3636)})
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    assert sum(map(len, read_rows(frame, DataSettings(), True))) == 3636
