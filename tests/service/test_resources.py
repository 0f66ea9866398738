"""How many threads workers take, and whether a run fits in memory."""

from dataclasses import replace

import numpy as np
import pytest

from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.vocabulary import Vocabulary
from mist_dist.errors import InputError
from mist_dist.parallel.group import Group
from mist_dist.service.resources import require_memory
from mist_dist.settings.data import DataSettings
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.threads import default_threads
from mist_dist.training.memory import estimate_memory


@pytest.mark.parametrize(
    ("cores", "workers", "variable", "threads"),
    [
        (1, 1, "", 1),
        (2, 1, "", 2),
        (8, 1, "", 8),
        (64, 1, "", 8),
        (64, 4, "", 2),
        (4, 8, "", 1),
        (64, 1, "1", 1),
        (64, 2, "16,2", 16),
        (4, 2, "16", 2),
        (8, 1, "many", 8),
    ],
)
def test_workers_share_the_cores_unless_told(cores, workers, variable, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert default_threads(cores, workers) == threads


def test_the_one_thread_that_ray_gives_a_job_is_not_the_users_choice(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert default_threads(8) == 8


def test_a_vocabulary_that_cannot_fit_is_refused(planted_file):
    small = prepare(str(planted_file), DataSettings()).summary
    vocabulary = Vocabulary.load("never read", 10**12)
    vocabulary.counts = np.broadcast_to(1, len(vocabulary))
    huge = replace(small, vocabulary=vocabulary, tokens=10**12, passages=10**10)
    one, many = (estimate_memory(huge, ModelSettings(), TrainSettings(), n) for n in (1, 64))
    assert one.device / many.device == pytest.approx(64, rel=0.01)
    with pytest.raises(InputError, match=r"GB available.*data\.min_df.*cluster\.workers"):
        require_memory(one, Group(), 1)
