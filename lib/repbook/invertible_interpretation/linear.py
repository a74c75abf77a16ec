"""The linear T of `interpret`, in closed form, and a flow on top of it."""

from collections.abc import Collection, Mapping

import torch
from jaxtyping import Float
from sklearn.covariance import ledoit_wolf
from torch import Tensor, nn

from repbook.invertible_interpretation.flow import Flow, Mapped, Vectors

Pairs = Mapping[str, tuple[Vectors, Vectors]]


def linear_map(
    pairs: Pairs, held_out: Pairs, most: Mapping[str, int], differing: Collection[str]
) -> tuple[Float[Tensor, " latent"], Float[Tensor, "latent latent"], dict[str, int]]:
    """A mean, a matrix whose columns give each concept's factor in turn and then the rest, and the factors' sizes.

    The layer is whitened, with Ledoit and Wolf's shrinkage so that a few pairs suffice. Each concept then takes the
    directions that its pairs share most, or in which they differ most. In the second case it takes no more than it
    needs: those that hold 95% of the held-out pairs' differences. If the differences are spread too widely for
    that, it takes those along which held-out pairs correlate by less than a half, as the others hold mostly content.
    """
    z = torch.cat([side for pair in pairs.values() for side in pair]).double()
    spread, mean = torch.std_mean(z, dim=0)
    spread = spread.where(spread > 0, 1)
    variances, axes = torch.linalg.eigh(torch.from_numpy(ledoit_wolf((z / spread).numpy())[0]))
    rest, columns, sizes = axes * variances.clamp(min=1e-6).rsqrt() / spread[:, None], [], {}
    for name, pair in pairs.items():
        a, b = ((side - mean) @ rest for side in pair)
        scatter = (a - b).T @ (a - b) if name in differing else a.T @ b + b.T @ a
        rest, sizes[name] = rest @ torch.linalg.eigh(scatter).eigenvectors.flip(1), most[name]
        if name in differing:
            a, b = ((side - mean) @ rest for side in held_out[name])
            differences = (a - b).square().sum(dim=0)
            apart = int((differences > (a * a + b * b).sum(dim=0) / 2).cumprod(dim=0).sum())
            enough = 1 + int((differences.cumsum(dim=0) < 0.95 * differences.sum()).sum())
            sizes[name] = min(most[name], max(1, apart, enough * (enough <= most[name])))
        columns.append(rest[:, : sizes[name]])
        rest = rest[:, sizes[name] :]
    return mean.float(), torch.cat([*columns, rest], dim=1).float(), sizes


class Translation(nn.Module):
    """A fixed linear map, and then a flow on its first `components` coordinates. The others end the residual."""

    mean: Tensor
    matrix: Tensor
    inverted: Tensor

    def __init__(self, mean: Tensor, matrix: Tensor, components: int, flow: Flow | None = None) -> None:
        super().__init__()
        self.flow, self.components = flow, components
        self.register_buffer("mean", mean)
        self.register_buffer("matrix", matrix)
        self.register_buffer("inverted", matrix.double().inverse().float())
        self.log_determinant = float(matrix.double().slogdet().logabsdet)

    def forward(self, z: Vectors) -> Mapped:
        first, rest = ((z - self.mean) @ self.matrix).tensor_split([self.components], dim=1)
        first, log_determinant = self.flow(first) if self.flow else (first, z.new_zeros(len(z)))
        return torch.cat([first, rest], dim=1), log_determinant + self.log_determinant

    def inverse(self, y: Vectors) -> Vectors:
        first, rest = y.tensor_split([self.components], dim=1)
        return torch.cat([self.flow.inverse(first) if self.flow else first, rest], dim=1) @ self.inverted + self.mean
