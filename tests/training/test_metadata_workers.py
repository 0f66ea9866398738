"""Training with metadata gives the same result however it is spread or stopped."""

import numpy as np
import pytest
import torch
from planted_metadata import communities, party_and_age
from ranks import on_ranks

from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.read.sources import InMemory
from mist_dist.parallel.group import Group
from mist_dist.settings.data import DataSettings
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.training.checkpoint import Checkpoint, write_checkpoint
from mist_dist.training.trainer import Trainer


def trainer_on(group, saved=None):
    documents, ids, links = communities(300)
    source = InMemory(documents, np.arange(300), party_and_age(300)[1].assign(id=ids.id), links)
    model = ModelSettings("ktm", 4, kernel="rq(time) + party * age + coin + links")
    train = TrainSettings(epochs=2, batch_tokens=1000, micro_batches=2, precision="float32")
    return Trainer(prepare(source, DataSettings(passage=20)), model, train, group, saved)


def beliefs(trainer, steps):
    """The mean and variance of the logits of some passages, after that many more steps."""
    for _ in range(steps):
        trainer.advance()
    with torch.no_grad():
        expected = trainer.network.prevalence(trainer.dataset.sample(2000, 0))
    return torch.stack([expected.mean, expected.variance]).numpy()


def four_steps(group):
    return beliefs(trainer_on(group), 4)


def test_two_ranks_equal_one():
    alone = four_steps(Group())
    assert alone[0].std() > 0.1
    for found in on_ranks(2, four_steps):
        assert found == pytest.approx(alone, abs=1e-3)


def test_a_resumed_run_goes_on_as_if_it_had_not_stopped(tmp_path):
    trainer = trainer_on(Group())
    beliefs(trainer, 3)
    write_checkpoint(str(tmp_path), trainer.state(), Group())
    resumed = trainer_on(Group(), Checkpoint.open(str(tmp_path)))
    assert np.array_equal(beliefs(resumed, 8), beliefs(trainer, 8))
