"""A frozen network's hidden layer, as the encoded pairs that T is fitted to and the images that it is tested on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from repbook.invertible_interpretation.colouring import Colours, Grey, Pictures, jitter, tint, to_grey
from repbook.invertible_interpretation.flow import Vectors
from repbook.invertible_interpretation.style import Style
from repbook.training import Batch, Run, Splits
from repbook.training.splits import digest

CHUNK = 256
MEASURED = 20_000
PAIRINGS = 3
"""There are this many digit pairs for each colour pair, since the digit is much the harder concept."""
Sides = Float[Tensor, "pair 2 latent"]


@dataclass(frozen=True, eq=False)
class Digits:
    """Coloured images, with what they show. `z` is each one's posterior mean, and `drawn` a sample."""

    grey: Grey
    labels: Tensor
    colours: Colours
    z: Vectors
    drawn: Vectors

    @cached_property
    def pictures(self) -> Pictures:
        """The images in their colours."""
        return tint(self.grey, self.colours)


@dataclass(frozen=True, eq=False)
class Pairs:
    """The mean `z` and the standard deviation of both sides of some pairs.

    `origin` names the computation behind them, since their last bits differ between machines. Without one, a run is
    keyed by their values.
    """

    z: Sides
    deviation: Sides | None = None
    origin: str = ""

    def drawn(self) -> Sides:
        """One fixed sample of each side of the first pairs."""
        return self.means() if self.deviation is None else _drawn(self.means(), self.deviation[:MEASURED], 0)

    def means(self) -> Sides:
        """The same pairs without their noise."""
        return self.z[:MEASURED].float()

    def first(self, count: int) -> "Pairs":
        """Only so many of the pairs."""
        return Pairs(self.z[:count], None if self.deviation is None else self.deviation[:count], self.origin)


# Many jobs train on the same pairs, and share one copy.
_IN_USE: WeakValueDictionary[str, Splits] = WeakValueDictionary()


def training_pairs(marked: Sequence[tuple[Pairs, Bool[Tensor, " latent"]]]) -> Splits:
    """A row for every pair, with the coordinates in which it should agree as the column "shared"."""
    origin = " ".join(
        f"{pairs.origin or digest({'z': pairs.z})} {len(pairs.z)} {shared.tolist()}" for pairs, shared in marked
    )
    parts = [
        {
            "z": pairs.z,
            "deviation": torch.zeros_like(pairs.z) if pairs.deviation is None else pairs.deviation,
            "shared": shared.expand(len(pairs.z), -1),
        }
        for pairs, shared in marked
    ]
    columns = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    return _IN_USE.setdefault(origin, Splits(columns, origin=origin))


@dataclass(frozen=True, eq=False)
class Layer:
    """The hidden layer z of a trained network. What is computed from it is small, and stays on the CPU."""

    run: Run
    data: Splits
    seed: int

    @cached_property
    def network(self) -> Any:
        """The frozen autoencoder or classifier."""
        return self.run.model()

    def posterior(self, pictures: Pictures) -> Float[Tensor, "2 n latent"]:
        """E: the mean and the standard deviation of each picture's z."""
        return torch.cat([torch.stack(self.network.encode(part)) for part in pictures.split(2 * CHUNK)], dim=1)

    @cached_property
    def known(self) -> Digits:
        """Up to 20,000 of the training images, each in one random colour."""
        return self._digits({name: column[:MEASURED] for name, column in self.data.train.items()}, self.seed)

    @cached_property
    def test(self) -> Digits:
        """The test images, each in one random colour. Their seed is beyond any run's, so no colour was trained on."""
        return self._digits(self.data.test, self.seed + 2**31)

    @cached_property
    def pairs(self) -> dict[str, Pairs]:
        """By concept, pairs of training images that have it in common and are otherwise unrelated."""
        pixels, labels = self.data.train["pixels"], self.data.train["labels"]
        generator = torch.Generator().manual_seed(self.seed)
        rows = torch.stack([torch.arange(len(labels)), torch.randperm(len(labels), generator=generator)], dim=1)
        same_colour = self._encoded_pairs(lambda part: jitter(to_grey(pixels[rows[part].flatten()]), 1))
        pairings = [_alike(labels[rows.flatten()], generator) for _ in range(PAIRINGS)]
        same_digit = same_colour.flatten(1, 2)[:, torch.cat(pairings)]
        return {"digit": self._named(same_digit, "digit"), "colour": self._named(same_colour, "colour")}

    def sketch_pairs(self, style: Style) -> Pairs:
        """Each training image in one colour, redrawn in the style of each sketch. No label is used."""

        def redrawn(part: Tensor) -> Grey:
            grey = to_grey(self.data.train["pixels"][part])
            return torch.stack([style.redraw(grey, sketch) for sketch in (0, 1)], dim=1).flatten(0, 1)

        encoded = self._encoded_pairs(redrawn)
        # Which sketch comes first is random, so that the pairs' two sides have one distribution.
        flip = torch.rand(encoded.shape[1], 1, 1, generator=torch.Generator().manual_seed(self.seed)) < 0.5
        kind = " ".join(f"{gap:.2f}" for gap in style.difference)
        return self._named(torch.where(flip, encoded.flip(2), encoded), f"sketches {kind}")

    def _digits(self, split: Batch, seed: int) -> Digits:
        grey, labels = to_grey(split["pixels"]), split["labels"]
        colours = torch.rand(len(labels), 3, generator=torch.Generator().manual_seed(seed))
        mean, deviation = self.posterior(tint(grey, colours))
        return Digits(grey, labels, colours, mean, _drawn(mean, deviation, seed + 1))

    def _encoded_pairs(self, draw: Callable[[Tensor], Grey]) -> Float[Tensor, "2 pair 2 latent"]:
        """Encode, a chunk of training images at a time, the two images that `draw` makes for each, in one colour."""
        encoded = []
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            for part in torch.arange(len(self.data.train["labels"])).split(CHUNK):
                encoded.append(self.posterior(tint(draw(part), torch.rand(len(part), 3).repeat_interleave(2, dim=0))))
        return torch.cat(encoded, dim=1).unflatten(1, (-1, 2)).half()  # A page holds millions of these.

    def _named(self, encoded: Tensor, kind: str) -> Pairs:
        origin = f"{kind} {self.run.digest} {self.data.without_test().fingerprint} {self.seed}"
        return Pairs(encoded[0], encoded[1], origin)


def _alike(labels: Tensor, generator: torch.Generator) -> Int[Tensor, "pair 2"]:
    """Nearly every row, paired at random with another of its label. The pairs come in a random order."""
    shuffled = torch.randperm(len(labels), generator=generator)
    ordered, order = labels[shuffled].sort(stable=True)
    pairs = shuffled[order].view(-1, 2)[ordered[::2] == ordered[1::2]]
    return pairs[torch.randperm(len(pairs), generator=generator)]


def _drawn(mean: Tensor, deviation: Tensor, seed: int) -> Tensor:
    return mean + deviation * torch.randn(mean.shape, generator=torch.Generator().manual_seed(seed))
