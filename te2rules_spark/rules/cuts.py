"""Where an exact float64 bound falls among the values that a column's type can hold."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Literal

import numpy as np

from te2rules_spark.rules.column import Column

_FLOAT32_RANGE = 3.4e38
_INT64_RANGE = 2**63
_ROUND_DIGITS = 3
_EXACT_DIGITS = 15


@dataclass(frozen=True)
class Cut:
    """The shortest exact way to say `x <= bound` and `x > bound` about one type."""

    below: tuple[str, str]
    """Operator and number, such as ("<", "0.7")."""
    beyond: tuple[str, str]
    """Operator and number of the complement, such as (">=", "0.7")."""
    compared_as: Literal["integer", "decimal", "float32", "float64"]


@lru_cache(maxsize=1 << 16)
def cut_at(bound: float, column: Column) -> Cut:
    if column.kind in ("integer", "boolean") and abs(bound) < _INT64_RANGE - 2048:
        last = last_integer(bound)
        return _stepped_cut(bound, str(last), str(last + 1), "integer")
    if column.kind == "decimal" and abs(bound) < 10.0 ** (37 - column.scale):
        return _decimal_cut(bound, column.scale)
    if abs(bound) < _FLOAT32_RANGE and column.kind == "float32":
        return _float32_cut(bound)
    return _shortest_cut(repr(bound), repr(math.nextafter(bound, math.inf)), "float64")


@lru_cache(maxsize=1 << 16)
def cut_as_read(bound: float, column: Column) -> Cut:
    """For text. A model that rounds doubles to float32 has its bound said as it knows it."""
    cut = cut_at(bound, column)
    if cut.compared_as == "float64" and abs(bound) < _FLOAT32_RANGE and _parts_float32s(bound):
        return min(cut, _float32_cut(bound), key=lambda each: digits_in(each.below[1]))
    return cut


def bound_at(number: Decimal, column: Column, *, inclusive: bool) -> float:
    """The bound for which `x <= bound` says `x <= number` if `inclusive`, or else `x < number`.

    The number is first rounded to the column's type, if that is float32.
    """
    under, at = math.nextafter(float(number), -math.inf), float(number) + 0.0
    if column.kind != "float32":
        return at if inclusive else under
    # Any bound between two float32s would do. Mining takes the first, so the ids then agree.
    exact = float32_bound_at(number, inclusive=inclusive)
    return next(bound for bound in (under, at, exact) if selects_alike(bound, exact, column))


def float32_bound_at(number: Decimal, *, inclusive: bool) -> float:
    """As `bound_at`, for an `x` of any type that is rounded to float32 too."""
    if abs(number) >= _FLOAT32_RANGE:
        return float(number)
    last = np.float32(float(number))
    if not inclusive:
        last = np.nextafter(last, np.float32(-np.inf))
    middle = (float(last) + float(np.nextafter(last, np.float32(np.inf)))) / 2
    return middle if np.float32(middle) == last else math.nextafter(middle, -math.inf)


def selects_alike(bound: float, other: float, column: Column) -> bool:
    """Whether no value of the column's type lies between two bounds."""
    return last_value(bound, column) == last_value(other, column)


def last_value(bound: float, column: Column) -> Fraction:
    """The largest value of the column's type that is `<= bound`."""
    cut = cut_at(bound, column)
    if cut.compared_as == "float64":
        return Fraction(bound)
    if cut.compared_as == "float32":
        return Fraction(float(_last_float32(bound)))
    step = Fraction(1, 10**column.scale if cut.compared_as == "decimal" else 1)
    return Fraction(cut.below[1]) - step * (cut.below[0] == "<")


def digits_in(number: str) -> int:
    """How many significant digits a number has."""
    return len(Decimal(number).normalize().as_tuple().digits) if Decimal(number) else 0


def last_integer(bound: float) -> int:
    """The largest integer that a model reads as `<= bound`."""
    if abs(bound) < 2**53:
        return math.floor(bound)
    if abs(bound) >= _INT64_RANGE:
        return _INT64_RANGE - 1 if bound > 0 else -_INT64_RANGE
    # Up here a model sees an integer rounded, straight to its own float type.
    read_as = np.float32 if _parts_float32s(bound) else np.float64
    return _last_true(
        lambda n: float(np.int64(n).astype(read_as)) <= bound, -_INT64_RANGE, _INT64_RANGE - 1
    )


def _parts_float32s(bound: float) -> bool:
    """Whether `x <= bound` depends on nothing but x rounded to float32."""
    return bool(np.float32(bound) != np.float32(math.nextafter(bound, math.inf)))


def _last_float32(bound: float) -> np.float32:
    nearest = np.float32(bound)
    return np.nextafter(nearest, np.float32(-np.inf)) if float(nearest) > bound else nearest


def _float32_cut(bound: float) -> Cut:
    last = _last_float32(bound)
    return _shortest_cut(str(last), str(np.nextafter(last, np.float32(np.inf))), "float32")


def _shortest_cut(last: str, following: str, kind: Literal["float32", "float64"]) -> Cut:
    inside, outside = _plain(last), _plain(following)
    if len(inside) < len(outside) or math.isinf(float(outside)):
        return Cut(("<=", inside), (">", inside), kind)
    return Cut(("<", outside), (">=", outside), kind)


def _decimal_cut(bound: float, scale: int) -> Cut:
    unit = 10**scale
    around = [math.nextafter(bound, side) for side in (-math.inf, math.inf)]
    low, high = (math.floor(Fraction(value) * unit) for value in around)
    last = _last_true(lambda n: n / unit <= bound, low, high)
    inside, outside = (format(Decimal(f"{n}E-{scale}"), "f") for n in (last, last + 1))
    inside, outside = (n.rstrip("0").rstrip(".") if "." in n else n for n in (inside, outside))
    return _stepped_cut(bound, inside, outside, "decimal")


def _stepped_cut(
    bound: float, last: str, following: str, kind: Literal["integer", "decimal"]
) -> Cut:
    """Each side names its own nearest value, unless the other is round or is what was written."""

    def is_better(number: str, than: str, is_written: bool) -> bool:
        is_rounder = digits_in(than) > _ROUND_DIGITS and digits_in(number) < digits_in(than)
        return is_rounder or (is_written and abs(bound) < 10**_EXACT_DIGITS)

    is_under = is_better(following, last, math.nextafter(bound, math.inf) == float(following))
    is_over = is_better(last, following, bound == float(last))
    below = ("<", following) if is_under else ("<=", last)
    return Cut(below, (">", last) if is_over else (">=", following), kind)


def _last_true(holds: Callable[[int], bool], low: int, high: int) -> int:
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if holds(middle) else (low, middle - 1)
    return low


def _plain(number: str) -> str:
    """`number` without an exponent or a final ".0", unless it is very large or very small."""
    value = Decimal(number).normalize()
    if not value:
        return "0"
    return format(value, "f") if -7 < value.adjusted() < 16 else number
