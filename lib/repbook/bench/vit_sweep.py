"""The sweep's model from torch's own layers, and the sweep's cells timed beside it."""

from collections.abc import Iterator
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torchvision import transforms

from repbook.bench.timing import Benchmark
from repbook.bench.training import Baseline, noise_images, training_benchmarks
from repbook.edition.models import page_models
from repbook.layers import kernel
from repbook.training import Job, Recipe, Splits
from repbook.training.lanes import has_lanes
from repbook.vit_sweep.settings import SOURCE_BATCH, SOURCE_STRIDES, SOURCE_WIDTHS

HEADS, PATCH = 8, 4
GPU_STEPS = 50
"""How many steps are timed at once on a GPU: as many as the loop queues in a turn."""
COMPILED_CELLS = (64, 16), (64, 256), (225, 64)
"""Patches and width of the cells whose baseline is compiled on a CPU too. Compiling one takes about a minute."""


class BaselineViT(nn.Module):
    """The same function as the page's `ViT`, from `nn.TransformerEncoderLayer`."""

    def __init__(self, width: int, stride: int, depth: int = 6) -> None:
        super().__init__()
        self.embed = nn.Conv2d(3, width, PATCH, stride)
        self.class_token = nn.Parameter(torch.zeros(width))
        self.positions = nn.Parameter(0.02 * torch.randn(_patches(stride) + 1, width))
        options = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.blocks = nn.Sequential(
            *(nn.TransformerEncoderLayer(width, HEADS, 2 * width, **options) for _ in range(depth))  # type: ignore[arg-type]
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 10))

    def forward(self, images: Float[Tensor, "image 3 32 32"]) -> Float[Tensor, "image label"]:
        patches = self.embed(images).flatten(2).mT
        tokens = torch.cat([self.class_token.expand(len(images), 1, -1), patches], dim=1) + self.positions
        return self.head(self.blocks(tokens)[:, 0])


def benchmarks(device: torch.device, small: bool) -> Iterator[Benchmark]:
    """The sweep's ten cells."""
    data = Splits(noise_images(GPU_STEPS * SOURCE_BATCH, 3, 32))
    for stride in SOURCE_STRIDES[: 1 if small else None]:
        for width in SOURCE_WIDTHS[: 1 if small else None]:
            yield from _cell(width, stride, data, device, small)


def _patches(stride: int) -> int:
    return ((32 - PATCH) // stride + 1) ** 2


def _cell(width: int, stride: int, data: Splits, device: torch.device, small: bool) -> Iterator[Benchmark]:
    """At the source's batch size, under AdamW, with flips and without dropout."""
    task, patches = page_models("vit-sweep").ViTTask(width, stride, depth=6), _patches(stride)
    steps = 1 if small else GPU_STEPS if has_lanes(device) else max(1, 128 * 64 // (width * patches))
    job = Job(task, Recipe(1, SOURCE_BATCH, 1e-4), data)
    stages = transforms.RandomHorizontalFlip(), transforms.ToTensor(), transforms.Normalize(120 / 255, 64 / 255)
    usual = Baseline("nn.TransformerEncoderLayer", partial(BaselineViT, width, stride), transforms.Compose(stages))
    served, compiled = width // HEADS in kernel.HEAD_SIZES, (patches, width) in COMPILED_CELLS or has_lanes(device)
    return training_benchmarks(f"{patches} patches, width {width}", job, usual, device, steps, served, compiled)
