"""Fitting the classifier that a reader takes away, and calibrating it on predictions of held-out folds."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize
from scipy.special import log_softmax

from repbook.analysis.points import Points
from repbook.workbench.classifier import Classifier, Description, signs
from repbook.workbench.features import Features
from repbook.workbench.items import Items
from repbook.workbench.neighbours import Rows
from repbook.workbench.probes import fitted, quietly, side_by_side
from repbook.workbench.selection import Selection

FLAGGED = 0.05
"""The share of ordinary new items that are to be called unfamiliar."""

FEWEST_BEHIND = 3
"""A centre is the mean of at least so many unrelated items, so that it is none of them."""


def fit_classifier(items: Items, features: Features, selection: Selection) -> Classifier:
    """The leading features and their penalty, on every labelled item, whether or not its class could be scored."""
    (choice, penalty, trial), scored, known = selection.picks[-1], ~np.isnan(selection.folds.y), items.targets >= 0
    folds = replace(selection.folds, y=items.targets) if selection.folds.classes else selection.folds
    (mean, spread), x = choice.scaling(vectors := features[choice]), choice.scaled(vectors)
    # A class that is one item, as a slip of the hand makes, must not weigh as much as a real one.
    sizes, tested = np.bincount(items.targets[known]), np.unique(items.targets[scored])
    heaviest, factors = 1 / len(sizes) / sizes[tested].min(), np.log(trial.factors[-1])
    order = tested[np.argsort(sizes[tested])]
    boost = np.interp(np.log(sizes), np.log(sizes[order]), factors[order]) if folds.classes else np.zeros(1)

    def fit(rows: np.ndarray) -> dict[str, np.ndarray]:
        probe = fitted(x[rows], folds[rows], penalty, heaviest * known.sum() / rows.sum())
        weights, bias = np.atleast_2d(probe.coef_), np.atleast_1d(probe.intercept_)
        if folds.classes and len(weights) == 1:  # scikit-learn keeps one row, for the second class against the first.
            weights, bias = np.vstack([0 * weights, weights]), np.append(0, bias)
        bias = bias + boost[np.unique(items.targets[rows]) if folds.classes else 0]
        return {"weights": weights, "bias": bias, "centres": _centres(x[rows], items.targets[rows], folds.groups[rows])}

    def held_out(fold: int) -> np.ndarray:
        own, held = fit(known & (folds.of != fold)), x[scored & (folds.of == fold)]
        return signs(held, held @ own["weights"].T + own["bias"], own["centres"])

    with quietly():
        arrays = fit(known) | {"mean": mean, "spread": spread}
    arrays["blend"] = _blend(*np.hstack(side_by_side(held_out, range(folds.count))))
    if folds.classes:
        outputs, y = trial.outputs[:, tested].clip(min=1e-30), np.searchsorted(tested, folds.y[selection.rows])
        sharpness, power = calibrate(np.log(outputs) + boost[tested], y, sizes[tested])
        arrays |= {"sharpness": np.array([sharpness]), "shift": power * np.log(sizes / sizes.sum())}

    model, classes, columns = features.models[choice.model], items.classes[: folds.classes], items.sheet.reads
    about = Description(items.kind, choice.model, "", [choice.layer], "", classes, list(map(str, columns)))
    if (source := model.found) is None:
        about = replace(about, model=choice.name, layers=[0]) if choice.name else about
        return Classifier(replace(about, named=items.inputs[0].role != "alone"), arrays)
    (pooling, layers), folder = model.parts[choice], source.folder if source.pinned == str(source.folder) else None
    span = next((tuple(map(float, image.span)) for image in items.inputs if getattr(image, "span", None)), None)
    fields = {"prefix": getattr(source, "prefix", ""), "span": span, "tiny": source.tiny, **model.arguments}
    about = replace(about, model=source.name, revision=source.source.revision, layers=layers, pooling=pooling)
    return Classifier(replace(about, local=bool(folder), **fields), arrays, folder)


def _centres(x: Points, targets: Rows, groups: Rows) -> Points:
    """The mean of each class. The classes that are too small for one share theirs, if together they are enough."""
    large = np.bincount(np.unique([targets, groups], axis=1)[0]) >= FEWEST_BEHIND
    parts = (np.where(large[targets], targets, -1) == target for target in [-1, *np.flatnonzero(large)])
    found = [x[rows].mean(axis=0) for rows in parts if len(np.unique(groups[rows])) >= FEWEST_BEHIND]
    return np.array(found or [0 * x[0]])


def _blend(distance: np.ndarray, lead: np.ndarray) -> np.ndarray:
    """The terms of a score in which both signs count alike, and a typical held-out item has 0.

    The lead is capped, as an item far beyond its class has a large one, which must not make up for its distance.
    """
    per_distance, per_lead = (1 / sign.std() if sign.std() > 1e-6 else 0 for sign in (distance, lead))
    per_distance, most = per_distance or 1, np.quantile(lead, 0.75)
    scores = per_distance * distance - per_lead * lead.clip(max=most)
    usual, limit = np.quantile(scores, [0.5, 1 - FLAGGED], method="weibull")
    return np.insert(np.array([per_distance, per_lead, -usual]) / max(limit - usual, 1e-3), 2, most)


def calibrate(scores: Float[np.ndarray, "item class"], y: Rows, sizes: Rows) -> np.ndarray:
    """The factor and the power of the shift under which held-out `scores` make the labels `y` most probable.

    The factor is temperature scaling (Guo et al. 2017). The shift restores how common each class is, which the probe
    was made to ignore. One more item is taken to be wrong, so that a few that are all right do not give certainty.
    """
    commonness = np.log(sizes / sizes.sum())
    targets = np.full(scores.shape, 1 / (len(y) + 2) / (scores.shape[1] - 1))
    targets[range(len(y)), y] = 1 - 1 / (len(y) + 2)

    def loss(factors: np.ndarray) -> float:
        return -(targets * log_softmax(factors[0] * scores + factors[1] * commonness, axis=1)).sum() / len(y)

    return minimize(loss, [1, 1], bounds=[(0, 100), (0, 5)]).x
