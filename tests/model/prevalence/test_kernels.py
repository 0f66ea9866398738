"""The features of each kernel against the kernel written out, and against an exact GP."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from scipy.sparse.csgraph import shortest_path
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.metrics.pairwise import haversine_distances

from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.encoding import encode
from mist_dist.corpus.read.sources import InMemory
from mist_dist.errors import InputError
from mist_dist.gp.matrix_normal import MatrixNormal
from mist_dist.model.prevalence.combinations import MetadataDesign
from mist_dist.model.prevalence.design import FIRST_SCALE
from mist_dist.model.prevalence.planning import TERM_FEATURES, plan_metadata
from mist_dist.parallel.group import Group
from mist_dist.settings.data import DataSettings
from mist_dist.settings.model import ModelSettings

VARIANCE = FIRST_SCALE**2


class Untrained:
    """A design at the start of training, on documents that all have the same word."""

    def __init__(self, kernel=None, links=None, **columns):
        source = self.source(columns, links)
        self.summary = prepare(source, DataSettings(min_df=1, holdout=0), needs_time=False).summary
        self.design = MetadataDesign(plan_metadata(self.summary, ModelSettings(kernel=kernel)))
        self.design.requires_grad_(False).initialise(self.summary.links, Group())
        self.features, self.residual = self.at(**columns)
        self.gram = self.features @ self.features.T

    def source(self, columns, links):
        metadata = pd.DataFrame(columns)
        return InMemory([["word"]] * len(metadata), metadata=metadata, links=links)

    def at(self, links=None, **columns):
        pieces = encode(self.summary, self.source(columns, links))
        features, residual, sites = self.design(Documents.concat([p.documents for p in pieces]))
        return features[sites].double().numpy(), residual[sites].numpy()


def test_the_sparse_gp_agrees_with_the_exact_one():
    rng, noise = np.random.default_rng(0), 0.3**2
    x, group = np.r_[0, 512, rng.integers(512, size=298)], rng.integers(3, size=300)
    y = np.sin(x / 60) + 0.5 * group - 0.5 + rng.normal(0, noise**0.5, 300)
    sparse = Untrained("rq(x, length=80, points=24) + same(group)", x=x, group=group)
    new_x, new_group = np.array([5, 100, 333, 500, 250, 700]), np.array([0, 1, 2, 0, 9, 1])
    features, residual = sparse.at(x=new_x, group=new_group)

    posterior, information = MatrixNormal(1, len(sparse.design), 1), sparse.features / noise
    posterior.fit_covariance(torch.from_numpy(information.T @ sparse.features), torch.ones(1, 1))
    root = (posterior.row_root * posterior.column_root)[0].double().numpy()
    mean = features @ root @ root.T @ information.T @ y
    spread = np.sqrt(np.square(features @ root).sum(1) + residual)

    def kernel(a, b, gamma=None):
        return VARIANCE * (1 / (1 + ((a[0] - b[0]) / 80) ** 2 / 2) + (a[1] == b[1]))

    exact = GaussianProcessRegressor(
        kernels.PairwiseKernel(metric=kernel), alpha=noise, optimizer=None
    ).fit(np.c_[x, group], y)
    exact_mean, exact_spread = exact.predict(np.c_[new_x, new_group], return_std=True)
    assert (np.abs(mean - exact_mean) < 0.1 * exact_spread).all()
    assert spread == pytest.approx(exact_spread, rel=0.05)


def test_a_product_is_the_product_of_its_kernels():
    x, party = np.tile(np.arange(17), 2), np.repeat(["a", "b"], 17)
    found = Untrained("matern(x, length=5) * party", x=x, party=party)
    expected = VARIANCE**2 * kernels.Matern(5, nu=1.5)(x[:, None]) * (party[:, None] == party)
    assert found.gram == pytest.approx(expected, abs=2e-3)
    assert found.at(x=[3], party=["new"])[1] == pytest.approx(VARIANCE**2, rel=1e-4)


def test_lists_overlap_and_an_unseen_item_keeps_its_variance():
    found = Untrained(authors=[["a", "b"], ["b"], ["b", "c", "c"], [], None])
    root = 0.5**0.5
    expected = [[1, root, 0.5, 0, 0], [root, 1, root, 0, 0], [0.5, root, 1, 0, 0]]
    assert found.gram / VARIANCE == pytest.approx(np.r_[expected, [[0, 0, 0, 1, 1]] * 2], abs=1e-6)
    residual = found.at(authors=[["a", "x"], ["a", "x", "y"], ["x"], ["a"]])[1]
    assert residual / VARIANCE == pytest.approx([1 / 2, 2 / 3, 1, 0], abs=1e-6)


def test_pairs_of_small_numbers_lie_on_a_plane_unless_the_globe_is_asked_for():
    pairs = np.array([[80, 0], [80, 40], [60, 0], [0, 0], [0, 40]], float)
    found = Untrained("se(scores, length=20)", scores=pairs.tolist())
    squares = np.square(pairs[:, None] - pairs).sum(2)
    assert found.gram / VARIANCE == pytest.approx(np.exp(-0.5 * squares / 20**2), abs=0.02)
    with pytest.raises(InputError, match="latitude within"):
        Untrained("se(scores, globe)", scores=(2 * pairs).tolist())


def test_places_are_near_across_the_date_line_and_the_pole():
    places = np.array([[0, 179], [0, -179], [88, 0], [88, 180], [10, 170], [-20, 30]], float)
    found = Untrained("se(place, length=10, globe)", place=places.tolist())
    degrees = np.degrees(haversine_distances(np.radians(places)))
    assert found.gram / VARIANCE == pytest.approx(np.exp(-0.5 * (degrees / 10) ** 2), abs=0.02)


def test_lengths_on_dates_are_in_years():
    gram = Untrained("se(born, length=2)", born=["2000-01-01", "2002-01-01", "2008-01-01"]).gram
    assert gram[0] / VARIANCE == pytest.approx(np.exp([0, -0.5, -8]), abs=0.01)


def test_a_linear_kernel_extrapolates():
    features, residual = Untrained("linear(x)", x=[0, 1, 2]).at(x=[1, 2, 11])
    assert features[:, 0] / features[1, 0] == pytest.approx([0, 1, 10])
    assert not residual.any()


def test_one_huge_number_does_not_blur_the_others():
    gram = Untrained(x=[*range(100), 10**6]).gram / VARIANCE
    assert gram[10, 90] < 0.9 < gram[10, 12]


@pytest.mark.parametrize(
    "values",
    [[1.5, 2.5], ["2001-05-06", "2003-01-01"], ["a", "b"], [True, False], [[1.5, 2], [3.5, 4]]],
    ids=["number", "date", "category", "boolean", "point"],
)
def test_missing_is_a_value_of_its_own_or_else_unknown(values):
    seen = Untrained(x=[*values, None, None]).gram / VARIANCE
    assert seen[2] == pytest.approx([0, 0, 1, 1], abs=2e-3)
    features, residual = Untrained(x=values).at(x=[None])
    assert not features.any()
    assert residual == pytest.approx(VARIANCE)


def test_many_categories_cost_a_bounded_number_of_features(caplog):
    names = [f"rare{i}" for i in range(3000)] + ["common"] * 5
    found = Untrained(name=names)
    assert len(found.design) == 256
    assert found.residual[-1] == pytest.approx(0, abs=1e-6)
    assert len(Untrained("x * name", name=names, x=range(3005)).design) <= TERM_FEATURES
    with pytest.raises(InputError, match="inducing points"):
        Untrained("same(name, points=2000) * rq(x, points=9)", name=names, x=range(3005))


def graph(adjacency, kernel=None):
    links = pd.DataFrame(np.argwhere(np.triu(adjacency)), columns=["source", "target"])
    return Untrained(kernel, links, id=range(len(adjacency)))


def test_the_graph_kernel_is_valid_where_one_on_path_length_is_not():
    adjacency = np.zeros((7, 7))
    adjacency[:3, 3:6] = adjacency[3:6, :3] = 1  # and node 6 has no links
    assert np.linalg.eigvalsh(np.exp(-0.2 * shortest_path(adjacency) ** 2)).min() < -0.1
    found = graph(adjacency)
    covariance = found.gram + np.diag(found.residual)
    assert np.linalg.eigvalsh(covariance).min() > 0
    assert np.diag(covariance) == pytest.approx(VARIANCE)
    assert not found.features[6].any()


def test_the_graphs_modes_are_its_eigenvectors_and_extend_to_a_new_document():
    rng, blocks = np.random.default_rng(0), np.arange(300) % 3
    adjacency = np.triu(rng.random((300, 300)) < np.where(blocks[:, None] == blocks, 0.15, 0.01), 1)
    adjacency = adjacency | adjacency.T
    found, degrees = graph(adjacency, "diffusion(links, points=3)"), adjacency.sum(1)
    exact = np.sort(np.linalg.eigvals(adjacency / (degrees + degrees.mean())[:, None]).real)
    assert found.design.factors[0].eigenvalues.numpy() == pytest.approx(exact[:-4:-1], abs=1e-3)

    links = [("twin", other) for other in np.flatnonzero(adjacency[7]).astype(str)]
    turned = pa.table({"source": [b for _, b in links], "target": [a for a, _ in links]})
    for given in links, links * 2, turned:
        assert found.at(given, id=["twin"])[0][0] == pytest.approx(found.features[7], abs=2e-3)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("partty", "names 'partty', but data.features does not. It can name: party"),
        ("time + party", "the corpus has no times"),
        ("links", "data.links has none"),
        ("rq(party)", "'party', which is of the type category and takes same"),
    ],
)
def test_a_formula_that_does_not_fit_the_corpus_is_explained(kernel, message):
    with pytest.raises(InputError, match=message):
        Untrained(kernel, party=["a", "b"])
