import numpy as np
import pandas as pd
import pytest
from scipy import stats

from repbook.evidence import accuracy_gap, contrast

DIFFERENCE = {"a": 1, "b": -1}


def table(**counts):
    random = np.random.default_rng(0)
    return pd.DataFrame({arm: pd.Series(random.normal(size=count)) for arm, count in counts.items()})


def test_arms_that_share_their_seeds_are_paired():
    scores = table(a=5, b=5, c=7)
    expected = stats.ttest_rel(scores.a.dropna(), scores.b.dropna()).confidence_interval()
    assert contrast(scores, DIFFERENCE).bounds == pytest.approx(expected)


def test_other_arms_get_welch_s_interval():
    scores = table(a=5, b=3)
    expected = stats.ttest_ind(scores.a, scores.b.dropna(), equal_var=False).confidence_interval()
    assert contrast(scores, DIFFERENCE).bounds == pytest.approx(expected)


def test_arms_with_one_seed_borrow_the_noise_of_the_repeated_ones_and_say_so():
    scores = table(a=1, b=1, c=3, d=4)
    squares = ((scores - scores.mean()) ** 2).sum().sum()
    expected = stats.t.interval(0.95, 5, scores.a[0] - scores.b[0], np.sqrt(2 * squares / 5))
    found = contrast(scores, DIFFERENCE)
    assert found.bounds == pytest.approx(expected) and "a setup with one run" in found.interval_over
    assert contrast(scores, DIFFERENCE, sampling_error=3).high > found.high
    assert contrast(table(a=1, b=1), DIFFERENCE).bounds is None


@pytest.mark.parametrize("counts", [(1, 3), (3, 3), (2, 5), (1, 1)])
def test_a_contrast_agrees_with_the_table_s_means(counts):
    scores = table(a=counts[0], b=counts[1], c=3)
    assert contrast(scores, DIFFERENCE).value == pytest.approx(scores.a.mean() - scores.b.mean())


def test_an_accuracy_from_one_seed_carries_the_test_set_s_noise_too():
    table = pd.DataFrame({"repeated": [0.599999, 0.6, 0.600001], "once": [0.8, None, None]})
    found, half = accuracy_gap(table, ["once"], ["repeated"], examples=400), 1.959964 * (0.8 * 0.2 / 400) ** 0.5
    assert (found.value, found.low, found.high) == pytest.approx((0.2, 0.2 - half, 0.2 + half), abs=1e-5)
    assert accuracy_gap(table, ["once"], ["absent"], examples=400) is None


def test_seeds_that_agree_exactly_get_an_interval_over_the_test_examples():
    perfect = pd.DataFrame({"a": [1.0, 1.0], "b": [1.0, 1.0]})
    wilson = stats.binomtest(200, 200).proportion_ci(method="wilson")
    assert accuracy_gap(perfect, ["a"], examples=200).bounds == pytest.approx(wilson)
    gap = accuracy_gap(perfect, ["a"], ["b"], examples=200)
    assert gap.bounds == pytest.approx((wilson.low - 1, 1 - wilson.low)) and "test examples" in gap.interval_over


def test_differences_that_agree_but_for_rounding_get_it_too_and_others_do_not():
    scores = pd.DataFrame({"a": [0.9755, 0.977], "b": [0.9735, 0.975], "c": [0.9735, 0.9755]}, dtype="float32")
    assert accuracy_gap(scores, ["a"], ["b"], examples=2000).bounds == pytest.approx((-0.0078, 0.0118), abs=3e-4)
    assert accuracy_gap(scores, ["a"], ["c"], examples=2000) == contrast(scores, {"a": 1, "c": -1})
