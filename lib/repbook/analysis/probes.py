"""Linear probes: what a straight read-out, fitted on some points, can tell about others."""

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression

from repbook.analysis.points import ROUNDING, Points, as_points
from repbook.messages.errors import UserError

PENALTIES = np.logspace(-5, 2, 15)
"""The ridge penalties that are tried, for each training point: from almost none to almost no fit."""


def linear_probe(train_x: ArrayLike, train_y: ArrayLike, test_x: ArrayLike) -> np.ndarray:
    """Predict the class of each row of `test_x`, by logistic regression on standardised features."""
    train, labels, test = _prepare(train_x, train_y, test_x)
    if len(np.unique(labels)) == 1:
        return np.repeat(labels[:1], len(test))
    return LogisticRegression(max_iter=1000).fit(train, labels).predict(test)


def ridge_probe(train_x: ArrayLike, train_y: ArrayLike, test_x: ArrayLike) -> np.ndarray:
    """Predict one number, or a row of them, for each row of `test_x`, by ridge regression on standardised features.

    Each target gets the penalty with the least leave-one-out error on the training points, so `test_x` picks nothing.
    """
    targets = np.asarray(train_y)
    predictions, _ = ridge_fit(train_x, targets[:, None] if targets.ndim == 1 else targets, test_x)
    return predictions.reshape(len(predictions), *targets.shape[1:])


def ridge_fit(
    train_x: ArrayLike, train_y: Float[np.ndarray, "train target"], test_x: ArrayLike
) -> tuple[Float[np.ndarray, "test target"], Float[np.ndarray, " target"]]:
    """`ridge_probe`'s predictions, and each target's mean squared leave-one-out error.

    Leaving a point out multiplies its residual by 1 / (1 - leverage), so nothing is fitted twice. All targets and
    penalties share one eigendecomposition, of the smaller of XᵀX and XXᵀ.

    scikit-learn's `RidgeCV(alpha_per_target=True)` gives the same numbers, but it forms an inverse for each penalty.
    That takes five times as long on thousands of wide points, and chapter 4 probes every layer of every model.
    """
    train, targets, test = _prepare(train_x, train_y, test_x)
    mean = targets.mean(axis=0, dtype=np.float64)
    targets = targets - mean
    if len(train) > train.shape[1]:
        strengths, axes = np.linalg.eigh(train.T @ train)
        scores, test_scores = train @ axes, test @ axes
    else:
        strengths, axes = np.linalg.eigh(train @ train.T)
        strengths, axes = strengths[real := strengths > 1e-10 * strengths[-1]], axes[:, real]
        scores, test_scores = axes * np.sqrt(strengths), test @ train.T @ (axes / np.sqrt(strengths))
    shrinking = 1 / (strengths + PENALTIES[:, None] * len(train))
    leverages = shrinking @ np.square(scores).T + 1 / len(train)
    loadings = scores.T @ targets
    errors = np.array(
        [
            np.square((targets - scores @ (shrink[:, None] * loadings)) / (1 - leverage[:, None])).mean(axis=0)
            for shrink, leverage in zip(shrinking, leverages, strict=True)
        ]
    )
    return test_scores @ (shrinking[errors.argmin(axis=0)].T * loadings) + mean, errors.min(axis=0)


def _prepare(train_x: ArrayLike, train_y: ArrayLike, test_x: ArrayLike) -> tuple[Points, np.ndarray, Points]:
    """Check the shapes, and standardise both sets with the training set's means and spreads."""
    train, test = as_points(train_x).astype(np.float64), as_points(test_x, at_least=1).astype(np.float64)
    targets = np.asarray(train_y)
    if len(targets) != len(train):
        raise UserError(f"A probe needs one target for each training point: got {len(targets)} for {len(train)}.")
    if train.shape[1] != test.shape[1]:
        raise UserError(f"The training points have width {train.shape[1]}, but the test points {test.shape[1]}.")
    mean, spread = train.mean(axis=0), train.std(axis=0)
    # Scaling up a coordinate that is constant but for rounding would let the probe read the rounding.
    spread = np.where(spread > ROUNDING * np.abs(mean), spread, np.inf)
    return (train - mean) / spread, targets, (test - mean) / spread
