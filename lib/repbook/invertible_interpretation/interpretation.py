"""A fitted T with named factors."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain

import pandas as pd
import torch
from torch import Tensor

from repbook.invertible_interpretation.factors import slices
from repbook.invertible_interpretation.flow import Flow, Vectors
from repbook.invertible_interpretation.linear import Translation
from repbook.messages.errors import UserError


@dataclass(frozen=True, eq=False)
class Interpretation:
    """T, and the size of each factor in the order of T's output. Results are on the device of what is given.

    `scores` has a row for each T that `interpret` tried: its figures on the held-out pairs, and whether it was kept.
    """

    flow: Flow | Translation
    sizes: Mapping[str, int]
    scores: pd.DataFrame = field(default_factory=pd.DataFrame)

    @torch.no_grad()
    def factors(self, z: Vectors) -> dict[str, Tensor]:
        """T(z), cut into its factors."""
        y = self._apply(lambda own: self.flow(own)[0], z)
        return {name: y[:, place] for name, place in slices(self.sizes).items()}

    @torch.no_grad()
    def latents(self, factors: Mapping[str, Tensor]) -> Vectors:
        """The z that has these factors."""
        return self._apply(self.flow.inverse, torch.cat([factors[name] for name in self.sizes], dim=1))

    def swap(self, z: Vectors, donor: Vectors, factor: str) -> Vectors:
        """Each z, with one factor taken from its donor."""
        return self.latents({**self.factors(z), factor: self.factors(donor)[self._known(factor)]})

    def walk(self, z: Vectors, factor: str, steps: int, memory: float = 0.9, seed: int = 0) -> Tensor:
        """[step, n, latent]: each z while one factor drifts by y ← ρy + √(1 − ρ²)ε, which keeps it standard normal."""
        generator, factors, path = torch.Generator().manual_seed(seed), self.factors(z), [z]
        for _ in range(steps):
            noise = torch.randn(factors[self._known(factor)].shape, generator=generator).to(z.device)
            factors[factor] = memory * factors[factor] + math.sqrt(1 - memory**2) * noise
            path.append(self.latents(factors))
        return torch.stack(path)

    @torch.no_grad()
    def between(self, start: Vectors, end: Vectors, share: float) -> Vectors:
        """The z that lies `share` of the way along the straight line from T(start) to T(end)."""
        first, last = self.factors(start), self.factors(end)
        return self.latents({name: torch.lerp(first[name], last[name], share) for name in self.sizes})

    def _apply(self, function: Callable[[Tensor], Tensor], z: Vectors) -> Tensor:
        """A direction of T, on T's own device and in its precision."""
        z = torch.as_tensor(z)
        if z.ndim != 2 or z.shape[1] != sum(self.sizes.values()):
            raise UserError(
                f"T takes vectors [n, {sum(self.sizes.values())}], and was given the shape {list(z.shape)}."
            )
        return function(z.to(next(chain(self.flow.parameters(), self.flow.buffers())))).to(z.device)

    def _known(self, factor: str) -> str:
        if factor not in self.sizes:
            raise UserError(f"There is no factor '{factor}'. Use one of: {', '.join(self.sizes)}.")
        return factor
