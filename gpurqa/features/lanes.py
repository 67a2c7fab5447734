"""Sixteen float32 values as one number, for the pixel loops of compiled code.

Without fast-math, Numba vectorises no loop that sums floats. Here each lane keeps its own sum, so the order
of the additions, and with it every bit, is the same on all processors. LLVM maps the operations to whatever
the processor has: AVX-512, AVX2, SSE or NEON.

Lanes take +, -, * and /, with each other or with numbers, and `abs`. Each function below is written in
NumPy, which defines it, and compiled code uses the instructions named above it. A place in an image counts
pixels row after row, and compiled code does not check it.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

LANES = 16
Lanes: TypeAlias = NDArray[np.floating[Any]]
Image: TypeAlias = NDArray[np.float32]
"""C-contiguous, with any number of dimensions."""
Places: TypeAlias = NDArray[np.int32]
F = TypeVar("F", bound=Callable[..., Any])

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I32, LANES)
_ZEROS, _ONES = _FLOATS([0] * LANES), _FLOATS([1] * LANES)
_COUNTING = list(range(LANES))


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_TYPE = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _compiled_as(
    build: Callable[..., ir.Value], result: types.Type, *parameters: types.Type
) -> Callable[[F], F]:
    """Let compiled code call a function, as the instructions of `build(builder, *arguments)`.

    A number may stand for lanes, an array arrives as the pointer to its data, and a place as 64 bits.
    """
    kinds = [(_LanesType, types.Number) if each is _TYPE else (each,) for each in parameters]

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        def convert(value: ir.Value, given: types.Type, wanted: types.Type) -> ir.Value:
            if wanted is types.Array:
                return context.make_array(given)(context, builder, value).data
            if wanted is types.Integer:
                return context.cast(builder, value, given, types.int64)
            if given == _TYPE:
                return value
            return _spread(builder, _FLOATS, context.cast(builder, value, given, types.float32))

        made = build(builder, *map(convert, values, signature.args, parameters))
        return context.get_dummy_value() if result is types.none else made

    def define(function: F) -> F:
        forms = list(product(*kinds))
        if function.__module__ != __name__:  # Numba has its own operators for plain numbers
            forms = [form for form in forms if _LanesType in form]

        def typed(*given: types.Type) -> types.Type | None:
            return result if any(all(map(isinstance, given, form)) for form in forms) else None

        # Numba reads the number of arguments from the signature.
        typers = (
            lambda a: typed(a),
            lambda a, b: typed(a, b),
            lambda a, b, c: typed(a, b, c),
        )
        type_callable(function)(lambda _context: typers[len(parameters) - 1])
        for form in forms:
            lower_builtin(function, *form)(generate)
        return function

    return define


def _shuffle(builder: ir.IRBuilder, vector: ir.Value, order: list[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector, _INTEGERS(order))


def _spread(builder: ir.IRBuilder, kind: ir.Type, value: ir.Value) -> ir.Value:
    return _shuffle(builder, builder.insert_element(kind(ir.Undefined), value, _I32(0)), [0] * LANES)


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def _each_lane(name: str) -> Callable[[ir.IRBuilder, ir.Value], ir.Value]:
    return lambda builder, values: _call(builder, f"{name}.v{LANES}f32", _FLOATS, values)


def _address(builder: ir.IRBuilder, data: ir.Value, place: ir.Value) -> ir.Value:
    return builder.bitcast(builder.gep(data, [place]), _FLOATS.as_pointer())


def _load(builder: ir.IRBuilder, data: ir.Value, place: ir.Value) -> ir.Value:
    return builder.load(_address(builder, data, place), align=4)


def _store(builder: ir.IRBuilder, data: ir.Value, place: ir.Value, values: ir.Value) -> None:
    builder.store(values, _address(builder, data, place), align=4)


def _add_to(builder: ir.IRBuilder, data: ir.Value, row: ir.Value, values: ir.Value) -> None:
    place = builder.mul(row, _I64(LANES))
    _store(builder, data, place, builder.fadd(_load(builder, data, place), values))


def _choose(comparison: str) -> Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _flag(comparison: str) -> Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), _ONES, _ZEROS)


def _fold(combine: Callable[..., ir.Value]) -> Callable[[ir.IRBuilder, ir.Value], ir.Value]:
    def build(builder: ir.IRBuilder, values: ir.Value) -> ir.Value:
        for gap in (8, 4, 2, 1):
            values = combine(builder, values, _shuffle(builder, values, [lane ^ gap for lane in _COUNTING]))
        return builder.fpext(builder.extract_element(values, _I32(0)), ir.DoubleType())

    return build


def _positive_bits(builder: ir.IRBuilder, values: ir.Value) -> ir.Value:
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">", values, _ZEROS), ir.IntType(LANES)), _I64)


for _operators, _instruction in (
    ((operator.add, operator.iadd), ir.IRBuilder.fadd),
    ((operator.sub, operator.isub), ir.IRBuilder.fsub),
    ((operator.mul, operator.imul), ir.IRBuilder.fmul),
    ((operator.truediv,), ir.IRBuilder.fdiv),
):
    for _operator in _operators:
        _compiled_as(_instruction, _TYPE, _TYPE, _TYPE)(_operator)
_compiled_as(_each_lane("fabs"), _TYPE, _TYPE)(abs)


@_compiled_as(lambda _builder, values: values, _TYPE, _TYPE)
def every(value: float) -> Lanes:
    return np.full(LANES, value, np.float32)


@_compiled_as(lambda builder, first: builder.fadd(first, _FLOATS(_COUNTING)), _TYPE, _TYPE)
def counting_from(first: float) -> Lanes:
    return np.float32(first) + np.arange(LANES, dtype=np.float32)


@_compiled_as(_load, _TYPE, types.Array, types.Integer)
def load(image: Image, place: int) -> Lanes:
    return image.ravel()[place : place + LANES].copy()


@_compiled_as(_store, types.none, types.Array, types.Integer, _TYPE)
def store(image: Image, place: int, values: Lanes) -> None:
    image.ravel()[place : place + LANES] = values


@_compiled_as(_add_to, types.none, types.Array, types.Integer, _TYPE)
def add_to(sums: Image, row: int, values: Lanes) -> None:
    sums.reshape(-1, LANES)[row] += values


@_compiled_as(_choose(">"), _TYPE, _TYPE, _TYPE)
def larger(a: Lanes, b: Lanes | float) -> Lanes:
    return np.maximum(a, b)


@_compiled_as(_choose("<"), _TYPE, _TYPE, _TYPE)
def smaller(a: Lanes, b: Lanes | float) -> Lanes:
    return np.minimum(a, b)


@_compiled_as(_flag(">"), _TYPE, _TYPE, _TYPE)
def above(a: Lanes | float, b: Lanes | float) -> Lanes:
    """Give 1 where a > b, and 0 elsewhere."""
    return np.asarray(a > b, np.float32)


@_compiled_as(_flag("=="), _TYPE, _TYPE, _TYPE)
def equal(a: Lanes, b: Lanes | float) -> Lanes:
    """Give 1 where a = b, and 0 elsewhere."""
    return np.asarray(a == b, np.float32)


@_compiled_as(_each_lane("sqrt"), _TYPE, _TYPE)
def root(values: Lanes) -> Lanes:
    return np.sqrt(values)


@_compiled_as(lambda builder, a: builder.sitofp(builder.fptosi(a, _INTEGERS), _FLOATS), _TYPE, _TYPE)
def whole_part(values: Lanes) -> Lanes:
    return np.trunc(values)


@_compiled_as(_fold(ir.IRBuilder.fadd), types.float64, _TYPE)
def total(values: Lanes) -> float:
    return float(values.sum())


@_compiled_as(_fold(_choose(">")), types.float64, _TYPE)
def largest(values: Lanes) -> float:
    return float(values.max())


@_compiled_as(_fold(_choose("<")), types.float64, _TYPE)
def smallest(values: Lanes) -> float:
    return float(values.min())


@_compiled_as(lambda builder, values: builder.ctpop(_positive_bits(builder, values)), types.int64, _TYPE)
def count_positive(values: Lanes) -> int:
    return int(np.count_nonzero(values > 0))


@_compiled_as(_positive_bits, types.int64, _TYPE)
def positive_bits(values: Lanes) -> int:
    """Give a bit for each lane, from the lowest up, which is set if the lane is positive."""
    return int((1 << np.flatnonzero(values > 0)).sum())
