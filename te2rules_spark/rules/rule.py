"""Conditions and rules: typed, immutable, and independent of any model or table."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

Category = str | int | float | bool

FEWEST_ROWS_TO_NAME = 10
"""A category that fewer rows hold may single out an account, so nothing for sharing names it."""


@dataclass(frozen=True)
class Range:
    """`above < x <= at_most`, compared as float64. None leaves that side open."""

    feature: str
    above: float | None = None
    at_most: float | None = None
    or_missing: bool = False


@dataclass(frozen=True)
class Categories:
    """`x` is one of `values` or, if `negated`, is present and none of them."""

    feature: str
    values: tuple[Category, ...]
    negated: bool = False
    or_missing: bool = False


@dataclass(frozen=True)
class Missing:
    """`x` is null, NaN or the column's stand-in for missing."""

    feature: str


Condition = Range | Categories | Missing


@dataclass(frozen=True)
class Rule:
    """A conjunction. With no conditions it matches every row."""

    conditions: tuple[Condition, ...]

    @cached_property
    def id(self) -> str:
        """A hash of the rule's meaning, whatever the order of its conditions and categories."""
        meanings = sorted(json.dumps(_meaning(condition)) for condition in self.conditions)
        return "r" + hashlib.sha256("\n".join(meanings).encode()).hexdigest()[:12]


def asks_only_presence(condition: Condition) -> bool:
    """Whether it is "is missing" or "is not missing", which suit a column of any type."""
    name = condition.feature
    return condition in (Missing(name), Range(name), Categories(name, (), negated=True))


def _meaning(condition: Condition) -> list[object]:
    if isinstance(condition, Missing):
        return [condition.feature, "missing"]
    if isinstance(condition, Categories):
        values = sorted(map(json.dumps, condition.values))
        return [condition.feature, "in", values, condition.negated, condition.or_missing]
    # Adding 0.0 makes 3 and 3.0, or -0.0 and 0.0, one bound.
    bounds = [None if b is None else b + 0.0 for b in (condition.above, condition.at_most)]
    return [condition.feature, "range", bounds, condition.or_missing]
