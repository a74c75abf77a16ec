"""The standard measures of a cloud's shape that chapter 4 follows through the layers, as jackknife replicates."""

from collections.abc import Callable

import numpy as np

from repbook.analysis import geometry
from repbook.analysis.clusters import excess_silhouettes
from repbook.analysis.jackknife import Replicates, Subsets, subsets
from repbook.analysis.points import Points, standardise

MOST_COMPARED = 5000
"""Measures that compare every text with every other use at most this many, so that their cost stops growing."""

Measure = Callable[[Points, Subsets], Replicates]


def _capped(measure: Measure) -> Measure:
    def on_a_sample(points: Points, keep: Subsets) -> Replicates:
        rows = np.sort(np.random.RandomState(0).permutation(len(points))[:MOST_COMPARED])
        return measure(points[rows], keep[:, rows])

    return on_a_sample


MEASURES: dict[str, Measure] = {
    "mean cosine": geometry.cosines,
    "participation ratio": geometry.participation_ratios,
    "standardised ratio": lambda points, keep: geometry.participation_ratios(standardise(points), keep),
    "intrinsic dimension": _capped(geometry.intrinsic_dimensions),
    "share of top 3 coordinates": geometry.largest_shares,
}
"""Measures of a cloud, by name. Each takes points [text, width] and the jackknife's subsets, and measures each."""
LIMITS = dict(zip(MEASURES, [(-1, 1), (1, np.inf), (1, np.inf), (0, np.inf), (0, 1)], strict=True))
"""The lowest and the highest value that each of the `MEASURES` can have."""


def clustering(points: Points, seed: int = 0) -> Replicates:
    """The excess silhouette: how much more clearly a cloud falls into clusters than a Gaussian, over ten trials."""
    return _capped(excess_silhouettes)(points, subsets(len(points), seed, smallest=max(1, len(points) // 10)))
