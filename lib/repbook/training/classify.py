"""The common task: any module, trained with cross-entropy."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from repbook.messages.errors import UserError
from repbook.training.splits import Batch, Splits
from repbook.training.task import Task, layer_weights
from repbook.training.validation import COUNTS

IGNORED = -100


@dataclass(frozen=True, init=False)
class Classify(Task):
    """Train `model(*arguments, **options)` to predict the column "labels", and score its loss and accuracy.

    The model is called with the other columns, in their order, and returns logits. A column "pixels" of bytes reaches
    it as floats from 0 to 1. The run's key covers the code of the model and of its arguments, which may be functions.
    As in torch, a label of -100 is left out of the loss, and it is left out of the accuracy too.
    """

    name: ClassVar[str] = "classify"

    model: Callable[..., nn.Module]
    arguments: tuple[Any, ...]
    options: Mapping[str, Any]

    def __init__(self, model: Callable[..., nn.Module], /, *arguments: Any, **options: Any) -> None:
        if isinstance(model, nn.Module) or not callable(model):
            raise UserError("Classify builds a new model for each seed. Give it the class: Classify(Net, width=32).")
        if any(isinstance(value, nn.Module) and [*value.parameters()] for value in (*arguments, *options.values())):
            raise UserError("A module with weights would be shared by every run. Build it inside the model's __init__.")
        try:
            inspect.signature(model).bind(*arguments, **options)
        except TypeError as error:
            raise UserError(f"{_name(model)} cannot be built from these arguments: {error}.") from None
        for field, value in {"model": model, "arguments": arguments, "options": dict(sorted(options.items()))}.items():
            object.__setattr__(self, field, value)

    def settings(self) -> dict[str, Any]:
        """The model's name and arguments, for the record."""
        given = {**{str(place): value for place, value in enumerate(self.arguments)}, **self.options}
        return {"model": _name(self.model), "arguments": {name: _shown(value) for name, value in given.items()}}

    @staticmethod
    def inputs(data: Splits) -> list[str]:
        """The columns with which the model is called, in their order."""
        for name, split in data.named().items():
            if split and "labels" not in split:
                raise UserError(
                    f"Classify needs a column named 'labels', and the {name} split has: {', '.join(split)}."
                )
            if split and split.keys() != data.train.keys():
                raise UserError(
                    f"The {name} split has the columns {list(split)}, and the training split {list(data.train)}. "
                    "Classify hands every column to the model, so give all splits the same ones."
                )
        return [column for column in data.train if column != "labels"]

    def build(self) -> nn.Module:
        """A new model."""
        return self.model(*self.arguments, **self.options)

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        """Cross-entropy. A batch whose labels are all ignored has no loss."""
        return F.cross_entropy(_logits(model, batch), batch["labels"]).masked_fill(
            (batch["labels"] == IGNORED).all(), 0
        )

    def validate(self, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
        """Each example's loss, and whether it is classified correctly."""
        logits, labels = _logits(model, batch), batch["labels"]
        classes = labels.argmax(dim=1) if labels.shape == logits.shape else labels  # Labels may be probabilities.
        loss = F.cross_entropy(logits, labels, reduction="none")
        return {"loss": loss, "accuracy": logits.argmax(dim=1) == classes, COUNTS: classes != IGNORED}

    def matrices(self, model: nn.Module) -> list[Tensor]:
        """Muon takes the weights of every layer but the last."""
        return layer_weights(model)[:-1]


def _logits(model: nn.Module, batch: Batch) -> Tensor:
    inputs = [
        column / 255 if name == "pixels" and column.dtype == torch.uint8 else column
        for name, column in batch.items()
        if name != "labels"
    ]
    return model(*inputs)


def _name(value: Any) -> str:
    return getattr(value, "__name__", type(value).__name__)


def _shown(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_shown(item) for item in value]
    return value if isinstance(value, str | int | float | None) else _name(value)
