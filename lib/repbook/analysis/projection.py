"""Maps of a cloud of points in a few dimensions, and how far such a map can be believed."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.linalg import orthogonal_procrustes
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from repbook.analysis.points import Points, as_points, centre, coincide, directions, distance_blocks, fingerprint
from repbook.messages.errors import UserError
from repbook.messages.progress import counted
from repbook.store import stored_arrays

Method = Literal["umap", "tsne", "pca"]
Metric = Literal["euclidean", "cosine"]

VERSION = 1
"""Raise this when a change alters the maps, so that stored ones are not read."""

UMAP_NEIGHBOURS = 15


def project(
    points: ArrayLike,
    method: Method = "umap",
    dimensions: int = 2,
    seed: int = 0,
    metric: Metric = "euclidean",
    neighbours: int | None = None,
) -> Float[np.ndarray, "point dimension"]:
    """Map the points into `dimensions` dimensions. The map is stored, and read back when it is asked for again.

    t-SNE has perplexity 30, learning rate 200 and a random start; UMAP has 15 neighbours and minimum distance 0.1.
    `neighbours` sets the perplexity or the neighbours, which shrink to fit a small cloud. Equal points share a spot.
    """
    _check(method, Method, "method")
    _check(metric, Metric, "metric")
    if dimensions not in (1, 2, 3):
        raise UserError(f"A map has 1, 2 or 3 dimensions, not {dimensions}.")
    cloud = as_points(points, at_least=dimensions + 2)
    key = {"points": fingerprint(cloud), "method": method, "dimensions": dimensions, "seed": seed, "metric": metric}
    if neighbours is not None and neighbours < 2:
        raise UserError(f"A map needs at least 2 neighbours, not {neighbours}.")
    key |= {"neighbours": neighbours} if neighbours else {}
    return _stored(key, lambda: _map(cloud, method, dimensions, seed, metric, neighbours=neighbours))


def project_graph(
    points: ArrayLike, indices: np.ndarray, distances: np.ndarray, seed: int = 0
) -> Float[np.ndarray, "point 2"]:
    """UMAP under a distance of your own, given as each point's nearest others [point, 14]. The map is stored."""
    key = {"indices": fingerprint(indices), "distances": fingerprint(distances), "seed": seed}
    return _stored(key, lambda: _lay_out(as_points(points), indices, distances, 2, seed))


def follow(clouds: Iterable[ArrayLike], seed: int = 0) -> Float[np.ndarray, "map point 2"]:
    """UMAP maps of the same things in a series of spaces, such as a network's layers. They are stored too.

    Each map starts from the one before and is turned to match it, so that a point can be followed through the series.
    """
    maps: list[Points] = []
    for points in counted(clouds, "Making maps"):
        cloud = as_points(points, at_least=4)
        if not maps or coincide(maps[-1]):
            maps.append(project(cloud, "umap", seed=seed))
        else:
            key = {"points": fingerprint(cloud), "start": fingerprint(maps[-1]), "seed": seed}
            maps.append(_stored(key, partial(_map, cloud, "umap", 2, seed, "euclidean", maps[-1])))
    return align(np.stack(maps))


def trustworthiness(points: ArrayLike, mapped: ArrayLike, neighbours: int = 10, metric: Metric = "euclidean") -> float:
    """Whether a map's neighbours are neighbours in the full space (Venna and Kaski, 2001): 1 if all, 0.5 by chance."""
    return float(point_trustworthiness(points, mapped, neighbours, metric).mean())


def point_trustworthiness(
    points: ArrayLike, mapped: ArrayLike, neighbours: int = 10, metric: Metric = "euclidean"
) -> Float[np.ndarray, " point"]:
    """Each point's term: its k neighbours on the map are charged for how far past k they rank in the full space."""
    _check(metric, Metric, "metric")
    cloud, flat = as_points(points, at_least=4), as_points(mapped)
    if len(cloud) != len(flat):
        raise UserError(f"The map has {len(flat)} points, but the cloud has {len(cloud)}.")
    if coincide(cloud):
        return np.full(len(cloud), np.nan)
    count, k = len(cloud), min(neighbours, (len(cloud) - 1) // 2)
    blocks = distance_blocks(directions(cloud) if metric == "cosine" else cloud)
    distances = (row for _, block in blocks for row in block)
    shown = NearestNeighbors(n_neighbors=k).fit(flat).kneighbors(return_distance=False)
    ranks = np.array([np.sort(row).searchsorted(row[near]) + 1 for row, near in zip(distances, shown, strict=True)])
    return 1 - 2 * (ranks - k).clip(min=0).sum(axis=1) / (k * (2 * count - 3 * k - 1))


def local_spacing(points: ArrayLike, neighbours: int = 10) -> Float[np.ndarray, " point"]:
    """Each point's mean distance to its nearest neighbours: small in a dense region, large in a sparse one."""
    cloud = as_points(points)
    k = min(neighbours, len(cloud) - 1)
    return NearestNeighbors(n_neighbors=k).fit(centre(cloud)).kneighbors()[0].mean(axis=1)


def align(maps: Float[np.ndarray, "map point dimension"]) -> Float[np.ndarray, "map point dimension"]:
    """Centre each map, and turn or mirror it to lie closest to the one before. No distance within a map changes."""
    aligned = [centre(maps[0])]
    for following in map(centre, maps[1:]):
        aligned.append(following @ orthogonal_procrustes(following, aligned[-1])[0])
    return np.stack(aligned)


def _check(value: str, choices: object, name: str) -> None:
    if value not in get_args(choices):
        raise UserError(f"There is no {name} '{value}'. Use one of: {', '.join(get_args(choices))}.")


def _stored(key: dict[str, Any], compute: Callable[[], Points]) -> Points:
    return stored_arrays("maps", {**key, "version": VERSION}, lambda: {"map": compute()})["map"]


def _map(
    cloud: Points,
    method: Method,
    dimensions: int,
    seed: int,
    metric: Metric,
    start: Points | None = None,
    neighbours: int | None = None,
) -> Points:
    cloud = directions(cloud) if metric == "cosine" else cloud
    if coincide(cloud):
        return np.zeros((len(cloud), dimensions), dtype=np.float32)
    if method == "pca":
        return _pca(cloud, dimensions, seed)
    # Copies would fill one another's neighbourhoods and fly off as islands, so each distinct point is mapped once.
    first_seen: dict[bytes, int] = {}
    kept, place = np.unique(
        [first_seen.setdefault(row.tobytes(), n) for n, row in enumerate(cloud)], return_inverse=True
    )
    if len(kept) < dimensions + 2:
        return _pca(cloud, dimensions, seed)
    if method == "umap":
        start = None if start is None else start[kept]
        return _umap(cloud[kept], dimensions, seed, metric, start, neighbours or UMAP_NEIGHBOURS)[place]
    perplexity = min(neighbours or 30, (len(kept) - 1) / 3)
    tsne = TSNE(dimensions, perplexity=perplexity, learning_rate=200, init="random", random_state=seed)
    return tsne.fit_transform(centre(cloud[kept]))[place]


def _pca(cloud: Points, dimensions: int, seed: int) -> Points:
    leading = PCA(min(dimensions, cloud.shape[1]), random_state=seed).fit_transform(centre(cloud))
    return np.pad(leading, ((0, 0), (0, dimensions - leading.shape[1])))


def _umap(cloud: Points, dimensions: int, seed: int, metric: Metric, start: Points | None, neighbours: int) -> Points:
    """UMAP on exact neighbours, which at these sizes are found sooner than its approximate search compiles."""
    search = NearestNeighbors(n_neighbors=min(neighbours, len(cloud) - 1) - 1, metric=metric)
    distances, indices = search.fit(cloud if metric == "cosine" else centre(cloud)).kneighbors()
    return _lay_out(cloud, indices, distances, dimensions, seed, start)


def _lay_out(
    cloud: Points, indices: np.ndarray, distances: np.ndarray, dimensions: int, seed: int, start: Points | None = None
) -> Points:
    """UMAP of a graph of neighbours. It looks at `cloud` only to place parts of the graph that do not touch."""
    # UMAP counts each point as its own nearest neighbour.
    graph = np.column_stack([np.arange(len(cloud)), indices]), np.pad(distances, ((0, 0), (1, 0))).astype(np.float32)
    # numba starts its threads at the first map, and sets OpenMP's count, which is torch's too. This puts it back.
    with warnings.catch_warnings(), threadpool_limits():
        # It warns of what this use forgoes: TensorFlow, threads (for a seed), and mapping new points later.
        warnings.simplefilter("ignore")
        from umap import UMAP  # Takes seconds, so only a map that is not in the store pays for it.

        mapper = UMAP(graph[0].shape[1], dimensions, random_state=seed, precomputed_knn=graph)
        if start is not None:
            mapper.set_params(init=start)
        return mapper.fit_transform(cloud)
