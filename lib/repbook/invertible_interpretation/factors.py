"""Factors: how large each one is, and the loss that fills it with its concept (Esser, Rombach and Ommer, 2020)."""

from collections.abc import Collection, Mapping

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from repbook.invertible_interpretation.flow import Mapped, Vectors
from repbook.messages.errors import UserError

RESIDUAL = "residual"


def pair_loss(first: Mapped, second: Mapped, shared: Bool[Tensor, "*n latent"], sigma: float) -> Float[Tensor, " n"]:
    """-log p(zᵃ, zᵇ), but for a constant, from (T(z), log|T′(z)|) of two things that agree where `shared` is true."""
    (a, log_det_a), (b, log_det_b) = first, second
    return pair_squares(a, b, shared, sigma).sum(dim=1) / 2 - log_det_a - log_det_b


def pair_squares(a: Vectors, b: Vectors, shared: Bool[Tensor, "*n latent"], sigma: float) -> Vectors:
    """Twice each coordinate's part of the pair loss, without the Jacobians."""
    return a.square() + torch.where(shared, (b - sigma * a).square() / (1 - sigma**2), b.square())


def shared_variance(a: Vectors, b: Vectors) -> float:
    """Σ covariance / Σ variance over the components: 1 if the pairs are copies, 0 if they are unrelated."""
    covariance = ((a - a.mean(dim=0)) * (b - b.mean(dim=0))).mean(dim=0)
    return float(covariance.sum() / torch.cat([a, b]).var(dim=0, correction=0).sum())


def factor_sizes(
    pairs: Mapping[str, tuple[Vectors, Vectors]], differing: Collection[str] = (), total: int | None = None
) -> dict[str, int]:
    """Share z's dimensions, or `total`, by the softmax of each concept's share of the variance. The residual scores 1.

    The paper sums each coordinate's correlation, in which a unit that is nearly dead counts as much as any other.
    """
    shares = {name: shared_variance(*pair) for name, pair in pairs.items()}
    scores = [1 - share if name in differing else share for name, share in shares.items()]
    total = total or next(iter(pairs.values()))[0].shape[1]
    sizes = (total * torch.tensor([*scores, 1.0]).softmax(dim=0))[:-1].floor().int().tolist()
    if min(sizes) < 1:
        raise UserError(f"{total} dimensions are too few for {len(pairs)} concepts and a residual. Use a wider layer.")
    return {**dict(zip(pairs, sizes, strict=True)), RESIDUAL: total - sum(sizes)}


def slices(sizes: Mapping[str, int]) -> dict[str, slice]:
    """Where each factor lies in T(z)."""
    ends = torch.tensor(list(sizes.values())).cumsum(dim=0).tolist()
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}
