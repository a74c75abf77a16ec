"""A SIMD vector of floats for numba, which otherwise keeps a running sum per lane in memory rather than a register.

Arrays are flat and float32. A tile is a tuple of vectors that follow each other in memory.
"""

import inspect
from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8

# 2^x on [-½, ½] to a relative error of 2e-7, highest power first: a least-squares fit at Chebyshev nodes.
_EXP2 = (1.339086336e-3, 9.676031918e-3, 5.550357114e-2, 2.402210749e-1, 6.931471880e-1, 1.000000075)
_INTEGER = ir.IntType(32)
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INTEGER, LANES)


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


vector = _Vector("vector")


def _intrinsic(returns: Any, **casts: Any) -> Callable[..., Any]:
    """Let compiled code call a function that emits LLVM's instructions. `casts` are the types of its numbers, by name.

    The function gets the builder, and then an array as its pointer, a tile as a list and a constant as Python's own.
    `returns` is the type of its result, or a function that finds that type from those of the arguments.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        @wraps(emit)
        def typed(_: Any, *given: Any) -> tuple[Any, Any]:
            names = list(inspect.signature(emit).parameters)[1:]
            kinds = {name: casts.get(name, kind) for name, kind in zip(names, given, strict=True)}
            result = returns if isinstance(returns, types.Type) else returns(kinds)
            return result(*kinds.values()), partial(_generate, emit)

        return extending.intrinsic(prefer_literal=True)(typed)

    return decorate


def _generate(emit: Callable[..., Any], context: Any, builder: Any, signature: Any, values: Any) -> Any:
    def plain(kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Literal):
            return kind.literal_value
        return cgutils.unpack_tuple(builder, value) if isinstance(kind, types.UniTuple) else value

    made = emit(builder, *map(plain, signature.args, values))
    return context.make_tuple(builder, signature.return_type, made) if isinstance(made, list) else made


def _address(builder: Any, memory: Any, at: Any, offset: int) -> Any:
    return builder.gep(memory, [builder.add(at, at.type(offset))], inbounds=True)


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, LANES)(ir.Undefined), number, _INTEGER(0))
    return builder.shuffle_vector(first, first, _INTEGERS(0))


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _vector_at(builder: Any, memory: Any, at: Any, row: int) -> Any:
    return builder.bitcast(_address(builder, memory, at, row * LANES), _FLOATS.as_pointer())


def _column(builder: Any, memory: Any, at: Any, rows: int) -> list[Any]:
    return [_spread(builder, builder.load(_address(builder, memory, at, row))) for row in range(rows)]


@_intrinsic(vector, number=types.float32)
def spread(builder: Any, number: Any) -> Any:
    """A number in every lane."""
    return _spread(builder, number)


@_intrinsic(vector)
def add(builder: Any, a: Any, b: Any) -> Any:
    """a + b."""
    return builder.fadd(a, b)


@_intrinsic(vector)
def multiply(builder: Any, a: Any, b: Any) -> Any:
    """a × b."""
    return builder.fmul(a, b)


@_intrinsic(vector)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """The larger of a and b."""
    return _maximum(builder, a, b)


@_intrinsic(vector)
def exp2(builder: Any, x: Any) -> Any:
    """2^x for x up to 127. Results below 2⁻⁶⁴ are raised to it, which keeps slow subnormal numbers out of products."""
    x = _maximum(builder, _FLOATS(-64.0), x)
    # Adding 1.5 × 2²³ rounds to a whole number n and leaves n + 127, the exponent field of 2ⁿ, in the low bits.
    shifted = builder.fadd(x, offset := _FLOATS(1.5 * 2**23 + 127))
    rest, power = builder.fsub(x, builder.fsub(shifted, offset)), _FLOATS(_EXP2[0])
    for coefficient in _EXP2[1:]:
        power = _multiply_add(builder, power, rest, _FLOATS(coefficient))
    whole = builder.shl(builder.bitcast(shifted, _INTEGERS), _INTEGERS(23))
    return builder.fmul(power, builder.bitcast(whole, _FLOATS))


@_intrinsic(vector, first=types.uint32, step=types.uint32, rate=types.float32)
def kept(builder: Any, first: Any, step: Any, rate: Any) -> Any:
    """Dropout's factors for the counters first + lane × step: 0 with probability `rate`, and else 1 / (1 - rate).

    A counter's random number is its hash (Wellons's lowbias32), so it can be had again in any order, unstored.
    """
    x = builder.add(_spread(builder, first), builder.mul(_spread(builder, step), _INTEGERS(list(range(LANES)))))
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):  # The hash's last step changes only the low bits.
        x = builder.mul(builder.xor(x, builder.lshr(x, _INTEGERS(shift))), _INTEGERS(factor))
    bar = builder.fptoui(builder.fmul(rate, rate.type(2.0**32)), _INTEGER)
    dropped = builder.icmp_unsigned("<", x, _spread(builder, bar))
    scale = builder.fdiv(rate.type(1), builder.fsub(rate.type(1), rate))
    return builder.select(dropped, _FLOATS(0), _spread(builder, scale))


@_intrinsic(lambda kinds: types.UniTuple(vector, kinds["rows"].literal_value), at=types.intp)
def load(builder: Any, memory: Any, at: Any, rows: int) -> Any:
    """The tile that starts at `memory[at]`. `rows` is a constant."""
    return [builder.load(_vector_at(builder, memory, at, row), align=4) for row in range(rows)]


@_intrinsic(types.void, at=types.intp)
def store(builder: Any, memory: Any, at: Any, tile: Any) -> None:
    """Write a tile from `memory[at]` on."""
    for row, each in enumerate(tile):
        builder.store(each, _vector_at(builder, memory, at, row), align=4)


@_intrinsic(vector, at=types.intp)
def dot(builder: Any, total: Any, tile: Any, memory: Any, at: Any) -> Any:
    """total + Σ tile[row] × memory[at + row]."""
    terms = list(zip(tile, _column(builder, memory, at, len(tile)), strict=True))
    chains = max(1, len(terms) // 4)  # Each addition waits for the one before it, so short chains run side by side.
    totals = [total, *(builder.fmul(*term) for term in terms[1:chains])]
    for row, term in enumerate(terms[:1] + terms[chains:]):
        totals[row % chains] = _multiply_add(builder, *term, totals[row % chains])
    return reduce(builder.fadd, totals)


@_intrinsic(lambda kinds: kinds["tile"], at=types.intp)
def add_outer(builder: Any, tile: Any, weight: Any, memory: Any, at: Any) -> Any:
    """tile[row] + weight × memory[at + row], for every row."""
    numbers = _column(builder, memory, at, len(tile))
    return [_multiply_add(builder, weight, number, each) for each, number in zip(tile, numbers, strict=True)]


@_intrinsic(lambda kinds: kinds["tile"])
def add_scaled(builder: Any, tile: Any, weight: Any, other: Any) -> Any:
    """tile[row] + weight × other[row], for every row."""
    return [_multiply_add(builder, weight, term, each) for each, term in zip(tile, other, strict=True)]


@_intrinsic(types.void, at=types.intp, factor=types.float32)
def store_totals(builder: Any, memory: Any, at: Any, tile: Any, factor: Any) -> None:
    """memory[at + row] = factor × the sum of tile[row]'s lanes, for a power of two of rows, at most `LANES`."""
    rows = len(tile)
    # Add neighbouring lanes, packing two vectors into one, until each row is down to a single lane.
    while len(tile) > 1 or tile[0].type.count > rows:
        pairs = list(zip(tile[::2], tile[1::2] or tile, strict=True))
        count = tile[0].type.count * min(2, len(tile))
        sides = [ir.VectorType(_INTEGER, count // 2)(list(range(odd, count, 2))) for odd in (0, 1)]
        tile = [builder.fadd(*(builder.shuffle_vector(*pair, side) for side in sides)) for pair in pairs]
    for row in range(rows):
        total = builder.extract_element(tile[0], _INTEGER(row))
        builder.store(builder.fmul(total, factor), _address(builder, memory, at, row))


@_intrinsic(types.float32, at=types.intp)
def get(builder: Any, memory: Any, at: Any) -> Any:
    """memory[at], without the check for a negative index."""
    return builder.load(_address(builder, memory, at, 0))


@_intrinsic(types.void, to=types.intp, at=types.intp, factor=types.float32)
def move(
    builder: Any, target: Any, to: Any, to_step: int, source: Any, at: Any, step: int, factor: Any, count: int
) -> None:
    """Copy `count` numbers, multiplied by `factor`. The count and both steps are constants."""
    numbers = [builder.load(_address(builder, source, at, n * step)) for n in range(count)]
    for n, number in enumerate(numbers):
        builder.store(builder.fmul(number, factor), _address(builder, target, to, n * to_step))
