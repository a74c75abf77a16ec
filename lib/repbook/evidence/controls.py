"""Controls that chance cannot pass or fail by one lucky draw."""

from collections.abc import Callable
from typing import Any, SupportsFloat

import numpy as np

from repbook.evidence.estimate import Estimate
from repbook.evidence.intervals import UPPER
from repbook.messages.errors import UserError

FEWEST_SHUFFLES = 39
"""With fewer, even the highest shuffled score is beaten by chance more often than one time in forty."""


def above_shuffled(
    score: Callable[[np.ndarray], SupportsFloat], labels: Any, *, shuffles: int = 199, seed: int = 0
) -> Estimate:
    """How far `score(labels)` lies above the mean score of shuffled labels: a permutation test, as an estimate.

    The interval is the score minus the central 95% of the shuffled scores, so it is above zero exactly when the test
    passes. Give the labels of the training and the test examples together, and let `score` fit as well as test. If
    only the training labels are shuffled, a probe can find the true direction by luck, and score as the real one does.
    """
    if shuffles < FEWEST_SHUFFLES:
        raise UserError(f"{shuffles} shuffles cannot give a 95% interval. Use at least {FEWEST_SHUFFLES}.")
    labels, random = np.asarray(labels), np.random.default_rng(seed)
    observed = float(score(labels))
    gains = np.sort([observed - float(score(random.permutation(labels))) for _ in range(shuffles)])
    tail, value = int((1 - UPPER) * (shuffles + 1) + 1e-9) - 1, gains.mean()
    if not gains[0] < gains[-1]:
        return Estimate(value, n=shuffles, interval_over="shuffles")
    return Estimate(value, min(gains[tail], value), max(gains[-1 - tail], value), shuffles, "shuffles")


def control_rows(labels: Any, at_least: int, per_class: int = 10, seed: int = 0) -> np.ndarray:
    """The rows for a control that is too costly to run on all the data, in their order.

    They hold `per_class` of every class, or all that it has, and as many others as it takes to make `at_least`.
    """
    order = np.random.default_rng(seed).permutation(len(labels))
    shuffled = np.asarray(labels)[order]
    needed = np.zeros(len(order), dtype=bool)
    for label in np.unique(shuffled):
        needed[np.flatnonzero(shuffled == label)[:per_class]] = True
    others = order[~needed][: max(0, at_least - needed.sum())]
    return np.sort(np.concatenate([order[needed], others]))
