"""A rule as SQL that selects exactly the rows counted for it.

Spark, PostgreSQL and DuckDB order NaN above infinity, and a comparison with NULL selects nothing,
so missing values are spelled out wherever those defaults would give the wrong side.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from te2rules_spark.rules.column import Column, Columns
from te2rules_spark.rules.cuts import cut_at
from te2rules_spark.rules.dialects import SPARK, Dialect, Untried, dialect_named
from te2rules_spark.rules.rule import Categories, Category, Condition, Missing, Range, Rule

# "$" is escaped because Spark substitutes ${name} before it parses, even inside quotes.
_NEEDS_ESCAPE = re.compile(r"[\\'$\x00-\x1f\x7f]")
# Spark compiles a whole CASE into one Java method. Past 8 KB the JVM only interprets it, five
# times slower, and past 64 KB it fails. With array_sort, for which Spark generates no code,
# anywhere inside, it compiles many small methods instead.
_MOST_CONDITIONS_IN_ONE_METHOD = 20


def list_sql(rules: Sequence[Rule], columns: Columns, table: str | None, dialect_name: str) -> str:
    """The expression for a row's rule id or, given a table's name, a whole query."""
    dialect = dialect_named(dialect_name)
    sql = first_match_sql(rules, columns, dialect)
    if table is not None:
        name = ".".join(map(dialect.identifier, table.split(".")))
        sql = f"SELECT *,\n{sql} AS rule_id\nFROM {name}"
    return dialect.translated(sql) if isinstance(dialect, Untried) else sql


def rule_sql(rule: Rule, columns: Columns, dialect: Dialect = SPARK) -> str:
    return joined_sql(condition_sql(c, columns[c.feature], dialect) for c in rule.conditions)


def joined_sql(conditions: Iterable[str]) -> str:
    return " AND ".join(conditions) or "TRUE"


def first_match_sql(rules: Sequence[Rule], columns: Columns, dialect: Dialect = SPARK) -> str:
    """An expression for the id of the first rule that matches, or NULL."""
    if not rules:
        return f"CAST(NULL AS {dialect.text_type})"
    results = [f"'{rule.id}'" for rule in rules]
    conditions = sum(len(rule.conditions) for rule in rules)
    if dialect is SPARK and conditions > _MOST_CONDITIONS_IN_ONE_METHOD:
        results[-1] = f"array_sort(array({results[-1]}))[0] /* has Spark compile this in parts */"
    tests = (rule_sql(rule, columns, dialect) for rule in rules)
    branches = (f"  WHEN {test} THEN {result}" for test, result in zip(tests, results, strict=True))
    return "\n".join(["CASE", *branches, "END"])


def condition_sql(condition: Condition, column: Column, dialect: Dialect = SPARK) -> str:
    x = _reference(column, dialect)
    if isinstance(condition, Missing):
        return _any([f"{x} IS NULL", *_stand_ins(column, dialect)])
    if isinstance(condition, Range):
        tests = _range_tests(condition.above, condition.at_most, column, dialect)
        rejects_nan = condition.at_most is not None
    else:
        tests = _category_tests(condition, column, dialect)
        rejects_nan = not condition.negated
    test = " AND ".join(tests) or f"{x} IS NOT NULL"
    if condition.or_missing:
        return _any([test, f"{x} IS NULL", *_stand_ins(column, dialect)])
    stand_ins = _stand_ins(column, dialect, with_nan=not rejects_nan)
    return " AND ".join([test, *(f"NOT {stand_in}" for stand_in in stand_ins)])


def identifier(name: str) -> str:
    return SPARK.identifier(name)


def string_literal(text: str) -> str:
    """For where only a literal will do. It needs Spark's default reading of backslashes."""
    return "'" + _NEEDS_ESCAPE.sub(_escape, text) + "'"


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    return "\\" + character if character in "\\'" else f"\\u{ord(character):04x}"


def _reference(column: Column, dialect: Dialect) -> str:
    if column.element_of is None:
        return dialect.identifier(column.source)
    return dialect.element(column, column.element_of[1])


def _stand_ins(column: Column, dialect: Dialect, with_nan: bool = True) -> list[str]:
    """Tests for the values other than NULL that count as missing."""
    tests = []
    if with_nan and column.kind in ("float32", "float64"):
        tests.append(dialect.is_nan(_reference(column, dialect)))
    if column.sentinel and column.kind != "string":
        tests.append("(" + " AND ".join(_range_tests(*column.sentinel, column, dialect)) + ")")
    return list(filter(None, tests))


def _range_tests(
    above: float | None, at_most: float | None, column: Column, dialect: Dialect
) -> list[str]:
    x, tests = _reference(column, dialect), []
    if column.kind == "boolean":
        x = f"CAST({x} AS INT)"
    if above is not None:
        cut = cut_at(above, column)
        tests.append(f"{x} {dialect.comparison(*cut.beyond, cut.compared_as)}")
    if at_most is not None:
        cut = cut_at(at_most, column)
        tests.append(f"{x} {dialect.comparison(*cut.below, cut.compared_as)}")
    return tests


def _category_tests(condition: Categories, column: Column, dialect: Dialect) -> list[str]:
    values = (column.value_of(category) for category in condition.values)
    literals = [_literal(value, column, dialect) for value in values if value is not None]
    if not (listed := ", ".join(filter(None, literals))):
        return [] if condition.negated else ["FALSE"]
    return [f"{_reference(column, dialect)} {'NOT IN' if condition.negated else 'IN'} ({listed})"]


def _literal(value: Category, column: Column, dialect: Dialect) -> str | None:
    if isinstance(value, str):
        return dialect.text(value)
    if isinstance(value, float):
        return dialect.number(repr(value), "float32" if column.kind == "float32" else "float64")
    return str(value).upper()


def _any(tests: list[str]) -> str:
    return tests[0] if len(tests) == 1 else "(" + " OR ".join(tests) + ")"
