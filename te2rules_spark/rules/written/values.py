"""The values in a written rule, as the bounds and categories of the column that they meet."""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from te2rules_spark.rules.column import Column, Kind
from te2rules_spark.rules.cuts import bound_at, last_value
from te2rules_spark.rules.rule import Category
from te2rules_spark.rules.written.nameable import NotARule

_TRUTHS = {"true": 1, "false": 0}
_LARGEST_INTEGER = 2**63 - 1


class Value(NamedTuple):
    text: str
    kind: Kind | None = None
    """None for a plain number, which takes the type of its column."""
    is_bare: bool = False
    """It is a word without single quotes, as lists print text, and as SQL names a column."""

    def number(self, column: Column) -> Decimal:
        try:
            number = Decimal(_TRUTHS.get(self.text.lower(), self.text))
        except InvalidOperation:
            number = Decimal("NaN")
        if not (number.is_finite() and math.isfinite(float(number))):
            raise NotARule(
                f"It compares {column.name!r} with {self.text!r}, where a number is needed. "
                "To test a date or another column, add a column that holds the result."
            )
        if self.kind == "float32" and column.kind != "float32":
            return Decimal(float(np.float32(self.text)))
        return number

    def bound(self, column: Column, *, inclusive: bool) -> float:
        """See `bound_at`."""
        number = self.number(column)
        if self.kind == "float64":
            return bound_at(number, replace(column, kind="float64"), inclusive=inclusive)
        bound = bound_at(number, column, inclusive=inclusive)
        if column.kind in ("integer", "decimal") and not _is_exact(
            bound, number, column, inclusive
        ):
            raise NotARule(
                f"{self.text} has more digits than a bound can hold. Use IN for single values, "
                "or add a column in larger units."
            )
        return bound

    def category(self, column: Column) -> Category:
        if column.kind == "string":
            return self.text
        number = self.number(column)
        if column.kind == "boolean" and number in (0, 1):
            return bool(number)
        is_whole = number == number.to_integral_value() and abs(number) <= _LARGEST_INTEGER
        if column.kind == "integer" and not is_whole:
            raise NotARule(f"Column {column.name!r} holds integers, and never {self.text}.")
        return int(number) if is_whole else float(number)


def _is_exact(bound: float, number: Decimal, column: Column, inclusive: bool) -> bool:
    """A bound is a float64, which cannot part any two 64-bit integers or long decimals."""
    unit = 10**column.scale if column.kind == "decimal" else 1
    steps = Fraction(number) * unit
    last = math.floor(steps) if inclusive else math.ceil(steps) - 1
    return last_value(bound, column) == Fraction(last, unit)
