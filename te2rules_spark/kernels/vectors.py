"""Operations on several words at once, which LLVM does not find in plain loops.

They are stated as vector instructions of no particular processor, and LLVM fits them to the
one at hand.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

BAND_WORDS = 32
"""A band is a set of rows of so many words, held in registers. It has &, | and -, as sets do."""

_WORD = ir.IntType(64)
_BAND = ir.VectorType(_WORD, BAND_WORDS)


class _BandType(types.Type):
    pass


class _BandModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _BAND)


_band = _BandType("band")
register_model(_BandType)(_BandModel)


def address_of(context: Any, builder: Any, kind: Any, value: Any, start: Any, vector: Any) -> Any:
    """That of element `start` of a contiguous array, as a pointer to a vector."""
    data = context.make_array(kind)(context, builder, value).data
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _band_at(_: Any, bits: Any, row: Any) -> Any:
    """A row of an array of shape (any, BAND_WORDS)."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start = builder.mul(args[1], _WORD(BAND_WORDS))
        return builder.load(address_of(context, builder, bits, args[0], start, _BAND), align=8)

    return _band(bits, types.int64), generate


def _put_band(_: Any, bits: Any, row: Any, band: Any) -> Any:
    """Store a band as a row of such an array."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start = builder.mul(args[1], _WORD(BAND_WORDS))
        builder.store(args[2], address_of(context, builder, bits, args[0], start, _BAND), align=8)
        return context.get_dummy_value()

    return types.none(bits, types.int64, _band), generate


def _rows_in(_: Any, band: Any) -> Any:
    """The number of rows in a band."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        def call(name: str, result: Any, argument: Any) -> Any:
            kind, name = ir.FunctionType(result, [_BAND]), f"llvm.{name}.v{BAND_WORDS}i64"
            return builder.call(
                cgutils.get_or_insert_function(builder.module, kind, name), [argument]
            )

        return call("vector.reduce.add", _WORD, call("ctpop", _BAND, args[0]))

    return types.int64(_band), generate


def _add_to_row(_: Any, table: Any, row: Any, values: Any) -> Any:
    """`table[row] += values`, for a tuple of floats as long as a row."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), len(values))
        addend = vector(None)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, args[2])):
            addend = builder.insert_element(addend, value, ir.IntType(32)(lane))
        start = builder.mul(args[1], _WORD(len(values)))
        address = address_of(context, builder, table, args[0], start, vector)
        builder.store(builder.fadd(builder.load(address, align=8), addend), address, align=8)
        return context.get_dummy_value()

    return types.none(table, types.int64, values), generate


def _both(_: Any, these: Any, those: Any) -> Any:
    return _band(_band, _band), lambda _, builder, __, args: builder.and_(*args)


def _either(_: Any, these: Any, those: Any) -> Any:
    return _band(_band, _band), lambda _, builder, __, args: builder.or_(*args)


def _without(_: Any, these: Any, those: Any) -> Any:
    return _band(_band, _band), lambda _, builder, __, args: builder.and_(
        args[0], builder.not_(args[1])
    )


def _as_operator(name: Any, definition: Any) -> None:
    call: Any = intrinsic(definition)
    overload(name)(lambda a, b: (lambda a, b: call(a, b)) if a == _band else None)


_as_operator(operator.and_, _both)
_as_operator(operator.iand, _both)
_as_operator(operator.or_, _either)
_as_operator(operator.sub, _without)

band_at: Any = intrinsic(_band_at)
put_band: Any = intrinsic(_put_band)
rows_in: Any = intrinsic(_rows_in)
add_to_row: Any = intrinsic(_add_to_row)
