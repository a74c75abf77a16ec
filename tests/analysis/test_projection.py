import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group
from sklearn import manifold

from repbook.analysis import project, projection, trustworthiness
from repbook.messages.errors import UserError

pytestmark = pytest.mark.usefixtures("store")


@pytest.fixture
def blobs():
    random = np.random.default_rng(0)
    return random.normal(size=(90, 12)) + 6 * random.normal(size=(6, 12))[np.arange(90) % 6]


@pytest.mark.parametrize("method", ["pca", "tsne", "umap"])
def test_a_map_keeps_real_neighbours_and_puts_copies_on_one_spot(blobs, method):
    points = np.vstack([blobs, blobs[:1]])
    mapped = project(points, method)
    assert trustworthiness(points, mapped) > 0.9
    assert trustworthiness(points, np.random.default_rng(0).permutation(mapped)) < 0.6
    assert mapped[0] == pytest.approx(mapped[-1], abs=1e-4)


@pytest.mark.parametrize("method", ["pca", "tsne", "umap"])
def test_few_points_and_equal_points_are_mapped(blobs, method):
    assert pdist(project(blobs[:5], method)).min() > 0
    assert not project(np.ones((10, 3)), method).any()


def test_trustworthiness_matches_scikit_learn(blobs):
    expected = manifold.trustworthiness(blobs, blobs[:, :2], n_neighbors=10)
    assert trustworthiness(blobs, blobs[:, :2]) == pytest.approx(expected, abs=1e-4)


def test_a_map_is_computed_once(blobs, monkeypatch):
    first = project(blobs, "pca")
    monkeypatch.setattr(projection, "_map", lambda *_, **__: np.zeros((90, 2)))
    assert np.array_equal(project(blobs, "pca"), first)
    assert not project(blobs, "pca", seed=1).any()


def test_aligning_undoes_a_turn_and_changes_no_distance(blobs):
    flat = blobs[:, :2]
    first, second = projection.align(np.stack([flat, flat @ ortho_group.rvs(2, random_state=1) + 7]))
    assert second == pytest.approx(first)
    assert pdist(second) == pytest.approx(pdist(flat))


def test_local_spacing_is_the_mean_distance_to_the_nearest():
    assert projection.local_spacing([[0], [1], [3], [7]], neighbours=2) == pytest.approx([2, 1.5, 2.5, 5])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"method": "mds"}, "umap, tsne, pca"), ({"dimensions": 4}, "1, 2 or 3"), ({}, "at least 4")],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        project(np.eye(3), **options)


def test_followed_maps_lie_closer_to_each_other_than_separate_ones(blobs):
    moved = blobs + np.random.default_rng(1).normal(size=blobs.shape)
    blank, first, second = projection.follow([np.ones_like(blobs), blobs, moved])
    apart = projection.align(np.stack([first, project(moved, seed=1)]))
    assert not blank.any()
    assert trustworthiness(moved, second) > 0.9
    assert np.abs(first - second).mean() < np.abs(apart[0] - apart[1]).mean()


@pytest.mark.parametrize("method", ["tsne", "umap"])
def test_the_number_of_neighbours_changes_the_map_and_its_default_does_not(method):
    points = np.random.default_rng(0).normal(size=(100, 5))
    usual = project(points, method)
    assert np.array_equal(project(points, method, neighbours={"tsne": 30, "umap": 15}[method]), usual)
    assert not np.allclose(project(points, method, neighbours=4), usual)


def test_the_first_map_leaves_torch_s_threads_alone():
    """numba sets the count when it starts its threads, which is all that this stand-in for UMAP does."""
    code = """
import sys, types, numba, numpy as np, torch
from repbook.analysis import project

def start_threads(cloud):
    return cloud[:, :2] * numba.get_num_threads()

sys.modules["umap"] = types.SimpleNamespace(UMAP=lambda *_, **__: types.SimpleNamespace(fit_transform=start_threads))
torch.set_num_threads(1)
torch.get_num_threads()
project(np.random.rand(40, 5))
print(torch.get_num_threads())
"""
    variables = os.environ | {"NUMBA_NUM_THREADS": "2"}
    assert subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True).stdout.strip() == b"1"
