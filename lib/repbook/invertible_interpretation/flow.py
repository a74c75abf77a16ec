"""The invertible network that `interpret` trains.

Every layer maps z to (y, log|det ∂y/∂z|) and has an exact `inverse`.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn

Vectors = Float[Tensor, "n latent"]
Mapped = tuple[Vectors, Float[Tensor, "#n"]]


class ActNorm(nn.Module):
    """A scale and a shift for each component (Kingma and Dhariwal, 2018)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(size))
        self.log_scale = nn.Parameter(torch.zeros(size))

    @torch.no_grad()
    def initialise(self, z: Vectors) -> None:
        """Start where `z` comes out with mean 0 and variance 1."""
        self.shift.copy_(-z.mean(0))
        self.log_scale.copy_(-z.std(0).clamp_min(1e-6).log())

    def forward(self, z: Vectors) -> Mapped:
        return (z + self.shift) * self.log_scale.exp(), self.log_scale.sum()

    def inverse(self, y: Vectors) -> Vectors:
        return y / self.log_scale.exp() - self.shift


class Coupling(nn.Module):
    """Scale and shift one part of a vector by functions of the other part (Dinh et al., 2017).

    The Jacobian is triangular, so its log-determinant is the sum of the log-scales, and `net` is never inverted.
    """

    def __init__(self, given: int, moved: int, width: int) -> None:
        super().__init__()
        last = nn.Linear(width, 2 * moved)
        nn.init.zeros_(last.weight), nn.init.zeros_(last.bias)  # start as the identity
        self.net = nn.Sequential(nn.Linear(given, width), nn.ReLU(True), nn.Linear(width, width), nn.ReLU(True), last)

    def forward(self, moved: Tensor, given: Tensor) -> Mapped:
        log_scale, shift = self._scale_and_shift(given)
        return moved * log_scale.exp() + shift, log_scale.sum(1)

    def inverse(self, moved: Tensor, given: Tensor) -> Tensor:
        log_scale, shift = self._scale_and_shift(given)
        return (moved - shift) / log_scale.exp()

    def _scale_and_shift(self, given: Tensor) -> tuple[Tensor, Tensor]:
        raw, shift = self.net(given).chunk(2, dim=1)
        return raw.contiguous().tanh(), shift


class Block(nn.Module):
    """ActNorm, a coupling in each direction, and a fixed shuffle of the components."""

    order: Tensor

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.halves = [size // 2, size - size // 2]
        self.norm = ActNorm(size)
        self.move_right = Coupling(self.halves[0], self.halves[1], width)
        self.move_left = Coupling(self.halves[1], self.halves[0], width)
        self.register_buffer("order", torch.randperm(size))

    def forward(self, z: Vectors) -> Mapped:
        z, from_norm = self.norm(z)
        left, right = z.split(self.halves, dim=1)
        right, from_right = self.move_right(right, left)
        left, from_left = self.move_left(left, right)
        joined = torch.cat([left, right], dim=1)
        return joined.gather(1, self.order.expand_as(joined)), from_norm + from_right + from_left

    def inverse(self, y: Vectors) -> Vectors:
        left, right = y.gather(1, self.order.argsort().expand_as(y)).split(self.halves, dim=1)
        left = self.move_left.inverse(left, right)
        right = self.move_right.inverse(right, left)
        return self.norm.inverse(torch.cat([left, right], dim=1))


class LinearBlock(nn.Module):
    """ActNorm and a full matrix: any invertible affine map, and nothing more."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.norm = ActNorm(size)
        self.matrix = nn.Parameter(nn.init.orthogonal_(torch.empty(size, size)))

    def forward(self, z: Vectors) -> Mapped:
        z, from_norm = self.norm(z)
        return z @ self.matrix.T, (from_norm + torch.linalg.slogdet(self.matrix).logabsdet).expand(len(z))

    def inverse(self, y: Vectors) -> Vectors:
        return self.norm.inverse(torch.linalg.solve(self.matrix, y.T).T)


class Flow(nn.Module):
    """T: a stack of `blocks` blocks whose coupling nets are `width` wide. With no blocks, T is linear.

    `mixing` puts a learned matrix before, between and after the blocks (Kingma and Dhariwal, 2018). Couplings are slow
    to learn a rotation, so with it a few blocks do the work of many.
    """

    def __init__(self, size: int, blocks: int, width: int, mixing: bool = False) -> None:
        super().__init__()
        self.layers: list[Block | LinearBlock] = [LinearBlock(size)] if mixing or not blocks else []
        for _ in range(blocks):
            self.layers += [Block(size, width), LinearBlock(size)] if mixing else [Block(size, width)]
        self.blocks = nn.ModuleList(self.layers)

    @torch.no_grad()
    def initialise(self, z: Vectors) -> None:
        """Set every ActNorm from what reaches it."""
        for block in self.layers:
            block.norm.initialise(z)
            z, _ = block(z)

    def forward(self, z: Vectors) -> Mapped:
        """T(z) and log|T′(z)|."""
        log_determinant = z.new_zeros(len(z))
        for block in self.layers:
            z, change = block(z)
            log_determinant = log_determinant + change
        return z, log_determinant

    def inverse(self, y: Vectors) -> Vectors:
        """T⁻¹(y)."""
        for block in reversed(self.layers):
            y = block.inverse(y)
        return y
