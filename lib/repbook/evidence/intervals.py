"""95% intervals: over seeds, for a proportion, and by resampling.

A value that is not finite is never dropped: it makes the estimate undefined, so a diverged run cannot pass unseen.
"""

import math
from collections.abc import Callable
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtrit

from repbook.evidence.estimate import Estimate
from repbook.messages.errors import UserError

UPPER = 0.975
FEWEST_RESAMPLES = 20
UNDEFINED_SHARE = 0.01


def over_seeds(values: Any, *, over: str = "seeds", limits: tuple[float, float] = (-math.inf, math.inf)) -> Estimate:
    """The mean of one value per seed, with Student's t interval: mean ± t(n − 1) · s / √n.

    For a paired effect, pass the difference within each seed. One seed gives no interval, and nor do seeds that all
    agree. For a bounded score, give its `limits`, such as (0, 1), and the interval stays within them.
    """
    column = _column(values, over)
    n = len(column)
    if not np.isfinite(column).all():
        return Estimate(math.nan, n=n, interval_over=over)
    if column.min() < limits[0] or column.max() > limits[1]:
        raise UserError(f"The values run from {column.min():g} to {column.max():g}, beyond their limits {limits}.")
    mean = column.mean()
    if not np.ptp(column):
        return Estimate(mean, n=n, interval_over=over)
    half = stdtrit(n - 1, UPPER) * column.std(ddof=1) / math.sqrt(n)
    return Estimate(mean, max(mean - half, limits[0]), min(mean + half, limits[1]), n, over)


def proportion(flags: Any, *, over: str = "examples") -> Estimate:
    """The share of true flags, with Wilson's score interval, which keeps its width at 0% and 100%."""
    column = _column(flags, over)
    n = len(column)
    if not np.isfinite(column).all():
        return Estimate(math.nan, n=n, interval_over=over)
    if not np.isin(column, (0, 1)).all():
        raise UserError("proportion takes flags that are true or false. Use mean_of for other values.")
    return wilson(column.mean(), n, over)


def wilson(share: float, n: int, over: str) -> Estimate:
    """A share of `n` things, with Wilson's score interval."""
    pull = ndtri(UPPER) ** 2 / n
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Estimate(share, np.clip(centre - half, 0, share), np.clip(centre + half, share, 1), n, over)


def bootstrap(
    statistic: Callable[..., SupportsFloat], *arrays: Any, over: str = "examples", resamples: int = 1000, seed: int = 0
) -> Estimate:
    """`statistic(*arrays)`, with a percentile interval from drawing the arrays' rows with replacement.

    All arrays get the same rows, so a difference between them is paired. Tensors reach `statistic` as tensors. A
    resample repeats rows, so for a score that uses neighbours, score each row once and call `mean_of`.
    """
    columns = [array if hasattr(array, "shape") and not hasattr(array, "iloc") else np.array(array) for array in arrays]
    lengths = {array.shape[0] if array.shape else 0 for array in columns}
    if len(lengths) != 1 or 0 in lengths:
        raise UserError(f"bootstrap needs arrays with the same number of rows, at least one; got {sorted(lengths)}.")
    n, generator = lengths.pop(), _generator(resamples, seed)
    value = float(statistic(*columns))
    if n == 1 or not math.isfinite(value):
        return Estimate(value, n=n, interval_over=over)
    draws = (generator.integers(n, size=n) for _ in range(resamples))
    replicates = np.array([float(statistic(*(array[rows] for array in columns))) for rows in draws])
    return _percentiles(value, replicates, n, over)


def mean_of(values: Any, over: str = "examples", *, resamples: int = 2000, seed: int = 0) -> Estimate:
    """The mean of one value per example, with a bootstrap interval. For a paired effect, pass the differences."""
    column, generator = _column(values, over), _generator(resamples, seed)
    n = len(column)
    if not np.isfinite(column).all():
        return Estimate(math.nan, n=n, interval_over=over)
    if not np.ptp(column):
        return Estimate(column[0], n=n, interval_over=over)
    distinct, counts = np.unique(column, return_counts=True)
    if len(distinct) * 10 <= n:
        # A resample's mean depends only on how often it draws each distinct value, such as -1, 0 and 1.
        replicates = generator.multinomial(n, counts / n, size=resamples) @ distinct / n
    else:
        replicates = np.array([column[generator.integers(n, size=n)].mean() for _ in range(resamples)])
    return _percentiles(column.mean(), replicates, n, over)


def _percentiles(value: float, replicates: NDArray[np.float64], n: int, over: str) -> Estimate:
    finite = replicates[np.isfinite(replicates)]
    # Resamples that all agree do not show that the value is certain, only that the sample has no variation.
    if len(finite) < (1 - UNDEFINED_SHARE) * len(replicates) or not np.ptp(finite):
        return Estimate(value, n=n, interval_over=over)
    # The 2.5th and 97.5th percentiles are too close together in a small sample. These are the ones at which a normal
    # mean would get Student's interval.
    tail = ndtr(-math.sqrt(n / (n - 1)) * stdtrit(n - 1, UPPER))
    low, high = np.quantile(finite, [tail, 1 - tail])
    # Resampling shifts a biased statistic, and no verdict should rest on an interval that leaves out the value.
    return Estimate(value, min(low, value), max(high, value), n, over)


def _generator(resamples: int, seed: int) -> np.random.Generator:
    if resamples < FEWEST_RESAMPLES:
        raise UserError(f"{resamples} resamples cannot give a 95% interval. Use at least {FEWEST_RESAMPLES}.")
    return np.random.default_rng(seed)


def _column(values: Any, over: str) -> NDArray[np.float64]:
    if hasattr(values, "detach"):
        values = values.detach().cpu().double().numpy()
    column = np.asarray(values, float) if hasattr(values, "shape") else np.array([float(value) for value in values])
    if column.ndim != 1 or not len(column):
        raise UserError(f"Give one value for each of the {over}, and at least one; got the shape {column.shape}.")
    return column
