"""A run's share of a GPU: a stream and random states of its own, so that it is the same beside any other runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import torch

from repbook.training.execution import allow_tf32
from repbook.training.randomness import random_state, set_random_state

STREAMS = 32
"""torch deals out so many streams in turn, whether or not they are in use."""

_LANES: WeakSet[Any] = WeakSet()


def has_lanes(device: torch.device) -> bool:
    """Whether the device has CUDA's streams and graphs."""
    return hasattr(torch.get_device_module(device), "CUDAGraph")


class Lane:
    """The whole of a device that is not shared."""

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Lend this run the device for the length of the block."""
        yield

    @contextmanager
    def on_shared_stream(self) -> Iterator[None]:
        """Within a turn, queue the block's work where all runs share one pool of memory."""
        yield

    def idle(self) -> bool:
        """Whether all that this run has queued is done."""
        return True

    def drain(self) -> None:
        """Wait until it is."""


class GpuLane(Lane):
    """One of the lanes of a CUDA device."""

    def __init__(self, device: torch.device, tf32: bool) -> None:
        self.backend: Any = torch.get_device_module(device)
        taken = [lane.stream for lane in _LANES]
        for _ in range(STREAMS):
            self.stream = self.backend.Stream(device)
            if self.stream not in taken:
                break
        _LANES.add(self)
        self.generator = self.backend.default_generators[self.stream.device.index]
        self.random, self.host_random = self.generator.clone_state(), random_state()
        self.shared, self.tf32, self.taken = self.backend.current_stream(device), tf32, False
        self.stream.wait_stream(self.shared)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """A graph keeps the random state under which it was recorded. A turn within a turn does nothing."""
        if self.taken:
            yield
            return
        usual, usual_host = self.generator.graphsafe_get_state(), random_state()
        self.generator.graphsafe_set_state(self.random)
        set_random_state(self.host_random)
        self.taken = True
        try:
            with allow_tf32(self.tf32), self.backend.stream(self.stream):
                yield
        finally:
            self.taken, self.host_random = False, random_state()
            self.generator.graphsafe_set_state(usual)
            set_random_state(usual_host)

    @contextmanager
    def on_shared_stream(self) -> Iterator[None]:
        """Each stream waits for the other, and Python for neither."""
        self.shared.wait_stream(self.stream)
        try:
            with self.backend.stream(self.shared):
                yield
        finally:
            self.stream.wait_stream(self.shared)

    def idle(self) -> bool:
        return self.stream.query()

    def drain(self) -> None:
        self.stream.synchronize()
