"""Attention rollout, an estimate of which patches fed a vision transformer's class token."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor


def rollout(attention: Float[Tensor, "block image head query key"]) -> Float[Tensor, "image patch"]:
    """Each patch's share in the last class token, if blocks only averaged (Abnar and Zuidema, 2020).

    A block becomes ½(A + I): its heads' mean attention and its skip connection. The blocks are then multiplied.
    """
    flow = torch.eye(attention.shape[-1], device=attention.device)
    for block in (attention.mean(dim=2) + flow) / 2:
        flow = block @ flow
    return F.normalize(flow[:, 0, 1:], p=1, dim=-1)
