"""The global random generators that a model may draw from: torch's, its device's, NumPy's and Python's."""

import json
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

CPU = torch.device("cpu")


def seed_all(seed: int, device: torch.device = CPU) -> None:
    """Seed the generators of the host, and those of the devices if `device` is one."""
    (torch.default_generator.manual_seed if device.type == "cpu" else torch.manual_seed)(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


def random_state(device: torch.device = CPU) -> dict[str, Any]:
    """The state of each generator: torch's by device type, then "numpy" and "python"."""
    state = {"cpu": torch.get_rng_state(), "numpy": np.random.get_state(legacy=False), "python": random.getstate()}
    return state | (
        {} if device.type == "cpu" else {device.type: torch.get_device_module(device).get_rng_state(device)}
    )


def set_random_state(state: Mapping[str, Any], device: torch.device = CPU) -> None:
    """Restore what `random_state` gave. The state of another kind of device is of no use here and is skipped."""
    torch.set_rng_state(state["cpu"])
    if "numpy" in state:  # The checkpoints of earlier releases have only torch's.
        np.random.set_state(state["numpy"])
        version, words, spare = state["python"]
        random.setstate((version, tuple(words), spare))
    if device.type != "cpu" and device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type], device)


@contextmanager
def rewound(device: torch.device = CPU) -> Iterator[None]:
    """Put every generator back after the block, so that what follows draws the same numbers as the block did."""
    state = random_state(device)
    try:
        yield
    finally:
        set_random_state(state, device)


def as_tensors(state: Mapping[str, Any]) -> dict[str, Tensor]:
    """A state for a checkpoint. NumPy's and Python's become the bytes of their JSON."""

    def encoded(part: Any) -> Tensor:
        return torch.frombuffer(bytearray(json.dumps(part, default=np.ndarray.tolist), "ascii"), dtype=torch.uint8)

    return {name: part if isinstance(part, Tensor) else encoded(part) for name, part in state.items()}


def from_tensors(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    """The state that `as_tensors` was given."""
    encoded = tensors.keys() & {"numpy", "python"}
    return {name: json.loads(part.numpy().tobytes()) if name in encoded else part for name, part in tensors.items()}
