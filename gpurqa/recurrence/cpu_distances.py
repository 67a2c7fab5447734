"""The `cpu` back end's distances, in LLVM's generic vectors: a group of 16 rows against a few columns.

`rows` and `columns` point at the first samples of vectors, which are float32 or float64.
A total is a distance, or its square for the Euclidean norm. `words` are the group's 16 rows in a tile.
"""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpurqa.recurrence.parameters import NORMS
from gpurqa.recurrence.simd import I32, I64, call, in_every_lane, operation, read, write

GROUP = 16
"""Vectors in a group. A block is a group of rows by a group of columns."""
CENTRE = GROUP // 2
"""The vector that stands for its group."""

_COLUMNS_AT_ONCE = 4  # enough independent sums to hide the latency of each
_WORDS = ir.VectorType(I64, GROUP)
_GROUP_BITS = (1 << GROUP) - 1


@operation(types.float32)
def greatest_size(builder: ir.IRBuilder, samples: ir.Value) -> ir.Value:
    """Give the greatest absolute value of `GROUP` samples."""
    kind = ir.VectorType(samples.type.pointee, GROUP)
    return _greatest(builder, call(builder, "fabs", kind, read(builder, kind, samples)))


@operation(types.float32)
def radius(builder: ir.IRBuilder, rows: ir.Value, embedding: ir.Value) -> ir.Value:
    """Give the greatest total between a group's centre and its other vectors."""
    [totals] = _totals(builder, rows, [builder.gep(rows, [I64(CENTRE)])], embedding)
    return _greatest(builder, totals)


@operation(types.int64)
def probe(
    builder: ir.IRBuilder,
    words: ir.Value,
    rows: ir.Value,
    columns: ir.Value,
    embedding: ir.Value,
    bounds: ir.Value,
) -> ir.Value:
    """Start a group's words from the totals to the centres of the tile's four groups of columns.

    Each of those has two `bounds`: a row is black all through it below the first, and white above the second.
    Give a bit for each group in which some row is neither.
    """
    centres = [builder.gep(columns, [I64(first + CENTRE)]) for first in range(0, 64, GROUP)]
    word, unsettled = _WORDS(None), I64(0)
    for group, totals in enumerate(_totals(builder, rows, centres, embedding)):
        low, high = (_broadcast(builder, bounds, I64(2 * group + side)) for side in (0, 1))
        black, white = builder.fcmp_ordered("<", totals, low), builder.fcmp_ordered(">", totals, high)
        word = builder.select(black, builder.or_(word, _WORDS([_GROUP_BITS << GROUP * group] * GROUP)), word)
        in_doubt = _any(builder, builder.not_(builder.or_(black, white)))
        unsettled = builder.or_(unsettled, builder.shl(builder.zext(in_doubt, I64), I64(group)))
    write(builder, word, words)
    return unsettled


@operation(types.boolean)
def fill_block(
    builder: ir.IRBuilder,
    words: ir.Value,
    place: ir.Value,
    rows: ir.Value,
    columns: ir.Value,
    embedding: ir.Value,
    limit: ir.Value,
    margin: ir.Value,
) -> ir.Value:
    """Set the cells of a block whose totals are below `limit`, in the words from bit `place` on.

    Say whether any other total is within `margin` of the limit.
    """
    bits = ir.VectorType(I32 if isinstance(limit.type, ir.FloatType) else I64, GROUP)
    cells = cgutils.alloca_once_value(builder, bits(None))
    least = cgutils.alloca_once_value(builder, bits([-1] * GROUP))
    with cgutils.for_range(builder, I64(GROUP // _COLUMNS_AT_ONCE)) as loop:
        done = builder.mul(loop.index, I64(_COLUMNS_AT_ONCE))
        places = [builder.sub(I64(GROUP - 1 - column), done) for column in range(_COLUMNS_AT_ONCE)]
        for totals in _totals(builder, rows, [builder.gep(columns, [each]) for each in places], embedding):
            excess = builder.bitcast(builder.fsub(totals, in_every_lane(builder, limit, GROUP)), bits)
            with_sign = call(builder, "fshl", bits, builder.load(cells), excess, bits([1] * GROUP))
            builder.store(with_sign, cells)
            # Taken as unsigned numbers, the bits of the negative floats come after those of all others.
            builder.store(call(builder, "umin", bits, builder.load(least), excess), least)
    moved = builder.shl(builder.zext(builder.load(cells), _WORDS), in_every_lane(builder, place, GROUP))
    write(builder, builder.or_(read(builder, _WORDS, words), moved), words)
    greatest_doubt = builder.bitcast(in_every_lane(builder, margin, GROUP), bits)
    return _any(builder, builder.icmp_unsigned("<=", builder.load(least), greatest_doubt))


def _totals(
    builder: ir.IRBuilder, rows: ir.Value, columns: Sequence[ir.Value], embedding: ir.Value
) -> list[ir.Value]:
    """Give each column's totals. In float64 they are the definition's, bit for bit."""
    m, tau, chosen_norm = cgutils.unpack_tuple(builder, embedding)
    kind = ir.VectorType(rows.type.pointee, GROUP)
    totals = [cgutils.alloca_once_value(builder, kind(None)) for _ in columns]
    end = builder.append_basic_block()
    switch = builder.switch(chosen_norm, end)
    for number, norm in enumerate(NORMS):
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(I64(number), builder.block)
        with cgutils.for_range(builder, m) as loop:
            offset = builder.mul(loop.index, tau)
            own = read(builder, kind, builder.gep(rows, [offset]))
            for total, column in zip(totals, columns, strict=True):
                step = builder.fsub(own, _broadcast(builder, column, offset))
                builder.store(_accumulate(builder, norm, builder.load(total), step), total)
        builder.branch(end)
    builder.position_at_end(end)
    return [builder.load(total) for total in totals]


def _accumulate(builder: ir.IRBuilder, norm: str, total: ir.Value, step: ir.Value) -> ir.Value:
    if norm == "euclidean":
        if isinstance(step.type.element, ir.FloatType):
            return call(builder, "fmuladd", step.type, step, step, total)
        return builder.fadd(total, builder.fmul(step, step))
    size = call(builder, "fabs", step.type, step)
    if norm == "manhattan":
        return builder.fadd(total, size)
    return builder.select(builder.fcmp_ordered(">", total, size), total, size)


def _broadcast(builder: ir.IRBuilder, values: ir.Value, index: ir.Value) -> ir.Value:
    return in_every_lane(builder, builder.load(builder.gep(values, [index])), GROUP)


def _greatest(builder: ir.IRBuilder, sizes: ir.Value) -> ir.Value:
    """Floats that are not negative have the order of their bits, which are quicker to compare."""
    bits = call(builder, "vector.reduce.umax", I32, builder.bitcast(sizes, ir.VectorType(I32, GROUP)))
    return builder.bitcast(bits, sizes.type.element)


def _any(builder: ir.IRBuilder, flags: ir.Value) -> ir.Value:
    return call(builder, "vector.reduce.or", ir.IntType(1), flags)
