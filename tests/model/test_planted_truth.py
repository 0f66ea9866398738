"""Training recovers what was planted."""

import numpy as np
import pytest
from planted import FIRST_YEAR, LAST_YEAR, Planted, progress, trend, trending_corpus
from scipy.special import softmax

from mist_dist import Mist

YEARS = np.linspace(FIRST_YEAR + 0.5, LAST_YEAR - 0.5, 20)
LIKELIHOODS = ["mixture", "product"]


def by_topic(table, column, order):
    return table[column].to_numpy().reshape(len(order), -1)[order].T


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_topics_and_trend_are_recovered(likelihood):
    model = Mist(4, epochs=8, likelihood=likelihood).fit(*trending_corpus())
    order, distances = Planted().match(model)
    assert distances.max() < 0.1
    shares = by_topic(model.trends(at=YEARS), "share", order)
    assert np.abs(shares - trend(YEARS)).mean() < 0.025


def test_bands_cover_the_trend_about_nine_times_in_ten():
    covered = []
    for seed in range(6):
        model = Mist(4, epochs=8, seed=seed).fit(*trending_corpus(1500, seed))
        table, order = model.trends(at=YEARS), Planted().match(model)[0]
        lower, upper = (by_topic(table, end, order) for end in ("lower", "upper"))
        covered.append((lower <= trend(YEARS)) & (trend(YEARS) <= upper))
    assert 0.82 <= np.mean(covered) <= 0.97


def test_bands_widen_in_a_gap_and_past_the_last_document():
    documents, times = trending_corpus()
    kept = np.flatnonzero((times < 2006) | (times > 2014))
    model = Mist(4, epochs=4).fit([documents[i] for i in kept], times[kept])
    table = model.trends(at=[2003, 2010, 2040])
    assert np.isfinite(table[["share", "lower", "upper"]].to_numpy()).all()
    widths = (table.upper - table.lower).groupby(table.time).mean()
    assert widths[2010] > 1.5 * widths[2003]
    assert widths[2040] > widths[2010]


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_two_topics_go_together_early_and_exclude_each_other_late(likelihood):
    planted, rng = Planted(topics=6), np.random.default_rng(0)
    times = rng.uniform(FIRST_YEAR, LAST_YEAR, 8000)
    correlation = 0.95 * np.cos(np.pi * progress(times))
    logits = rng.standard_normal((len(times), 6))
    logits[:, 1] = correlation * logits[:, 0] + np.sqrt(1 - correlation**2) * logits[:, 1]
    documents = planted.documents(softmax(2 * logits, 1), rng)
    model = Mist(6, epochs=10, likelihood=likelihood).fit(documents, times)
    one, partner, *others = planted.match(model)[0]

    early, late = FIRST_YEAR + 1, LAST_YEAR - 1
    table = model.correlations(at=[early, late]).set_index(["topic", "other"]).sort_index()
    found = table.loc[one, partner].set_index("time").correlation
    assert found[early] > 0.2
    assert found[late] < -0.35  # with six independent topics, centring alone gives -0.2

    shares = model.transform([["t0_0", "t0_1", "t0_2", "t0_3"]] * 2, [early, late])
    lift = shares[:, partner] / shares[:, others].mean(1)
    assert lift[0] > 1.3
    assert lift[1] < 1


def test_topics_that_always_go_together_keep_valid_correlations():
    planted, rng = Planted(), np.random.default_rng(0)
    shares = rng.dirichlet([0.3] * 3, 1500) @ [[0.5, 0.5, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    model = Mist(4, epochs=8).fit(planted.documents(shares, rng), rng.uniform(0, 1, 1500))
    matrix = model.correlations(at=0.5).correlation.to_numpy().reshape(4, 4)
    assert np.diag(matrix) == pytest.approx(1, abs=1e-5)
    network = model.fitted_.network
    covariances = network.wishart(network.grid).numpy()
    assert np.linalg.eigvalsh(covariances).min() > 0
    centring = np.eye(4) - 1 / 4
    centred = centring @ network.wishart(network.plan.timeline.scaled([0.5]))[0].numpy() @ centring
    spreads = np.sqrt(np.diag(centred))
    assert matrix == pytest.approx(centred / np.outer(spreads, spreads), abs=1e-4)


def drifting_corpus(seed):
    """Within topic 0, the `new_*` words replace the `old_*` ones. The `rare_*` are like `new_*`.

    Topic 1 uses new and rare words at all times, and topic 2 old ones: that makes neighbours.
    """
    planted, rng = Planted(), np.random.default_rng(seed)
    times = rng.uniform(FIRST_YEAR, LAST_YEAR, 4000)
    shares = rng.dirichlet([0.2] * 4, len(times))
    documents = planted.documents(shares, rng, 30)
    for words, share, newness in zip(documents, shares, rise(times), strict=True):
        new, old = newness * share[0] + share[1] / 2, (1 - newness) * share[0] + share[2] / 2
        for stem, rate in ("old", 8 * old), ("new", 8 * new), ("rare", 0.3 * new):
            words += [f"{stem}_{i}" for i in rng.integers(10, size=rng.poisson(rate))]
    return documents, times


def rise(times):
    return 1 / (1 + np.exp(-6 * (progress(times) - 0.5)))


@pytest.mark.parametrize(("smooth", "ratio"), [(True, 0.75), (False, 0.85)])
def test_a_rare_word_follows_its_frequent_neighbours(smooth, ratio):
    """Anchors and a step at its first use draw a rare word's path somewhat off its neighbours'."""
    errors = {}
    for sharing in True, False:
        settings = {"model.word_sharing": sharing, "model.time_grid": 8}
        settings |= {"model.anchors": not smooth, "model.change_points": not smooth}
        model = Mist(4, epochs=10, min_df=1, settings=settings).fit(*drifting_corpus(0))
        topic = int(model.word_trajectory("t0_0").topic[0])
        paths = [model.word_trajectory(f"rare_{i}", topic, YEARS).probability for i in range(10)]
        gaps = np.log(paths) - np.log(rise(YEARS))
        errors[sharing] = gaps.std(1).mean()
    assert errors[True] < ratio * errors[False]


def test_a_word_trajectory_has_the_planted_shape():
    model = Mist(4, epochs=10, min_df=1).fit(*drifting_corpus(1))
    path = model.word_trajectory("new_3", int(model.word_trajectory("t0_0").topic[0]), YEARS)
    truth = 0.8 * rise(YEARS) / (38 + 0.3 * rise(YEARS))
    assert np.corrcoef(path.probability, truth)[0, 1] > 0.97
    assert ((path.lower < path.probability) & (path.probability < path.upper)).all()
    assert {word[:3] for word in model.nearest_words("new_3", top=5).word} <= {"new", "rar"}
    table = model.word_correlations(["new_3", "new_4", "t2_0"]).set_index(["word", "other"])
    assert table.correlation["new_3", "new_4"] > 0.8 > table.correlation["new_3", "t2_0"]


def test_bands_cover_a_words_trajectory_about_nine_times_in_ten():
    truth, covered = 0.8 * rise(YEARS) / (38 + 0.3 * rise(YEARS)), []
    for seed in range(4):
        model = Mist(4, epochs=10, min_df=1, seed=seed).fit(*drifting_corpus(seed))
        topic = int(model.word_trajectory("t0_0").topic[0])
        for path in (model.word_trajectory(f"new_{i}", topic, YEARS) for i in range(10)):
            covered.append((path.lower < truth) & (truth < path.upper))
    assert 0.75 <= np.mean(covered) <= 0.97


def test_a_late_word_stays_out_of_early_topics():
    documents, times = trending_corpus()
    for words, late in zip(documents, progress(times) > 2 / 3, strict=True):
        words += ["outbreak"] * int(late and sum(w.startswith("t0") for w in words) // 3)
    model = Mist(4, epochs=8).fit(documents, times)
    assert "outbreak" not in set(model.topic_words(at=[2000, 2003, 2006.6]).word)
    assert "outbreak" in set(model.topic_words(at=2018, top=1).word)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_documents_of_one_to_five_words_stay_finite(likelihood):
    documents, times = trending_corpus(4000, length=5)
    documents = [words[: 1 + i % 5] for i, words in enumerate(documents)]
    model = Mist(4, epochs=4, likelihood=likelihood).fit(documents, times)
    assert np.isfinite(model.history_.to_numpy()).all()
    assert model.transform(documents, times).sum(1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("kernel", ["squared_exponential", "rational_quadratic"])
def test_the_papers_kernels_recover_the_topics(likelihood, kernel):
    settings = {
        "model.word_kernel": "squared_exponential",
        "model.inducing_words": 30,
        "model.topic_kernel": kernel,
        "model.topic_knots": 5,
    }
    model = Mist(4, epochs=6, likelihood=likelihood, settings=settings).fit(*trending_corpus(2000))
    assert Planted().match(model)[1].max() < 0.15


def test_a_kernel_length_is_learnt():
    def learnt_length(cycles):
        rng = np.random.default_rng(0)
        times = rng.uniform(0, 1, 3000)
        logits = np.sin(2 * np.pi * cycles * times[:, None] + np.arange(4) * np.pi / 2)
        shares = np.array([rng.dirichlet(3 * mean) for mean in softmax(logits, 1)])
        model = Mist(4, epochs=12).fit(Planted().documents(shares, rng), times)
        parameters = model.fitted_.network.prevalence.named_parameters()
        return next(value.exp().item() for name, value in parameters if "raw_length" in name)

    assert learnt_length(cycles=0.5) > 1.5 * learnt_length(cycles=8)
