"""Two ways from an image to tokens: a linear map of its patches, or a few convolutions."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

SIDE, PATCH = 32, 4
FLOOR = 0.01
"""Added to each variance before whitening, so that directions with nothing but noise are not blown up."""

Images = Float[Tensor, "image 3 32 32"]
Tokens = Float[Tensor, "image token width"]


def grid_side(stride: int) -> int:
    """How many patches fit along an image's side."""
    return (SIDE - PATCH) // stride + 1


def cut_patches(images: Images, stride: int) -> Float[Tensor, "image patch 48"]:
    """The 4×4 patches that start every `stride` pixels, in reading order. Below a stride of 4 they overlap."""
    windows = images.unfold(2, PATCH, stride).unfold(3, PATCH, stride)
    return windows.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)


def whitening(images: Images, size: int) -> Float[Tensor, "value value"]:
    """C^(-½) for the covariance C of square patches: the map after which their values are uncorrelated."""
    patches = F.unfold(images.cpu(), size, stride=size).mT.flatten(0, 1).double()
    variances, axes = torch.linalg.eigh(patches.T.cov())
    return (axes * (variances + FLOOR).rsqrt() @ axes.T).float()


class PatchEmbedding(nn.Linear):
    """A linear map of each patch. `whiten` puts a fixed map before it, which changes how it learns and nothing else."""

    white: Tensor

    def __init__(self, width: int, stride: int) -> None:
        super().__init__(3 * PATCH**2, width)
        self.stride, self.side = stride, grid_side(stride)
        self.register_buffer("white", torch.eye(3 * PATCH**2))

    def whiten(self, images: Images) -> None:
        """Fit the fixed map to some training images."""
        self.white.copy_(whitening(images, PATCH))

    def forward(self, images: Images) -> Tokens:
        return F.linear(cut_patches(images, self.stride), self.weight @ self.white, self.bias)


class ConvolutionalStem(nn.Module):
    """Four 3×3 convolutions and three poolings, which leave 4×4 tokens. `whiten` acts on the first one's patches."""

    white: Tensor
    side = SIDE // 8

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, width // 4, 3, bias=False)
        self.register_buffer("white", torch.eye(27))
        self.rest = nn.Sequential(
            *_finish(width // 4, pool=True),
            *_convolve(width // 4, width // 2, pool=True),
            *_convolve(width // 2, width, pool=False),
            *_convolve(width, width, pool=True),
        )

    def whiten(self, images: Images) -> None:
        """Fit the fixed map to some training images."""
        self.white.copy_(whitening(images, 3))

    def forward(self, images: Images) -> Tokens:
        kernel = (self.first.weight.flatten(1) @ self.white).view_as(self.first.weight)
        # Narrow convolutions and pooling are much faster on a CPU with the channels last.
        maps = F.conv2d(images.contiguous(memory_format=torch.channels_last), kernel, padding=1)
        return self.rest(maps).flatten(2).mT

    @staticmethod
    def multiplications(width: int) -> float:
        """Those of one image's forward pass."""
        return 9 * (32**2 * 3 * width / 4 + 16**2 * width**2 / 8 + 8**2 * width**2 / 2 + 8**2 * width**2)


def _convolve(inputs: int, outputs: int, pool: bool) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), *_finish(outputs, pool)]


def _finish(channels: int, pool: bool) -> list[nn.Module]:
    return [nn.MaxPool2d(2) if pool else nn.Identity(), nn.BatchNorm2d(channels), nn.GELU()]
