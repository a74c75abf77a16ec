"""The precision that a frozen model computes in."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from repbook.messages.errors import UserError
from repbook.training.devices import has_bfloat16_units, multiplies_bfloat16
from repbook.training.execution import allow_tf32

Precision = Literal["float32", "bfloat16", "auto"]

_USUAL_ROWS = 512
"""The number of tokens in a batch that oneDNN orders the weights for. Any other number works too."""


def pick_precision(precision: Precision, device: torch.device) -> Precision:
    """The precision of that name, or for "auto" bfloat16 if the device multiplies it in hardware, and else float32."""
    if precision not in get_args(Precision):
        raise UserError(f"There is no precision '{precision}'. Use one of: {', '.join(get_args(Precision))}.")
    if precision != "auto":
        return precision
    return "bfloat16" if multiplies_bfloat16(device) else "float32"


def accelerate(model: nn.Module, precision: Precision) -> None:
    """Make a frozen model multiply its matrices in `precision`, and on an x86 CPU through oneDNN.

    Positions and the residual stream stay in float32. Afterwards the model gives no gradients, and cannot be moved.
    """
    from transformers.pytorch_utils import Conv1D  # GPT-2's linear layer, whose weights are transposed.

    device = next(model.parameters()).device
    dtype = getattr(torch, precision)
    x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    packs = x86 and torch.backends.mkldnn.is_available() and (precision == "float32" or has_bfloat16_units())
    for part in model.modules():
        if isinstance(part, nn.Conv2d) and device.type == "cuda" and precision == "float32":
            # Left alone, cuDNN rounds a convolution's inputs to TF32, which keeps 10 of their 23 binary digits.
            part.forward = allow_tf32(False)(part.forward)  # type: ignore[method-assign]
        if type(part) not in (nn.Linear, Conv1D):
            continue
        if packs:
            part.forward = _packed(part.weight.T if type(part) is Conv1D else part.weight, part.bias, dtype)
        else:
            part.to(dtype)  # Autocast would convert frozen weights again for every batch.
    if precision == "bfloat16":
        model.forward = torch.autocast(device.type, dtype)(model.forward)


def _packed(weight: Any, bias: Any, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """A linear layer whose weights are put in oneDNN's own order once, as `torch.compile` does for frozen ones.

    `nn.Linear` reorders them for every batch, and in float32 calls MKL, which is slow on AMD's processors.
    """
    weight = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype).contiguous(), _USUAL_ROWS)
    bias = None if bias is None else bias.to(dtype)
    return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs.to(dtype), weight, bias, "none", [], "")
