"""Training steps to time: ours, and those that a user would write with torch and torchvision."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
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


@dataclass(frozen=True)
class Baseline:
    """An image classifier from torch's own layers, and the `transform` that makes its input from a PIL image."""

    name: str
    build: Callable[[], nn.Module]
    transform: Callable[[Any], Tensor]


def training_benchmarks(
    name: str, job: Job, usual: Baseline, device: torch.device, steps: int, kernel: bool = True, compiled: bool = True
) -> Iterator[Benchmark]:
    """A job beside its baseline, and beside itself without bfloat16 and, if that serves it, without the `kernel`."""
    baselines = {usual.name: _baseline_steps(usual, job, device, steps)}
    if kernel and device.type == "cpu":
        without_kernel = mock.patch("repbook.layers.functional._kernel", lambda *_: None)
        baselines["ours without the kernel"] = without_kernel(_our_steps(job, device, steps))
    if Stepper(job, device, Execution()).precision != "float32":
        baselines["ours in float32"] = _our_steps(job, device, steps, precision="float32")
    on_request = {f"{usual.name}, compiled": _baseline_steps(usual, job, device, steps, True)} if compiled else {}
    ours, images = _our_steps(job, device, steps), steps * job.recipe.batch_size
    alone = Benchmark(name, "images", images, ours, baselines, job.example_flops, on_request)
    yield alone
    yield from side_by_side(alone, job, device, steps)


def side_by_side(alone: Benchmark, job: Job, device: torch.device, steps: int) -> Iterator[Benchmark]:
    """On a GPU, the same work as a sweep. Each baseline trains its runs one after another, as a user's loop would."""
    if not has_lanes(device):
        return
    runs = Execution().side_by_side
    name, ours = f"{alone.name}, {runs} side by side", _our_steps(job, device, steps, runs)
    yield replace(alone, name=name, ours=ours, headline=False, runs=runs)


def _our_steps(job: Job, device: torch.device, steps: int, runs: int = 1, **options: Any) -> Work:
    """A call that takes the next `steps` steps of so many runs, as the loop does and with `Execution`'s options.

    The rate is constant, so that the steps never run out. The runs are made at the first call, which is not timed.
    """
    steady = replace(job, recipe=replace(job.recipe, schedule="constant"))

    @cache
    def steppers() -> list[Stepper]:
        return [Stepper(replace(steady, seed=seed), device, Execution(**options)) for seed in range(runs)]

    return lambda: take_steps(steppers(), steps)


class _Pictures(Dataset):
    """What torchvision's MNIST and CIFAR10 classes do: bytes in memory, and a PIL image and a transform per item."""

    def __init__(self, split: Batch, transform: Callable[[Any], Tensor]) -> None:
        self.pixels = split["pixels"].permute(0, 2, 3, 1).squeeze(-1).contiguous().numpy()
        self.labels, self.transform = split["labels"].tolist(), transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.pixels[index])), self.labels[index]


def _baseline_steps(usual: Baseline, job: Job, device: torch.device, steps: int, compiled: bool = False) -> Work:
    """A call that takes the next `steps` AdamW steps from a shuffling `DataLoader`. The first call makes the model."""

    def train() -> Iterator[None]:
        model, pictures = usual.build().to(device), _Pictures(job.data.train, usual.transform)
        if compiled:
            torch.compiler.reset()  # Otherwise each size of model would count as a recompilation of the one before.
            model.compile(mode="reduce-overhead" if device.type == "cuda" else None)
        loader = DataLoader(pictures, job.recipe.batch_size, shuffle=True, drop_last=True)
        optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)
        while True:
            for images, labels in loader:
                loss = F.cross_entropy(model(images.to(device)), labels.to(device))
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                yield

    training = train()
    return lambda: list(islice(training, steps))


def noise_images(count: int, channels: int, side: int) -> Batch:
    """Random pixels and labels. A step's time does not depend on what an image shows."""
    generator = torch.Generator().manual_seed(0)
    pixels = torch.randint(256, (count, channels, side, side), generator=generator, dtype=torch.uint8)
    return {"pixels": pixels, "labels": torch.randint(10, (count,), generator=generator)}
