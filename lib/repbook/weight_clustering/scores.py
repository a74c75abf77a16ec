"""How well a space sorts tokens into classes: by its neighbours, and by clusters found without the labels."""

import warnings
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_mutual_info_score

from repbook.analysis import jackknife
from repbook.analysis.points import Points, squared_distances
from repbook.evidence import Estimate, bootstrap
from repbook.pretrained import LanguageModel

NEIGHBOURS = 10
Distances = Float[np.ndarray, "token token"]
"""Squared distances, with infinity on the diagonal."""


class Graph(NamedTuple):
    """Each token's nearest others, nearest first."""

    indices: Int[np.ndarray, "token neighbour"]
    distances: Float[np.ndarray, "token neighbour"]


def nearest(distances: Distances, count: int = NEIGHBOURS) -> Graph:
    """The `indices` and `distances` of each token's `count` nearest others, or of as many as there are."""
    count = min(count, len(distances) - 1)
    near = np.argpartition(distances, count - 1, axis=1)[:, :count]
    near = np.take_along_axis(near, np.take_along_axis(distances, near, axis=1).argsort(axis=1, kind="stable"), axis=1)
    return Graph(near, np.sqrt(np.take_along_axis(distances, near, axis=1)))


def voted_right(
    distances: Distances, labels: np.ndarray, among: np.ndarray | None = None
) -> Bool[np.ndarray, " token"]:
    """Whether each token's ten nearest others vote for its own label. A tie goes to the nearer neighbours."""
    if among is not None:
        distances, labels = distances[np.ix_(among, among)], labels[among]
    if len(labels) < 2:
        return np.full(1, np.nan)
    names, codes = np.unique(labels, return_inverse=True)
    near = codes[nearest(distances).indices]
    votes = np.zeros((len(labels), len(names)))
    np.add.at(votes, (np.arange(len(labels))[:, None], near), 1 + 0.5 ** np.arange(1, near.shape[1] + 1))
    return votes.argmax(axis=1) == codes


def balanced_accuracy(right: np.ndarray, labels: np.ndarray) -> Estimate:
    """The share of tokens that are `right`, averaged over the labels. Chance is one over the number of labels."""
    if len(set(labels)) < 2:
        return Estimate(np.nan, n=len(labels), interval_over="tokens")

    def statistic(flags: np.ndarray, codes: np.ndarray) -> float:
        counts = np.bincount(codes)
        return float((np.bincount(codes, flags)[counts > 0] / counts[counts > 0]).mean())

    return bootstrap(statistic, right, np.unique(labels, return_inverse=True)[1], over="tokens")


def cluster_scores(points: Points, classes: np.ndarray, seed: int) -> dict[str, Estimate]:
    """The adjusted mutual information of two clusterings with the classes. An interval takes the clusters as given.

    k-means is told the number of classes. HDBSCAN chooses its own number, and its outliers count as one more cluster.
    """
    distances = np.sqrt(squared_distances(points), dtype=np.float64)
    np.fill_diagonal(distances, 0)
    density = HDBSCAN(max(5, len(points) // 200), min_samples=5, metric="precomputed", copy=False)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        means = KMeans(len(set(classes)), n_init=3, random_state=seed).fit_predict(points)
    found = {"k-means": means, "HDBSCAN": density.fit_predict(np.maximum(distances, distances.T))}
    scores = {method: jackknife.replicates(adjusted_mutual_info_score, classes, found[method]) for method in found}
    return {method: jackknife.estimate(score, len(points), "tokens") for method, score in scores.items()}


def unembedding_rows(model: LanguageModel, words: np.ndarray) -> tuple[Bool[np.ndarray, " word"], Points]:
    """Which words are one token of a pretrained model after a space, and those tokens' rows of its embedding.

    GPT-2, like most small language models, uses that same matrix as its unembedding.
    """
    tokenizer, network = model.load()
    ids = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
    table = network.get_input_embeddings().get_parameter("weight")
    return np.array([len(own) == 1 for own in ids]), table[[own[0] for own in ids if len(own) == 1]].numpy()
