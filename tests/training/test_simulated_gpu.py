"""The CUDA path, on a GPU or else on a simulated one with its rules. Each test has a process."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from planted import trending_corpus
from planted_metadata import communities, party_and_age
from ranks import on_ranks
from simulated_device import simulated_cuda

from mist_dist import KernelTopicModel, Mist, load
from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.read.sources import InMemory
from mist_dist.parallel.group import Group
from mist_dist.settings.data import DataSettings
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.training.checkpoint import Checkpoint, write_checkpoint
from mist_dist.training.loop import run_loop
from mist_dist.training.trainer import Trainer

CUDA = torch.device("cuda")
KINDS = {
    "mixture": (Mist, {}, {"model.keywords": {"first": ["t0_0"]}, "data.wording": "party"}),
    "product": (Mist, {"likelihood": "product"}, {}),
    "paper": (Mist, {"likelihood": "product"}, {"model.word_kernel": "squared_exponential"}),
    "ktm": (KernelTopicModel, {}, {}),
}


def real_or_simulated(**options):
    return nullcontext() if torch.cuda.is_available() else simulated_cuda(**options)


def answers(name, device, folder):
    """Of a model that is fitted, saved, loaded, updated and edited on that device."""
    (documents, ids, links), (kind, arguments, settings) = communities(150), KINDS[name]
    times, metadata = np.arange(150) % 15, party_and_age(150)[1].assign(id=ids.id)
    context = {"metadata": metadata}
    if name == "mixture":
        context["vectors"] = np.eye(3)[np.arange(150) % 3]
    settings = settings | {"cluster.device": device, "train.precision": "float32"}
    model = kind(3, epochs=1, settings=settings, **arguments)
    model.fit(documents, times, **context, links=links if name == "ktm" else None)
    model.save(folder / device)
    model = load(folder / device, device)
    edited = model.update(documents, times + 15, epochs=0.5, **context).edit(merge=[0, 1])
    edited.report(folder / f"{device}.html")
    edited.search("t0_0"), edited.word_trajectory("t0_0"), edited.trends(per="party")
    edited.contrast("party", "red", "blue"), edited.predict_shares(3, metadata[:2])
    shares = model.transform(documents, times, **context)
    return shares, model.evaluate(documents, times, **context)["perplexity"]


def on_both(group, name, folder):
    expected = answers(name, "cpu", folder)
    with real_or_simulated():
        return expected, answers(name, "cuda", folder)


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_model_answers_as_on_the_cpu(name, tmp_path):
    ((expected, found),) = on_ranks(1, on_both, name, tmp_path)
    assert np.abs(found[0] - expected[0]).mean() < 0.02  # Adam magnifies rounding
    assert found[1] == pytest.approx(expected[1], rel=0.01)


def trainer_on(group, saved=None, count=400, tokens=2000, lanes=2):
    dataset = prepare(InMemory(*trending_corpus(count, length=80)), DataSettings())
    train = TrainSettings(epochs=count / 400, batch_tokens=tokens, micro_batches=lanes)
    return Trainer(
        dataset, ModelSettings(topics=4), train, Group(group.rank, group.size, CUDA), saved
    )


def resumed_and_unbroken(group, folder):
    with real_or_simulated(atomics=True):
        unbroken = trainer_on(group)
        for _ in range(3):
            unbroken.advance()
        write_checkpoint(folder, unbroken.state(), unbroken.group)
        resumed = trainer_on(group, Checkpoint.open(folder))
        for each in resumed, unbroken:
            run_loop(each, each.group)
        return [each.table.rows.cpu().numpy() for each in (resumed, unbroken)]


def test_two_ranks_resume_exactly_although_atomics_sum_in_any_order(tmp_path):
    for resumed, unbroken in on_ranks(2, resumed_and_unbroken, tmp_path):
        assert (resumed == unbroken).all()


def costs_of_a_step(group):
    with simulated_cuda() as counts:
        trainer = trainer_on(group, count=4000, tokens=100_000, lanes=1)
        for _ in range(3):
            trainer.advance()
        counts.clear()
        for _ in range(8):
            trainer.advance()
        return {name: total / 8 for name, total in counts.totals().items()}


@pytest.mark.skipif(torch.cuda.is_available(), reason="only the simulated device counts")
def test_a_step_launches_and_uploads_little_and_seldom_waits():
    (costs,) = on_ranks(1, costs_of_a_step)
    assert costs["launches"] <= 700
    assert costs["syncs"] <= 2 and costs["uploaded_bytes"] <= 16 * 100_000
