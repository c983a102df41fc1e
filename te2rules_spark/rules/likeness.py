"""Whether two rules say the same, and how near they come if not."""

from __future__ import annotations

from collections.abc import Hashable

from te2rules_spark.rules.column import Column, Columns
from te2rules_spark.rules.cuts import last_value
from te2rules_spark.rules.rule import (
    Categories,
    Condition,
    Missing,
    Range,
    Rule,
    asks_only_presence,
)


def meaning_of(rule: Rule, columns: Columns) -> Hashable:
    """Equal for rules that differ only where their columns' types hold no value."""
    return frozenset(condition_meaning(c, columns[c.feature]) for c in rule.conditions)


def condition_meaning(condition: Condition, column: Column) -> Hashable:
    if isinstance(condition, Missing) or asks_only_presence(condition):
        return condition.feature, isinstance(condition, Missing)
    if isinstance(condition, Categories):
        values = frozenset(map(column.value_of, condition.values)) - {None}
        return condition.feature, values, condition.negated, condition.or_missing
    bounds = [
        b if b is None else last_value(b, column) for b in (condition.above, condition.at_most)
    ]
    return condition.feature, *bounds, condition.or_missing


def likeness(rule: Rule, other: Rule) -> float:
    """From 0, if they ask nothing alike of any column, to 1."""
    shared = sum(
        condition_likeness(mine, its) for mine in rule.conditions for its in other.conditions
    )
    return 2 * shared / max(len(rule.conditions) + len(other.conditions), 1)


def condition_likeness(one: Condition, other: Condition) -> float:
    """Half for pointing the same way, and the rest for how near the bounds or values are."""
    if one.feature != other.feature or type(one) is not type(other):
        return 0.0
    if isinstance(one, Categories) and isinstance(other, Categories):
        these, those = set(one.values), set(other.values)
        if one.negated != other.negated:
            return 0.0 if these & those else 0.25
        nearness = len(these & those) / max(len(these | those), 1)
        return (1 + nearness) / 2 if nearness or one.negated else 0.0
    if isinstance(one, Range) and isinstance(other, Range) and one != other:
        pairs = ((one.above, other.above), (one.at_most, other.at_most))
        is_reshaped = any((a is None) != (b is None) for a, b in pairs)
        if is_reshaped and (_lies_below(one, other) or _lies_below(other, one)):
            return 0.0
        gaps = [
            abs(a - b) / (abs(a) + abs(b) or 1) for a, b in pairs if a is not None and b is not None
        ]
        return 1 - sum(gaps) / len(gaps) / 2 if gaps else 0.0
    return 1.0


def _lies_below(one: Range, other: Range) -> bool:
    return one.at_most is not None and other.above is not None and one.at_most <= other.above
