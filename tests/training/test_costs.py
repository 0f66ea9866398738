"""Work and memory grow no faster than the job needs. Work is counted, never timed."""

import logging
import os
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from planted import trending_corpus
from scipy import sparse
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mist_dist import Mist, progress
from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.read.sources import InMemory
from mist_dist.parallel.group import Group
from mist_dist.settings.data import DataSettings
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.training.trainer import Trainer

PEAK = (
    "import sys; from mist_dist.cli import main; status = main(sys.argv[1:]); "
    "from mist_dist.service.resources import peak_memory; print(peak_memory()); sys.exit(status)"
)


class Work(TorchDispatchMode):
    """Counts the numbers that torch writes, other than in a few rows of a larger tensor."""

    cells = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        if not operation.is_view and not re.match(r"aten\.index_\w+_\.", str(operation)):
            self.cells += sum(x.numel() for x in tree_leaves(result) if hasattr(x, "numel"))
        return result


def peak_bytes(*command):
    # Left to choose this itself, glibc keeps up to 60 MB of freed blocks, more or less by chance.
    variables = os.environ | {"MALLOC_MMAP_THRESHOLD_": "1000000"}
    printed = subprocess.check_output(
        [sys.executable, "-c", PEAK, *map(str, command)], env=variables
    )
    return int(printed.split()[-1])


def write_corpus(file, documents, words, length):
    rng, names = np.random.default_rng(0), pa.array([f"w{i}" for i in range(words)])
    tokens = names.take(rng.integers(words, size=documents * length))
    text = pa.ListArray.from_arrays(np.arange(documents + 1) * length, tokens)
    pq.write_table(pa.table({"text": text, "time": rng.random(documents)}), file)
    return file


@pytest.mark.parametrize("likelihood", ["mixture", "product"])
def test_ten_times_the_words_adds_little_to_a_step(likelihood):
    def step_work(words):
        places = np.arange(200_000)
        counts = sparse.csr_array((np.ones(len(places)), (places // 20, places % words)))
        source = InMemory(counts, np.linspace(0, 1, 10_000), vocabulary=[*map(str, range(words))])
        model, train = ModelSettings("mist", 4, likelihood), TrainSettings(1, batch_tokens=1000)
        trainer = Trainer(prepare(source, DataSettings(min_df=1)), model, train, Group())
        with Work() as work:
            for _ in range(3):
                trainer.advance()
        return work.cells

    assert step_work(200_000) < 1.1 * step_work(20_000)


def test_scoring_is_less_work_than_a_training_pass():
    documents, times = trending_corpus(1000)
    with Work() as training:
        model = Mist(4, epochs=1).fit(documents, times)
    with Work() as scoring:
        model.transform(documents, times)
    assert scoring.cells < training.cells


def test_a_wide_corpus_trains_within_2_gb_and_its_shares_are_streamed(tmp_path):
    few, run = write_corpus(tmp_path / "few.parquet", 40_000, 76_000, 30), tmp_path / "run"
    settings = "data.min_df=1", "train.epochs=0.2", "tracking.enabled=false"
    assert peak_bytes("train", few, "--out", run, *settings) < 2e9
    many, shares = write_corpus(tmp_path / "many.parquet", 400_000, 76_000, 30), tmp_path / "s.csv"
    small, large = (peak_bytes("infer", run, file, "--out", shares) for file in (few, many))
    assert large < 1.2 * small


def test_training_and_scoring_say_how_fast_they_go(monkeypatch, caplog):
    monkeypatch.setattr(progress, "REPORT_SECONDS", 0)
    monkeypatch.setattr(logging.getLogger("mist_dist"), "propagate", True)
    with caplog.at_level(logging.INFO, "mist_dist"):
        Mist(4, epochs=0.2).fit_transform(*trending_corpus(500))
    assert re.search(r"Step 1 .* documents/s, about \d+ s left", caplog.text)
    assert re.search(r"scoring rows: 500 \(.* a second\)", caplog.text)
