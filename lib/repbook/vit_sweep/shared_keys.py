"""Attention on a CPU with AVX2, where all eight heads read the same 16 numbers of a token, as both key and value.

The source's narrowest model takes this form once its matrices are multiplied together. The lanes of a vector hold the
eight heads, and two queries go side by side, so every table has 16 columns and all the work is `add_product`. The
weights are kept for the way back, not yet divided by their sum, with a minus sign on those that were dropped.
"""

import math
from typing import Any

import numba
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from repbook.vit_sweep.kernel import dropout_seed, start_workers
from repbook.vit_sweep.lanes import (
    add,
    add_product,
    divide,
    exp2,
    fence,
    load,
    magnitude,
    maximum,
    move,
    multiply,
    multiply_add,
    negate_dropped,
    prefetch,
    spread,
    store,
    stream,
)

HEADS, WIDTH = 8, 16
TOKEN = WIDTH * HEADS
ROWS = 6
"""So many rows of a table fill the registers."""

PerHead = Float[Tensor, "image token 16*8"]
Sums = Float[Tensor, "image token 8"]

_BLOCK, _AHEAD = 8 * ROWS * WIDTH, 768
_TO_BASE_2 = np.float32(math.log2(math.e))
_BY_ROWS, _BY_COLUMNS = (WIDTH, 1), (1, WIDTH)
# A worker's memory: four squares of 16 by 16, a block of rows, and a table with a row for each key.
_SQUARE, _PROBES, _UPSTREAM, _CONSTANTS, _KEPT = (WIDTH * WIDTH * place for place in range(5))
_TABLE = _KEPT + _BLOCK


class SharedKeys(torch.autograd.Function):
    """Wx and the row sums of W, where W = dropout(softmax(probes xᵀ)), for every image and head, in float32.

    A token's probes and results are laid out as [16, head]. The weights that are dropped are those that
    `dropout_factors((image, head, query, key), rate)` would drop.
    """

    @staticmethod
    def forward(ctx: Any, probes: PerHead, x: Float[Tensor, "image token 16"], rate: float) -> tuple[PerHead, Sums]:
        images, tokens, _ = x.shape
        keys, probes = torch.cat([x, x.new_zeros(images, -tokens % ROWS, WIDTH)], dim=1), probes.contiguous()
        mixed, (sums, shares) = torch.empty_like(probes), (x.new_empty(images, tokens, HEADS) for _ in range(2))
        keep = rate > 0 or any(ctx.needs_input_grad)
        weights = _large(-(-tokens // 2) * keys.numel() if keep else 0)
        ctx.rate, saved = float(rate), (keys, probes, mixed, sums, shares, weights)
        _launch(_forward, ctx.rate, saved, dropout_seed() if rate else 0)
        ctx.save_for_backward(*saved)
        return mixed, sums

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_mixed: PerHead, d_sums: Sums) -> tuple[PerHead, Tensor, None]:
        keys, probes, *_ = saved = ctx.saved_tensors
        d_keys, d_probes = torch.zeros_like(keys), torch.empty_like(probes)
        _launch(_backward, ctx.rate, (*saved, d_mixed.contiguous(), d_sums.contiguous(), d_keys, d_probes))
        return d_probes, d_keys[:, : probes.shape[1]], None


def _large(count: int) -> Tensor:
    """Memory that starts at a cache line. It is NumPy's, which asks for huge pages and so spares most page faults."""
    memory = np.empty(count + 16, np.float32)
    return torch.from_numpy(memory[-memory.ctypes.data // 4 % 16 :][:count])


def _launch(kernel: Any, rate: float, tensors: tuple[Tensor, ...], *more: int) -> None:
    (images, padded, _), tokens = tensors[0].shape, tensors[1].shape[1]
    memories = torch.empty(start_workers(), _TABLE + (padded + 64) * WIDTH, dtype=torch.float32).numpy()
    kernel(rate, images, tokens, padded, memories, *(tensor.detach().view(-1).numpy() for tensor in tensors), *more)


@numba.njit(inline="always")
def _weigh_keys(memory: Any, keys: Any, x: int, tokens: int) -> None:
    """Set the square to xᵀ × table."""
    two = spread(0), spread(0)
    five = two + two + two + two + two
    store(memory, _SQUARE, add_product(five + two, keys, x, _BY_COLUMNS, memory, _TABLE, tokens))
    for n in (6, 11):
        store(memory, _SQUARE + n * WIDTH, add_product(five, keys, x + n, _BY_COLUMNS, memory, _TABLE, tokens))


@numba.njit(inline="always")
def _score_keys(memory: Any, keys: Any, x: int, start: int, stop: int, row: Any) -> None:
    """Set the table, from `start` to `stop`, to x × square, with `row` added to each of its rows."""
    for at in range(start, stop, ROWS * WIDTH):
        tile = row + row + row + row + row + row
        store(memory, _TABLE + at, add_product(tile, keys, x + at, _BY_ROWS, memory, _SQUARE, WIDTH))


@numba.njit(cache=True, parallel=True, error_model="numpy")
def _forward(
    rate: float,
    images: int,
    tokens: int,
    padded: int,
    memories: Any,
    keys: Any,
    probes: Any,
    mixed: Any,
    sums: Any,
    shares: Any,
    weights: Any,
    seed: int,
) -> None:
    workers, pairs, size, keep = len(memories), -(-tokens // 2), padded * WIDTH, len(weights) > 0
    for worker in numba.prange(workers):
        memory, zero, least = memories[worker], spread(0), spread(-np.inf)
        for item in range(images * worker // workers * pairs, images * (worker + 1) // workers * pairs):
            image, first = item // pairs, item % pairs * 2
            for half in range(2):  # If the tokens are odd in number, the last one pairs with itself.
                token = image * tokens + min(first + half, tokens - 1)
                for n in range(WIDTH):
                    probe = multiply(load(probes, token * TOKEN + n * HEADS, 1), spread(_TO_BASE_2))
                    store(memory, _SQUARE + n * WIDTH + half * HEADS, probe)
            _score_keys(memory, keys, image * size, 0, size, (zero, zero))
            for j in range(tokens, padded):
                store(memory, _TABLE + j * WIDTH, (least, least))
            # Each of these loops takes two keys at a time, so that their latencies overlap.
            top, whole = (least, least, least, least), (zero, zero)
            for j in range(0, padded, 2):
                top = maximum(top, load(memory, _TABLE + j * WIDTH, 4))
            shift = multiply(maximum(top[:2], top[2:]), spread(-1))
            for j in range(0, padded, 2):
                some = exp2(add(load(memory, _TABLE + j * WIDTH, 4), shift))
                whole = add(whole, add(some[:2], some[2:]))
                store(memory, _TABLE + j * WIDTH, some)
            left = whole
            if keep:
                left, counter = (zero, zero), seed + (image * HEADS * tokens + first) * tokens
                for j in range(0, padded, 2):
                    some = load(memory, _TABLE + j * WIDTH, 4)
                    some = negate_dropped(some, counter + j, (0, tokens, 1, tokens + 1), tokens * tokens, rate)
                    stream(weights, item * size + j * WIDTH, some)
                    some = maximum(some, zero)
                    left = add(left, add(some[:2], some[2:]))
                    store(memory, _TABLE + j * WIDTH, some)
            _weigh_keys(memory, keys, image * size, tokens)
            for half in range(min(2, tokens - first)):
                token, share = image * tokens + first + half, divide(spread(1 / (1 - rate)), whole[half])
                store(shares, token * HEADS, (share,))
                store(sums, token * HEADS, (multiply(share, left[half]),))
                for n in range(WIDTH):
                    total = load(memory, _SQUARE + n * WIDTH + half * HEADS, 1)
                    store(mixed, token * TOKEN + n * HEADS, multiply(total, share))
        fence()


@numba.njit(cache=True, parallel=True, error_model="numpy")
def _backward(
    rate: float,
    images: int,
    tokens: int,
    padded: int,
    memories: Any,
    keys: Any,
    probes: Any,
    mixed: Any,
    sums: Any,
    shares: Any,
    weights: Any,
    d_mixed: Any,
    d_sums: Any,
    d_keys: Any,
    d_probes: Any,
) -> None:
    workers, pairs, size = len(memories), -(-tokens // 2), padded * WIDTH
    for worker in numba.prange(workers):
        memory, zero = memories[worker], spread(0)
        for item in range(images * worker // workers * pairs, images * (worker + 1) // workers * pairs):
            x, first = item // pairs * size, item % pairs * 2
            # A score's gradient is its kept weight times (d_mixed · key + d_sum), less its whole weight times δ, where
            # δ = d_mixed · mixed + d_sum × sum. The share, which the stored weights lack, goes into the other factors.
            for half in range(2):
                token = item // pairs * tokens + min(first + half, tokens - 1)
                share = multiply(load(shares, token * HEADS, 1), spread(first + half < tokens))
                d_sum = multiply(load(d_sums, token * HEADS, 1), share)
                delta = multiply(d_sum, load(sums, token * HEADS, 1))
                for n in range(WIDTH):
                    at, own = token * TOKEN + n * HEADS, _SQUARE + n * WIDTH + half * HEADS
                    upstream = multiply(load(d_mixed, at, 1), share)
                    delta = multiply_add(upstream, load(mixed, at, 1), delta)
                    store(memory, own, upstream)
                    move(memory, _PROBES + half * TOKEN + n, WIDTH, probes, at, 1, 1, HEADS)
                    move(memory, _UPSTREAM + half * TOKEN + n, WIDTH, memory, own, 1, 1, HEADS)
                store(memory, _CONSTANTS + half * HEADS, d_sum)
                store(memory, _CONSTANTS + WIDTH + half * HEADS, multiply(delta, spread(rate - 1)))
            for start in range(0, size, _BLOCK):  # A block stays in the nearest cache through all three loops.
                stop = min(start + _BLOCK, size)
                _score_keys(memory, keys, x, start, stop, load(memory, _CONSTANTS, 2))
                less_delta = load(memory, _CONSTANTS + WIDTH, 2)
                for at in range(start, stop, 2 * WIDTH):
                    some = load(weights, item * size + at, 4)
                    left, rest = maximum(some, zero), multiply(magnitude(some), less_delta)
                    store(memory, _TABLE + at, multiply_add(left, load(memory, _TABLE + at, 4), rest))
                    store(memory, _KEPT + at - start, left)
                for at in range(start, stop, ROWS * WIDTH):
                    for row in range(ROWS):
                        prefetch(weights, item * size + at + row * WIDTH + _AHEAD)
                    tile = load(d_keys, x + at, 12)
                    tile = add_product(tile, memory, _TABLE + at, _BY_ROWS, memory, _PROBES, WIDTH)
                    tile = add_product(tile, memory, _KEPT + at - start, _BY_ROWS, memory, _UPSTREAM, WIDTH)
                    store(d_keys, x + at, tile)
            _weigh_keys(memory, keys, x, tokens)
            for half in range(min(2, tokens - first)):
                token = item // pairs * tokens + first + half
                for n in range(WIDTH):
                    store(d_probes, token * TOKEN + n * HEADS, load(memory, _SQUARE + n * WIDTH + half * HEADS, 1))
