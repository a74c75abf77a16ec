"""Standard measures of factors and pictures: probes, and the Fréchet distance."""

import warnings
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from repbook.analysis import linear_probe, ridge_probe
from repbook.invertible_interpretation.layers import Digits


def probe_accuracy(x: ArrayLike, y: ArrayLike, new_x: ArrayLike, new_y: ArrayLike, hidden: int = 0) -> float:
    """Fit logistic regression, or a network with one layer of `hidden` units, and score it on the new points."""
    if not hidden:
        return float(np.mean(linear_probe(x, y, new_x) == np.asarray(new_y)))
    network = make_pipeline(StandardScaler(), MLPClassifier([hidden], random_state=0))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # It may stop at its last epoch.
        return network.fit(np.asarray(x), np.asarray(y)).score(np.asarray(new_x), np.asarray(new_y))


def leakage(test: Digits, factors: Mapping[str, Tensor]) -> np.ndarray:
    """[factor, concept]: a linear probe's digit accuracy and colour R², fitted on half the test images."""
    half, targets, scores = len(test.z) // 2, _targets(test), []
    for factor in factors.values():
        digits, colours = np.split(ridge_probe(factor[:half], targets[:half], factor[half:]), [10], axis=1)
        explained = 1 - np.square(colours - targets[half:, 10:]).mean() / targets[half:, 10:].var(axis=0).mean()
        scores.append([(digits.argmax(axis=1) == test.labels[half:].numpy()).mean(), explained])
    return np.array(scores)


def frechet_distance(first: Tensor, second: Tensor) -> float:
    """‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2(Σ₁Σ₂)^½), between Gaussians fitted to two sets of rows."""
    one, other = (rows.double().T.cov() for rows in (first, second))
    overlap = torch.linalg.eigvals(one @ other).real.clamp_min(0).sqrt().sum()
    return float((first.mean(dim=0) - second.mean(dim=0)).square().sum() + one.trace() + other.trace() - 2 * overlap)


def _targets(test: Digits) -> np.ndarray:
    return torch.cat([torch.eye(10)[test.labels], test.colours], dim=1).numpy()
