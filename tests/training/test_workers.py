"""Training gives the same result however it is spread, stopped or started."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from planted import trending_corpus
from ranks import on_ranks

from mist_dist import Mist
from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.read.sources import InMemory
from mist_dist.parallel.group import Group
from mist_dist.settings.data import DataSettings
from mist_dist.settings.model import ModelSettings, TrainSettings
from mist_dist.training.checkpoint import Checkpoint, write_checkpoint
from mist_dist.training.fitted import Fitted
from mist_dist.training.loop import run_loop
from mist_dist.training.trainer import Trainer

LIKELIHOODS = pytest.mark.parametrize("likelihood", ["mixture", "product"])


def trainer_on(group, likelihood, saved=None, base=None, epochs=1):
    documents, times = trending_corpus(600, length=12)
    if base:
        documents, times = [[*words, "new"] for words in documents], times + 20
    dataset = prepare(InMemory(documents, times), DataSettings(), base=base and base.summary)
    train = TrainSettings(epochs, 0, 200, micro_batches=3, drawn_words=20, precision="float32")
    return Trainer(
        dataset, ModelSettings(topics=4, likelihood=likelihood), train, group, saved, base
    )


def after(trainer, steps):
    """The whole table and the dense weights."""
    for _ in range(steps):
        trainer.advance()
    rows = trainer.table.fetch(np.arange(trainer.table.words))[0]
    dense = torch.nn.utils.parameters_to_vector(trainer.network.parameters())
    return torch.cat([rows.flatten(), dense]).detach().cpu().numpy()


def one_step_each(group):
    return [after(trainer_on(group, likelihood), 1) for likelihood in ("mixture", "product")]


def one_step_of_an_update(group, run):
    return after(trainer_on(group, "mixture", base=Fitted.load(run)), 1)


@pytest.mark.parametrize("size", [2, 3])
def test_a_step_on_several_ranks_is_the_step_of_one_process(size):
    alone = one_step_each(Group())
    assert np.abs(alone[0] - after(trainer_on(Group(), "mixture"), 0)).mean() > 0.01
    for results in on_ranks(size, one_step_each):
        for found, expected in zip(results, alone, strict=True):
            assert found == pytest.approx(expected, abs=1e-4)


def start_and_perplexity(group):
    dataset = prepare(InMemory(*trending_corpus(600, length=12)), DataSettings(holdout=0.1))
    train = TrainSettings(0.1, starts=2, micro_batches=3, precision="float32")
    trainer = Trainer(dataset, ModelSettings(topics=4), train, group)
    return after(trainer, 0), trainer._validation.estimate()


def test_ranks_share_out_the_start_and_the_validation_and_get_those_of_one_process():
    start, perplexity = start_and_perplexity(Group())
    for found in on_ranks(3, start_and_perplexity):  # one of them makes no clustering
        assert found[0] == pytest.approx(start, abs=1e-3)
        assert found[1] == pytest.approx(perplexity, rel=1e-4)


def test_an_update_on_two_ranks_is_that_of_one_process(tmp_path):
    trainer = trainer_on(Group(), "mixture")
    run_loop(trainer)
    trainer.fitted().save(tmp_path)
    expected = one_step_of_an_update(Group(), tmp_path)
    for found in on_ranks(2, one_step_of_an_update, tmp_path):
        assert found == pytest.approx(expected, abs=1e-3)


@LIKELIHOODS
def test_a_resumed_run_is_the_unbroken_one(likelihood, tmp_path):
    unbroken = trainer_on(Group(), likelihood, epochs=6)
    after(unbroken, 15)
    write_checkpoint(str(tmp_path), unbroken.state(), Group())
    resumed = trainer_on(Group(), likelihood, Checkpoint.open(tmp_path), epochs=6)
    assert run_loop(resumed) == run_loop(unbroken)
    assert (after(resumed, 0) == after(unbroken, 0)).all()


def test_the_same_seed_gives_the_same_result_in_fresh_processes():
    program = (
        "import hashlib, planted, mist_dist\n"
        "for seed in 0, 1:\n"
        "    model = mist_dist.Mist(4, epochs=1, seed=seed).fit(*planted.trending_corpus(500))\n"
        "    print(hashlib.sha256(model.word_distributions()).hexdigest())"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parents[1])
        for _ in range(2)
    )
    assert first == second
    assert len(set(first.split())) == 2


def test_a_gradient_that_is_not_finite_never_reaches_the_weights():
    trainer = trainer_on(Group(), "mixture")
    trainer.network.topics.weights.row_root.fill_(torch.nan)
    before = after(trainer, 0)
    with pytest.raises(FloatingPointError, match="not finite at step 1"):
        trainer.advance()
    assert (after(trainer, 0) == before).all()


def final_perplexity(group, likelihood):
    return run_loop(trainer_on(group, likelihood, epochs=4))["perplexity"]


@LIKELIHOODS
@pytest.mark.skipif(torch.cuda.device_count() < 1, reason="needs a GPU")
def test_cuda_agrees_with_the_cpu(likelihood):
    found = final_perplexity(Group(device=torch.device("cuda")), likelihood)
    assert found == pytest.approx(final_perplexity(Group(), likelihood), rel=0.01)


@LIKELIHOODS
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_agree_with_one(likelihood):
    alone = final_perplexity(Group(device=torch.device("cuda")), likelihood)
    together = on_ranks(2, final_perplexity, likelihood, device="cuda")
    assert together == pytest.approx([alone, alone], rel=0.005)


def test_the_same_seed_gives_the_same_model_on_any_number_of_threads():
    corpus = trending_corpus(5000, length=30)
    one, three = (Mist(4, settings={"cluster.threads": count}).fit(*corpus) for count in (1, 3))
    assert one.fitted_.network.plan.micro_batches == 2
    assert (one.word_distributions() == three.word_distributions()).all()
    assert one.trends().equals(three.trends())
