"""The ways to turn an item into a vector, among which the workbench chooses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from repbook.analysis.points import Points, directions, scaling

JOINED = "joined"


def joined_layers(depth: int) -> list[int]:
    """The layers that together are one more candidate. They lie far apart, so that each adds something."""
    return [0, depth // 2, depth]


def join(layers: Sequence[Points]) -> Points:
    """One layer as it is, or several side by side, each scaled to length 1."""
    return layers[0] if len(layers) == 1 else np.hstack([directions(layer) for layer in layers])


@dataclass(frozen=True)
class Choice:
    """A model, a layer and a pooling. A reader's own arrays have no pooling, and a network's layers have a `name`."""

    model: str
    layer: int
    pooling: str
    name: str = field(default="", compare=False)

    def __iter__(self) -> Iterator[str | int]:
        return iter((self.model, self.layer, self.pooling))

    def __str__(self) -> str:
        if self.pooling == JOINED:
            return "{}, layers {}, {} and {} joined".format(self.model, *joined_layers(self.layer))
        poolings = {"mean": "mean pooling", "first": "first token", "last": "last token", "output": "its own output"}
        pooling = poolings.get(self.pooling, self.pooling.replace("_", " "))
        return ", ".join(filter(None, [self.model, f"layer {self.title}", pooling]))

    @property
    def title(self) -> str:
        """The layer's name, or else its number."""
        return self.name or str(self.layer)

    def scaling(self, vectors: Points) -> tuple[np.ndarray, np.ndarray]:
        """What a probe subtracts from each coordinate and divides it by. Joined layers keep their proportions."""
        mean, spread = scaling(vectors)
        if self.pooling == JOINED and (varies := np.isfinite(spread)).any():
            spread[varies] = np.sqrt(np.square(spread[varies]).mean())
        return mean, spread

    def scaled(self, vectors: Points) -> Points:
        """The vectors as a probe gets them."""
        mean, spread = self.scaling(vectors)
        centred = vectors - mean
        return np.divide(centred, spread, out=centred)
