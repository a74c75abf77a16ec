"""The probe, the folds and the intervals, each against an independent route."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_rel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, scale

from repbook.evidence import proportion
from repbook.workbench import Settings
from repbook.workbench.features import Choice, Features, Model
from repbook.workbench.items import read_items
from repbook.workbench.neighbours import deal_folds, find_duplicates, nearest, on_sphere
from repbook.workbench.selection import flips_found, make_folds, nested, select, try_out


def blobs(count=200, width=12, classes=4, apart=1.0, seed=0):
    random = np.random.RandomState(seed)
    targets = np.arange(count) % classes
    mixing = np.eye(width) + random.randn(width, width) / np.sqrt(width)
    points = (random.randn(count, width) + apart * random.randn(classes, width)[targets]) @ mixing
    return points.astype(np.float32), targets


def folds_of(targets, **given):
    return make_folds(targets, np.arange(len(targets)), Settings.resolve(**given))


def test_nested_predictions_are_those_of_a_grid_search_inside_each_fold():
    layers = [blobs(apart=0.4, seed=seed)[0] for seed in (1, 2, 3, 6)]
    targets = blobs()[1]
    folds, joined = folds_of(targets), scale(np.hstack(layers).astype(float))
    trials = {Choice("m", layer, ""): try_out(points, folds) for layer, points in enumerate(layers)}
    found = nested(trials, lambda choice: layers[choice.layer].copy(), folds)

    pick = FunctionTransformer(lambda x, layer: x[:, 12 * layer : 12 * layer + 12], kw_args={"layer": 0})
    plain = Pipeline([("pick", pick), ("probe", LogisticRegression(C=10 / 12, tol=1e-3))])
    first = cross_val_predict(plain, joined, targets, cv=PredefinedSplit(folds.of))
    assert np.array_equal(trials[Choice("m", 0, "")].right, first == targets)
    for fold in range(5):
        held = folds.of == fold
        search = GridSearchCV(
            plain,
            {"pick__kw_args": [{"layer": layer} for layer in range(4)]},
            scoring=lambda model, x, y: (model.predict(x) == y).sum(),
            cv=PredefinedSplit(folds.of[~held]),
        ).fit(joined[~held], targets[~held])
        assert [trial.without[fold] for trial in trials.values()] == (
            4 * search.cv_results_["mean_test_score"]
        ).tolist()
        probabilities = search.predict_proba(joined[held])
        assert np.array_equal(found.predicted[held], probabilities.argmax(axis=1))
        assert np.allclose(found.suspicion[held], 1 - probabilities[np.arange(40), targets[held]], atol=1e-3)


def test_the_choice_among_models_is_the_nested_choice_among_all_their_layers():
    layers = {name: blobs(apart=0, seed=seed)[0] for seed, name in enumerate("abcdef", 1)}
    targets = blobs()[1]
    models = {name: Model(name, [Choice(name, 0, "")], lambda own: layers[own.model].copy()) for name in layers}
    features, folds = Features(models, []), folds_of(targets)
    selection = select(read_items(layers["a"], targets.tolist()), features, folds)
    direct = nested(selection.trials, features.__getitem__, folds)
    assert len(set(direct.picks)) > 1 and selection.overall.picks == direct.picks
    assert np.array_equal(selection.overall.predicted, direct.predicted)
    assert np.array_equal(selection.overall.suspicion, direct.suspicion)


def test_on_noise_the_best_score_flatters_and_the_nested_one_does_not():
    best, honest = [], []
    for seed in range(6):
        targets = np.arange(80) % 2
        noise = np.random.RandomState(seed).randn(12, 80, 6).astype(np.float32)
        folds = folds_of(targets, seed=seed)
        trials = {Choice("m", layer, ""): try_out(noise[layer], folds) for layer in range(12)}
        best.append(max(trial.right.mean() for trial in trials.values()))
        honest.append(nested(trials, lambda choice, noise=noise: noise[choice.layer].copy(), folds).right.mean())
    assert np.mean(best) > 0.58 and np.mean(honest) == pytest.approx(0.5, abs=0.05)


def test_a_fold_s_labels_do_not_change_its_predictions():
    layers = [blobs(apart=0.3, seed=seed)[0] for seed in range(4)]
    folds = folds_of(blobs()[1])

    def first_fold():
        trials = {Choice("m", layer, ""): try_out(points, folds) for layer, points in enumerate(layers)}
        return nested(trials, lambda choice: layers[choice.layer].copy(), folds).predicted[folds.of == 0]

    before = first_fold()
    folds.targets[folds.of == 0] = 1
    assert np.array_equal(first_fold(), before)


def test_the_intervals_are_wilson_s_and_the_paired_t_and_copies_do_not_narrow_them():
    one, other = np.random.RandomState(0).rand(2, 120) < [[0.8], [0.6]]
    targets = np.arange(120) % 2
    tripled = make_folds(np.tile(targets, 3), np.tile(np.arange(120), 3), Settings.resolve())
    for folds, copies in ((folds_of(targets), 1), (tripled, 3)):
        right, worse = np.tile(one, copies), np.tile(other, copies)
        assert folds.accuracy(right).bounds == pytest.approx(proportion(one).bounds)
        assert folds.gain(right, worse).bounds == pytest.approx(
            tuple(ttest_rel(1.0 * one, 1.0 * other).confidence_interval())
        )


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 25), min_size=10, max_size=80), st.integers(3, 10), st.integers(0, 99))
def test_a_group_stays_in_one_fold_and_a_class_is_spread_evenly(members, count, seed):
    groups = np.unique(members, return_inverse=True)[1]
    folds = deal_folds(groups % 3, groups, count, seed)
    of_group = dict(zip(groups, folds, strict=True))
    assert [of_group[group] for group in groups] == folds.tolist()
    for target in range(3):
        assert np.ptp(np.bincount([f for group, f in of_group.items() if group % 3 == target], minlength=count)) <= 1


def test_copies_and_near_duplicates_are_grouped_and_nothing_else_is():
    points, _ = blobs(width=40)
    points[7], points[9], points[30] = points[3] + 0.01, points[3] - 0.01, points[20]
    keys = [20 if row == 30 else row for row in range(200)]
    groups = find_duplicates(keys, points).groups
    assert groups[3] == groups[7] == groups[9] and groups[20] == groups[30] and len(set(groups)) == 197


def test_near_duplicates_are_found_even_if_every_item_has_one():
    points = np.tile(blobs(width=40)[0], (2, 1))
    points += 0.01 * np.random.RandomState(1).randn(*points.shape).astype(np.float32)
    groups = find_duplicates(range(400), points).groups
    assert np.array_equal(groups[:200], groups[200:]) and len(set(groups)) == 200


def test_neighbours_are_the_nearest_by_cosine_and_never_the_item_itself():
    points = on_sphere(np.repeat(blobs(40)[0], 2, axis=0))
    rows, distances = nearest(points, 4)
    cosines = points @ points.T - 9 * np.eye(80)
    assert (rows[:, 0] == np.arange(80) ^ 1).all()
    assert np.allclose(distances, 1 + np.sort(-cosines)[:, :4], atol=1e-5)


@pytest.mark.parametrize(("apart", "low", "high"), [(2, 0.9, 1), (0, 0, 0.15)])
def test_planted_errors_are_found_only_if_the_features_know_the_classes(apart, low, high):
    points, targets = blobs(600, apart=apart)
    assert low <= flips_found(points, folds_of(targets), draws=4).mean() <= high
