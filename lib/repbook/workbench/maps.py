"""Maps of a few layers, with each item's true neighbours and how faithful the map is to them."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from sklearn.neighbors import NearestNeighbors

from repbook.analysis.projection import follow, point_trustworthiness
from repbook.workbench.choices import Choice
from repbook.workbench.features import Features
from repbook.workbench.items import Items
from repbook.workbench.neighbours import Rows, nearest, on_sphere, sample_rows
from repbook.workbench.settings import Settings

MOST_SHOWN = {"text": 12_000, "array": 12_000, "image": 3000}
"""What keeps a page under 10 MB."""

NEIGHBOURS = 6
STEP = 0.15
"""How far an item beyond the sample may lie from its nearest neighbour, in UMAP's units."""


@dataclass(frozen=True)
class LayerMap:
    """Every item's place. `near` and `trust` are for the items that are shown, and `near` counts among those."""

    points: Float[np.ndarray, "item 2"]
    near: Int[np.ndarray, "shown near"]
    trust: Float[np.ndarray, " shown"]


@dataclass(frozen=True)
class Maps:
    """The maps by layer, the `chosen` features among them, the rows `shown`, and how many they were `fitted` to."""

    layers: dict[Choice, LayerMap]
    chosen: Choice
    shown: Rows
    fitted: int

    def description(self, count: int) -> str:
        """What the maps of `count` items show, and where they rest on a sample."""
        text = f"The chosen map is of {self.chosen}. Distances are cosines of standardised vectors."
        if self.fitted < count:
            text += f" UMAP was fitted to a random {self.fitted:,} items, and each other item lies beside its nearest."
        if len(self.shown) < count:
            text += f" Only a random {len(self.shown):,} are shown, searched and listed as neighbours."
        return text


def make_maps(items: Items, features: Features, chosen: Choice, settings: Settings) -> Maps:
    """UMAP of the chosen features, and of other layers of that model. Items beyond the sample join their nearest."""
    depth = (model := features.models[chosen.model]).usual.layer
    spread = np.unique(np.linspace(min(1, depth), depth, settings.map_layers).round()).astype(int).tolist()
    spread.remove(min(spread, key=lambda layer: abs(layer - chosen.layer)))
    pooling = chosen.pooling if Choice(chosen.model, 0, chosen.pooling) in model.choices else model.usual.pooling
    choices = [own for own in model.choices if own == chosen or (own.layer in spread and own.pooling == pooling)]
    fitted, shown = (sample_rows(len(items), n, settings.seed) for n in (settings.map_points, MOST_SHOWN[items.kind]))
    others = np.setdiff1d(np.arange(len(items)), fitted)
    layouts = follow([on_sphere(features[choice])[fitted] for choice in choices], settings.seed)
    layers = {}
    for choice, layout in zip(choices, layouts, strict=True):
        vectors, points = on_sphere(features[choice]), np.zeros((len(items), 2))
        points[fitted] = layout
        if len(others):
            search = NearestNeighbors(n_neighbors=2, algorithm="brute").fit(vectors[fitted])
            first, second = layout[search.kneighbors(vectors, return_distance=False)[others].T]
            # A short step only: halfway might be the empty space between two clusters.
            length = np.linalg.norm(second - first, axis=1, keepdims=True)
            points[others] = first + (second - first) * np.minimum(0.4, STEP / length.clip(min=STEP))
        vectors = vectors[shown]
        layers[choice] = LayerMap(
            points, nearest(vectors, NEIGHBOURS)[0], point_trustworthiness(vectors, points[shown])
        )
    return Maps(layers, chosen, shown, len(fitted))
