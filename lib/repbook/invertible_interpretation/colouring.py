"""Coloured MNIST: a grey image in [−1, 1] times an RGB colour, and how to read the colour back from a picture."""

import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn import functional

from repbook.training import Batch, shifted

Grey = Float[Tensor, "n 1 height width"]
Pictures = Float[Tensor, "n 3 height width"]
Colours = Float[Tensor, "n 3"]

SIDE = 28


def to_grey(pixels: UInt8[Tensor, "n 1 height width"]) -> Grey:
    """Bytes to [−1, 1]: the background is −1 and full ink is +1."""
    return pixels.float() / 127.5 - 1


def tint(grey: Grey, colours: Colours) -> Pictures:
    """Multiply by a colour c, so that ink becomes +c and the background −c."""
    # Narrow convolutions are much faster on a CPU with the channels last in memory.
    return (grey.movedim(1, -1) * colours[:, None, None]).movedim(-1, 1)


def read_colour(pictures: Pictures) -> Colours:
    """Minus the mean of the four corners, which are background."""
    return -pictures[:, :, :: SIDE - 1, :: SIDE - 1].mean((2, 3))


def read_ink(pictures: Pictures) -> Float[Tensor, "n 1 height width"]:
    """The grey image, with the background at 0 and full ink at 1."""
    background = read_colour(pictures).sum(dim=1).clamp_min(1e-3).view(-1, 1, 1, 1)
    return ((pictures.sum(dim=1, keepdim=True) / background + 1) / 2).clamp(0, 1)


def contrast(pictures: Pictures) -> Float[Tensor, "n 1 1 1"]:
    """The mean absolute value of each picture, kept away from zero so that one can divide by it."""
    return pictures.abs().mean((1, 2, 3), keepdim=True).clamp_min(1e-3)


def angle_between(first: Colours, second: Colours) -> Float[Tensor, " n"]:
    """The angle between RGB vectors, in degrees."""
    return torch.atan2(torch.linalg.cross(first, second).norm(dim=1), (first * second).sum(1)).rad2deg()


def jitter(grey: Grey, reach: int) -> Grey:
    """Move each image by up to `reach` pixels along both axes."""
    return shifted(functional.pad(grey, (reach,) * 4, value=-1.0), SIDE)


def coloured(batch: Batch, training: bool) -> Pictures:
    """A new colour for every image, every time. Outside training the colours are fixed, so that a score repeats."""
    grey = to_grey(batch["pixels"])
    if training:
        return tint(jitter(grey, 1), torch.rand(len(grey), 3, device=grey.device))
    return tint(grey, torch.rand(len(grey), 3, generator=torch.Generator().manual_seed(0)).to(grey.device))
