"""The intervals against scipy, and the rule on planted effects and on null data."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from repbook import UserError
from repbook.evidence import (
    Above,
    AsReported,
    Below,
    Between,
    Equivalent,
    Estimate,
    bootstrap,
    exact,
    mean_of,
    over_seeds,
    proportion,
)
from repbook.evidence.rules import judge


def test_intervals_are_scipy_s():
    values = np.random.default_rng(0).normal(size=7)
    assert over_seeds(values).bounds == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    for right in (0, 13, 40):
        expected = stats.binomtest(right, 40).proportion_ci(method="wilson")
        assert proportion(np.arange(40) < right).bounds == pytest.approx(expected, abs=1e-12)


def test_resampling_agrees_with_scipy_and_keeps_pairs_together():
    values = np.random.default_rng(0).exponential(size=400)
    expected = stats.bootstrap([values], np.mean, method="percentile", random_state=0).confidence_interval
    assert mean_of(values).bounds == pytest.approx(expected, abs=0.015)
    assert bootstrap(lambda a, b: (a - b).mean(), values + 1, values).value == pytest.approx(1)
    paired = bootstrap(lambda a, b: (a - b).mean(), 1.001 * values + 1, values)
    assert paired.bounds == pytest.approx((1.001, 1.001), abs=5e-4)


@pytest.mark.parametrize(("interval", "count"), [(over_seeds, 5), (lambda values: mean_of(values, resamples=300), 40)])
def test_null_data_is_rarely_supported_and_a_planted_effect_nearly_always(interval, count):
    noise = np.random.default_rng(0).normal(size=(300, count))
    null, planted = (
        Counter(Above().verdict(interval(row + effect)) for row in noise) for effect in (0, 6 / count**0.5)
    )
    assert null["supported"] <= 15 and null["contradicted"] <= 15
    assert planted["supported"] >= 290 and not planted["contradicted"]


@pytest.mark.parametrize(
    ("region", "low", "high", "verdict"),
    [
        (Above(), 0.1, 1, "supported"),
        (Above(), 0, 1, "inconclusive"),
        (Above(), -1, 0, "contradicted"),
        (Below(2), 0, 1, "supported"),
        (Equivalent(1, "A reason."), -1, 0.5, "supported"),
        (Equivalent(1, "A reason."), -3, 3, "inconclusive"),
        (Equivalent(1, "A reason."), 1.1, 2, "contradicted"),
        (Between(3, 5), 2, 4, "inconclusive"),
        (Between(3, 5), 2, 3, "inconclusive"),
        (Below(2), 2, 3, "contradicted"),
        (Equivalent(1, "A reason."), -0.9, 0.9, "supported"),
        (Equivalent(1, "A reason."), -0.9, 1.1, "inconclusive"),
        (AsReported(10), 5.1, 30, "supported"),
        (AsReported(10), 1, 4.9, "contradicted"),
        (AsReported(-10), -9, -6, "supported"),
        (AsReported(-10), 6, 9, "contradicted"),
        (AsReported(10, share=1), 6, 9, "contradicted"),
    ],
)
def test_a_verdict_is_where_the_interval_lies(region, low, high, verdict):
    assert region.verdict(Estimate((low + high) / 2, low, high, 5, "seeds")) == verdict


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.floats(-3, 3), st.floats(0, 2), st.floats(0, 2), st.sampled_from([Above(), Below(1), Between(-1, 1)]))
def test_a_wider_interval_can_only_lose_its_verdict(value, half, more, region):
    narrow, wide = (region.verdict(Estimate(value, value - h, value + h, 5, "seeds")) for h in (half, half + more))
    assert wide in (narrow, "inconclusive")


@pytest.mark.parametrize("values", [[5.0], [5.0, 6.0, np.nan]])
def test_one_seed_or_a_diverged_one_settles_nothing(values):
    verdict, reason = judge([("gap", over_seeds(values), Above())])
    assert verdict == "inconclusive" and reason


def test_a_claim_needs_every_effect():
    good, bad, open_ = (("effect", estimate, Above()) for estimate in (exact(1), exact(-1), over_seeds([-1, 2])))
    verdicts = [judge(effects)[0] for effects in ([good, good], [good, open_], [open_, bad, good])]
    assert verdicts == ["supported", "inconclusive", "contradicted"]


@pytest.mark.parametrize(
    "make",
    [lambda: Equivalent(1, " "), lambda: Equivalent(0, "Why."), lambda: AsReported(0), lambda: AsReported(1, share=2)],
)
def test_a_rule_without_its_grounds_is_refused(make):
    with pytest.raises(UserError):
        make()


def test_the_interval_of_a_bounded_score_stays_within_its_bounds():
    assert over_seeds([0.9, 0.99]).high > 1
    assert over_seeds([0.9, 0.99], limits=(0, 1)).bounds == (over_seeds([0.9, 0.99]).low, 1)
    with pytest.raises(UserError, match="beyond their limits"):
        over_seeds([90, 99], limits=(0, 1))


@pytest.mark.parametrize(
    "estimate",
    [mean_of(np.zeros(60)), bootstrap(np.mean, np.zeros(10)), over_seeds([0.0, 0.0]), mean_of([np.nan, 1.0])],
)
@pytest.mark.parametrize("region", [Above(), Equivalent(0.01, "A reason.")])
def test_where_nothing_varies_nothing_is_judged(estimate, region):
    assert estimate.bounds is None
    assert judge([("gap", estimate, region)])[0] == "not tested"


@pytest.mark.parametrize(
    ("number", "spec", "text"), [(-0.001, ".2f", "0.00"), (-1e-5, "+.1%", "+0.0%"), (-0.01, ".2f", "-0.01")]
)
def test_a_number_that_rounds_to_zero_has_no_minus_sign(number, spec, text):
    assert format(exact(number), spec) == text
