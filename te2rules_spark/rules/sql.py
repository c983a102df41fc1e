"""A rule as Spark SQL that selects exactly the rows counted for it.

Spark orders NaN above infinity, and a comparison with NULL selects nothing, so
missing values are spelled out wherever those defaults would give the wrong side.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from te2rules_spark.rules.column import Column, Columns
from te2rules_spark.rules.cuts import Cut, cut_at
from te2rules_spark.rules.rule import Categories, Category, Condition, Missing, Range, Rule

_SUFFIXES = {"integer": "", "decimal": "BD", "float32": "F", "float64": "D"}
# "$" is escaped because Spark substitutes ${name} before it parses, even inside quotes.
_NEEDS_ESCAPE = re.compile(r"[\\'$\x00-\x1f\x7f]")
_AWKWARD = re.compile(r"([\\'\x00-\x1f\x7f]|\$(?=\{))")
# Spark compiles a whole CASE into one Java method. Past 8 KB the JVM only interprets it, five
# times slower, and past 64 KB it fails. With array_sort, for which Spark generates no code,
# anywhere inside, it compiles many small methods instead.
_MOST_CONDITIONS_IN_ONE_METHOD = 20
# JSON is SQL's only way into a vector. The first part serves one that has been made an array.
VECTOR_ELEMENT = (
    "coalesce(from_json(to_json(struct({x} AS v)), 'v array<double>').v[{at}], "
    "transform(array(from_json(to_json(struct({x} AS v)), "
    "'v struct<indices:array<int>,values:array<double>>').v), v -> if(v.indices IS NULL, "
    "v.values[{at}], coalesce(try_element_at(map_from_arrays(v.indices, v.values), {at}), 0D)))[0])"
)


def rule_sql(rule: Rule, columns: Columns) -> str:
    return joined_sql(condition_sql(c, columns[c.feature]) for c in rule.conditions)


def joined_sql(conditions: Iterable[str]) -> str:
    return " AND ".join(conditions) or "TRUE"


def first_match_sql(rules: Sequence[Rule], columns: Columns) -> str:
    """An expression for the id of the first rule that matches, or NULL."""
    if not rules:
        return "CAST(NULL AS STRING)"
    results = [f"'{rule.id}'" for rule in rules]
    if sum(len(rule.conditions) for rule in rules) > _MOST_CONDITIONS_IN_ONE_METHOD:
        results[-1] = f"array_sort(array({results[-1]}))[0] /* has Spark compile this in parts */"
    pairs = zip(rules, results, strict=True)
    branches = (f"  WHEN {rule_sql(rule, columns)} THEN {result}" for rule, result in pairs)
    return "\n".join(["CASE", *branches, "END"])


def condition_sql(condition: Condition, column: Column) -> str:
    x = _reference(column)
    if isinstance(condition, Missing):
        return _any([f"{x} IS NULL", *_stand_ins(column)])
    if isinstance(condition, Range):
        tests = _range_tests(condition.above, condition.at_most, column)
        rejects_nan = condition.at_most is not None
    else:
        tests = _category_tests(condition, column)
        rejects_nan = not condition.negated
    test = " AND ".join(tests) or f"{x} IS NOT NULL"
    if condition.or_missing:
        return _any([test, f"{x} IS NULL", *_stand_ins(column)])
    exclusions = [f"NOT {stand_in}" for stand_in in _stand_ins(column, with_nan=not rejects_nan)]
    return " AND ".join([test, *exclusions])


def identifier(name: str) -> str:
    quoted = "`" + name.replace("`", "``") + "`"
    return f"IDENTIFIER({_text(quoted)})" if "${" in name else quoted


def string_literal(text: str) -> str:
    """For where only a literal will do. It needs Spark's default reading of backslashes."""
    return "'" + _NEEDS_ESCAPE.sub(_escape, text) + "'"


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    return "\\" + character if character in "\\'" else f"\\u{ord(character):04x}"


def _text(text: str) -> str:
    """With no backslash, whose meaning `spark.sql.parser.escapedStringLiterals` changes."""
    # The pieces alternate between plain text and one awkward character.
    pieces = enumerate(_AWKWARD.split(text))
    parts = [f"chr({ord(piece)})" if n % 2 else f"'{piece}'" for n, piece in pieces if piece]
    return f"concat({', '.join(parts)})" if len(parts) > 1 else "".join(parts) or "''"


def _reference(column: Column) -> str:
    source = identifier(column.source)
    if column.element_of is None:
        return source
    at = column.element_of[1]
    return VECTOR_ELEMENT.format(x=source, at=at) if column.in_vector else f"{source}[{at}]"


def _stand_ins(column: Column, with_nan: bool = True) -> list[str]:
    """Tests for the values other than NULL that count as missing."""
    tests = []
    if with_nan and column.kind in ("float32", "float64"):
        tests.append(f"isnan({_reference(column)})")
    if column.sentinel and column.kind != "string":
        tests.append("(" + " AND ".join(_range_tests(*column.sentinel, column)) + ")")
    return tests


def _range_tests(above: float | None, at_most: float | None, column: Column) -> list[str]:
    tests = []
    if above is not None:
        cut = cut_at(above, column)
        tests.append(_comparison(column, cut, *cut.beyond))
    if at_most is not None:
        cut = cut_at(at_most, column)
        tests.append(_comparison(column, cut, *cut.below))
    return tests


def _comparison(column: Column, cut: Cut, operator: str, number: str) -> str:
    x = _reference(column)
    if column.kind == "boolean":
        x = f"CAST({x} AS INT)"
    return f"{x} {operator} {number}{_SUFFIXES[cut.compared_as]}"


def _category_tests(condition: Categories, column: Column) -> list[str]:
    values = (column.value_of(category) for category in condition.values)
    literals = [_literal(value, column) for value in values if value is not None]
    if not literals:
        return [] if condition.negated else ["FALSE"]
    return [
        f"{_reference(column)} {'NOT IN' if condition.negated else 'IN'} ({', '.join(literals)})"
    ]


def _literal(value: Category, column: Column) -> str:
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, float):
        return repr(value) + ("F" if column.kind == "float32" else "D")
    return str(value).upper()


def _any(tests: list[str]) -> str:
    return tests[0] if len(tests) == 1 else "(" + " OR ".join(tests) + ")"
