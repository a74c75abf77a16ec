"""All that a model has learned or drawn: its `state_dict`, and the numbers that it keeps in plain attributes."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

_PLAIN = "plain "
"""What the name of such a value starts with. Its kind, module, attribute and place in a container follow, as JSON."""
_TORCH_S_OWN = frozenset(vars(nn.Module()))

Attributes = dict[tuple[str, str], list[Any]]
"""By module and name, the values in each attribute that the `state_dict` leaves out."""


def attributes(model: nn.Module) -> Attributes:
    """What a model holds now, outside its `state_dict`."""
    return {(path, name): tree_leaves(value) for path, name, value in _plain(model)}


def weights_of(model: nn.Module, as_built: Attributes) -> dict[str, Tensor]:
    """The `state_dict`, the other tensors and arrays, and the numbers that have changed since the model was built."""
    weights = dict(model.state_dict())
    for (path, name), leaves in attributes(model).items():
        built = as_built.get((path, name), [None])
        if len(built) != len(leaves):  # A list that has grown, such as a history, has no places in a new model.
            continue
        for place, (first, leaf) in enumerate(zip(built, leaves, strict=True)):
            if kind := _kind(leaf, changed=first is not leaf):
                value = leaf.detach() if isinstance(leaf, Tensor) else torch.from_numpy(np.array(leaf))
                weights[_PLAIN + json.dumps([kind, path, name, place])] = value
    return weights


def load_weights(model: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Give a newly built model, which is on its device, what `weights_of` took from another."""
    model.load_state_dict({name: value for name, value in weights.items() if not name.startswith(_PLAIN)})
    device = next((weight.device for weight in model.parameters()), None)
    for entry, value in weights.items():
        if entry.startswith(_PLAIN):
            kind, path, name, place = json.loads(entry.removeprefix(_PLAIN))
            module = model.get_submodule(path)
            leaves, structure = tree_flatten(getattr(module, name, None))
            if kind == "tensor":
                leaves[place] = value.to(
                    leaves[place].device if isinstance(leaves[place], Tensor) else device, copy=True
                )
            else:
                leaves[place] = value.numpy().copy() if kind == "array" else value.item()
            setattr(module, name, tree_unflatten(leaves, structure))


def halved(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The same weights in float16, where that can hold them. Plain attributes keep their type."""

    def fits(name: str, value: Tensor) -> bool:
        return not name.startswith(_PLAIN) and value.is_floating_point() and bool(value.half().isfinite().all())

    return {name: value.half() if fits(name, value) else value for name, value in weights.items()}


def _plain(model: nn.Module) -> Iterator[tuple[str, str, Any]]:
    for path, module in model.named_modules():
        yield from ((path, name, value) for name, value in vars(module).items() if name not in _TORCH_S_OWN)
        yield from ((path, name, getattr(module, name)) for name in sorted(module._non_persistent_buffers_set))


def _kind(leaf: Any, changed: bool) -> str | None:
    if isinstance(leaf, Tensor):
        usual = leaf.layout == torch.strided and leaf.dtype != torch.complex128
        return "tensor" if usual and not isinstance(leaf, nn.Parameter) else None
    if isinstance(leaf, np.ndarray):
        return "array" if leaf.dtype.kind in "biuf" else None
    return "number" if changed and isinstance(leaf, int | float | np.integer | np.floating) else None
