"""What a written rule allows of one column, and the conditions that say it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from te2rules_spark.rules.column import Column
from te2rules_spark.rules.cuts import selects_alike
from te2rules_spark.rules.rule import Categories, Category, Condition, Missing, Range
from te2rules_spark.rules.written.nameable import NotARule


@dataclass(frozen=True)
class Allowed:
    """A value is allowed if it is within the bounds, among `only`, and not among `but`."""

    above: float = -math.inf
    at_most: float = math.inf
    only: frozenset[Category] | None = None
    but: frozenset[Category] = frozenset()
    missing: bool = False
    point: tuple[float, float] | None = None
    """The bounds that say the same as `only`, if that comes from `x = 3`."""

    @property
    def is_bounded(self) -> bool:
        return (self.above, self.at_most) != (-math.inf, math.inf)

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.above) and math.isfinite(self.at_most)

    @property
    def names_values(self) -> bool:
        return self.is_bounded or bool(self.only or self.but)

    @property
    def has_values(self) -> bool:
        return self.above < self.at_most and (self.only is None or bool(self.only - self.but))

    def __and__(self, other: Allowed) -> Allowed:
        lists = [each.only for each in (self, other) if each.only is not None]
        return Allowed(
            max(self.above, other.above),
            min(self.at_most, other.at_most),
            frozenset.intersection(*lists) if lists else None,
            self.but | other.but,
            self.missing and other.missing,
            self.point or other.point,
        )

    def __or__(self, other: Allowed) -> Allowed:
        missing = self.missing or other.missing
        if not (self.has_values and other.has_values):
            return replace(self if self.has_values else other, missing=missing)
        if not (self.is_bounded or other.is_bounded) and self.only and other.only:
            return Allowed(only=self.only - self.but | other.only - other.but, missing=missing)
        first, second = sorted((self._as_range(), other._as_range()), key=lambda each: each.above)
        if any(each.only or each.but for each in (first, second)) or first.at_most < second.above:
            raise NotARule(
                "It allows two separate ranges of a column, and a rule has one. "
                "Write a rule for each."
            )
        return Allowed(first.above, max(first.at_most, second.at_most), missing=missing)

    def conditions(self, column: Column) -> list[Condition]:
        name, said = column.name, self._as_range()
        is_empty = not said.has_values or (
            said.is_finite and selects_alike(said.above, said.at_most, column)
        )
        if is_empty and not said.missing:
            raise NotARule(f"No value of {name!r} can meet it. Check its bounds and values.")
        if is_empty:
            return [Missing(name)]
        found: list[Condition] = []
        if said.is_bounded:
            above, at_most = (b if math.isfinite(b) else None for b in (said.above, said.at_most))
            found.append(Range(name, above, at_most, said.missing))
        if said.only or said.but:
            named = said.only - said.but if said.only else said.but
            values = tuple(sorted(named, key=lambda value: (isinstance(value, str), value)))
            found.append(Categories(name, values, not said.only, said.missing))
        if found or said.missing:
            return found
        return [Categories(name, (), negated=True) if column.kind == "string" else Range(name)]

    def _as_range(self) -> Allowed:
        """`x = 3` is a range, so that it shares an axis with the model's splits."""
        if not (self.point and self.has_values):
            return self
        bounds = Allowed(*self.point, missing=self.missing)
        return bounds & Allowed(self.above, self.at_most, missing=self.missing)


ONLY_MISSING = Allowed(only=frozenset(), missing=True)
