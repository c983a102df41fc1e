"""A rule in words: `age >= 30 and country in (DE, FR)`."""

from __future__ import annotations

import json
import re
from collections.abc import Container, Iterable, Mapping
from decimal import Decimal

from te2rules_spark.rules.column import Column, Columns
from te2rules_spark.rules.cuts import cut_as_read, digits_in, last_integer
from te2rules_spark.rules.features import RAW_NAMES, Names
from te2rules_spark.rules.rule import Categories, Category, Condition, Missing, Range, Rule

_FLIPPED = {">": "<", ">=": "<="}
_READS_UNQUOTED = re.compile(r"[^\s,()\"]+( [^\s,()\"]+)*")
_READS_AS_SYNTAX = re.compile(
    r"(^| )((?i:and|or)|missing|#)( |$)|^(?i:null$|select )"
    r"|(?<!\w)['\u2018-\u201d]| [<>=!]+ |--|/\*|[;`]"
)
# LightGBM reads anything this small as zero, and splits here to mean "at zero".
_NEARLY_ZERO = 1.1e-35
# Text is for people, so it cuts longer ones short. A rule's SQL has them whole.
_MOST_NAMES, _LONGEST_NAME = 30, 200


def rule_text(
    rule: Rule, columns: Columns, rare: Mapping[str, Container[Category]] | None = None
) -> str:
    return joined_text(rule, condition_texts(rule, columns, rare or {}))


def condition_texts(
    rule: Rule, columns: Columns, rare: Mapping[str, Container[Category]], names: Names = RAW_NAMES
) -> list[str]:
    return [
        condition_text(c, columns[c.feature], rare.get(c.feature, ()), names)
        for c in rule.conditions
    ]


def joined_text(rule: Rule, conditions: Iterable[str]) -> str:
    parts = []
    for condition, text in zip(rule.conditions, conditions, strict=True):
        is_choice = not isinstance(condition, Missing) and condition.or_missing
        parts.append(f"({text})" if is_choice and len(rule.conditions) > 1 else text)
    return " and ".join(parts) or "always"


def condition_text(
    condition: Condition, column: Column, rare: Container[Category] = (), names: Names = RAW_NAMES
) -> str:
    """The values in `rare` are counted, and not named."""
    label = names.label(column.name)
    if isinstance(condition, Missing):
        return f"{label} is missing"
    if isinstance(condition, Categories):
        text = _categories_text(condition, label, rare)
    else:
        text = _range_text(condition, column, names)
    return f"{text} or missing" if condition.or_missing else text


def bounds_named(condition: Condition, column: Column) -> list[str]:
    """The numbers in a condition's text, before any format."""
    sides = _sides(condition, column) if isinstance(condition, Range) else ()
    return [side[1] for side in sides if side]


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME // 2] + "..."


def _categories_text(condition: Categories, label: str, rare: Container[Category]) -> str:
    values = [value for value in condition.values if value not in rare]
    shown = values if len(values) <= _MOST_NAMES else values[: _MOST_NAMES // 2]
    names = [_category_text(value) for value in shown]
    if more := len(values) - len(shown):
        names.append(f"[{more:,} more]")
    if masked := len(condition.values) - len(values):
        names.append(f"[{masked:,} rare values]" if masked > 1 else "[a rare value]")
    if not names:
        return f"{label} is not missing"
    if len(condition.values) == 1:
        return f"{label} {'!=' if condition.negated else '='} {names[0]}"
    return f"{label} {'not in' if condition.negated else 'in'} ({', '.join(names)})"


def _category_text(value: Category) -> str:
    if not isinstance(value, str):
        return json.dumps(value).removesuffix(".0")
    if len(value) > _LONGEST_NAME:
        return _category_text(value[: _LONGEST_NAME // 2]) + "..."
    is_clear = _READS_UNQUOTED.fullmatch(value) and value.isprintable()
    is_clear = is_clear and not _READS_AS_SYNTAX.search(value)
    return value if is_clear else json.dumps(value, ensure_ascii=False)


def _range_text(condition: Range, column: Column, names: Names) -> str:
    name, above, at_most = names.label(column.name), condition.above, condition.at_most
    if column.yes_no or column.kind == "boolean":
        no, yes = (
            (above is None or above < x) and (at_most is None or x <= at_most) for x in (0, 1)
        )
        if no != yes:
            return f"{name} is {'yes' if yes else 'no'}"
    lower, upper = _sides(condition, column)
    if form := names.format(column.name):
        lower, upper = (
            side and (side[0], form.exactly(Decimal(side[1]))) for side in (lower, upper)
        )
    if lower and upper:
        is_one_value = (lower[0], upper[0]) == (">=", "<=") and lower[1] == upper[1]
        if is_one_value or (lower[0] == ">=" and _holds_one_integer(condition, column)):
            return f"{name} = {lower[1]}"
        return f"{lower[1]} {_FLIPPED[lower[0]]} {name} {upper[0]} {upper[1]}"
    side = lower or upper
    return f"{name} {side[0]} {side[1]}" if side else f"{name} is not missing"


def _holds_one_integer(condition: Range, column: Column) -> bool:
    bounds = [b for b in (condition.above, condition.at_most) if b is not None]
    return column.kind == "integer" and last_integer(bounds[1]) - last_integer(bounds[0]) == 1


def _sides(condition: Range, column: Column) -> tuple[tuple[str, str] | None, ...]:
    """The operator and number of the lower bound, and of the upper."""
    above, at_most = condition.above, condition.at_most
    return (
        None if above is None else _comparisons(above, column)[1],
        None if at_most is None else _comparisons(at_most, column)[0],
    )


def _comparisons(bound: float, column: Column) -> tuple[tuple[str, str], tuple[str, str]]:
    """How to say `x <= bound` and `x > bound`, without the noise in a float64's last digits."""
    cut = cut_as_read(bound, column)
    number = "0" if abs(bound) < _NEARLY_ZERO else f"{bound:.15g}"
    is_noisy = cut.compared_as == "float64" and digits_in(number) <= 12 < digits_in(cut.below[1])
    if not (is_noisy or (number == "0" and cut.compared_as.startswith("float"))):
        return cut.below, cut.beyond
    if float(number) <= bound:
        return ("<=", number), (">", number)
    return ("<", number), (">=", number)
