"""The vectors inside a torch model of your own."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from repbook.analysis.points import Points
from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.messages.wording import some
from repbook.pretrained.axes import Axes, Batch, Run, find_axes
from repbook.pretrained.extraction import mean_pool

_LISTS = (nn.ModuleList, nn.ModuleDict, nn.Sequential)
_MASK = "attention_mask"


def layers_of(
    model: nn.Module,
    inputs: Any,
    layers: Sequence[str] | None = None,
    *,
    pool: Callable[[Tensor], Tensor] | None = None,
    batch_size: int = 64,
) -> dict[str, Points]:
    """What each named layer gives for each item, as [item, width], in the order in which they run. `examine` takes it.

    The model runs in evaluation mode on its own device, and is left as it was. A few trial passes show which axis of
    a layer's output is which. A layer that is called again has a further entry, such as "relu (2)".

    Args:
        inputs: A tensor or an array with a row for each item, or a dict of those, such as a tokenizer gives.
        layers: Names from `model.named_modules()`. By default, the model's parts, with lists of blocks opened.
        pool: Turns a batch's output with more than two axes into [item, width]. By default, a feature map is averaged
            over its positions, and a sequence over the tokens that an "attention_mask" keeps. As in `embed`, a
            decoder's first token is left out.
    """
    modules = dict(model.named_modules())
    if isinstance(model, torch.jit.ScriptModule):
        raise UserError("A TorchScript model does not show its layers. Give the module that it was made from.")
    if unknown := [name for name in layers or () if name not in modules]:
        raise UserError(f"The model has no layer '{unknown[0]}'. It has {some([*filter(None, modules)])}.")
    named = inputs if isinstance(inputs, Mapping) else {"": inputs}
    columns = {name: torch.as_tensor(column) for name, column in named.items()}
    counts = {len(column) for column in columns.values()}
    if len(counts) != 1 or not all(counts) or batch_size < 1:
        raise UserError("The inputs must have one row for each item and at least one item, and a batch at least one.")
    count, like = counts.pop(), next(model.parameters(), torch.zeros(1))

    def batch_from(start: int, size: int) -> Batch:
        """At least two rows, as a model that squeezes its output would lose the axis of a single one."""
        rows = torch.arange(start, max(min(start + size, count), start + 2)).clamp(max=count - 1)
        return {
            n: own[rows].to(like.device, like.dtype if own.is_floating_point() else None) for n, own in columns.items()
        }

    parts: dict[str, list[np.ndarray]] = {}
    with _watching(model, layers or [*_parts(model)] or [""], pool) as run:
        trial = batch_from(0, 2)
        axes = find_axes(model, run, trial)
        recurrent = any(isinstance(module, nn.RNNBase) for module in modules.values())
        decoder = not recurrent and _is_decoder(run, trial, axes)
        padded = _MASK in columns and not columns[_MASK].all()
        unclear = {name for name, own in axes.items() if own.width is None}
        for start in range(0, count, batch_size):
            batch, vectors = batch_from(start, batch_size), dict[str, Tensor]()

            def keep(name: str, output: Tensor, batch: Batch = batch, vectors: dict[str, Tensor] = vectors) -> None:
                if name in axes and name not in unclear:
                    states, mask = axes[name].arranged(output).float(), batch.get(_MASK)
                    if mask is not None and mask.shape != states.shape[:-1]:
                        unclear.update([name] if padded and _MASK in axes[name].follows else [])
                        mask = None
                    vectors[name] = _pooled(states, mask, decoder)

            run(batch, keep)
            for name, own in vectors.items():
                parts.setdefault(name, []).append(own[: min(batch_size, count - start)].cpu().numpy())

    whole = {name: np.concatenate(own) for name, own in parts.items() if sum(map(len, own)) == count}
    whole = {name: own for name, own in whole.items() if name not in unclear}
    doubt = f"No trial showed which axis is the width, or which positions are padding, in: {some(sorted(unclear))}."
    if unclear and (layers or not whole):
        raise UserError(f"{doubt} Give `pool`, which turns such an output into [item, width].")
    if lacking := [name for name in layers or () if (name or "output") not in whole] or ([] if whole else ["all"]):
        raise UserError(f"These layers gave no vector for each item: {some(lacking)}. Name others, or give `pool`.")
    if unclear:
        notify(f"{doubt} Those layers are left out. Give `pool` to have them.")
    return whole


@contextmanager
def _watching(model: nn.Module, layers: Sequence[str], pool: Callable[[Tensor], Tensor] | None) -> Iterator[Run]:
    """A way to run the model and see these layers' outputs, which a later layer may change in place."""

    def run(batch: Batch, keep: Callable[[str, Tensor], object]) -> None:
        calls: Counter[str] = Counter()

        def hook(name: str, module: nn.Module, arguments: Any, output: Any) -> None:
            calls[name] += 1
            if isinstance(output, tuple | list | Mapping) and len(output):
                output = next(iter(output.values() if isinstance(output, Mapping) else output))
            if isinstance(output, Tensor) and output.is_floating_point() and output.ndim:
                output = pool(output) if pool and output.ndim > 2 else output
                keep(
                    name if calls[name] == 1 else f"{name} ({calls[name]})",
                    output[:, None] if output.ndim == 1 else output,
                )

        with ExitStack() as hooks:
            for name in dict.fromkeys(layers):
                hooks.enter_context(model.get_submodule(name).register_forward_hook(partial(hook, name or "output")))
            copies = {name: column.clone() for name, column in batch.items()}
            model(copies[""]) if "" in copies else model(**copies)

    # Compiled code does not see new hooks, and the fused path of torch's transformer hands them nested tensors.
    with ExitStack() as restore, torch.no_grad(), torch.compiler.set_stance("force_eager"):
        restore.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        for module in model.modules():
            restore.callback(setattr, module, "training", module.training)
        model.eval()
        yield run


def _parts(module: nn.Module, path: str = "") -> Iterator[str]:
    """A list's blocks are taken whole. Any other part is opened if it is, or holds, a list or a sequence."""
    for name, part in module.named_children():
        holds = any(isinstance(inner, _LISTS) for inner in part.modules())
        block = isinstance(module, _LISTS) and not isinstance(part, _LISTS)
        compiled = name == "_orig_mod" and any(part.children())
        yield from _parts(part, f"{path}{name}.") if compiled or (holds and not block) else [f"{path}{name}"]


def _is_decoder(run: Run, batch: Batch, axes: Mapping[str, Axes]) -> bool:
    """Whether the model reads token ids from left to right: the first token bears on later ones, but they not on it."""
    ids = [name for name, own in batch.items() if name != _MASK and own.ndim == 2 and not own.is_floating_point()]
    if not ids:
        return False
    name = "input_ids" if "input_ids" in ids else ids[0]
    trial = {each: torch.ones_like(own[[0] * 3]) if each == _MASK else own[[0] * 3] for each, own in batch.items()}
    tokens, low, high = trial[name], batch[name].min(), batch[name].max()
    others = torch.where(tokens[0] == high, low, high)
    tokens[1, 1:], tokens[2, 0] = others[1:], others[0]
    backwards, forwards = [], []

    def look(layer: str, output: Tensor) -> None:
        if layer in axes and axes[layer].width is not None:
            states = axes[layer].arranged(output).float()
            if states.shape[:-1] == tokens.shape:
                backwards.append(not torch.allclose(states[0, 0], states[1, 0], rtol=1e-4, atol=1e-5))
                forwards.append(not torch.allclose(states[0, 1:], states[2, 1:], rtol=1e-4, atol=1e-5))

    run(trial, look)
    return any(forwards) and not any(backwards)


def _pooled(states: Tensor, mask: Tensor | None, decoder: bool) -> Tensor:
    """The mean over the positions. As in `embed`, a decoder's first token counts only in a text that has no other."""
    states = states.reshape(len(states), -1, states.shape[-1])
    kept = torch.ones_like(states[..., 0], dtype=torch.bool) if mask is None else mask.bool()
    if decoder:
        kept = kept & ((kept.cumsum(dim=1) > 1) | (kept.sum(dim=1, keepdim=True) == 1))
    return mean_pool(states, kept)
