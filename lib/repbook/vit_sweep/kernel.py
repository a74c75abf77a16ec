"""Self-attention on a CPU for small heads, forward and backward, and dropout.

torch's fused kernel is built from matrix products, which have little to work with when a head has 2 to 16 dimensions.
Here each SIMD lane holds one token in registers and walks over all the others, so scores stay in the cache. The lanes
hold queries on the way forward and keys on the way back. Scores are in base 2.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from repbook.vit_sweep.lanes import (
    LANES,
    add,
    add_outer,
    add_scaled,
    dot,
    exp2,
    get,
    kept,
    load,
    maximum,
    move,
    multiply,
    spread,
    store,
    store_totals,
)

HEAD_SIZES = tuple(size for size in (2, 4, 8, 16) if size <= LANES)
"""Beyond these, a tile no longer fits in the registers, and torch is as fast."""

Projected = Float[Tensor, "image token 3 head size"]
Mixed = Float[Tensor, "image token head size"]


def dropout_factors(shape: Sequence[int], rate: float) -> Tensor:
    """What dropout multiplies by, for a rate below 1. torch's generator, which is slow on a CPU, gives only a seed."""
    count = math.prod(shape)
    factors = torch.empty(count + LANES, dtype=torch.float32)
    _fill(factors.numpy(), count, dropout_seed(), rate)
    return factors[:count].view(*shape)


class Attention(torch.autograd.Function):
    """dropout(softmax(QKᵀ/√size))V for every image and head, in float32.

    The weights that are dropped are those that `dropout_factors((image, head, query, key), rate)` would drop.
    """

    @staticmethod
    def forward(ctx: Any, qkv: Projected, rate: float = 0.0) -> Mixed:
        images, tokens, _, heads, size = qkv.shape
        qkv = qkv.contiguous()
        mixed, log_sum = qkv.new_empty(images, tokens, heads, size), qkv.new_empty(images, heads, tokens)
        ctx.dropout = float(rate), dropout_seed() if rate else 0
        _launch(False, ctx.dropout, qkv, mixed, log_sum, mixed, qkv)
        ctx.save_for_backward(qkv, mixed, log_sum)
        return mixed

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Mixed) -> tuple[Projected, None]:
        gradient = torch.empty_like(ctx.saved_tensors[0])
        _launch(True, ctx.dropout, *ctx.saved_tensors, upstream.contiguous(), gradient)
        return gradient, None


def dropout_seed() -> int:
    """The first counter of a mask, from torch's generator."""
    return int(torch.randint(2**32, ()))


@numba.njit(cache=True)
def _fill(factors: Any, count: int, seed: int, rate: float) -> None:
    for start in range(0, count, LANES):
        store(factors, start, (kept(seed + start, 1, rate),))


def start_workers() -> int:
    """Give numba as many threads as torch has, and return their number."""
    threads = torch.get_num_threads()
    workers = min(threads, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(workers)
    if torch.get_num_threads() != threads:  # starting numba's pool resets the OpenMP runtime that it shares with torch
        torch.set_num_threads(threads)
    return workers


def _launch(backward: bool, dropout: tuple[float, int], qkv: Tensor, *others: Tensor) -> None:
    images, tokens, _, heads, size = qkv.shape
    workers, tiles = start_workers(), -(-tokens // LANES)
    memories = torch.empty(workers, (4 * size + tokens + tiles * (tokens + 3 * size + 2)) * LANES)
    arrays = (tensor.detach().view(-1).numpy() for tensor in (qkv, *others))
    _compiled(size)(backward, *dropout, images, tokens, heads, memories.numpy(), *arrays)


@cache
def _compiled(size: int) -> Any:
    """The kernel for one head size, which must be a constant for a tile to stay in registers."""
    scale, to_base_2 = np.float32(size**-0.5), np.float32(size**-0.5 * math.log2(math.e))
    # A worker's memory: a tile of zeros, three tiles to pass values through, every tile of keys, for each of those a
    # table with a vector for each token, one such table of dropout's factors, and a record of each token's numbers.
    first, second, third, all_keys = (size * LANES * place for place in range(1, 5))
    record = 2 * size + 2

    @numba.njit(cache=True, parallel=True, error_model="numpy")
    def kernel(
        backward: bool,
        rate: float,
        seed: int,
        images: int,
        tokens: int,
        heads: int,
        memories: Any,
        qkv: Any,
        mixed: Any,
        log_sum: Any,
        upstream: Any,
        gradient: Any,
    ) -> None:
        workers, width, padded = len(memories), heads * size, -(-tokens // LANES) * LANES
        tables = all_keys + padded * size
        factors = tables + padded * tokens
        records = factors + LANES * tokens
        for worker in numba.prange(workers):
            memory = memories[worker]
            for at in range(first):
                memory[at] = 0
            zeros: Any = load(memory, 0, size)
            for item in range(images * heads * worker // workers, images * heads * (worker + 1) // workers):
                # Where this head's first token is in qkv, and in mixed and upstream. The next is 3 or 1 widths on.
                query = item // heads * tokens * 3 * width + item % heads * size
                key, value, out = query + width, query + 2 * width, item // heads * tokens * width + item % heads * size
                counter = seed + item * tokens * tokens
                if not backward:
                    for j in range(tokens):
                        move(memory, records + j * record, 1, qkv, key + 3 * j * width, 1, to_base_2, size)
                        move(memory, records + j * record + size, 1, qkv, value + 3 * j * width, 1, 1, size)
                    for start in range(0, tokens, LANES):
                        for lane in range(LANES):
                            i = min(start + lane, tokens - 1)
                            move(memory, first + lane, LANES, qkv, query + 3 * i * width, 1, 1, size)
                        queries, top = load(memory, first, size), spread(-np.inf)
                        for j in range(tokens):
                            score = dot(zeros[0], queries, memory, records + j * record)
                            store(memory, tables + j * LANES, (score,))
                            top = maximum(top, score)
                        shift, whole, values = multiply(top, spread(-1)), zeros[0], zeros
                        for j in range(tokens):
                            weight = exp2(add(load(memory, tables + j * LANES, 1)[0], shift))
                            whole = add(whole, weight)
                            if rate:
                                weight = multiply(weight, kept(counter + start * tokens + j, tokens, rate))
                            values = add_outer(values, weight, memory, records + j * record + size)
                        store(memory, second, values)
                        store(memory, third, (whole, top))
                        for lane in range(min(LANES, tokens - start)):
                            i, share = start + lane, 1 / memory[third + lane]
                            log_sum[item * tokens + i] = memory[third + LANES + lane] + np.log2(memory[third + lane])
                            move(mixed, out + i * width, 1, memory, second + lane, LANES, share, size)
                    continue

                # A score's gradient is its weight times (factor × upstream · value - δ), where δ = upstream · mixed.
                for i in range(tokens):
                    at, delta = records + i * record, np.float32(0)
                    move(memory, at, 1, qkv, query + 3 * i * width, 1, 1, size)
                    move(memory, at + size, 1, upstream, out + i * width, 1, 1, size)
                    for n in range(size):
                        delta += get(upstream, out + i * width + n) * get(mixed, out + i * width + n)
                    memory[at + 2 * size], memory[at + 2 * size + 1] = -log_sum[item * tokens + i], -delta
                for start in range(0, tokens, LANES):
                    own_keys, table = all_keys + start * size, tables + start * tokens
                    # Lanes past the end repeat the last key, so that nothing overflows, and count for nothing.
                    for lane in range(LANES):
                        j = min(start + lane, tokens - 1)
                        memory[third + lane] = start + lane < tokens
                        move(memory, own_keys + lane, LANES, qkv, key + 3 * j * width, 1, to_base_2, size)
                        move(memory, second + lane, LANES, qkv, value + 3 * j * width, 1, 1, size)
                    # Short loops overlap better than one long one, and each one's tiles fit in the registers.
                    keys, d_values = load(memory, own_keys, size), zeros
                    for i in range(tokens):
                        at = records + i * record
                        store(memory, table + i * LANES, (dot(spread(get(memory, at + 2 * size)), keys, memory, at),))
                    for i in range(tokens):
                        weight = exp2(load(memory, table + i * LANES, 1)[0])
                        store(memory, table + i * LANES, (weight,))
                        if rate:
                            factor = kept(counter + i * tokens + start, 1, rate)
                            store(memory, factors + i * LANES, (factor,))
                            weight = multiply(weight, factor)
                        d_values = add_outer(d_values, weight, memory, records + i * record + size)
                    values, real, d_keys = load(memory, second, size), load(memory, third, 1)[0], zeros
                    store(memory, second, d_values)
                    for i in range(tokens):
                        at, weight = records + i * record, multiply(load(memory, table + i * LANES, 1)[0], real)
                        less_delta = spread(get(memory, at + 2 * size + 1))
                        if rate:
                            factor = load(memory, factors + i * LANES, 1)[0]
                            d_weight = add(multiply(factor, dot(zeros[0], values, memory, at + size)), less_delta)
                        else:
                            d_weight = dot(less_delta, values, memory, at + size)
                        store(memory, table + i * LANES, (multiply(weight, d_weight),))
                    for i in range(tokens):
                        slope = load(memory, table + i * LANES, 1)[0]
                        d_keys = add_outer(d_keys, slope, memory, records + i * record)
                    store(memory, first, d_keys)
                    for lane in range(min(LANES, tokens - start)):
                        j = start + lane
                        move(gradient, key + 3 * j * width, 1, memory, first + lane, LANES, scale, size)
                        move(gradient, value + 3 * j * width, 1, memory, second + lane, LANES, 1, size)
                for i in range(tokens):
                    d_query = zeros
                    for start in range(0, tokens, LANES):
                        slope = load(memory, tables + start * tokens + i * LANES, 1)[0]
                        d_query = add_scaled(d_query, slope, load(memory, all_keys + start * size, size))
                    store_totals(gradient, query + 3 * i * width, d_query, scale / to_base_2)

    return kernel
