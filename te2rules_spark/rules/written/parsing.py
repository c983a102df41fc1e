"""Read a conjunction in SQL as a rule."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp

from te2rules_spark.errors import InputError
from te2rules_spark.rules.column import Column, Columns, Kind
from te2rules_spark.rules.cuts import float32_bound_at, selects_alike
from te2rules_spark.rules.rule import Rule
from te2rules_spark.rules.text import shortened
from te2rules_spark.rules.written.allowed import ONLY_MISSING, Allowed
from te2rules_spark.rules.written.nameable import Nameable, NotARule
from te2rules_spark.rules.written.nodes import FORMS, float_type_of, name_in, said, value_in
from te2rules_spark.rules.written.plain import as_sql
from te2rules_spark.rules.written.values import Value

# Per comparison: whether it bounds the column from above, and whether it allows the number itself.
_ORDERS = {
    exp.LT: (True, False),
    exp.LTE: (True, True),
    exp.GT: (False, False),
    exp.GTE: (False, True),
}
_GUESSES: tuple[Kind, ...] = ("string", "boolean", "float32")

Tests = dict[str, Allowed]
"""A conjunction, by the name of the column."""


class Parsed(NamedTuple):
    rule: Rule
    columns: Columns
    """Those that it names, in the order of writing."""


def parsed(text: str, nameable: Nameable) -> Parsed:
    reader = _Reader(nameable)
    try:
        tree = _tree(as_sql(text, nameable))
        tests = reader.tests(tree, negated=False)
        floats = {name_in(node.this) for node in tree.find_all(exp.IsNan)}
        reader.guess_text_for(n for n in tests if not (tests[n].names_values or n in floats))
        conditions = [c for n in sorted(tests) for c in tests[n].conditions(reader.columns[n])]
    except NotARule as reason:
        raise InputError(f'"{shortened(text)}" cannot be a rule. {reason}') from None
    return Parsed(Rule(tuple(conditions)), reader.columns)


def _tree(sql: str) -> Any:
    try:
        trees = sqlglot.Dialect.get_or_raise("spark").parse_into(exp.Condition, sql)
    except (sqlglot.errors.SqlglotError, RecursionError):
        trees = []
    if len(trees) != 1 or trees[0] is None:
        raise NotARule(f"It is not one whole condition in SQL. {FORMS}")
    return trees[0]


class _Reader:
    def __init__(self, nameable: Nameable) -> None:
        self._nameable = nameable
        self.columns: dict[str, Column] = {}

    def tests(self, node: Any, negated: bool) -> Tests:
        """NOT is taken down to the comparisons, which a missing value fails either way."""
        node = node.unnest()
        if isinstance(node, exp.Not):
            return self.tests(node.this, not negated)
        if isinstance(node, exp.Boolean) and node.this != negated:
            return {}
        if isinstance(node, exp.Between):
            low = exp.GTE(this=node.this, expression=node.args["low"])
            high = exp.LTE(this=node.this, expression=node.args["high"])
            node = exp.And(this=low, expression=high)
        if not isinstance(node, exp.And | exp.Or):
            column, allowed = self._test(node, negated)
            return {column.name: allowed}
        if name := self._stand_in(node):
            return {name: Allowed() if negated else ONLY_MISSING}
        parts = [self.tests(part, negated) for part in node.flatten()]
        return _all(parts) if isinstance(node, exp.And) != negated else _any(parts)

    def guess_text_for(self, names: Iterable[str]) -> None:
        """For columns that meet no value. The SQL for text tests no NaN, so it runs on any type."""
        for column in (self.columns[name] for name in names if self.columns[name].is_guessed):
            self.columns[column.name] = replace(column, kind="string")

    def _stand_in(self, node: Any) -> str | None:
        """The column, if this is how a rule's SQL names the number that stands for missing."""
        if not isinstance(node, exp.And) or not all(type(n) in _ORDERS for n in node.flatten()):
            return None
        (name, allowed), *others = _all([self.tests(n, False) for n in node.flatten()]).items()
        column = self.columns[name]
        if others or not column.sentinel or not allowed.is_finite:
            return None
        pairs = zip((allowed.above, allowed.at_most), column.sentinel, strict=True)
        return name if all(selects_alike(*pair, column) for pair in pairs) else None

    def _test(self, node: Any, negated: bool) -> tuple[Column, Allowed]:
        subject, other = node.this, node.args.get("expression")
        negated = negated != bool(node.args.get("negate"))
        is_null_safe = isinstance(node, exp.NullSafeEQ | exp.NullSafeNEQ)
        negated = negated != isinstance(node, exp.NEQ | exp.NullSafeNEQ)
        if isinstance(node, exp.IsNan) or (
            (is_null_safe or isinstance(node, exp.Is)) and isinstance(other, exp.Null)
        ):
            return self._column(subject, []), Allowed() if negated else ONLY_MISSING
        if isinstance(node, exp.Is) and isinstance(other, exp.Boolean):
            column = self._column(subject, [Value("true", "boolean")])
            return column, replace(_truth(column, other.this != negated), missing=negated)
        if isinstance(node, exp.In) and node.expressions:
            values = list(map(value_in, node.expressions))
            column = self._column(subject, values)
            return column, _among(values, column, negated)
        if isinstance(node, exp.Column):
            column = self._column(node, [Value("true", "boolean")])
            if column.kind != "boolean" and not column.yes_no:
                raise NotARule(f"Column {column.name!r} is not boolean. Compare it with a value.")
            return column, _truth(column, not negated)
        if not (is_null_safe or type(node) in (*_ORDERS, exp.EQ, exp.NEQ)):
            raise NotARule(f"{said(node)} is not a comparison. {FORMS}")
        is_reversed = name_in(subject) is None and name_in(other) is not None
        subject, value = (other, value_in(subject)) if is_reversed else (subject, value_in(other))
        if type(node) in _ORDERS:
            is_upper, has_number = (says != negated for says in _ORDERS[type(node)])
            return self._ordered(subject, value, is_upper != is_reversed, has_number)
        column = self._column(subject, [value])
        allowed = self._equal(value, column, negated)
        return column, replace(allowed, missing=is_null_safe and negated)

    def _ordered(
        self, subject: Any, value: Value, is_upper: bool, has_number: bool
    ) -> tuple[Column, Allowed]:
        column = self._column(subject, [value] if value.kind == "float32" else [])
        if column.kind == "string":
            raise NotARule(f"Column {column.name!r} holds text, which has no order. Use = or IN.")
        cast, inclusive = float_type_of(subject.unnest()), is_upper == has_number
        if cast == "float32":
            bound = float32_bound_at(value.number(column), inclusive=inclusive)
        else:
            bound = value.bound(replace(column, kind=cast or column.kind), inclusive=inclusive)
        return column, Allowed(at_most=bound) if is_upper else Allowed(above=bound)

    def _equal(self, value: Value, column: Column, negated: bool) -> Allowed:
        if column.kind == "boolean" and isinstance(truth := value.category(column), bool):
            return _truth(column, truth != negated)
        allowed = _among([value], column, negated)
        if negated or column.kind == "string" or column.name in self._nameable.categorical:
            return allowed
        try:
            above, at_most = (value.bound(column, inclusive=each) for each in (False, True))
        except NotARule:  # A long id is exact as a category.
            return allowed
        return replace(allowed, point=(above, at_most))

    def _column(self, node: Any, values: list[Value]) -> Column:
        """A column of unknown type is taken to be of the type of the `values` that it meets."""
        if (name := name_in(node)) is None:
            raise NotARule(f"{said(node)} is not a column. Add a column that holds it.")
        column = self._nameable.column(name)
        column = self.columns.get(column.name, column)
        kinds = {value.kind for value in values}
        if column.is_guessed and column.kind == "float64":
            column = replace(column, kind=next((k for k in _GUESSES if k in kinds), "float64"))
        if isinstance(cast := node.unnest(), exp.Cast) and not _is_harmless(cast, column):
            raise NotARule(f"{said(node)} changes the values. Add a column that holds it.")
        for word in (value.text for value in values if value.is_bare):
            self._require_no_column(word, column)
        self.columns[column.name] = column
        return column

    def _require_no_column(self, word: str, column: Column) -> None:
        nameable, is_text = self._nameable, column.kind == "string"
        if word in nameable.known and (not is_text or nameable.column(word).kind == "string"):
            raise NotARule(
                "It compares two columns. Add a column that holds the result or, "
                f"if the text is meant, write '{word}' in single quotes."
            )


def _all(parts: list[Tests]) -> Tests:
    tests: Tests = {}
    for name, allowed in (test for part in parts for test in part.items()):
        tests[name] = tests[name] & allowed if name in tests else allowed
    return tests


def _any(parts: list[Tests]) -> Tests:
    names = {name for part in parts for name in part}
    if len(names) != 1 or not all(parts):
        raise NotARule(
            "It offers a choice between columns, and all of a rule's conditions must hold. "
            "Write a rule for each side of the OR."
        )
    return {name: reduce(or_, (part[name] for part in parts)) for name in names}


def _is_harmless(cast: Any, column: Column) -> bool:
    """Whether it is a cast that a rule's SQL may have: to a float, or of a boolean to 0 and 1."""
    if isinstance(cast.this.unnest(), exp.Cast):
        return False
    if float_type_of(cast):
        return type(cast.parent) in _ORDERS
    return bool(cast.to.is_type("int")) and (
        column.is_guessed or column.kind in ("boolean", "integer")
    )


def _among(values: list[Value], column: Column, negated: bool) -> Allowed:
    named = frozenset(value.category(column) for value in values)
    return Allowed(but=named) if negated else Allowed(only=named)


def _truth(column: Column, is_true: bool) -> Allowed:
    if column.kind == "string":
        raise NotARule(f"Column {column.name!r} holds text. Compare it with a value in quotes.")
    under_one = Value("1").bound(column, inclusive=False)
    return Allowed(above=under_one) if is_true else Allowed(at_most=under_one)
