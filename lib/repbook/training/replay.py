"""A training step that is recorded once as a CUDA graph, and then replayed without Python.

A small model's step is a few hundred tiny kernels, and Python takes longer to launch each than the GPU does to run it.
"""

import gc
import warnings
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.store.code import fingerprint
from repbook.training.execution import out_of_memory
from repbook.training.randomness import random_state
from repbook.training.task import Task
from repbook.training.weights import attributes

TRIALS = 3
"""Ordinary steps before the recording. They create the optimiser's state, and choose and compile kernels."""


class RecordingError(RuntimeError):
    """A step failed while it was recorded. That can leave its stream and its generator unusable."""


@cache
def say_not_replayed(task: str, cause: str) -> None:
    """One line for all the runs of a task."""
    notify(f"{task} trains without replay, which is slower, because {cause}.")


class Replay:
    """`update(rows)`, run as a graph once ordinary calls have shown that a recording would do the same.

    A graph repeats kernels and nothing else. So a step that waits for the device, draws random numbers on the host, or
    changes anything but the values of the device's tensors is never recorded. `refusal` then says why.
    """

    def __init__(self, task: Task, model: nn.Module, size: int, device: torch.device) -> None:
        self.task, self.model, self.size, self.backend = task, model, size, torch.get_device_module(device)
        self.calls, self.refusal = 0, ""
        self.graph: Any = None

    def __call__(self, update: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        if self.refusal or len(rows) != self.size:  # An epoch's last batch may be short.
            return update(rows)
        self.calls += 1
        if self.calls < TRIALS:
            return update(rows)
        if self.calls == TRIALS:
            return self._watched(update, rows)
        if self.graph is None:
            self._record(update, rows)
        self.rows.copy_(rows)
        self.graph.replay()
        return self.loss.clone()

    def _record(self, update: Callable[[Tensor], Tensor], rows: Tensor) -> None:
        self.rows, self.graph = rows.clone(), self.backend.CUDAGraph()
        collecting = gc.isenabled()
        gc.disable()  # CUDA forbids freeing another run's graph during a recording.
        try:
            self.graph.capture_begin()  # On the run's own stream, which gives it its own cuBLAS workspace.
            try:
                self.loss = update(self.rows)
            finally:
                self.graph.capture_end()
        except RuntimeError as error:
            if out_of_memory(error):
                raise
            raise RecordingError(str(error).partition("\n")[0]) from error
        finally:
            if collecting:
                gc.enable()

    def _watched(self, update: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        held = self._held()  # While these are alive, no new tensor can take an address of theirs.
        before, usual = self._host_state(held), self.backend.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            self.backend.set_sync_debug_mode("warn")
            try:
                loss = update(rows)
            finally:
                self.backend.set_sync_debug_mode(usual)
        if any("called a synchronizing CUDA operation" in str(each.message) for each in caught):
            self.refusal = "its step waits for the device"
        elif before is None:
            self.refusal = "it holds a value whose changes cannot be seen"
        elif self._host_state(self._held()) != before:
            self.refusal = "its step changes something outside the device"
        return loss

    def _held(self) -> list[Any]:
        hooks = [(module._forward_pre_hooks, module._forward_hooks) for module in self.model.modules()]
        # A recurrent layer has weak references to its weights, which are here themselves.
        plain = (leaf for leaf in tree_leaves([attributes(self.model), hooks]) if not isinstance(leaf, weakref.ref))
        return [*self.model.parameters(), *self.model.buffers(), *plain]

    def _host_state(self, held: list[Any]) -> Any:
        """A tensor that is assigned anew, and not changed in place, would be read from its old address."""
        there = [isinstance(value, Tensor) and value.device.type != "cpu" for value in held]
        addresses = [(id(value), value.data_ptr()) for value, on_device in zip(held, there, strict=True) if on_device]
        on_host = [value for value, on_device in zip(held, there, strict=True) if not on_device]
        kinds = list(dict.fromkeys(map(type, self.model.modules())))
        try:
            return addresses, fingerprint(self.task, kinds, on_host, random_state()).digest
        except UserError:
            return None
