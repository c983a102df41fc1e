"""Four floats held in one register, for sums that LLVM does not vectorise by itself.

Places count floats from the start of a contiguous array, whatever its shape, and are not checked.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from te2rules_spark.kernels.vectors import address_of

_QUAD = ir.VectorType(ir.DoubleType(), 4)
_LANE = ir.IntType(32)


class _QuadType(types.Type):
    pass


class _QuadModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _QUAD)


_quad = _QuadType("quad")
register_model(_QuadType)(_QuadModel)


def _quad_at(_: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(address_of(context, builder, array, args[0], args[1], _QUAD), align=8)

    return _quad(array, types.int64), generate


def _put_quad(_: Any, array: Any, place: Any, quad: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(
            args[2], address_of(context, builder, array, args[0], args[1], _QUAD), align=8
        )
        return context.get_dummy_value()

    return types.none(array, types.int64, _quad), generate


def _times(_: Any, these: Any, those: Any) -> Any:
    return _quad(_quad, _quad), lambda _, builder, __, args: builder.fmul(*args)


def _weighted(_: Any, these: Any, by: Any, those: Any, and_by: Any) -> Any:
    """`these * by + those * and_by`."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.fadd(builder.fmul(*args[:2]), builder.fmul(*args[2:]))

    return _quad(_quad, _quad, _quad, _quad), generate


def _total(_: Any, quad: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        halves = builder.fadd(args[0], _picked(builder, args[0], args[0], 2, 3, 0, 1))
        return builder.fadd(*(builder.extract_element(halves, _LANE(lane)) for lane in (0, 1)))

    return types.float64(_quad), generate


def _add_across(_: Any, array: Any, places: Any, quads: Any) -> Any:
    """To the four floats at `places[n]`, add float n of each of four quads."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_value(args[2], n) for n in range(4))
        for n in range(4):
            alternate, halves = (n % 2, n % 2 + 4, n % 2 + 2, n % 2 + 6), n // 2 * 2
            pairs = _picked(builder, a, b, *alternate), _picked(builder, c, d, *alternate)
            addend = _picked(builder, *pairs, halves, halves + 1, halves + 4, halves + 5)
            place = builder.extract_value(args[1], n)
            address = address_of(context, builder, array, args[0], place, _QUAD)
            builder.store(builder.fadd(builder.load(address, align=8), addend), address, align=8)
        return context.get_dummy_value()

    return types.none(array, types.UniTuple(types.int64, 4), types.UniTuple(_quad, 4)), generate


def _picked(builder: Any, these: Any, those: Any, *lanes: int) -> Any:
    """Lanes 0 to 3 are those of `these`, and 4 to 7 those of `those`."""
    return builder.shuffle_vector(these, those, ir.VectorType(_LANE, 4)(list(lanes)))


quad_at: Any = intrinsic(_quad_at)
put_quad: Any = intrinsic(_put_quad)
times: Any = intrinsic(_times)
weighted: Any = intrinsic(_weighted)
total: Any = intrinsic(_total)
add_across: Any = intrinsic(_add_across)
