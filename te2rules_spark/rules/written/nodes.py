"""What the leaves of sqlglot's tree stand for: a column's name, a value or a type."""

from __future__ import annotations

from typing import Any

from sqlglot import exp

from te2rules_spark.rules.column import Kind
from te2rules_spark.rules.text import shortened
from te2rules_spark.rules.written.nameable import NotARule
from te2rules_spark.rules.written.values import Value

FORMS = (
    "A rule is conditions joined by AND, each of which compares a column with values, such as "
    "amount >= 500 AND country IN ('DE', 'FR')."
)
_FLOATS: dict[str, Kind] = {"FLOAT": "float32", "DOUBLE": "float64"}


def name_in(node: Any) -> str | None:
    """The column that `node` reads, or None if it is anything else."""
    node = node.unnest()
    if isinstance(node, exp.Column):
        return ".".join(part.name for part in node.parts)
    if isinstance(node, exp.Cast):
        return name_in(node.this)
    if isinstance(node, exp.Bracket) and [at.is_int for at in node.expressions] == [True]:
        source = name_in(node.this)
        return source and f"{source}[{node.expressions[0].name}]"
    if isinstance(node, exp.Anonymous) and node.name.upper() == "IDENTIFIER" and node.expressions:
        quoted = _text_in(node.expressions[0])
        return quoted and quoted.removeprefix("`").removesuffix("`").replace("``", "`")
    return None


def value_in(node: Any) -> Value:
    node = node.unnest()
    if isinstance(node, exp.Null):
        raise NotARule("Nothing equals NULL. Write x IS NULL, or (x > 1 OR x IS NULL).")
    if isinstance(node, exp.Boolean):
        return Value(str(node.this).lower(), "boolean")
    if isinstance(node, exp.Literal) and not node.is_string:
        return Value(node.name)
    if node.key in ("neg", "pos"):
        value = value_in(node.this)
        return value._replace(text="-" * (node.key == "neg") + value.text)
    if isinstance(node, exp.Cast) and _keeps_its_number(node):  # So sqlglot reads 0.7F and 3L.
        return Value(value_in(node.this).text, float_type_of(node))
    text = name_in(node) if isinstance(node, exp.Column) else _text_in(node)
    if text is None:
        raise NotARule(f"{said(node)} is not a number or text. Add a column that holds the result.")
    return Value(text, "string", is_bare=isinstance(node, exp.Column))


def float_type_of(node: Any) -> Kind | None:
    """The type that `node` is cast to, if that is a float."""
    return _FLOATS.get(node.to.this.name) if isinstance(node, exp.Cast) else None


def said(node: Any) -> str:
    return shortened(node.sql("spark").replace("`", ""))


def _keeps_its_number(cast: Any) -> bool:
    return bool(float_type_of(cast) or (cast.to.is_type("bigint", "int") and cast.this.is_int))


def _text_in(node: Any) -> str | None:
    if isinstance(node, exp.RawString) or node.is_string:
        return str(node.name)
    if isinstance(node, exp.Chr) and [code.is_int for code in node.expressions] == [True]:
        return chr(int(node.expressions[0].name) % 256)
    if isinstance(node, exp.Concat):
        pieces = list(map(_text_in, node.expressions))
        return None if None in pieces else "".join(map(str, pieces))
    return None
