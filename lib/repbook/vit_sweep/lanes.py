"""A SIMD vector of floats for numba, which otherwise keeps a running sum per lane in memory rather than a register.

Arrays are flat and float32. A tile is a tuple of vectors that follow each other in memory. Arithmetic on lanes takes
a tile wherever it takes a vector.
"""

from collections.abc import Callable
from functools import reduce
from itertools import cycle, islice
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

# numba's own annotations say that a caller passes an intrinsic's first argument, which the compiler does.
intrinsic: Callable[..., Any] = extending.intrinsic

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


def _operation(result: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> tuple[Any, Any]:
    """Type an intrinsic. `emit` gets the builder and the arguments, an array as its pointer and a tile as a list."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def plain(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            return cgutils.unpack_tuple(builder, value) if isinstance(kind, types.UniTuple) else value

        made = emit(builder, *map(plain, signature.args, values))
        return context.make_tuple(builder, result, made) if isinstance(made, list) else made

    return result(*kinds), generate


class _Abreast:
    """A builder for tiles. It issues each instruction for every row in turn, so that the rows' latencies overlap."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def issue(*values: Any, **options: Any) -> Any:
            rows = max((len(value) for value in values if isinstance(value, list)), default=0)
            # A shorter tile is repeated, and anything else serves every row.
            each = zip(*(cycle(value if isinstance(value, list) else [value]) for value in values), strict=True)
            made = [getattr(self.builder, name)(*row, **options) for row in islice(each, max(rows, 1))]
            return made if rows else made[0]

        return issue


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> tuple[Any, Any]:
    """Type an intrinsic that takes vectors or tiles, and gives what its first argument is."""
    return _operation(kinds[0], kinds, lambda builder, *values: emit(_Abreast(builder), *values))


def _address(builder: Any, memory: Any, at: Any, offset: int) -> Any:
    return builder.gep(memory, [builder.add(at, at.type(offset))], inbounds=True)


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, LANES)(ir.Undefined), number, _INTEGER(0))
    return builder.shuffle_vector(first, first, _INTEGERS(0))


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _counters(builder: Any, first: Any, step: Any) -> Any:
    return builder.add(_spread(builder, first), builder.mul(_spread(builder, step), _INTEGERS(list(range(LANES)))))


def _dropped(builder: Any, x: Any, rate: Any) -> Any:
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):  # The hash's last step changes only the low bits.
        x = builder.mul(builder.xor(x, builder.lshr(x, _INTEGERS(shift))), _INTEGERS(factor))
    bar = builder.fptoui(builder.fmul(rate, rate.type(2.0**32)), _INTEGER)
    return builder.icmp_unsigned("<", x, _spread(builder, bar))


def _vector_at(builder: Any, memory: Any, at: Any, row: int) -> Any:
    return builder.bitcast(_address(builder, memory, at, row * LANES), _FLOATS.as_pointer())


def _column(builder: Any, memory: Any, at: Any, rows: int) -> list[Any]:
    return [_spread(builder, builder.load(_address(builder, memory, at, row))) for row in range(rows)]


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """A number in every lane."""
    return _operation(vector, (types.float32,), _spread)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    """a + b."""
    return _lanewise(lambda builder, a, b: builder.fadd(a, b), a, b)


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    """a × b."""
    return _lanewise(lambda builder, a, b: builder.fmul(a, b), a, b)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger of a and b."""
    return _lanewise(_maximum, a, b)


@intrinsic
def exp2(_: Any, x: Any) -> Any:
    """2^x for x up to 127. Results below 2⁻⁶⁴ are raised to it, which keeps slow subnormal numbers out of products."""

    def emit(builder: Any, x: Any) -> Any:
        x = _maximum(builder, _FLOATS(-64.0), x)
        # Adding 1.5 × 2²³ rounds to a whole number n and leaves n + 127, the exponent field of 2ⁿ, in the low bits.
        shifted = builder.fadd(x, offset := _FLOATS(1.5 * 2**23 + 127))
        rest, power = builder.fsub(x, builder.fsub(shifted, offset)), _FLOATS(_EXP2[0])
        for coefficient in _EXP2[1:]:
            power = _multiply_add(builder, power, rest, _FLOATS(coefficient))
        whole = builder.shl(builder.bitcast(shifted, _INTEGERS), _INTEGERS(23))
        return builder.fmul(power, builder.bitcast(whole, _FLOATS))

    return _lanewise(emit, x)


@intrinsic
def kept(_: Any, first: Any, step: Any, rate: Any) -> Any:
    """Dropout's factors for the counters first + lane × step: 0 with probability `rate`, and else 1 / (1 - rate).

    A counter's random number is its hash (Wellons's lowbias32), so it can be had again in any order, unstored.
    """

    def emit(builder: Any, first: Any, step: Any, rate: Any) -> Any:
        scale = builder.fdiv(rate.type(1), builder.fsub(rate.type(1), rate))
        dropped = _dropped(builder, _counters(builder, first, step), rate)
        return builder.select(dropped, _FLOATS(0), _spread(builder, scale))

    return _operation(vector, (types.uint32, types.uint32, types.float32), emit)


@intrinsic(prefer_literal=True)
def load(_: Any, memory: Any, at: Any, rows: Any) -> Any:
    """The tile that starts at `memory[at]`. `rows` is a constant."""

    def emit(builder: Any, memory: Any, at: Any, _: Any) -> Any:
        return [builder.load(_vector_at(builder, memory, at, row), align=4) for row in range(rows.literal_value)]

    return _operation(types.UniTuple(vector, rows.literal_value), (memory, types.intp, rows), emit)


@intrinsic
def store(_: Any, memory: Any, at: Any, tile: Any) -> Any:
    """Write a tile from `memory[at]` on."""

    def emit(builder: Any, memory: Any, at: Any, tile: Any) -> Any:
        for row, each in enumerate(tile):
            builder.store(each, _vector_at(builder, memory, at, row), align=4)
        return at

    return _operation(types.intp, (memory, types.intp, tile), emit)


@intrinsic
def dot(_: Any, total: Any, tile: Any, memory: Any, at: Any) -> Any:
    """total + Σ tile[row] × memory[at + row]."""

    def emit(builder: Any, total: Any, tile: Any, memory: Any, at: Any) -> Any:
        terms = list(zip(tile, _column(builder, memory, at, len(tile)), strict=True))
        chains = max(1, len(terms) // 4)  # Each addition waits for the one before it, so short chains run side by side.
        totals = [total, *(builder.fmul(*term) for term in terms[1:chains])]
        for row, term in enumerate(terms[:1] + terms[chains:]):
            totals[row % chains] = _multiply_add(builder, *term, totals[row % chains])
        return reduce(builder.fadd, totals)

    return _operation(vector, (total, tile, memory, types.intp), emit)


@intrinsic
def add_outer(_: Any, tile: Any, weight: Any, memory: Any, at: Any) -> Any:
    """tile[row] + weight × memory[at + row], for every row."""

    def emit(builder: Any, tile: Any, weight: Any, memory: Any, at: Any) -> Any:
        numbers = _column(builder, memory, at, len(tile))
        return [_multiply_add(builder, weight, number, each) for each, number in zip(tile, numbers, strict=True)]

    return _operation(tile, (tile, weight, memory, types.intp), emit)


@intrinsic
def add_scaled(_: Any, tile: Any, weight: Any, other: Any) -> Any:
    """tile[row] + weight × other[row], for every row."""

    def emit(builder: Any, tile: Any, weight: Any, other: Any) -> Any:
        return [_multiply_add(builder, weight, term, each) for each, term in zip(tile, other, strict=True)]

    return _operation(tile, (tile, weight, other), emit)


@intrinsic
def store_totals(_: Any, memory: Any, at: Any, tile: Any, factor: Any) -> Any:
    """memory[at + row] = factor × the sum of tile[row]'s lanes, for a power of two of rows, at most `LANES`."""

    def emit(builder: Any, memory: Any, at: Any, tile: Any, factor: Any) -> Any:
        rows = len(tile)
        # Add neighbouring lanes, packing two vectors into one, until each row is down to a single lane.
        while len(tile) > 1 or tile[0].type.count > rows:
            pairs = list(zip(tile[::2], tile[1::2] or tile, strict=True))
            count = tile[0].type.count * min(2, len(tile))
            sides = [ir.VectorType(_INTEGER, count // 2)(list(range(odd, count, 2))) for odd in (0, 1)]
            tile = [builder.fadd(*(builder.shuffle_vector(*pair, side) for side in sides)) for pair in pairs]
        for row in range(rows):
            builder.store(
                builder.fmul(builder.extract_element(tile[0], _INTEGER(row)), factor),
                _address(builder, memory, at, row),
            )
        return at

    return _operation(types.intp, (memory, types.intp, tile, types.float32), emit)


@intrinsic
def get(_: Any, memory: Any, at: Any) -> Any:
    """memory[at], without the check for a negative index."""
    return _operation(types.float32, (memory, types.intp), lambda b, memory, at: b.load(_address(b, memory, at, 0)))


@intrinsic(prefer_literal=True)
def move(_: Any, target: Any, to: Any, to_step: Any, source: Any, at: Any, step: Any, factor: Any, count: Any) -> Any:
    """Copy `count` numbers, multiplied by `factor`. The count and both steps are constants."""

    def emit(builder: Any, target: Any, to: Any, _: Any, source: Any, at: Any, *rest: Any) -> Any:
        places = range(count.literal_value)
        numbers = [builder.load(_address(builder, source, at, n * step.literal_value)) for n in places]
        for n, number in enumerate(numbers):
            builder.store(builder.fmul(number, rest[1]), _address(builder, target, to, n * to_step.literal_value))
        return at

    return _operation(types.intp, (target, types.intp, to_step, source, types.intp, step, types.float32, count), emit)


@intrinsic
def add_product(_: Any, tile: Any, left: Any, at: Any, steps: Any, right: Any, start: Any, depth: Any) -> Any:
    """tile + left × right, where the tile and `right` have two vectors to a row, and `right` has `depth` rows.

    left[row, k] is at `at + row × steps[0] + k × steps[1]`. Each number that is loaded serves several products, which
    is what keeps a CPU's multipliers busy.
    """

    def emit(builder: Any, tile: Any, left: Any, at: Any, steps: Any, right: Any, start: Any, depth: Any) -> Any:
        totals = [cgutils.alloca_once_value(builder, each) for each in tile]
        with cgutils.for_range(builder, depth) as loop:
            here = builder.add(start, builder.mul(loop.index, start.type(2 * LANES)))
            pair = [builder.load(_vector_at(builder, right, here, half), align=4) for half in range(2)]
            column = builder.add(at, builder.mul(loop.index, steps[1]))
            for place, total in enumerate(totals):
                there = builder.add(column, builder.mul(steps[0], at.type(place // 2)))
                number = _spread(builder, builder.load(_address(builder, left, there, 0)))
                builder.store(_multiply_add(builder, number, pair[place % 2], builder.load(total)), total)
        return [builder.load(total) for total in totals]

    kinds = tile, left, types.intp, types.UniTuple(types.intp, 2), right, types.intp, types.intp
    return _operation(tile, kinds, emit)


@intrinsic
def stream(_: Any, memory: Any, at: Any, tile: Any) -> Any:
    """`store`, past the cache, for what is not needed soon. `memory[at]` must be aligned as a vector is."""

    def emit(builder: Any, memory: Any, at: Any, tile: Any) -> Any:
        for row, each in enumerate(tile):
            written = builder.store(each, _vector_at(builder, memory, at, row), align=4 * LANES)
            written.set_metadata("nontemporal", builder.module.add_metadata([_INTEGER(1)]))
        return at

    return _operation(types.intp, (memory, types.intp, tile), emit)


@intrinsic
def prefetch(_: Any, memory: Any, at: Any) -> Any:
    """Start bringing `memory[at]` into the cache. It may lie beyond the array."""

    def emit(builder: Any, memory: Any, at: Any) -> Any:
        pointer = builder.bitcast(builder.gep(memory, [at]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INTEGER, _INTEGER, _INTEGER])
        options = map(_INTEGER, (0, 3, 1))  # To read, into the nearest cache, as data.
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [pointer, *options])
        return at

    return _operation(types.intp, (memory, types.intp), emit)


@intrinsic
def fence(_: Any) -> Any:
    """Make what was streamed visible to other threads."""
    return _operation(types.intp, (), lambda builder: builder.fence("seq_cst") and ir.IntType(64)(0))


@intrinsic
def divide(_: Any, a: Any, b: Any) -> Any:
    """a / b."""
    return _lanewise(lambda builder, a, b: builder.fdiv(a, b), a, b)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c."""
    return _lanewise(_multiply_add, a, b, c)


@intrinsic
def magnitude(_: Any, x: Any) -> Any:
    """|x|."""
    return _lanewise(lambda b, x: b.bitcast(b.and_(b.bitcast(x, _INTEGERS), _INTEGERS(2**31 - 1)), _FLOATS), x)


@intrinsic
def negate_dropped(_: Any, tile: Any, first: Any, offsets: Any, step: Any, rate: Any) -> Any:
    """The tile, with a sign flipped wherever `kept(first + offsets[row], step, rate)` is 0."""

    def emit(builder: Any, tile: Any, first: Any, offsets: Any, step: Any, rate: Any) -> Any:
        places = [_counters(builder, builder.trunc(offset, _INTEGER), step) for offset in offsets]
        dropped = _dropped(builder, builder.add(places, _spread(builder, first)), rate)
        signs = builder.select(dropped, _INTEGERS(-(2**31)), _INTEGERS(0))
        return builder.bitcast(builder.xor(builder.bitcast(tile, _INTEGERS), signs), _FLOATS)

    return _lanewise(emit, tile, types.uint32, types.UniTuple(types.intp, len(tile)), types.uint32, types.float32)
