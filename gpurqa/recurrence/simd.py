"""Vector operations for the `cpu` back end, which Numba's loop vectoriser does not find by itself.

They are written on LLVM's generic vectors, and LLVM maps them to whatever the processor has: AVX-512, AVX2,
SSE or NEON. All take raw pointers, whose indexing has no test for negative indices.
"""

from collections.abc import Callable
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

Pointer: TypeAlias = types.CPointer
Built: TypeAlias = ir.Value | tuple[ir.Value, ...]
_Typed: TypeAlias = tuple[Signature, Callable[..., ir.Value]]

LANES = 8
"""Words that `shared_ones` takes at a time. Rows of bits are padded to a multiple of it."""

_I32, _I64, _F32 = ir.IntType(32), ir.IntType(64), ir.FloatType()
_WORDS = ir.VectorType(_I64, LANES)
_TILE = ir.VectorType(_I64, 64)
_CELLS = ir.VectorType(_F32, 64)


def _operation(result: types.Type) -> Callable[[Callable[..., Built]], types.Callable]:
    """Make `build(builder, *values)` callable from compiled code, with its arguments in a tuple."""

    def define(build: Callable[..., Built]) -> types.Callable:
        def typer(_context: object, arguments: types.Type) -> _Typed:
            def generate(
                context: BaseContext, builder: ir.IRBuilder, _signature: object, values: tuple[ir.Value, ...]
            ) -> ir.Value:
                made = build(builder, *cgutils.unpack_tuple(builder, values[0]))
                return context.make_tuple(builder, result, made) if isinstance(made, tuple) else made

            return result(arguments), generate

        typer.__name__ = build.__name__
        return intrinsic(typer)

    return define


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def _vector_at(builder: ir.IRBuilder, kind: ir.Type, base: ir.Value, index: ir.Value) -> ir.Value:
    return builder.bitcast(builder.gep(base, [index]), kind.as_pointer())


def _load(builder: ir.IRBuilder, kind: ir.Type, base: ir.Value, index: ir.Value) -> ir.Value:
    return builder.load(_vector_at(builder, kind, base, index), align=4)


def _shuffle(builder: ir.IRBuilder, vector: ir.Value, order: list[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(order))(order))


def _spread(builder: ir.IRBuilder, kind: ir.Type, value: ir.Value) -> ir.Value:
    return _shuffle(builder, builder.insert_element(kind(ir.Undefined), value, _I32(0)), [0] * kind.count)


def _pointer(_context: object, array: types.Type, _offset: types.Type) -> _Typed:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, _signature: object, values: tuple[ir.Value, ...]
    ) -> ir.Value:
        if not isinstance(array, types.CPointer):
            values = context.make_array(array)(context, builder, values[0]).data, values[1]
        return builder.gep(values[0], [values[1]])

    return types.CPointer(array.dtype)(array, types.int64), generate


pointer = intrinsic(_pointer)
"""`pointer(array, offset)` points at an element of a contiguous array, or moves a pointer on."""


@_operation(types.int64)
def count_ones(builder: ir.IRBuilder, word: ir.Value) -> ir.Value:
    return builder.ctpop(word)


@_operation(types.int64)
def lowest_one(builder: ir.IRBuilder, word: ir.Value) -> ir.Value:
    """The position of a word's lowest set bit, and 64 if it has none."""
    return builder.cttz(word, ir.IntType(1)(0))


@_operation(types.UniTuple(types.int64, 2))
def shared_ones(
    builder: ir.IRBuilder, row: ir.Value, first: ir.Value, second: ir.Value, stride: ir.Value
) -> Built:
    """Count the ones that `row` shares with the two rows at `first`, and with the two at `second`."""
    totals = [cgutils.alloca_once(builder, _WORDS) for _ in range(2)]
    for total in totals:
        builder.store(_WORDS(None), total)
    with cgutils.for_range_slice(builder, _I64(0), stride, _I64(LANES)) as (word, _):
        own = _load(builder, _WORDS, row, word)
        for total, rows in zip(totals, (first, second), strict=True):
            for index in (word, builder.add(word, stride)):
                both = builder.and_(own, _load(builder, _WORDS, rows, index))
                ones = _call(builder, f"ctpop.v{LANES}i64", _WORDS, both)
                builder.store(builder.add(builder.load(total), ones), total)
    # One horizontal sum serves both: each takes half of a word.
    packed = builder.or_(builder.load(totals[0]), builder.shl(builder.load(totals[1]), _WORDS([32] * LANES)))
    summed = _call(builder, f"vector.reduce.add.v{LANES}i64", _I64, packed)
    return builder.and_(summed, _I64(0xFFFFFFFF)), builder.lshr(summed, _I64(32))


@_operation(types.int64)
def transpose(builder: ir.IRBuilder, tile: ir.Value) -> ir.Value:
    """Transpose 64 words as a 64 × 64 matrix of bits, by swapping ever smaller off-diagonal blocks."""
    words = _load(builder, _TILE, tile, _I64(0))
    for size in (32, 16, 8, 4, 2, 1):
        low = sum(1 << bit for bit in range(64) if not bit & size)
        partner = _shuffle(builder, words, [row ^ size for row in range(64)])
        upper = ir.VectorType(ir.IntType(1), 64)([not row & size for row in range(64)])
        shift = _TILE([size] * 64)
        moved = builder.select(upper, builder.shl(partner, shift), builder.lshr(partner, shift))
        kept = _TILE([~low if row & size else low for row in range(64)])
        words = builder.xor(moved, builder.and_(builder.xor(moved, words), kept))
    builder.store(words, _vector_at(builder, _TILE, tile, _I64(0)), align=4)
    return _I64(0)


def _screen(norm: str) -> types.Callable:
    """Define the float32 test of one vector against 64, for a norm.

    Its arguments are the vector's first sample, the 64 vectors as (m, 64), m, tau, and two bounds. It gives
    a word of the cells whose total is below the low bound, and a word of those not above the high one.
    """

    def screen(
        builder: ir.IRBuilder,
        vector: ir.Value,
        block: ir.Value,
        m: ir.Value,
        tau: ir.Value,
        low: ir.Value,
        high: ir.Value,
    ) -> Built:
        total = cgutils.alloca_once(builder, _CELLS)
        builder.store(_CELLS(None), total)
        with cgutils.for_range(builder, m) as loop:
            own = _spread(builder, _CELLS, builder.load(builder.gep(vector, [builder.mul(loop.index, tau)])))
            step = builder.fsub(own, _load(builder, _CELLS, block, builder.mul(loop.index, _I64(64))))
            so_far = builder.load(total)
            if norm == "euclidean":
                so_far = _call(builder, "fmuladd.v64f32", _CELLS, step, step, so_far)
            elif norm == "manhattan":
                so_far = builder.fadd(so_far, _call(builder, "fabs.v64f32", _CELLS, step))
            else:
                size = _call(builder, "fabs.v64f32", _CELLS, step)
                so_far = builder.select(builder.fcmp_ordered(">", so_far, size), so_far, size)
            builder.store(so_far, total)
        totals = builder.load(total)
        return tuple(
            builder.bitcast(builder.fcmp_ordered(test, totals, _spread(builder, _CELLS, bound)), _I64)
            for test, bound in (("<", low), ("<=", high))
        )

    screen.__name__ = f"screen_{norm}"
    return _operation(types.UniTuple(types.int64, 2))(screen)


screen_euclidean = _screen("euclidean")
screen_maximum = _screen("maximum")
screen_manhattan = _screen("manhattan")
