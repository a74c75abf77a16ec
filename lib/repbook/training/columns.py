"""A split as the user gives it, turned into named tensors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repbook.messages.errors import UserError

_READ_TWICE = 16
"""How many of a data set's first examples are read again, to see whether its transforms are random."""


def as_columns(split: Any, name: str) -> dict[str, Tensor]:
    """Tensors by name, from arrays by name or from a map-style `Dataset`. A dictionary of tensors is kept as it is."""
    if isinstance(split, dict) and all(isinstance(column, Tensor) for column in split.values()):
        return split
    if hasattr(split, "items"):
        return {column: _tensor(values, f"column '{column}' of the {name} split") for column, values in split.items()}
    indexed = hasattr(split, "__len__") and hasattr(split, "__getitem__")
    if not indexed or isinstance(split, torch.utils.data.IterableDataset | np.ndarray | Tensor | tuple | str):
        raise UserError(
            f"The {name} split is a {type(split).__name__}. Give arrays by name, as in {{'x': inputs, 'labels': "
            "labels}, or a Dataset that has a length and can be indexed."
        )
    examples = [_example(split, index, name) for index in range(len(split))]
    for index, example in enumerate(examples[:_READ_TWICE]):
        again = _example(split, index, name)
        if not all(torch.equal(value.nan_to_num(), again[column].nan_to_num()) for column, value in example.items()):
            raise UserError(
                f"The {name} split gives another example each time that it is read, and is read only once. Take the "
                "random transforms out of it, and augment each batch in your model or in your task's loss."
            )
    try:
        return torch.utils.data.default_collate(examples) if examples else {}
    except (RuntimeError, KeyError) as error:
        raise UserError(
            f"The examples of the {name} split differ ({error}). Pad or resize them to one shape."
        ) from None


def _example(dataset: Any, index: int, name: str) -> dict[str, Tensor]:
    """The last part of a tuple is its label, as in torchvision's data sets."""
    example = dataset[index]
    if not isinstance(example, Mapping):
        parts = example if isinstance(example, tuple | list) else [example]
        inputs = ["x"] if len(parts) <= 2 else [f"x{place}" for place in range(len(parts) - 1)]
        example = dict(zip([*inputs, "labels"], parts, strict=False))
    return {column: _tensor(value, f"column '{column}' of the {name} split") for column, value in example.items()}


def _tensor(values: Any, description: str) -> Tensor:
    """NumPy's and Python's numbers become those that torch's layers and losses take. Bytes stay bytes."""
    if isinstance(values, Tensor):
        return values
    try:
        tensor = torch.from_numpy(np.array(values))
    except (TypeError, ValueError):
        raise UserError(
            f"The {description} is not an array of numbers of one shape. Turn texts and class names into numbers, "
            "and pad sequences to one length."
        ) from None
    if tensor.is_floating_point():
        return tensor.to(torch.get_default_dtype())
    return tensor if tensor.dtype in (torch.bool, torch.uint8) or tensor.is_complex() else tensor.long()
