"""Our way and the usual ways to do the same work, timed in turns."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from repbook.training.devices import synchronise

LONG_SECONDS = 10
"""A side that takes longer than this is timed once after its warm-up."""

Work = Callable[[], object]


@dataclass(frozen=True)
class Benchmark:
    """Calls that each process `items` of `unit`.

    Attributes:
        baselines: The calls that `ours` is compared with, by name. The first is the usual way.
        flops: What `ours` computes per item, if that is known.
        compiled: Further baselines, which go through `torch.compile`. That takes minutes, so they are timed on request.
        headline: Whether the benchmark counts towards the chapter's ratio. A sweep has a ratio of its own.
        runs: How many runs `ours` trains side by side, each on so many `items`.
    """

    name: str
    unit: str
    items: int
    ours: Work
    baselines: Mapping[str, Work]
    flops: float | None = None
    compiled: Mapping[str, Work] = field(default_factory=dict)
    headline: bool = True
    runs: int = 1


def measure(benchmark: Benchmark, device: torch.device, rounds: int, compiled: bool = False) -> dict[str, Any]:
    """Each side's median rate. The sides take turns and swap places, so that a busy spell slows them all.

    "baselines" holds each baseline's rate and our ratio to it. "ratio" repeats that of the first.
    """
    sides = {"ours": benchmark.ours, **benchmark.baselines, **(benchmark.compiled if compiled else {})}
    times: dict[str, list[float]] = {name: [] for name in sides}
    for side in sides.values():
        _seconds(side, device)
    for turn in range(rounds):
        for name in reversed(sides) if turn % 2 else sides:
            if not turn or times[name][0] <= LONG_SECONDS:
                times[name].append(_seconds(sides[name], device))
    rates = {name: benchmark.items / statistics.median(seconds) for name, seconds in times.items()}
    ours = rates.pop("ours") * benchmark.runs
    return {
        "name": benchmark.name,
        "unit": benchmark.unit,
        "runs": benchmark.runs,
        "ours": ours,
        "ratio": ours / next(iter(rates.values())),
        "flops": benchmark.flops and ours * benchmark.flops,
        "baselines": {name: {"rate": rate, "ratio": ours / rate} for name, rate in rates.items()},
    }


def matrix_peak(device: torch.device, small: bool) -> float:
    """The best rate, in floating-point operations a second, of multiplying two large float32 matrices."""
    side = 256 if small else 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=device)
    return 2 * side**3 / min(_seconds(lambda: matrix @ matrix, device) for _ in range(8))


def _seconds(call: Work, device: torch.device) -> float:
    synchronise(device)
    start = time.perf_counter()
    call()
    synchronise(device)
    return time.perf_counter() - start
