"""Whitening, which prepares an image's patches for a model's first layer."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

FLOOR = 0.01
"""Added to each variance before whitening, so that directions with nothing but noise are not blown up."""

Images = Float[Tensor, "image 3 32 32"]


def whitening(images: Images, size: int) -> Float[Tensor, "value value"]:
    """C^(-½) for the covariance C of square patches: the map after which their values are uncorrelated."""
    patches = F.unfold(images.cpu(), size, stride=size).mT.flatten(0, 1).double()
    variances, axes = torch.linalg.eigh(patches.T.cov())
    return (axes * (variances + FLOOR).rsqrt() @ axes.T).float()
