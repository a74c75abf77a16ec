"""AdamW, Muon and sharpness-aware minimisation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from repbook.training.recipe import Recipe

MOMENTUM = 0.95


def orthogonalise(matrices: Float[Tensor, "matrix row column"]) -> Float[Tensor, "matrix row column"]:
    """Push each matrix's singular values towards 1 and keep its singular vectors, as Muon does with its update.

    That takes five Newton-Schulz steps, X ← aX + b(XXᵀ)X + c(XXᵀ)²X.
    """
    a, b, c = 3.4445, -4.7750, 2.0315
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose update is orthogonalised, as in `torch.optim.Muon`.

    That class always works in bfloat16, which most CPUs emulate slowly, one matrix at a time, and refuses convolutions.
    This one uses bfloat16 only if told to, takes matrices of one shape together, and flattens a kernel into a matrix.
    """

    def __init__(self, weights: Sequence[Tensor], lr: float, weight_decay: float, bfloat16: bool = False) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})
        self.bfloat16 = bfloat16

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update every weight that has a gradient."""
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for shape, weights in by_shape.items():
                ahead = self._look_ahead(weights).flatten(2)
                updates = orthogonalise(ahead.bfloat16() if self.bfloat16 else ahead)
                if group["weight_decay"]:
                    torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
                rate = group["lr"] * max(1, shape[0] / shape[1:].numel()) ** 0.5
                if isinstance(rate, Tensor):  # `alpha` takes only a number, which a recorded step would keep for ever.
                    torch._foreach_sub_(weights, (updates.float() * rate).reshape(-1, *shape).contiguous().unbind())
                else:
                    torch._foreach_sub_(weights, updates.reshape(-1, *shape).unbind(), alpha=rate)

    def _look_ahead(self, weights: Sequence[Any]) -> Tensor:
        for weight in weights:
            if not (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(weight)
        means, gradients = [self.state[weight]["momentum"] for weight in weights], [weight.grad for weight in weights]
        torch._foreach_lerp_(means, gradients, 1 - MOMENTUM)
        return torch.stack(gradients).lerp_(torch.stack(means), MOMENTUM)


def make_optimisers(
    model: nn.Module, matrices: Sequence[Tensor], recipe: Recipe, bfloat16: bool
) -> list[torch.optim.Optimizer]:
    """Fused AdamW for everything, or Muon for `matrices` and AdamW for the rest. Each group keeps its `peak` rate."""
    for_muon = {id(matrix): matrix for matrix in matrices if matrix.requires_grad and recipe.optimiser == "muon"}
    rest = [weight for weight in model.parameters() if weight.requires_grad and id(weight) not in for_muon]
    optimisers: list[torch.optim.Optimizer] = []
    if rest:
        optimisers.append(
            torch.optim.AdamW(rest, recipe.learning_rate, recipe.betas, weight_decay=recipe.weight_decay, fused=True)
        )
    if for_muon:
        optimisers.append(Muon(list(for_muon.values()), recipe.muon_learning_rate, recipe.weight_decay, bfloat16))
    for optimiser in optimisers:
        optimiser.param_groups[0]["peak"] = optimiser.param_groups[0]["lr"]
    return optimisers


@contextmanager
def ascended(model: nn.Module, radius: float) -> Iterator[None]:
    """Move the weights to w + ρ g/‖g‖ for the length of the block, where SAM takes its gradient (Foret et al., 2021).

    Here ρ is `radius`, and g the gradient that the weights hold, so call `backward` first. After the block, the
    buffers are put back too, so that batch normalisation keeps the statistics of the real weights only.
    """
    moved = [(weight, weight.grad) for weight in model.parameters() if weight.grad is not None]
    tensors = [weight for weight, _ in moved] + list(model.buffers())
    with torch.no_grad():
        before = [tensor.clone() for tensor in tensors]
        scale = radius / (nn.utils.get_total_norm([gradient for _, gradient in moved]) + 1e-12)
        for weight, gradient in moved:
            weight.addcmul_(gradient, scale)
    try:
        yield
    finally:
        with torch.no_grad():
            for tensor, value in zip(tensors, before, strict=True):
                tensor.copy_(value)
