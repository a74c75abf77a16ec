"""Scoring a split with a task's `validate`, a chunk at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor, nn

from repbook.messages.errors import UserError
from repbook.settings import environment
from repbook.training.execution import out_of_memory
from repbook.training.randomness import rewound
from repbook.training.splits import Batch, chunks, rows

COUNTS = "counts"
"""The name under which `validate` may say which of its values count."""
GPU_CHUNK = 512

CHUNK: ContextVar[int | None] = ContextVar("chunk", default=None)
"""How many examples the run under way scores at once. A task's own `score` calls `evaluate`, and cannot hand it on."""


class Task(Protocol):
    """What scoring needs of a task."""

    evaluation_batch: ClassVar[int]

    def validate(self, model: Any, batch: Batch) -> dict[str, Tensor]: ...


def evaluate(task: Task, model: nn.Module, split: Batch) -> dict[str, Tensor]:
    """`task.validate` over a prepared split, in evaluation mode. The values come back on the CPU."""
    return _in_chunks(task, model, split, CHUNK.get() or usual_chunk(task, environment.micro_batch()))


def usual_chunk(task: Task, micro_batch: int | None) -> int:
    """How many examples the task and the micro-batch allow to be scored at once."""
    return min(task.evaluation_batch, micro_batch or task.evaluation_batch)


def gpu_chunk(task: Task, model: nn.Module, split: Batch) -> int:
    """`GPU_CHUNK`, if a trial shows that so many examples fit and get the values that the task's own chunks give."""
    if min(rows(split), GPU_CHUNK) <= task.evaluation_batch:
        return task.evaluation_batch
    first, found = chunks(split, GPU_CHUNK)[0], []
    try:
        for size in (task.evaluation_batch, GPU_CHUNK):
            with rewound(next(iter(first.values())).device):
                found.append({name: own.double() for name, own in _in_chunks(task, model, first, size).items()})
    except RuntimeError as error:
        if not out_of_memory(error):
            raise
        return task.evaluation_batch
    small, large = found
    alike = (
        values.shape == large[name].shape and (values - large[name]).abs().sum() <= 0.01 * values.abs().sum() + 1e-6
        for name, values in small.items()
    )
    return GPU_CHUNK if all(alike) else task.evaluation_batch


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode, after which each module has its own mode back: a frozen BatchNorm stays frozen."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(modes[model])
        for module, mode in modes.items():
            module.training = mode


def measures(task: Task, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """`task.validate` on a copy of the batch, which the model may thus change. One number stands for every example."""
    found: Any = task.validate(model, {name: column.clone() for name, column in batch.items()})
    if not isinstance(found, Mapping):
        raise UserError(f"{type(task).__name__}.validate must return its measures by name: {{'accuracy': values}}.")
    tensors = {name: torch.as_tensor(values) for name, values in found.items()}
    return {
        name: own.reshape(1).expand(rows(batch)) if own.numel() == 1 and own.ndim < 2 else own
        for name, own in tensors.items()
    }


def joined(parts: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """The `measures` of a split's chunks as one tensor each on the CPU, without the values that do not count."""
    whole = {name: torch.cat([part[name] for part in parts]).cpu() for name in (parts[0] if parts else ())}
    if COUNTS not in whole or whole[COUNTS].dtype != torch.bool:
        return whole
    counts = whole.pop(COUNTS)
    return whole if counts.all() else {name: values[counts] for name, values in whole.items()}


def _in_chunks(task: Task, model: nn.Module, split: Batch, size: int) -> dict[str, Tensor]:
    with evaluating(model):
        return joined([measures(task, model, batch) for batch in chunks(split, size)])
