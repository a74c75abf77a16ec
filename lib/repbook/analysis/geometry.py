"""The shape of a cloud of points, measured in its full space. A measure that a cloud does not have is NaN.

Each measure is computed for several subsets of the points at once, which is what a jackknife needs.
"""

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from repbook.analysis.jackknife import Replicates, Subsets, everything
from repbook.analysis.points import ROUNDING, Points, as_points, centre, coincide, directions, distance_blocks


def mean_cosine(points: ArrayLike, standardised: bool = False) -> float:
    """The mean cosine over all pairs of different points: near 1 in a narrow cone, near 0 with no shared direction.

    `standardised` first gives each coordinate mean 0 and variance 1 (Timkey and van Schijndel, 2021).
    """
    cloud = as_points(points)
    if standardised:
        if coincide(cloud):
            return np.nan
        spread, rounding = cloud.std(axis=0, dtype=np.float64), ROUNDING * np.abs(cloud[0]).max()
        cloud = centre(cloud.astype(np.float64)) / np.where(spread > rounding, spread, np.inf)
    return float(cosines(cloud, everything(len(cloud)))[0])


def participation_ratio(points: ArrayLike) -> float:
    """(Σλ)² / Σλ² over the covariance's eigenvalues λ: k if the variance is shared equally by k directions."""
    cloud = as_points(points)
    return float(participation_ratios(cloud, everything(len(cloud)))[0])


def largest_share(points: ArrayLike, count: int = 3, centred: bool = False) -> float:
    """The share of the points' squared length (or, if `centred`, variance) in their `count` largest coordinates."""
    cloud = as_points(points)
    if centred and coincide(cloud):
        return np.nan
    return float(largest_shares(centre(cloud) if centred else cloud, everything(len(cloud)), count)[0])


def intrinsic_dimension(points: ArrayLike) -> float:
    """The dimension of the surface that the points lie on, by the two-nearest-neighbour method (Facco et al., 2017)."""
    cloud = as_points(points, at_least=3)
    return float(intrinsic_dimensions(cloud, everything(len(cloud)))[0])


def cosines(points: Points, keep: Subsets) -> Replicates:
    """For unit vectors u, the sum of cosines over pairs is |Σu|² - Σ|u|², so no pair is ever formed."""
    units = directions(points.astype(np.float64))
    count, own = keep.sum(axis=1), (keep & units.any(axis=1)).sum(axis=1)
    return (np.square(keep @ units).sum(axis=1) - own) / (count * (count - 1))


def participation_ratios(points: Points, keep: Subsets) -> Replicates:
    """Σλ is the scatter matrix's trace and Σλ² the sum of its squared entries, so no eigenvalue is computed."""
    ratios = np.full(len(keep), np.nan)
    if coincide(points):
        return ratios
    cloud = centre(points)
    wide = len(cloud) <= cloud.shape[1]
    whole = cloud @ cloud.T if wide else cloud.T @ cloud  # Both have the same non-zero eigenvalues.
    for index, kept in enumerate(keep):
        if wide:
            scatter = centre(centre(whole[np.ix_(kept, kept)]).T)
        else:
            dropped = np.vstack([cloud[~kept], cloud[~kept].sum(axis=0) / kept.sum() ** 0.5], dtype=cloud.dtype)
            scatter = whole - dropped.T @ dropped  # The last row moves the centre to the kept points' mean.
        if (trace := np.trace(scatter, dtype=np.float64)) > ROUNDING * np.trace(whole):
            ratios[index] = trace**2 / np.einsum("ab,ab->", scatter, scatter, dtype=np.float64)
    return ratios


def largest_shares(points: Points, keep: Subsets, count: int = 3) -> Replicates:
    """The share of squared length in the `count` largest coordinates."""
    energy = np.sort(keep.astype(points.dtype) @ np.square(points), axis=1).astype(np.float64)
    total = energy.sum(axis=1)
    return energy[:, -count:].sum(axis=1) / np.where(total > 0, total, np.nan)


def intrinsic_dimensions(points: Points, keep: Subsets) -> Replicates:
    """Each subset finds its own two nearest neighbours. A repeated point counts once."""
    if coincide(points):
        return np.full(len(keep), np.nan)
    tolerance = ROUNDING * np.square(centre(points)).sum(axis=1).mean()
    places = np.arange(len(points))
    copies = np.concatenate(
        [((block <= tolerance) & (places < places[rows, None])).any(axis=1) for rows, block in distance_blocks(points)]
    )
    # A subset lacks few points, so its two nearest are almost always among these.
    reach = min(10, len(points) - 1)
    near, apart = np.empty((len(points), reach), dtype=np.intp), np.empty((len(points), reach), dtype=points.dtype)
    for rows, block in distance_blocks(points):
        block[:, copies] = np.inf
        near[rows] = np.argpartition(block, reach - 1, axis=1)[:, :reach]
        apart[rows] = np.take_along_axis(block, near[rows], axis=1)
    apart[copies] = np.inf
    dimensions = []
    for kept in keep:
        two = np.sort(np.where(kept[near], apart, np.inf)[kept], axis=1)[:, :2]
        two = two[np.isfinite(two[:, 1])]
        dimensions.append(_rate(np.log(two[:, 1] / two[:, 0]) / 2))
    return np.array(dimensions)


def _rate(ratios: Float[np.ndarray, " point"]) -> float:
    """In d dimensions log(r₂ / r₁) is exponential with rate d. This is the rate's maximum-likelihood estimate.

    The largest tenth, which near-copies would dominate, are censored: they count only as "at least this large".
    """
    if len(ratios) < 3 or (ceiling := np.quantile(ratios, 0.9)) <= 0:
        return np.nan
    return 0.9 * len(ratios) / float(ratios.clip(max=ceiling).sum(dtype=np.float64))
