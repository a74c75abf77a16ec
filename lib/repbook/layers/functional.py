"""Attention and dropout, each by the quickest route that the tensors allow."""

from types import ModuleType

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor


def attention(
    query: Float[Tensor, "... head query size"],
    key: Float[Tensor, "... head key size"],
    value: Float[Tensor, "... head key value"],
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Float[Tensor, "... head query value"]:
    """`F.scaled_dot_product_attention`, quicker on a CPU with small heads, dropout, a learned bias or bfloat16.

    Everything else goes to torch, as does any other device. Dropout follows torch's generator, but draws other masks
    from it than torch does.
    """
    if not (is_causal or enable_gqa) and 0 <= dropout_p < 1 and (kernel := _kernel(query, key, value)):
        plain = attn_mask is None and query.ndim == 4 and query.shape == key.shape == value.shape
        scale = query.shape[-1] ** -0.5 if scale is None else scale
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else query.dtype
        if plain and query.shape[-1] in kernel.HEAD_SIZES:
            return kernel.Attention.apply(query.float(), key.float(), value.float(), dropout_p, scale).to(dtype)
        # With a learned bias or with dropout, torch too writes the weights out.
        if attn_mask is not None and attn_mask.requires_grad and attn_mask.isfinite().all():
            scores = query * scale @ key.mT + attn_mask.to(dtype)
            return dropout(scores.softmax(dim=-1), dropout_p) @ value
        if attn_mask is None and dropout_p:
            scaled = query if scale == 1 else query * scale
            return dropout((scaled @ key.mT).softmax(dim=-1), dropout_p) @ value
        if attn_mask is None and not dropout_p and dtype == torch.bfloat16:  # On a CPU, torch's is quicker in float32.
            with torch.autocast("cpu", enabled=False):
                return F.scaled_dot_product_attention(query.float(), key.float(), value.float(), scale=scale).to(dtype)
    return F.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )


def dropout(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """`F.dropout`, with quicker random numbers on a CPU. They follow torch's generator, but are not torch's own."""
    if training and 0 < p < 1 and (kernel := _kernel(input)):
        return input * kernel.dropout_factors(input.shape, p).to(input.dtype)
    return F.dropout(input, p, training)


def _kernel(*tensors: Tensor) -> ModuleType | None:
    """The CPU's kernels, if they can take these tensors. They read memory directly, which a tracer cannot follow."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active():
        return None
    if not all(x.is_cpu and x.dtype in (torch.float32, torch.bfloat16) and x.numel() for x in tensors):
        return None
    import repbook.layers.kernel as kernel  # Only a CPU pays for importing numba.

    return kernel
