"""The probe, the folds and the intervals, each against an independent route."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_rel
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from repbook.analysis.points import standardise
from repbook.workbench import examine, neighbours
from repbook.workbench.choices import Choice
from repbook.workbench.folds import Folds, deal_folds
from repbook.workbench.neighbours import find_duplicates, nearest, on_sphere
from repbook.workbench.probes import try_out
from repbook.workbench.selection import choose, predict


def blobs(count=200, width=12, classes=4, apart=1.0, seed=0):
    random = np.random.RandomState(seed)
    targets = np.arange(count) % classes
    mixing = np.eye(width) + random.randn(width, width) / np.sqrt(width)
    points = (random.randn(count, width) + apart * random.randn(classes, width)[targets]) @ mixing
    return standardise(points.astype(np.float32)), targets


def folds_of(targets, count=5):
    groups = np.arange(len(targets))
    return Folds(targets.astype(float), groups, deal_folds(targets, groups, count, 0), count, targets.max() + 1)


def nested(layers, folds):
    screened = {Choice("m", layer, ""): try_out(points, folds) for layer, points in enumerate(layers)}
    picks = [best for best, *_ in choose(screened, lambda choice: layers[choice.layer], folds)]
    return picks, predict(picks, lambda choice: layers[choice.layer], folds)


def duplicate_groups(points, keys=None, targets=None):
    nothing = np.zeros(len(points), bool)
    return find_duplicates(
        keys or range(len(points)), points, nothing - 1 if targets is None else targets, nothing
    ).groups


@pytest.mark.parametrize(
    ("penalty", "model"), [(None, RidgeClassifier(12)), (0.1, LogisticRegression(C=10 / 12, tol=1e-3))]
)
def test_a_trial_is_cross_validation_with_and_without_each_fold(penalty, model):
    points, targets = blobs(apart=0.4)
    folds = folds_of(targets)
    trial = try_out(points, folds, penalty)
    for absent in range(6):
        rows = folds.of != absent
        predicted = cross_val_predict(model, points[rows], targets[rows], cv=PredefinedSplit(folds.of[rows]))
        assert trial.scores[absent] == pytest.approx(balanced_accuracy_score(targets[rows], predicted))
    assert np.array_equal(trial.merit, predicted == targets)


def test_a_fold_s_labels_change_neither_its_features_nor_its_penalty_nor_its_predictions():
    layers = [blobs(apart=0.3, seed=seed)[0] for seed in range(4)]
    folds = folds_of(blobs()[1].clip(max=2), count=3)
    (before, *_), predicted = nested(layers, folds)
    (after, *_), again = nested(layers, replace(folds, y=np.where(folds.of == 0, 1, folds.y)))
    assert before[:2] == after[:2] and np.array_equal(before.trial.factors[0], after.trial.factors[0])
    assert np.array_equal(predicted.predicted[folds.of == 0], again.predicted[folds.of == 0])
    assert not np.array_equal(predicted.predicted, again.predicted)


def test_on_noise_the_best_score_flatters_and_the_nested_one_does_not():
    best, honest, folds = [], [], folds_of(np.arange(90) % 2, count=3)
    for seed in range(6):
        picks, found = nested(np.random.RandomState(seed).randn(12, 90, 6), folds)
        best.append(picks[-1].trial.scores[-1])
        honest.append(found.merit.mean())
    assert np.mean(best) > 0.58 and np.mean(honest) == pytest.approx(0.5, abs=0.05)


def test_the_penalty_is_tuned_to_find_a_small_difference_between_large_columns():
    random = np.random.RandomState(0)
    targets, shared = np.arange(300) % 2, random.randn(300, 1)
    points = standardise(shared + 0.05 * random.randn(300, 30) + 0.25 * targets[:, None] * np.eye(30)[0])
    picks, found = nested([points], folds := folds_of(targets))
    assert all(pick.penalty < 0.1 for pick in picks)
    assert found.merit.mean() > try_out(points, folds, 0.1).scores[-1] + 0.02


def test_the_choice_among_models_is_made_without_each_fold(tmp_path):
    layers = {name: blobs(apart=0, seed=seed)[0] for seed, name in enumerate("abcd", 1)}
    np.savez(tmp_path / "own.npz", **layers, labels=blobs()[1])
    selection = examine(tmp_path / "own.npz", folds=3).selection
    assert len({pick.choice for pick in selection.picks}) > 1
    for fold, pick in enumerate(selection.picks[:3]):
        held = selection.folds.of == fold
        assert np.array_equal(selection.overall.predicted[held], selection.by_model[pick.choice.model].predicted[held])


def test_the_scores_are_scikit_learn_s():
    random = np.random.RandomState(0)
    targets, guesses = random.choice(3, (2, 200), p=[0.8, 0.15, 0.05])
    folds = folds_of(targets)
    assert folds.score(folds.merit(guesses)).value == pytest.approx(balanced_accuracy_score(targets, guesses))
    folds, guesses = replace(folds, classes=0), targets + random.randn(200) / 3
    assert folds.score(folds.merit(guesses)).value == pytest.approx(r2_score(targets, guesses))


def test_an_interval_has_twice_the_paired_t_s_variance_and_copies_do_not_narrow_it():
    one, other = 1.0 * (np.random.RandomState(0).rand(2, 400) < [[0.8], [0.6]])
    folds, copied = folds_of(np.arange(400) % 2), np.tile(np.arange(400), 3)
    gain = folds.score(one, less=other)
    assert np.ptp(gain.bounds) == pytest.approx(2**0.5 * np.ptp(ttest_rel(one, other).confidence_interval()), rel=0.01)
    assert folds[copied].score(one[copied], less=other[copied]).bounds == pytest.approx(gain.bounds)
    assert folds[:20].score(np.ones(20)).low < 0.86


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 25), min_size=10, max_size=80), st.integers(3, 10), st.integers(0, 99))
def test_a_group_stays_in_one_fold_and_a_class_is_spread_evenly(members, count, seed):
    groups = np.unique(members, return_inverse=True)[1]
    folds = deal_folds(groups % 3, groups, count, seed)
    of_group = dict(zip(groups, folds, strict=True))
    assert [of_group[group] for group in groups] == folds.tolist()
    for target in range(3):
        assert np.ptp(np.bincount([f for group, f in of_group.items() if group % 3 == target], minlength=count)) <= 1


def test_a_rare_class_reaches_every_fold_though_its_groups_hold_other_classes():
    groups, targets = np.arange(400) // 4, np.where(np.arange(400) % 80 == 0, 0, 1)
    assert sorted(deal_folds(targets, groups, 5, 0)[targets == 0]) == [0, 1, 2, 3, 4]


def test_copies_and_near_duplicates_are_grouped_and_nothing_else_is():
    points, targets = blobs(width=40)
    points[7], points[9], points[30] = points[3] + 0.01, points[3] - 0.01, points[20]
    groups = duplicate_groups(points, [20 if row == 30 else row for row in range(200)], targets)
    assert groups[3] == groups[7] == groups[9] and groups[20] == groups[30] and len(set(groups)) == 197


def twins():
    points = np.tile(blobs(width=40)[0], (2, 1))
    return points + 0.01 * np.random.RandomState(1).randn(*points.shape).astype(np.float32)


def test_near_duplicates_are_found_even_if_every_item_has_one():
    groups = duplicate_groups(twins())
    assert np.array_equal(groups[:200], groups[200:]) and len(set(groups)) == 200


@pytest.mark.slow  # The index takes half a minute to compile.
def test_the_approximate_search_finds_the_same_duplicates(monkeypatch):
    exact = duplicate_groups(twins())
    monkeypatch.setattr(neighbours, "MOST_EXACT", 100)
    monkeypatch.setattr(neighbours, "NearestNeighbors", None)
    assert np.array_equal(duplicate_groups(twins()), exact)


def test_neighbours_are_the_nearest_by_cosine_and_never_the_item_itself():
    points = on_sphere(np.repeat(blobs(40)[0], 2, axis=0))
    rows, distances = nearest(points, 4)
    cosines = points @ points.T - 9 * np.eye(80)
    assert (rows[:, 0] == np.arange(80) ^ 1).all()
    assert np.allclose(distances, 1 + np.sort(-cosines)[:, :4], atol=1e-5)


@pytest.mark.parametrize(
    ("apart", "rare", "low", "high"), [(2, False, 0.9, 1), (0, False, -0.1, 0.15), (0, True, -0.1, 0.15)]
)
def test_planted_errors_are_found_only_if_the_features_know_the_classes(apart, rare, low, high):
    points, targets = blobs(600, apart=apart)
    found = examine(points, np.arange(600) % 25 == 0 if rare else targets, folds=3, flip_draws=10)
    caught, by_chance = found.planted
    assert low <= (caught.mean() - by_chance) / (1 - by_chance) <= high


def test_real_errors_do_not_count_against_the_list():
    points, targets = blobs(600, apart=2)
    wrong = np.arange(600) % 7 == 0
    found = examine(points, (targets + wrong) % 4, folds=3)
    assert wrong[found.tables["suspects"]["row"]].mean() > 0.95 and found.planted[0].mean() > 0.9
