"""Which axis of a layer's output is which, found by a few trial passes. Their sizes do not tell."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Batch = Mapping[str, Tensor]
Run = Callable[[Batch, Callable[[str, Tensor], object]], object]
"""Puts a batch through a model, and hands on each layer's name and output as it comes."""

_CHANNEL_AXES = {
    **dict.fromkeys(["linear", "embedding", "layer_norm", "rms_norm", "multi_head_attention_forward"], -1),
    **dict.fromkeys(["lstm", "gru", "rnn_tanh", "rnn_relu"], -1),
    **dict.fromkeys(["batch_norm", "group_norm", "instance_norm"], 1),
    **{f"conv{kind}{count}d": 1 for kind in ("", "_transpose") for count in (1, 2, 3)},
}
"""Where torch's functions put their channels, by their own definitions."""


class Axes(NamedTuple):
    """The axes of the items and of the width, which is None if no trial showed it. Any others are positions.

    `follows` names the inputs whose length or size sets the number of positions.
    """

    item: int
    width: int | None
    follows: frozenset[str]

    def arranged(self, output: Tensor) -> Tensor:
        """The output as [item, *positions, width]."""
        assert self.width is not None
        return output.movedim((self.item, self.width), (0, -1))


def find_axes(model: nn.Module, run: Run, batch: Batch) -> dict[str, Axes]:
    """The axes of each layer that has a row for each item. `batch` holds an item or two, and outputs two axes or more.

    The items' axis grows with one more item, and a position's shrinks with a shorter or smaller input. Where that
    leaves a choice, as in a model of one fixed size, one channel is marked and followed to the output.
    """
    count = len(next(iter(batch.values())))
    shapes = _shapes(run, batch)
    more = _shapes(run, {name: torch.cat([column, column[:1]]) for name, column in batch.items()})
    items = {}
    for name in shapes.keys() & more.keys():
        grown = [axis for axis, sizes in enumerate(zip(shapes[name], more[name], strict=False)) if len({*sizes}) > 1]
        if len(grown) == 1 and (shapes[name][grown[0]], more[name][grown[0]]) == (count, count + 1):
            items[name] = grown[0]
    fixed = {name: [axis for axis in range(len(shapes[name])) if axis != item] for name, item in items.items()}
    follows = dict.fromkeys(items, frozenset[str]())
    for axis, size in sorted({pair for column in batch.values() for pair in [*enumerate(column.shape)][1:]}):
        if size > 1 and any(len(axes) > 1 for axes in fixed.values()):
            cut = {n: own.narrow(axis, 0, size // 2) for n, own in batch.items() if own.shape[axis:][:1] == (size,)}
            with _trial(model):
                for name, shape in _shapes(run, {**batch, **cut}).items():
                    if name in items and len(shape) == len(shapes[name]) > 2 and shape != shapes[name]:
                        fixed[name] = [each for each in fixed[name] if shape[each] == shapes[name][each]]
                        follows[name] |= cut.keys()
    # An axis of one entry is no rival: it comes to the same whether it is averaged or kept.
    left = {name: [axis for axis in axes if shapes[name][axis] > 1] or axes[-1:] for name, axes in fixed.items()}
    if unclear := {name: items[name] for name, axes in left.items() if len(axes) != 1}:
        left |= _marked_axes(model, run, batch, unclear)
    widths = {name: axes[0] if len(axes) == 1 else None for name, axes in left.items()}
    return {name: Axes(items[name], widths[name], follows[name]) for name in shapes if name in items}


def _shapes(run: Run, batch: Batch) -> dict[str, torch.Size]:
    shapes: dict[str, torch.Size] = {}
    run(batch, lambda name, output: shapes.setdefault(name, output.shape))
    return shapes


@contextmanager
def _trial(model: nn.Module) -> Iterator[None]:
    """Around a pass that may fail in any way, and must leave no trace. Swin would keep a small image's window."""
    saved = [(vars(module), vars(module).copy()) for module in model.modules()]
    try:
        for state, before in saved:
            state |= {name: value.copy() for name, value in before.items() if type(value) in (dict, list)}
            state["_buffers"] = {name: own if own is None else own.clone() for name, own in before["_buffers"].items()}
        with suppress(Exception):
            yield
    finally:
        for state, before in saved:
            state.clear()
            state |= before


def _marked_axes(model: nn.Module, run: Run, batch: Batch, items: Mapping[str, int]) -> dict[str, list[int]]:
    """For these layers, the axes along which the mark has kept to a few places."""
    found = {}

    def look(name: str, output: Tensor) -> None:
        if name in items and (marked := output.isnan().cpu()).any():
            shares = [marked.movedim(axis, 0).flatten(1).any(dim=1).float().mean() for axis in range(output.ndim)]
            found[name] = [axis for axis, share in enumerate(shares) if axis != items[name] and share <= 0.5]

    with _trial(model), _Marking():  # If the model refuses the mark, the layers before that still count.
        run(batch, look)
    return found


class _Marking(TorchFunctionMode):
    """Every function with channels gives NaN in its first and 1 in the others. No activation or gate loses a NaN."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name in ("binary_cross_entropy", "bernoulli", "multinomial"):
            raise ValueError("On a GPU, these would fail on a NaN in a way that ends the process's use of it.")
        result = function(*args, **kwargs or {})
        if name not in _CHANNEL_AXES or (name in ("layer_norm", "rms_norm") and len(args[1]) > 1):
            return result
        marked = torch.ones_like(result[0] if isinstance(result, tuple) else result)
        marked.select(_CHANNEL_AXES[name], 0).fill_(torch.nan)
        return (marked, *result[1:]) if isinstance(result, tuple) else marked
