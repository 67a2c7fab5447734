"""Pointers and vectors of words for the `cpu` back end, which Numba does not have.

They are LLVM's generic vectors, and LLVM maps them to whatever the processor has: AVX-512, AVX2, SSE or NEON.
A `Vector` takes Python's operators lane by lane, with a number standing for itself in every lane. Its `>>`
shifts in zeros, a shift must be below 64, and a comparison gives -1 where it holds and 0 elsewhere.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature, signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, type_callable

Pointer: TypeAlias = Any
"""The address of an array's element. Indexing it has no test for negative indices."""
Vector: TypeAlias = Any
"""`LANES` words of 64 bits."""
Operation: TypeAlias = Callable[..., Any]

LANES = 8

I32, I64 = ir.IntType(32), ir.IntType(64)
_WORDS = ir.VectorType(I64, LANES)
_TILE = ir.VectorType(I64, 64)
_CACHE_LINE = 64


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_VECTOR = _VectorType("gpurqa.Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORDS))


def operation(result: types.Type | None = None) -> Callable[[Operation], Operation]:
    """Let compiled code call `build(builder, *values)`, as `build(*values)`.

    An array is given as a pointer to its start. The result has the type of the first value, unless given.
    """

    def define(build: Operation) -> Operation:
        class Template(AbstractTemplate):  # type: ignore[misc]
            key = staticmethod(build)

            def generic(self, arguments: tuple[types.Type, ...], _keywords: object) -> Signature:
                first = types.unliteral(arguments[0]) if arguments else None
                same = types.CPointer(first.dtype) if isinstance(first, types.Array) else first
                return signature(result or same, *arguments)

        def lower(context: BaseContext, builder: ir.IRBuilder, called: Signature, given: tuple) -> ir.Value:  # type: ignore[type-arg]
            values = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(called.args, given, strict=True)
            ]
            made = build(builder, *values)
            return context.get_dummy_value() if result is types.none else made

        infer_global(build, types.Function(Template))
        lower_builtin(build, types.VarArg(types.Any))(lower)
        return build

    return define


# Pieces of LLVM code, for building operations.


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    """Call one of LLVM's own functions, in its form for the first value's type."""
    kind = values[0].type
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    prototype = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def read(builder: ir.IRBuilder, kind: ir.Type, address: ir.Value) -> ir.Value:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=4)


def write(builder: ir.IRBuilder, vector: ir.Value, address: ir.Value) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)


def in_every_lane(builder: ir.IRBuilder, value: ir.Value, lanes: int = LANES) -> ir.Value:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, I32(0))
    return _shuffle(builder, first, [0] * lanes)


def _shuffle(builder: ir.IRBuilder, vector: ir.Value, order: list[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(order))(order))


def _compare(test: str, builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.sext(builder.icmp_signed(test, a, b), _WORDS)


def _define_operator(function: Operation, build: Operation) -> None:
    def result_type(a: types.Type, b: types.Type) -> types.Type | None:
        return _VECTOR if a == _VECTOR and b in (_VECTOR, types.int64) else None

    def lower(_context: object, builder: ir.IRBuilder, _called: object, values: tuple) -> ir.Value:  # type: ignore[type-arg]
        return build(builder, values[0], in_every_lane(builder, values[1]))

    type_callable(function)(lambda _context: result_type)
    for other in _VectorType, types.Integer:
        lower_builtin(function, _VectorType, other)(lower)


for _function, _build in {
    operator.and_: ir.IRBuilder.and_,
    operator.or_: ir.IRBuilder.or_,
    operator.xor: ir.IRBuilder.xor,
    operator.add: ir.IRBuilder.add,
    operator.sub: ir.IRBuilder.sub,
    operator.lshift: ir.IRBuilder.shl,
    operator.rshift: ir.IRBuilder.lshr,
    operator.eq: partial(_compare, "=="),
    operator.ne: partial(_compare, "!="),
    operator.lt: partial(_compare, "<"),
    operator.gt: partial(_compare, ">"),
}.items():
    _define_operator(_function, _build)

type_callable(operator.invert)(lambda _context: lambda a: _VECTOR if a == _VECTOR else None)
lower_builtin(operator.invert, _VectorType)(lambda _context, builder, _called, values: builder.not_(*values))


@operation()
def pointer(builder: ir.IRBuilder, start: ir.Value, offset: ir.Value) -> ir.Value:
    """Point at an element of a contiguous array, or move a pointer on."""
    return builder.gep(start, [offset])


@operation()
def aligned(builder: ir.IRBuilder, start: ir.Value) -> ir.Value:
    """Move up to `LANES` words on, to the start of a cache line, so that no vector straddles two."""
    excess = builder.urem(builder.neg(builder.ptrtoint(start, I64)), I64(_CACHE_LINE))
    return builder.gep(start, [builder.udiv(excess, I64(8))])


def on_stack(count: int) -> Operation:
    """Define an operation that takes so many words of the stack, until the calling function returns."""

    def allocate(builder: ir.IRBuilder) -> ir.Value:
        words = cgutils.alloca_once(builder, I64, count)
        words.align = _CACHE_LINE
        return words

    return operation(types.CPointer(types.int64))(allocate)


new_tile = on_stack(64)


@operation(_VECTOR)
def load(builder: ir.IRBuilder, words: ir.Value, index: ir.Value) -> ir.Value:
    return read(builder, _WORDS, builder.gep(words, [index]))


@operation(types.none)
def store(builder: ir.IRBuilder, words: ir.Value, index: ir.Value, vector: ir.Value) -> None:
    write(builder, in_every_lane(builder, vector), builder.gep(words, [index]))


@operation(_VECTOR)
def spread(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    return in_every_lane(builder, number)


@operation(_VECTOR)
def counting_from(builder: ir.IRBuilder, first: ir.Value) -> ir.Value:
    return builder.add(in_every_lane(builder, first), _WORDS(list(range(LANES))))


@operation()
def where(builder: ir.IRBuilder, holds: ir.Value, chosen: ir.Value, otherwise: ir.Value) -> ir.Value:
    """Choose lane by lane, by a comparison."""
    choices = (in_every_lane(builder, value) for value in (chosen, otherwise))
    return builder.select(builder.icmp_signed("<", holds, _WORDS(None)), *choices)


@operation(types.int64)
def nonzero_lanes(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """Give a bit for each lane, which is set unless the lane is 0."""
    flags = builder.icmp_signed("!=", vector, _WORDS(None))
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), I64)


@operation(types.int64)
def add_lanes(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    return call(builder, "vector.reduce.add", I64, vector)


# The next three take a word or a vector.


@operation()
def count_ones(builder: ir.IRBuilder, word: ir.Value) -> ir.Value:
    return call(builder, "ctpop", word.type, word)


@operation()
def lowest_one(builder: ir.IRBuilder, word: ir.Value) -> ir.Value:
    """The position of a word's lowest set bit, and 64 if it has none."""
    return call(builder, "cttz", word.type, word, cgutils.false_bit)


@operation()
def leading_zeros(builder: ir.IRBuilder, word: ir.Value) -> ir.Value:
    return call(builder, "ctlz", word.type, word, cgutils.false_bit)


@operation(types.none)
def transpose(builder: ir.IRBuilder, tile: ir.Value, out: ir.Value) -> None:
    """Transpose 64 words as a 64 × 64 matrix of bits, by swapping ever smaller off-diagonal blocks."""
    words = read(builder, _TILE, tile)
    for size in (32, 16, 8, 4, 2, 1):
        low = sum(1 << bit for bit in range(64) if not bit & size)
        partner = _shuffle(builder, words, [row ^ size for row in range(64)])
        # A rotation serves for the shifts in both directions, since the bits that wrap round are not kept.
        turns = _TILE([64 - size if row & size else size for row in range(64)])
        moved = call(builder, "fshl", _TILE, partner, partner, turns)
        kept = _TILE([~low if row & size else low for row in range(64)])
        words = builder.xor(moved, builder.and_(builder.xor(moved, words), kept))
    write(builder, words, out)
