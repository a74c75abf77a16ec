"""The workbench's probes, and their fits without one or two folds."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float
from joblib import Parallel, delayed
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_info, threadpool_limits

from repbook.analysis.points import Points
from repbook.workbench.folds import Folds, Values
from repbook.workbench.neighbours import Flags

Result = TypeVar("Result")
Outputs = Float[np.ndarray, "item output"]
"""The probability of each class, or one column of quantities."""


def probe(x: Points, folds: Folds, held: Flags, penalty: float | None) -> Outputs:
    """Fit to the other labelled items, with every class weighed alike, and predict those that are `held` out.

    The probe is logistic regression, or for quantities ridge regression. `x` is standardised, so its squared length is
    about its width, which scales the `penalty`. Without one, this is the screening probe, which has a closed form.
    """
    fit = ~held & ~np.isnan(folds.y)
    seen, outputs = np.unique(folds.y[fit]), np.zeros((held.sum(), folds.classes or 1), np.float32)
    if len(seen) < 2 or not held.any():
        return outputs + (np.isin(range(folds.classes), seen) if folds.classes else seen.sum())
    model = fitted(x[fit], folds[fit], penalty)
    if not folds.classes:
        return model.predict(x[held])[:, None]
    outputs[:, seen.astype(int)] = model.predict_proba(x[held]) if penalty else softmax(model.predict(x[held]), 1)
    return outputs


def fitted(x: Points, folds: Folds, penalty: float | None, heaviest: float = 1) -> LogisticRegression | Ridge:
    """The probe of all these items, of which none has more than the `heaviest` share of the weight."""
    y, alpha = folds.y, (penalty or 1) * x.shape[1]
    if not folds.classes:
        return Ridge(alpha).fit(x.astype(np.float64), y)
    weights = len(y) * folds.weights().clip(max=heaviest)
    if penalty:
        return LogisticRegression(C=1 / alpha, tol=1e-3).fit(x, y, weights)
    return Ridge(alpha).fit(x, (y[:, None] == np.unique(y)).astype(x.dtype), weights)


def side_by_side(work: Callable[[Any], Result], parts: Iterable[Any]) -> list[Result]:
    """Give each part a thread of its own, of as many as BLAS may use. Fits this small gain nothing from a second."""
    threads = max((pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"), default=1)
    with threadpool_limits(1), quietly():
        return Parallel(min(threads, 4), prefer="threads")(delayed(work)(part) for part in parts)


def class_factors(outputs: Outputs, folds: Folds) -> Float[np.ndarray, " output"]:
    """What to multiply a probe's probabilities by, learnt from its `outputs` for labelled items that it had not seen.

    A probe learns a small class by heart, and then gives its new items too little, whatever the weights in the fit.
    So each class is favoured by a power of its rarity: the power under which those outputs are most probable.
    """
    if not folds.classes or not len(outputs):
        return np.ones(outputs.shape[1])
    y = folds.y.astype(int)
    rarity = -np.log(np.bincount(y, minlength=folds.classes).clip(min=1))
    weights = folds.weights() * (outputs[range(len(y)), y] > 0)
    odds = outputs.astype(np.float64) + 1e-30

    def loss(power: float) -> float:
        return weights @ (np.log(odds @ np.exp(power * rarity)) - power * rarity[y])

    return np.exp(minimize_scalar(loss, bounds=(0, 3)).x * (rarity - rarity.mean()))


def decide(outputs: Outputs) -> Values:
    """The most probable class, or the quantity."""
    return outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs[:, 0]


@dataclass(frozen=True)
class Trial:
    """The cross-validation of one probe on one set of vectors, with each item's `merit`.

    `scores` and `factors` have an entry for each fold, in which that fold took no part, and a last for all folds.
    `outputs` are those for each item when its fold was held out. The screening probe's are not kept.
    """

    merit: Values
    scores: list[float]
    factors: list[np.ndarray]
    outputs: Outputs


def try_out(x: Points, folds: Folds, penalty: float | None = None) -> Trial:
    """A probe that is fitted without two folds serves the inner loop of both, so five folds need 15 fits and not 25."""
    held = {pair: np.isin(folds.of, pair) for pair in combinations_with_replacement(range(folds.count), 2)}
    found = dict(zip(held, side_by_side(lambda rows: probe(x, folds, rows, penalty), held.values()), strict=True))
    scores, factors = [], []
    for absent in [*range(folds.count), None]:
        outputs, inner = np.zeros((len(x), folds.classes or 1)), folds[folds.of != absent]
        for fold in set(range(folds.count)) - {absent}:
            pair = (fold, fold) if absent is None else (min(fold, absent), max(fold, absent))
            outputs[folds.of == fold] = found[pair][folds.of[held[pair]] == fold]
        factors.append(class_factors(outputs := outputs[folds.of != absent], inner))
        merit = inner.merit(decide(outputs * factors[-1]))
        scores.append(round(inner.weights() @ merit, 9))
    return Trial(merit, scores, factors, outputs.astype(np.float32) if penalty else outputs[:0].copy())


def quietly() -> warnings.catch_warnings:
    """Hide scikit-learn's warnings that a fit stopped at its last step, or that classes have few items."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)
