"""Training steps to time: ours, and those that a user would write with torch and torchvision."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from repbook.bench.timing import Benchmark, Work
from repbook.training import Batch, Execution, Job
from repbook.training.cost import take_steps
from repbook.training.lanes import has_lanes
from repbook.training.stepping import Stepper


def training_steps(job: Job, device: torch.device, steps: int, runs: int = 1, **options: Any) -> Work:
    """A call that takes the next `steps` steps of so many runs, as the loop does and with `Execution`'s options.

    The rate is constant, so that the steps never run out. The runs are made at the first call, which is not timed.
    """
    steady = replace(job, recipe=replace(job.recipe, schedule="constant"))

    @cache
    def steppers() -> list[Stepper]:
        return [Stepper(replace(steady, seed=seed), device, Execution(**options)) for seed in range(runs)]

    return lambda: take_steps(steppers(), steps)


def side_by_side(alone: Benchmark, job: Job, device: torch.device, steps: int) -> Iterator[Benchmark]:
    """On a GPU, the same work as a sweep. Each baseline trains its runs one after another, as a user's loop would."""
    if not has_lanes(device):
        return
    runs = Execution().side_by_side
    name, ours = f"{alone.name}, {runs} side by side", training_steps(job, device, steps, runs)
    yield replace(alone, name=name, ours=ours, headline=False, runs=runs)


def without_kernel(steps: Work) -> Work:
    """The same steps with torch's attention and dropout, as on a device that the kernel does not serve."""
    return mock.patch("repbook.layers.functional._kernel", lambda *_: None)(steps)


class _Pictures(Dataset):
    """What torchvision's MNIST and CIFAR10 classes do: bytes in memory, and a PIL image and a transform per item."""

    def __init__(self, split: Batch, transform: Callable[[Any], Tensor]) -> None:
        self.pixels = split["pixels"].permute(0, 2, 3, 1).squeeze(-1).contiguous().numpy()
        self.labels, self.transform = split["labels"].tolist(), transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.pixels[index])), self.labels[index]


def baseline_steps(
    model: nn.Module,
    split: Batch,
    transform: Callable[[Any], Tensor],
    batch_size: int,
    device: torch.device,
    steps: int,
) -> Work:
    """A call that takes the next `steps` AdamW steps on an image classifier, from a shuffling `DataLoader`."""
    loader = DataLoader(_Pictures(split, transform), batch_size, shuffle=True, drop_last=True)
    optimiser = torch.optim.AdamW(model.to(device).train().parameters(), lr=1e-4)

    def endless() -> Iterator[tuple[Tensor, Tensor]]:
        while True:
            yield from loader

    batches = endless()

    def take() -> None:
        for _ in range(steps):
            images, labels = next(batches)
            loss = F.cross_entropy(model(images.to(device)), labels.to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        loss.item()

    return take


def compiled_steps(
    model: nn.Module,
    split: Batch,
    transform: Callable[[Any], Tensor],
    batch_size: int,
    device: torch.device,
    steps: int,
) -> Work:
    """`baseline_steps` under `torch.compile`, which is not loaded before the first call. On CUDA it uses graphs too."""

    @cache
    def compiled() -> Work:
        torch.compiler.reset()  # Otherwise each new size of model would count as a recompilation of the one before.
        model.compile(mode="reduce-overhead" if device.type == "cuda" else None)
        return baseline_steps(model, split, transform, batch_size, device, steps)

    return lambda: compiled()()


def noise_images(count: int, channels: int, side: int) -> Batch:
    """Random pixels and labels. A step's time does not depend on what an image shows."""
    generator = torch.Generator().manual_seed(0)
    pixels = torch.randint(256, (count, channels, side, side), generator=generator, dtype=torch.uint8)
    return {"pixels": pixels, "labels": torch.randint(10, (count,), generator=generator)}
