"""What the loop is told: how to build a model, what its loss is, and how to score it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from repbook.training.splits import Batch, Splits, rows
from repbook.training.validation import evaluate


@dataclass(frozen=True)
class Task(ABC):
    """A model and its objective. Write a subclass as a frozen dataclass, whose fields are JSON values.

    A run's key covers those fields, any other attribute of the task, and the code of the task and of all that it uses.
    The loop seeds the global generators of torch, NumPy and Python, and puts their states in its checkpoints.
    """

    name: ClassVar[str]
    """What the store and messages call the task. Without one, its class's name serves."""
    version: ClassVar[int] = 1
    """Raise it to train again after a change that the key cannot see, such as the upgrade of another library."""
    mixed_precision: ClassVar[bool] = True
    """Whether the loss tolerates bfloat16."""
    evaluation_batch: ClassVar[int] = 256
    """How many examples are scored at once. A micro-batch lowers it. A GPU takes more if they score the same."""

    @abstractmethod
    def build(self) -> nn.Module:
        """A new model, on the CPU."""

    @abstractmethod
    def loss(self, model: Any, batch: Batch) -> Tensor:
        """The mean loss over a batch. Augmentation belongs here, where the batch is already on the device."""

    def prepare(self, split: Batch) -> Batch:
        """Convert a whole split once, after it has moved to the device."""
        return split

    def initialise(self, model: Any, train: Batch) -> None:
        """Set whatever weights depend on the data, before the first step."""
        return

    def validate(self, model: Any, batch: Batch) -> dict[str, Tensor]:
        """Measures with one value per example. Their means on the validation split go into the run's curve.

        A single number is taken for the batch's mean. Booleans named "counts" say which of the values count.
        """
        return {"loss": self.loss(model, batch).expand(rows(batch))}

    def score(self, model: Any, data: Splits) -> dict[str, Any]:
        """The finished model's scores, as JSON values: by default the means of `validate` on the held-out splits."""
        return {
            f"{name}/{measure}": values.double().mean().item()
            for name, split in (("validation", data.validation), ("test", data.test))
            for measure, values in evaluate(self, model, split).items()
        }

    def matrices(self, model: Any) -> list[Tensor]:
        """The weights that Muon updates: those of the linear and convolutional layers, but for the first and last."""
        return layer_weights(model)[1:-1]

    def flops(self) -> float:
        """Floating-point operations per example, forward and backward. At 0, torch counts them."""
        return 0.0


def layer_weights(model: nn.Module) -> list[Tensor]:
    """The weights of a model's linear, convolutional and attention layers, in the order in which they were made."""
    weights: list[Tensor] = []
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            weights.append(module.weight)
        elif isinstance(module, nn.MultiheadAttention):
            weights.append(module.in_proj_weight)
    return weights
