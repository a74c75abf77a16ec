import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group, zscore

from repbook.analysis import (
    cka,
    geometry,
    intrinsic_dimension,
    jackknife,
    largest_share,
    mean_cosine,
    participation_ratio,
    trustworthiness,
)
from repbook.analysis.clusters import excess_silhouettes, gaussian_twin
from repbook.analysis.jackknife import interval, means, subsets
from repbook.analysis.similarity import minibatch_cka
from repbook.evidence import over_seeds
from repbook.messages.errors import UserError


def cloud(count, width, seed=0):
    random = np.random.default_rng(seed)
    return (random.normal(size=(count, width)) * random.uniform(0.2, 3, width) + 2).astype(np.float32)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(3, 40), st.integers(2, 40), st.integers(0, 99))
def test_measures_match_their_definitions(count, width, seed):
    points = cloud(count, width, seed)
    exact = points.astype(np.float64)
    eigenvalues = np.linalg.eigvalsh(np.cov(exact.T))
    energy = np.sort((exact**2).sum(axis=0))
    assert mean_cosine(points) == pytest.approx(1 - pdist(exact, "cosine").mean(), abs=1e-6)
    assert mean_cosine(points, standardised=True) == pytest.approx(1 - pdist(zscore(exact), "cosine").mean(), abs=1e-6)
    assert participation_ratio(points) == pytest.approx(eigenvalues.sum() ** 2 / (eigenvalues**2).sum(), rel=1e-4)
    assert largest_share(points) == pytest.approx(energy[-3:].sum() / energy.sum(), rel=1e-5)


@pytest.mark.parametrize("width", [6, 200])
@pytest.mark.parametrize(
    ("together", "alone"),
    [
        (geometry.cosines, mean_cosine),
        (geometry.participation_ratios, participation_ratio),
        (geometry.largest_shares, largest_share),
        (geometry.intrinsic_dimensions, intrinsic_dimension),
    ],
)
def test_each_replicate_is_the_measure_of_its_subset(together, alone, width):
    points, keep = cloud(100, width), subsets(100)
    assert together(points, keep) == pytest.approx([alone(points[kept]) for kept in keep], rel=1e-3)


@pytest.mark.parametrize("dimension", [2, 5])
def test_intrinsic_dimension_finds_a_surface_inside_a_wide_space_despite_copies(dimension):
    points = np.random.default_rng(0).normal(size=(1500, dimension)) @ ortho_group.rvs(30, random_state=0)[:dimension]
    assert intrinsic_dimension(points) == pytest.approx(dimension, rel=0.1)
    assert intrinsic_dimension(np.vstack([points, points[:300]])) == pytest.approx(
        intrinsic_dimension(points), rel=0.02
    )


def test_equal_points_have_a_cosine_of_one_and_no_shape():
    points = np.tile(cloud(1, 8), (60, 1))
    assert mean_cosine(points) == pytest.approx(1)
    shapes = [mean_cosine(points, True), participation_ratio(points), intrinsic_dimension(points), cka(points, points)]
    assert np.isnan([*shapes, *excess_silhouettes(points, subsets(60))]).all()


@pytest.mark.parametrize(
    ("points", "message"),
    [(np.ones((2, 3, 4)), "one layer"), (np.ones((1, 3)), "at least 2"), ([[np.nan], [1]], "NaN")],
)
def test_bad_points_are_refused(points, message):
    with pytest.raises(UserError, match=message):
        participation_ratio(points)


@pytest.mark.parametrize("count", [8, 50])
def test_cka_is_the_cosine_of_centred_grams_and_ignores_rotation(count):
    x, y = cloud(count, 12), cloud(count, 7, seed=1)
    centring = np.eye(count) - 1 / count
    grams = [(centring @ z @ z.T @ centring).ravel() for z in (x, y)]
    assert cka(x, y) == pytest.approx(1 - pdist(grams, "cosine")[0], abs=1e-5)
    assert cka(x, 5 * x @ ortho_group.rvs(12, random_state=0)) == pytest.approx(1, abs=1e-5)


def test_minibatch_cka_agrees_with_many_points_and_is_not_fooled_by_few():
    x = cloud(4000, 6)
    y = x + cloud(4000, 6, seed=1)
    assert minibatch_cka([x, y], subsets(4000))[0, 1, 0] == pytest.approx(cka(x, y), abs=0.02)
    x, y = cloud(200, 500), cloud(200, 500, seed=1)
    assert cka(x, y) > 0.5
    assert abs(minibatch_cka([x, y], subsets(200))[0, 1, 0]) < 0.1


def test_jackknife_intervals_cover_the_truth_95_times_in_100():
    random, keep = np.random.default_rng(0), subsets(400)
    _, low, high = interval(means(random.normal(size=(2000, 400)), keep))
    assert ((low < 0) & (high > 0)).mean() == pytest.approx(0.95, abs=0.015)
    spreads = np.array([3, 2, 1, 1, 1], dtype=np.float32)
    truth = (spreads**2).sum() ** 2 / (spreads**4).sum()
    samples = random.normal(size=(200, 400, 5)).astype(np.float32) * spreads
    _, low, high = interval(np.array([geometry.participation_ratios(points, keep) for points in samples]))
    assert ((low < truth) & (high > truth)).mean() == pytest.approx(0.95, abs=0.04)


def test_the_gaussian_twin_keeps_the_covariance():
    points = cloud(30, 5)
    twin = gaussian_twin(points, np.random.RandomState(0))
    assert np.cov(twin.T) == pytest.approx(np.cov(points.T), abs=1e-4)
    assert not np.allclose(np.sort(pdist(twin)), np.sort(pdist(points)), atol=0.01)


def test_clusters_score_above_zero_and_a_stretched_gaussian_does_not():
    random, keep = np.random.default_rng(0), subsets(1000)
    noise = random.normal(size=(1000, 20)).astype(np.float32)
    clustered = noise + 2 * random.normal(size=(8, 20)).astype(np.float32)[random.integers(8, size=1000)]
    assert interval(excess_silhouettes(clustered, keep))[1] > 0.1
    _, low, high = interval(excess_silhouettes(noise * np.geomspace(30, 0.1, 20, dtype=np.float32), keep))
    assert low < 0 < high


@pytest.mark.parametrize("measure", [intrinsic_dimension, lambda points: trustworthiness(points, points[:, :2])])
def test_blocks_give_the_same_value_without_holding_every_distance(measure, monkeypatch):
    points = np.vstack([cloud(1000, 8), cloud(1000, 8)[::5]])
    whole = measure(points)
    monkeypatch.setattr("repbook.analysis.points.BLOCK_ENTRIES", 50_000)
    tracemalloc.start()
    value, peak = measure(points), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert value == pytest.approx(whole, rel=1e-4) and peak < 4 * len(points) ** 2 / 3


def test_a_jackknife_of_the_mean_is_student_s_interval_over_groups_and_respects_limits():
    values = np.random.default_rng(0).random(200)
    groups = [values[~kept].mean() for kept in jackknife.subsets(200)[1:]]
    found, expected = jackknife.estimate(jackknife.replicates(np.mean, values), 200, "texts"), over_seeds(groups)
    assert found.bounds == pytest.approx(expected.bounds)
    assert jackknife.estimate(jackknife.replicates(np.mean, values), 200, "texts", (0, found.value)).high == found.value
    assert jackknife.estimate(np.ones(21), 200, "texts").bounds is None
