"""One pass of a frozen model over texts, giving a vector for each text at each layer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from tqdm import tqdm

from repbook.pretrained.threads import for_each

if TYPE_CHECKING:
    from transformers import PreTrainedModel

Pooling = Literal["output", "mean", "first", "last", "source"]
Ids = Sequence[Sequence[int]]
Pool = Callable[[Float[Tensor, "text token width"], Bool[Tensor, "text token"]], Float[Tensor, "text width"]]
Padding = tuple[int, int] | None
"""The padding token, and the length to which every text is filled up."""

BATCH_TEXTS, BATCH_TOKENS = 64, 4096
"""On a CPU. A batch of long texts holds fewer, since every layer's state of every token is in memory at once."""

GPU_BATCH_TOKENS, GPU_BATCH_NUMBERS = 2**14, 2**28
"""On a GPU a batch has this many tokens, or fewer if their states at all layers would exceed this many numbers."""

_UNPLANNED = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Every form of attention but cuDNN's, which makes a plan for each new shape."""


class _Batch(NamedTuple):
    """The texts from `start` to `end` in the order of their lengths, filled up to `rows` texts of `length` tokens."""

    start: int
    end: int
    rows: int
    length: int


def mean_pool(
    states: Float[Tensor, "text token width"], mask: Bool[Tensor, "text token"]
) -> Float[Tensor, "text width"]:
    """Average each text's token states. Padding is left out, so a text's vector does not depend on its batch."""
    return states.masked_fill(~mask[..., None], 0).sum(dim=1) / mask.sum(dim=1, keepdim=True)


def padded_pool(
    states: Float[Tensor, "text token width"], mask: Bool[Tensor, "text token"]
) -> Float[Tensor, "text width"]:
    """A mean with a common slip: the count leaves the padding out, but the sum does not."""
    return states.sum(dim=1) / mask.sum(dim=1, keepdim=True)


POOLINGS: dict[str, Pool] = {"mean": mean_pool, "first": lambda states, _: states[:, 0]}
CAUSAL_POOLINGS: dict[str, Pool] = {
    "mean": lambda states, _: states[:, min(1, states.shape[1] - 1) :].mean(dim=1),
    "last": lambda states, _: states[:, -1],
}
"""For texts without padding. A decoder's first token has seen nothing else, and its huge state swamps a mean."""


def tokenise(
    texts: Sequence[str], tokenizer: Any, max_length: int
) -> tuple[list[list[int]], Bool[np.ndarray, " text"]]:
    """Each text's token ids, at most `max_length` with the special tokens, and whether the text was cut to fit."""
    ids = tokenizer(list(texts), truncation=True, max_length=max_length + 1)["input_ids"]
    truncated = np.array([len(row) > max_length for row in ids])
    for row in np.flatnonzero(truncated).tolist():
        ids[row] = tokenizer([texts[row]], truncation=True, max_length=max_length)["input_ids"][0]
    # GPT-2 adds no special tokens, so an empty text would have no state at all.
    filler = [tokenizer.eos_token_id or 0]
    return [row or filler for row in ids], truncated


def extract(
    ids: Ids,
    model: "PreTrainedModel",
    poolings: Mapping[str, Pool],
    batch_size: int | None = None,
    padding: Padding = None,
    head: Pool | None = None,
    may_pad: bool = True,
) -> dict[str, np.ndarray]:
    """Each pooling as [layer, text, width], in the order given. A `head` takes all layers at once, and gives one.

    On a CPU only texts of one length share a batch, so no work is spent on padded positions. A GPU gets a few large
    batches of like length if the model `may_pad`, and the vectors stay there until all are done. Either way, a pooling
    sees texts of one length and no padding but that of `padding`.
    """
    device, config = model.device, model.config.get_text_config()
    counts = np.array([*map(len, ids)])
    order = np.argsort(-counts, kind="stable")  # The longest first, so that a batch too large for memory fails at once.
    lengths = np.full(len(ids), padding[1]) if padding else counts[order]
    if device.type == "cpu" or not may_pad:
        batches = list(_exact_batches(lengths, batch_size or BATCH_TEXTS))
    else:
        most = min(GPU_BATCH_TOKENS, GPU_BATCH_NUMBERS // ((config.num_hidden_layers + 1) * config.hidden_size))
        batches = list(_padded_batches(lengths, batch_size or most, most))
    # All that the device needs is sent at once. A batch is filled up with copies of its last text.
    filled = [[ids[order[min(own.start + row, own.end - 1)]] for row in range(own.rows)] for own in batches]
    grids = [_padded(rows, padding[0] if padding else 0, own.length) for rows, own in zip(filled, batches, strict=True)]
    together = torch.cat([grid.flatten(1) for grid in grids], dim=1).to(device)
    sent = together.split([grid[0].numel() for grid in grids], dim=1)
    places = torch.from_numpy(order).to(device)
    pooled: dict[str, Tensor] = {}

    def keep(name: str, vectors: Tensor, rows: Tensor) -> None:
        if name not in pooled:
            pooled.setdefault(name, vectors.new_empty(len(vectors), len(ids), vectors.shape[2], dtype=torch.float32))
        pooled[name][:, rows] = vectors.float()

    @torch.inference_mode()
    def work(number: int) -> None:
        start, end, rows, length = batches[number]
        tokens, mask = sent[number].unflatten(1, (rows, length))
        states, mask = _states(model, tokens, mask), mask.bool()
        alike = np.unique(lengths[start:end], return_index=True, return_counts=True)
        for size, first, count in zip(*alike, strict=True):
            layers, kept = states[:, first : first + count, :size], mask[first : first + count, :size]
            own, as_rows = places[start + first :][:count], (layers.flatten(0, 1), kept.repeat(len(layers), 1))
            for name, pool in poolings.items():  # One call serves every layer.
                keep(name, pool(*as_rows).unflatten(0, (len(layers), -1)), own)
            if head:
                keep("head", head(layers, kept)[None], own)
        progress.update(int(lengths[start:end].sum()))

    progress = tqdm(total=int(lengths.sum()), desc="Embedding", unit="token", delay=2, mininterval=2, leave=False)
    with progress, sdpa_kernel(_UNPLANNED) if device.type == "cuda" else nullcontext():
        for_each(work, range(len(batches)), device)
    return {name: vectors.cpu().numpy() for name, vectors in pooled.items()}


def trial_states(
    model: "PreTrainedModel", ids: Sequence[int] = (5, 6, 7), length: int = 3
) -> Float[Tensor, "layer 1 token width"]:
    """Every layer's states of a made-up text, padded to `length`. They show how a model behaves."""
    return _states(model, *_padded([ids], 0, length).to(model.device))


@torch.inference_mode()
def is_causal(model: "PreTrainedModel") -> bool:
    """Whether the model reads from left to right: its first token is the same whatever follows."""
    one, other = (trial_states(model, ids)[-1, 0, 0] for ids in ([5, 6, 7], [5, 8, 9]))
    return torch.allclose(one, other, rtol=1e-4, atol=1e-5)


@torch.inference_mode()
def ignores_padding(model: "PreTrainedModel") -> bool:
    """Whether a text's states are the same with padding. They are not if the model convolves its tokens, say."""
    alone, padded = (trial_states(model, length=length)[-1, 0, :3] for length in (3, 8))
    return bool((padded - alone).norm() < 1e-4 * alone.norm())


@torch.inference_mode()
def stop_at(model: "PreTrainedModel", layer: int, states: Callable[[Any], Any] = trial_states) -> None:
    """Drop the layers after `layer`, as far as a trial shows that this leaves its `states` as they were.

    A model that normalises its last layer, such as GPT-2, keeps one more. One whose layers are not found keeps all.
    """
    config, expected = model.config.get_text_config(), states(model)
    depth = len(expected) - 1
    stacks = [part for part in model.modules() if isinstance(part, torch.nn.ModuleList) and len(part) == depth]
    shared = config.model_type == "albert" and config.num_hidden_groups == 1  # One layer, applied `depth` times.
    if layer >= depth or not (shared or len(stacks) == 1):
        return
    blocks = [] if shared else list(stacks[0])
    for kept in (max(layer, 1), layer + 1, depth):
        if shared:
            config.num_hidden_layers = kept
        else:
            del stacks[0][:]
            stacks[0].extend(blocks[:kept])
        with suppress(IndexError, RuntimeError):  # The model counts its layers, or its last expects a width.
            if torch.allclose(states(model)[layer], expected[layer], atol=1e-5):
                return


def _padded(ids: Ids, padding: int, length: int) -> Int[Tensor, "2 text token"]:
    """The ids and their mask. Padding goes on the right, so that positions and the first token are the text's own."""
    grid = np.zeros((2, len(ids), length), np.int64)
    grid[1] = np.arange(length) < np.array([*map(len, ids)])[:, None]
    grid[0] = padding
    grid[0, grid[1] == 1] = np.concatenate(ids)
    return torch.from_numpy(grid)


def _states(model: "PreTrainedModel", tokens: Tensor, mask: Tensor) -> Float[Tensor, "layer text token width"]:
    found = model(input_ids=tokens, attention_mask=mask, output_hidden_states=True)
    return torch.stack([layer.float() for layer in found.hidden_states])


def _exact_batches(lengths: Int[np.ndarray, " text"], batch_size: int) -> Iterator[_Batch]:
    for length in np.unique(lengths)[::-1].tolist():
        alike = np.flatnonzero(lengths == length)
        size = max(1, min(batch_size, BATCH_TOKENS // length))
        for rows in np.array_split(alike, -(-len(alike) // size)):
            yield _Batch(int(rows[0]), int(rows[-1]) + 1, len(rows), length)


def _padded_batches(lengths: Int[np.ndarray, " text"], batch_size: int, most_tokens: int) -> Iterator[_Batch]:
    """Few shapes: a length is rounded up to three binary digits, and the rows of the last batch to a power of two."""
    start = 0
    while left := len(lengths) - start:
        step = max(8, 2 ** (int(lengths[start]).bit_length() - 3))
        length = int(min(-(-lengths[start] // step) * step, lengths[0]))  # The model may have no later position.
        rows = max(1, min(batch_size, most_tokens // length, 2 ** (left - 1).bit_length()))
        yield _Batch(start, start + min(rows, left), rows, length)
        start += min(rows, left)
