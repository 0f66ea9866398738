import logging
import pickle
import re
import time
from collections import Counter
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from corpus_views import contents, read, spelt, training
from scipy import sparse

from mist_dist import storage
from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.build.shelf import Shelved
from mist_dist.corpus.build.tasks import Tasks
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.encoding import encode
from mist_dist.corpus.read import sources
from mist_dist.corpus.read.sources import InMemory
from mist_dist.corpus.summary import CorpusSummary
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings
from mist_dist.threads import using

SETTINGS = DataSettings(min_df=2, passage=10, holdout=0.05)


def held_ids(frame, seed=0, **options):
    dataset = prepare(frame, DataSettings(**{"holdout": 0.1} | options), seed=seed)
    return set(frame["id"].iloc[dataset.validation.sources].astype(str))


@pytest.mark.parametrize("stored", [False, True])
def test_a_dataset_holds_exactly_the_corpus(tmp_path, corpus, small_pieces, stored):
    dataset = prepare(corpus, SETTINGS, out=tmp_path / "out" if stored else None)
    summary, passages = dataset.summary, training(dataset)
    spread = Counter(word for tokens in corpus.text for word in set(tokens))
    expected = {False: [], True: []}
    for row, tokens in enumerate(corpus.text):
        kept = [word for word in tokens if spread[word] >= 2]
        parts = max(1, len(kept) // 10)
        for part in range(parts if kept else 0):
            words = kept[part * len(kept) // parts : (part + 1) * len(kept) // parts]
            expected[row in dataset.validation.sources].append((row, 1400 + row, words))
    assert contents(passages, summary) == sorted(expected[False])
    assert contents(dataset.validation, summary) == sorted(expected[True]) != []

    vocabulary, texts = summary.vocabulary, spelt(passages, summary)
    counts = Counter(word for text in texts for word in text)
    passage_counts = Counter(word for text in texts for word in set(text))
    words = vocabulary.words.to_pylist()
    assert set(words) == {word for word, count in spread.items() if count >= 2}
    assert vocabulary.counts.tolist() == [counts[word] for word in words]
    assert vocabulary.passage_counts.tolist() == [passage_counts[word] for word in words]
    assert (np.diff(vocabulary.counts) <= 0).all()
    assert vocabulary.lookup([words[5], "absent", None, words[5]]).tolist() == [5, -1, -1, 5]
    assert (summary.passages, summary.tokens) == (len(texts), counts.total())
    assert summary.time_quantiles[[0, -1]].tolist() == [1400, 1999]
    assert abs(summary.time_quantiles[128] - np.median(passages.times)) < 50
    assert summary.distinct_times is None


def test_shuffled_rows_give_every_id_the_same_time_and_words(corpus, small_pieces):
    def by_id(frame):
        return sorted((frame["id"].iloc[row], *rest) for row, *rest in read(frame, passage=10))

    assert by_id(corpus) == by_id(corpus.sample(frac=1, random_state=0))


def test_every_block_spans_the_whole_period(tmp_path, corpus, small_pieces):
    dataset = prepare(corpus, SETTINGS, out=tmp_path)
    assert len(dataset.block_sizes) > 10
    assert all(abs(block.times.mean() - 1700) < 80 for block in dataset.blocks())


def test_the_split_depends_on_the_seed_and_ids_alone(corpus, small_pieces):
    held = held_ids(corpus)
    assert 40 < len(held) < 80
    assert held == held_ids(corpus.sample(frac=1, random_state=0), passage=5)
    assert held_ids(corpus[:300]) == held & set(corpus["id"][:300])
    assert len(held & held_ids(corpus, seed=1)) < 20
    numbered = corpus.assign(id=np.arange(600) * 3)
    assert held_ids(numbered) == held_ids(numbered.astype({"id": str}))


def test_the_split_is_capped_and_never_empty(corpus, small_pieces, monkeypatch):
    assert len(held_ids(corpus[:20], holdout=1e-9)) == 1
    assert held_ids(corpus[:19]) == held_ids(corpus, holdout=0) == set()
    monkeypatch.setattr("mist_dist.corpus.build.holdout.MOST_TOKENS", 500)
    assert 440 < len(prepare(corpus, DataSettings(holdout=0.5)).validation.words) <= 500
    assert held_ids(corpus) == held_ids(corpus[::-1])


def test_rows_read_are_rows_kept_plus_rows_dropped(tmp_path):
    frame = pd.DataFrame(
        {
            "id": ["a", "=1+1", None, "d", "e", "f"],
            "time": [1, 2, 3, None, 5, 6],
            "text": ["war", "the 12", None, "war", "zebra", "war"],
        }
    )
    dataset = prepare(frame, DataSettings(id="id", min_df=2), out=tmp_path)
    reasons = {"d": "no time", "=1+1": "no words", "row 2": "no words", "e": "only rare words"}
    assert dict(zip(*dataset.dropped.to_pydict().values(), strict=True)) == reasons
    assert (dataset.rows, sorted(training(dataset).sources)) == (6, [0, 5])
    assert "'=1+1" in pd.read_csv(tmp_path / "dropped.csv")["id"].tolist()

    (encoded,) = encode(dataset.summary, frame)
    assert encoded.ids.to_pylist() == ["a", "=1+1", None, "d", "e", "f"]
    assert encoded.times.to_pylist() == [1, 2, 3, None, 5, 6]
    assert spelt(encoded.documents, dataset.summary) == [["war"], [], [], ["war"], [], ["war"]]


def test_encode_streams_every_row_in_order(tmp_path, corpus, small_pieces):
    prepare(corpus, DataSettings(max_words=3)).summary.save(str(tmp_path))
    summary = CorpusSummary.load(str(tmp_path))
    renamed = corpus.drop(columns="id").rename(columns={"text": "body"})
    pieces = list(encode(summary, renamed, text="body"))
    assert len(pieces) > 3
    assert [row for piece in pieces for row in piece.ids.to_pylist()] == list(range(600))
    known = [[word for word in tokens if word in ("w1", "w2", "w3")] for tokens in corpus.text]
    assert [text for piece in pieces for text in spelt(piece.documents, summary)] == known


def test_an_update_keeps_word_ids_and_the_tokeniser():
    old = InMemory(["war war peace tax"], ["25/12/1990"])
    base = prepare(old, DataSettings(stop_words=["tax"])).summary
    new = prepare(InMemory(["oil jobs jobs peace tax"], ["01/02/2000"]), DataSettings(), base=base)
    assert new.summary.vocabulary.words.to_pylist() == ["war", "peace", "jobs", "oil"]
    assert new.summary.vocabulary.counts.tolist() == [0, 1, 2, 1]
    assert new.summary.axis.show(new.block(0).times).tolist() == [date(2000, 2, 1)]


def test_count_matrices():
    counts = sparse.csr_matrix([[2, 0, 1], [0, 0, 0], [0, 300, 300]])
    found = read(InMemory(counts, [1, 2, 3], vocabulary=["war", "tax", "oil"]), passage=300)
    assert [row for row, _, _ in found] == [0, 2, 2]
    assert sorted(found[0][2]) == ["oil", "war", "war"]
    assert Counter(found[1][2] + found[2][2]) == {"tax": 300, "oil": 300}
    assert 100 < found[1][2].count("tax") < 200


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (InMemory("war", [1]), "must be a list of strings"),
        (InMemory([], []), "no rows"),
        (InMemory(["war", ["tax"]], [1, 2]), "all strings or all token lists"),
        (InMemory(["war"], [1, 2]), "1 documents but 2 times"),
        (InMemory([[], []], [1, 2]), "holds no words"),
        (InMemory(np.ones((2, 2), int), [1, 2]), "scipy sparse matrix"),
        (InMemory(sparse.csr_array([[0.5]]), [1]), "whole counts"),
        (InMemory(sparse.csr_array([[1]]), [1], vocabulary=["a", "b"]), "1 columns but 2 words"),
    ],
)
def test_bad_python_input(source, message):
    with pytest.raises(InputError, match=message):
        read(source)


@pytest.mark.parametrize(
    "options",
    [{"min_df": 0}, {"passage": -1}, {"holdout": 1}, {"encoding": "x"}, {"features": "party"}],
)
def test_bad_settings_are_named(options):
    with pytest.raises(InputError, match=f"data.{min(options)} must be"):
        DataSettings(**options)


def test_too_high_a_min_df_names_one_that_works():
    with pytest.raises(InputError, match="lower it to 2 or less"):
        read(InMemory(["war", "war tax"], [1, 2]), min_df=3)


def test_excerpts_begin_where_their_passage_does(tmp_path):
    text = "It is so. " + "and then of the " * 200 + " ".join(f"é{n}x, of" for n in range(300))
    prepare(InMemory([text], [1], ids=["speech"]), DataSettings(), out=tmp_path)
    summary = CorpusSummary.load(str(tmp_path))
    passages, excerpts = summary.sample(), summary.table("sample")
    openings = [words[0] for words in spelt(passages, summary)]
    by_opening = dict(zip(openings, excerpts["text"].to_pylist(), strict=True))
    assert by_opening["é0x"].startswith("It is so. and then")
    assert by_opening["é200x"].startswith("…é200x, of é201x")
    assert all(380 < len(each) <= 402 and each.endswith("…") for each in by_opening.values())
    assert excerpts["id"].to_pylist() == ["speech"] * 3


def test_samples_are_seeded_training_passages(tmp_path, corpus, small_pieces, monkeypatch):
    monkeypatch.setattr("mist_dist.corpus.build.passages.SAMPLE_PASSAGES", 50)
    dataset = prepare(corpus, SETTINGS, out=tmp_path)
    summary, sample = dataset.summary, dataset.sample(3000, seed=0)
    everything = contents(training(dataset), summary)
    assert 2700 < len(sample.words) < 3300
    assert sample.words.tolist() == dataset.sample(3000, seed=0).words.tolist()
    assert contents(dataset.sample(10**9, seed=0), summary) == everything
    passages, excerpts = summary.sample(), summary.table("sample")
    assert len(passages) == 50 and all(row in everything for row in contents(passages, summary))
    assert excerpts["id"].to_pylist() == [f"doc{row}" for row in passages.sources]
    assert excerpts["text"].to_pylist() == [" ".join(words) for words in spelt(passages, summary)]


def test_fingerprints_follow_content(tmp_path, corpus):
    first, second = (prepare(corpus, SETTINGS, out=tmp_path / name) for name in "ab")
    assert first.fingerprint == second.fingerprint
    memory = prepare(corpus, SETTINGS)
    assert pickle.loads(pickle.dumps(memory)).fingerprint == memory.fingerprint
    changed = corpus.assign(text=[[word.upper() for word in text] for text in corpus.text])
    others = [prepare(changed, SETTINGS), prepare(corpus.assign(time=1), SETTINGS)]
    assert memory.fingerprint not in [other.fingerprint for other in others]


def test_nothing_at_out_is_harmed(tmp_path, corpus):
    (tmp_path / "notes.txt").write_text("mine")
    for out in tmp_path, tmp_path / "notes.txt":
        with pytest.raises(InputError, match="exists and is not empty"):
            prepare(corpus, SETTINGS, out=out)
    assert storage.list_names(tmp_path) == ["notes.txt"]
    fingerprint = prepare(corpus, SETTINGS, out=tmp_path / "out").fingerprint
    with pytest.raises(InputError, match="already holds a dataset"):
        prepare(corpus[:50], SETTINGS, out=tmp_path / "out")
    assert Dataset.open(tmp_path / "out").fingerprint == fingerprint


@pytest.mark.parametrize("phase", ["reading documents", "writing passages"])
def test_an_interrupted_prepare_is_no_dataset_and_resumes(
    tmp_path, corpus, small_pieces, caplog, phase
):
    def interrupt(now, done, total):
        if now == phase and done > 200:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prepare(corpus, SETTINGS, out=tmp_path / "out", progress=interrupt)
    assert not Dataset.is_dataset(tmp_path / "out")
    with pytest.raises(InputError, match="body"):  # a slip loses nothing
        prepare(corpus, DataSettings(text="body"), out=tmp_path / "out")
    with caplog.at_level(logging.INFO, "mist_dist"):
        resumed = prepare(corpus, SETTINGS, out=tmp_path / "out")
    assert int(re.search(r"Resumed: (\d+)", caplog.text)[1]) > 200
    assert resumed.fingerprint == prepare(corpus, SETTINGS, out=tmp_path / "whole").fingerprint
    assert storage.list_names(tmp_path / "out") == storage.list_names(tmp_path / "whole")
    assert "work" not in storage.list_names(tmp_path / "out")


def test_work_on_other_texts_or_settings_is_not_taken_up(tmp_path, corpus, small_pieces):
    def interrupt(phase, done, total):
        if phase == "writing passages":
            raise KeyboardInterrupt

    changed = corpus.assign(text=[["edited"] * 9, *corpus.text[1:]])
    others = {"text": (changed, SETTINGS), "stop": (corpus, replace(SETTINGS, stop_words=["w1"]))}
    for name, arguments in others.items():
        with pytest.raises(KeyboardInterrupt):
            prepare(corpus, SETTINGS, out=tmp_path / name, progress=interrupt)
        expected = prepare(*arguments, out=tmp_path / f"whole-{name}").fingerprint
        assert prepare(*arguments, out=tmp_path / name).fingerprint == expected


def test_damage_and_other_versions_are_refused(tmp_path, corpus):
    dataset = prepare(corpus, SETTINGS, out=tmp_path)
    shard = tmp_path / "shards" / "00000.parquet"
    data = bytearray(shard.read_bytes())
    data[1000] ^= 1
    shard.write_bytes(data)
    with pytest.raises(InputError, match=r"00000.parquet is missing or damaged"):
        dataset.block(0)
    storage.write_json(tmp_path / "dataset.json", {"format": 99})
    with pytest.raises(InputError, match="has format 99, and this mist-dist reads up to"):
        Dataset.open(tmp_path)


def test_bad_input_leaves_nothing_although_other_threads_were_at_work(
    tmp_path, corpus, small_pieces, monkeypatch
):
    write = Shelved.write
    monkeypatch.setattr(Shelved, "write", lambda *given: time.sleep(0.3) or write(*given))
    with using(2), pytest.raises(InputError, match="the token 'xxx"):
        prepare(corpus.assign(text=[["x" * 1001], *corpus.text[1:]]), SETTINGS, out=tmp_path / "a")
    assert not any(tmp_path.iterdir())


def test_progress_is_logged(corpus, caplog, monkeypatch):
    monkeypatch.setattr("mist_dist.progress.REPORT_SECONDS", 0)
    with caplog.at_level(logging.INFO, "mist_dist"):
        prepare(corpus, DataSettings(min_df=1))
    assert "reading documents: 600" in caplog.text
    assert "read 600 rows: kept 600, dropped 0" in caplog.text


@pytest.mark.services
def test_a_dataset_on_s3(tmp_path, s3_bucket, corpus, small_pieces):
    local = prepare(corpus, SETTINGS, out=tmp_path)
    prepare(corpus, SETTINGS, out=f"{s3_bucket}/dataset/")
    remote = Dataset.open(f"{s3_bucket}/dataset")
    assert remote.fingerprint == local.fingerprint
    assert contents(training(remote), remote.summary) == contents(training(local), local.summary)


@pytest.mark.services
def test_ray_workers_give_the_same_dataset(tmp_path, ray_cluster, corpus, monkeypatch):
    import ray

    monkeypatch.setattr("mist_dist.corpus.read.frames.PIECE_BYTES", 8000)
    monkeypatch.setattr("mist_dist.corpus.build.shards.SHARD_TOKENS", 4000)
    texts = corpus.assign(text=corpus.text.str.join(" "))
    alone = prepare(texts, SETTINGS, out=tmp_path / "alone")
    with ray.init(ray_cluster.address, log_to_driver=False):
        spread = prepare(texts, SETTINGS, out=tmp_path / "spread", tasks=Tasks(2))
        unshared = prepare(texts, SETTINGS, out="memory://driver-only", tasks=Tasks(2))
        with pytest.raises(InputError, match=r"^the token 'xxx"):
            prepare(InMemory([["x" * 1001]], [1]), SETTINGS, tasks=Tasks(2))
    assert spread.fingerprint == unshared.fingerprint == alone.fingerprint


@pytest.mark.services
def test_ray_workers_read_their_own_parts(tmp_path, ray_cluster, s3_bucket, corpus, monkeypatch):
    import ray

    monkeypatch.setattr("mist_dist.corpus.read.parts.PART_BYTES", 3000)
    rows = corpus.drop(columns="id").assign(time=corpus.time.where(corpus.index % 250 != 7))
    urls = f"{s3_bucket}/rows.parquet", "memory://driver-only.parquet"
    for url in urls:
        rows.to_parquet(url, row_group_size=50)
    vectors = [[1.0, np.inf if row == 555 else 0.0] for row in range(600)]
    rows.assign(v=vectors).to_parquet(bad := tmp_path / "bad.parquet", row_group_size=50)
    alone, read_here = prepare(urls[0], SETTINGS, out=tmp_path / "alone"), []
    even = sources.even_pieces
    monkeypatch.setattr(sources, "even_pieces", lambda t: read_here.append(1) or even(t))
    with ray.init(ray_cluster.address, log_to_driver=False):
        spread = prepare(urls[0], SETTINGS, out=tmp_path / "spread", tasks=Tasks(2))
        assert len(read_here) == 1  # the first piece, for its language
        unshared = prepare(urls[1], SETTINGS, out=tmp_path / "unshared", tasks=Tasks(2))
        assert len(read_here) > 4
        with pytest.raises(InputError, match="the vector of row 555"):
            prepare(bad, DataSettings(vectors="v"), out=tmp_path / "refused", tasks=Tasks(2))
    assert not (tmp_path / "refused").exists()
    assert spread.fingerprint == unshared.fingerprint == alone.fingerprint
    assert spread.dropped.equals(alone.dropped)
