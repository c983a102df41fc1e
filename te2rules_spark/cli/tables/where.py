"""`where` in-process: the common part of Spark SQL, with Spark's meaning, as an Arrow filter."""

import re
from datetime import datetime
from decimal import Decimal
from functools import reduce
from operator import and_, eq, ge, gt, le, lt, ne, or_
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from te2rules_spark.errors import InputError

_COMPARISONS = {"eq": eq, "neq": ne, "lt": lt, "lte": le, "gt": gt, "gte": ge}
_REFUSAL = (
    "The local engine cannot follow where at {}. It compares columns with constants, by =, <>, "
    "<, <=, >, >=, IN, BETWEEN, LIKE and IS NULL, joined by AND, OR and NOT. Quote text and "
    "dates; for more, use --engine spark."
)


def columns_named(where: str | None, columns: list[str]) -> set[str]:
    words = re.findall(r"""`(?:[^`]|``)+`|'[^']*'|"[^"]*"|\w+""", (where or "").lower())
    return {
        c for c in columns if c.lower() in words or f"`{c.lower().replace('`', '``')}`" in words
    }


def arrow_filter(where: str, schema: pa.Schema) -> pc.Expression:
    import sqlglot

    try:
        [tree] = sqlglot.Dialect.get_or_raise("spark").parse_into(sqlglot.exp.Condition, where)
    except (sqlglot.errors.SqlglotError, ValueError):
        raise InputError(f"where ({where}) is not one whole SQL condition.") from None
    if tree is None or "\\" in where:  # What a backslash means depends on a setting of Spark's.
        raise InputError(_REFUSAL.format(where))
    return _condition(tree, schema)


def _condition(node: Any, schema: pa.Schema) -> pc.Expression:
    node = node.unnest()
    if node.args.pop("negate", False) or node.key == "not":
        return ~_condition(node.this if node.key == "not" else node, schema)
    if node.key in ("and", "or"):
        parts = [_condition(part, schema) for part in node.flatten()]
        return reduce(and_ if node.key == "and" else or_, parts)
    subject = node if node.key == "column" else node.this
    if getattr(subject, "key", None) != "column" or subject.table:
        raise InputError(_REFUSAL.format(node.sql("spark")))
    column = next((field for field in schema if field.name.lower() == subject.name.lower()), None)
    if column is None:
        raise InputError(f"where names the column {subject.name}, which the table lacks.")
    match node.key:
        case "column" if pa.types.is_boolean(column.type):
            return pc.field(column.name)
        case "is" if node.expression.key == "null":
            return pc.field(column.name).is_null()
        case "like" if node.expression.is_string:
            return pc.match_like(pc.field(column.name).cast(pa.string()), node.expression.name)
        case "in" if node.expressions:
            return reduce(or_, [_compare(column, eq, value) for value in node.expressions])
        case "between" if not node.args.get("symmetric"):
            return _compare(column, ge, node.args["low"]) & _compare(column, le, node.args["high"])
        case key if key in _COMPARISONS:
            return _compare(column, _COMPARISONS[key], node.expression)
    raise InputError(_REFUSAL.format(node.sql("spark")))


def _compare(column: pa.Field, comparison: Any, node: Any) -> pc.Expression:
    """The column and the constant meet in the type that Spark chooses. NaN is above any number."""
    if node.key == "cast" and node.is_type("date", "timestamp", "timestamptz"):
        node = node.this
    if not (node.is_string or node.is_number or node.key == "boolean"):
        raise InputError(_REFUSAL.format(node.sql("spark")))
    text = node.name if node.is_string else node.sql()
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    x = pc.field(column.name) if kind == column.type else pc.field(column.name).cast(kind)
    try:
        if pa.types.is_timestamp(kind):
            moment = datetime.fromisoformat(text)
            return comparison(x, pa.scalar(moment.astimezone() if kind.tz else moment, kind))
        is_text = node.is_string and kind in (pa.string(), pa.large_string())
        if is_text or pa.types.is_boolean(kind) or pa.types.is_date(kind):
            return comparison(x, pa.scalar(text).cast(kind))
        number, wide = Decimal(text), pa.decimal256(76, 38)
        if pa.types.is_decimal(kind):
            return comparison(x.cast(wide), pa.scalar(number, wide))
        if pa.types.is_integer(kind) and number == int(number):
            return comparison(x, int(number))
    except (ValueError, ArithmeticError):
        raise InputError(f"where compares {column.name}, of type {kind}, with {text}.") from None
    x = x.cast(pa.float64(), safe=False)
    test = comparison(x, float(number))
    return test | x.is_nan() if comparison in (gt, ge, ne) else test
