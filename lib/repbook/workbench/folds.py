"""Dealing items into folds, and scoring predictions of them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

from repbook.evidence import Estimate
from repbook.messages.errors import UserError
from repbook.messages.wording import some
from repbook.workbench.items import Items
from repbook.workbench.neighbours import Duplicates, Rows, linked_groups

Values = Float[np.ndarray, " item"]

DEPENDENCE = 2
"""Each item is scored once and also trains the probes that score the others, which about doubles the variance."""


@dataclass(frozen=True)
class Folds:
    """Each item's class number or quantity `y`, which is NaN if it is not scored, its group, and its fold, `of`."""

    y: Values
    groups: Rows
    of: Rows
    count: int
    classes: int
    """How many there are, or 0 for quantities."""

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, y=self.y[rows], groups=self.groups[rows], of=self.of[rows])

    @property
    def measure(self) -> str:
        return "balanced accuracy" if self.classes else "R²"

    @property
    def spec(self) -> str:
        return ".1%" if self.classes else ".2f"

    def weights(self) -> Values:
        """They sum to 1, and every class has the same share. All of the items must have a label."""
        _, kinds, sizes = np.unique(self.y * bool(self.classes), return_inverse=True, return_counts=True)
        return 1 / sizes[kinds] / len(sizes)

    def merit(self, predicted: Values) -> Values:
        """Each item's term of the score: their weighted mean is the balanced accuracy, or for quantities R²."""
        if self.classes:
            return np.where(np.isnan(self.y), np.nan, predicted == self.y)
        errors, deviations = np.square(predicted - self.y), np.square(self.y - np.nanmean(self.y))
        variance = np.nanmean(deviations) or 1
        unexplained = np.nanmean(errors) / variance
        return 1 - unexplained + (unexplained * deviations - errors) / variance

    def score(self, merit: Values, less: Values | None = None) -> Estimate:
        """The score, or its paired difference from another, with a t interval in which a group is one draw."""
        rows = ~np.isnan(self.y)
        terms, weights = (merit if less is None else merit - less)[rows], self[rows].weights()
        value, groups = weights @ terms, self.groups[rows]
        draws = 1 / np.square(np.bincount(groups, weights)).sum()
        # One more group, or item of the rarest class, might differ. So a few that all agree give a wide interval.
        variance = np.square(np.bincount(groups, weights * (terms - value))).sum() + max(1 / draws, weights.max()) ** 2
        half = stdtrit(max(draws - 1, 1), 0.975) * np.sqrt(DEPENDENCE * variance)
        ends = np.clip([value - half, value + half], (0 if less is None else -1) if self.classes else -np.inf, 1)
        return Estimate(value, min(ends[0], value), max(ends[1], value), rows.sum(), "items")


def make_folds(items: Items, duplicates: Duplicates, count: int, seed: int, notes: list[str]) -> Folds:
    """Deal the items into folds, each with its duplicates and its group. A class needs two folds to be scored."""
    groups, targets = duplicates.groups, items.targets
    if items.groups is not None:
        firsts = np.unique(items.groups, return_index=True)[1][items.groups]
        groups = linked_groups(np.vstack([duplicates.pairs, np.column_stack([firsts, range(len(items))])]), len(items))
        if np.bincount(groups).max() > max(2 * np.bincount(items.groups).max(), len(items) / count):
            groups = items.groups
            notes.append("Duplicates would chain many of the groups into one, so only the groups are kept together.")
    of = deal_folds(targets, groups, count, seed)
    spread = np.bincount(np.unique((targets * count + of)[targets >= 0]) // count)
    y, classes = items.quantities, 0
    if y is None:
        y, classes = np.where((targets >= 0) & (spread[targets] > 1), targets, np.nan), len(items.classes)
        if lone := [items.classes[target] for target in np.flatnonzero(spread == 1)]:
            notes.append(f"Classes that are one item or one group are learnt, but cannot be tested: {some(lone)}.")
    known = ~np.isnan(y)
    if len(np.unique(y[known])) < 2 or len(np.unique(of[known])) < count:
        raise UserError(
            f"The labelled items are only {len(np.unique(groups[targets >= 0]))} groups of related items. "
            f"That is too few for {count} folds, with two classes in at least two folds. Add more, or set groups."
        )
    return Folds(y, groups, of, count, classes)


def deal_folds(targets: Rows, groups: Rows, count: int, seed: int) -> Rows:
    """Each item's fold. Whole groups are dealt out in turn, by their rarest class, so every fold has some of each."""
    rarity = np.argsort(np.argsort(-np.bincount(targets[targets >= 0])))
    rarest = np.full(groups.max() + 1, -1)
    np.maximum.at(rarest, groups, np.where(targets >= 0, rarity[targets], -1))
    shuffled = np.random.RandomState(seed).permutation(len(rarest))
    turn = np.argsort(shuffled[np.argsort(rarest[shuffled], kind="stable")])
    return (turn % count)[groups]
