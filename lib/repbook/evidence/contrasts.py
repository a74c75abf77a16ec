"""Comparisons between the arms of an experiment, from every seed that was run."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from repbook.evidence.estimate import Estimate
from repbook.evidence.intervals import UPPER, over_seeds, wilson
from repbook.evidence.rules import Region
from repbook.messages.errors import UserError

POOLED = "runs, assuming that a setup with one run varies as much as those with several"
AGREED = "test examples, as the seeds agree exactly"
MOST_SEEDS = 10_000


def contrast(table: Any, weights: Mapping[Any, float], *, sampling_error: float = 0.0) -> Estimate:
    """A weighted sum of arms' means, such as `{"wide": 1, "narrow": -1}`, from a table of `Sweep.score`.

    Its value always agrees with the means of the table's columns. Arms that share all their seeds are paired, and
    others get Welch's interval. An arm with one seed takes the variance pooled from the table's repeated arms. Where
    there is such an arm, the standard error that comes from the test examples, `sampling_error`, is added too.
    """
    columns = {arm: table[arm].dropna() for arm in weights}
    if not table[list(weights)].dropna(how="all").isna().any(axis=None) and min(map(len, columns.values())) > 1:
        return over_seeds(sum(weight * columns[arm] for arm, weight in weights.items()))
    value, runs = sum(weights[arm] * column.mean() for arm, column in columns.items()), sum(map(len, columns.values()))
    repeated = {arm: weights[arm] for arm, column in columns.items() if len(column) > 1}
    # Each part of the variance, with its degrees of freedom.
    parts: list[tuple[float, float]]
    parts = [(weight**2 * columns[arm].sem() ** 2, len(columns[arm]) - 1) for arm, weight in repeated.items()]
    if single := [weight for arm, weight in weights.items() if arm not in repeated]:
        freedom = (table.count() - 1).clip(lower=0)
        if not freedom.sum():
            return Estimate(value, n=1, interval_over="seeds")
        pooled = (table.var() * freedom).sum() / freedom.sum()
        parts += [(np.square(single).sum() * pooled, freedom.sum()), (sampling_error**2, math.inf)]
    variance, over = sum(part for part, _ in parts), POOLED if single else "runs"
    if not variance:
        return Estimate(value, n=runs, interval_over=over)
    half = stdtrit(variance**2 / sum(part**2 / free for part, free in parts), UPPER) * math.sqrt(variance)
    return Estimate(value, value - half, value + half, runs, over)


def accuracy_gap(table: Any, more: Sequence[Any], less: Sequence[Any] = (), *, examples: int) -> Estimate | None:
    """The mean accuracy of the arms in `more` minus that of those in `less`, or None if the table lacks one of them.

    This is `contrast`, in which an arm with one seed also gets the noise of a test set of so many `examples`. Seeds
    that all give the same result say nothing of the noise, so the interval is then over the choice of examples.
    """
    if not more or not all(arm in table for arm in [*more, *less]):
        return None
    weights = {arm: 1 / len(more) for arm in more} | {arm: -1 / len(less) for arm in less}
    scores = table[list(weights)].dropna(how="all")
    by_seed = scores.to_numpy() @ list(weights.values())
    if len(by_seed) > 1 and np.ptp(by_seed) < 0.01 / examples:  # Less than one example's worth is rounding.
        return _over_examples([(weight, scores[arm].mean()) for arm, weight in weights.items()], examples)
    single = {arm: table[arm].mean() for arm in weights if table[arm].count() == 1}
    variance = sum(weights[arm] ** 2 * share * (1 - share) for arm, share in single.items()) / examples
    return contrast(table, weights, sampling_error=math.sqrt(variance))


def _over_examples(terms: Sequence[tuple[float, float]], examples: int) -> Estimate:
    """A sum of weights times shares, with Newcombe's interval, which joins the shares' own Wilson intervals.

    It takes the shares as independent. Models mostly fail on the same examples, so it errs on the wide side.
    """
    parts = [(weight, wilson(share, examples, AGREED)) for weight, share in terms]
    values = np.array([weight * share.value for weight, share in parts])
    ends = np.sort([weight * np.array(share.bounds) for weight, share in parts])
    below, above = np.linalg.norm(ends - values[:, None], axis=0)
    return Estimate(values.sum(), values.sum() - below, values.sum() + above, examples, AGREED)


def seeds_needed(estimate: Estimate, region: Region) -> int | None:
    """How many seeds would settle an effect if its mean and spread stayed as they are. None if over 10,000."""
    if estimate.interval_over != "seeds" or estimate.bounds is None:
        raise UserError("Only an estimate with an interval over seeds says how many seeds are needed.")
    low, high = estimate.bounds
    spread = max(high - estimate.value, estimate.value - low) * math.sqrt(estimate.n) / stdtrit(estimate.n - 1, UPPER)
    for count in range(estimate.n, MOST_SEEDS + 1):
        half = stdtrit(count - 1, UPPER) * spread / math.sqrt(count)
        ends = estimate.value - half, estimate.value + half
        if region.holds(*ends) or region.excludes(*ends):
            return count
    return None
