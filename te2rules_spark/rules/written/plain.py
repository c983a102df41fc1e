"""Turn the words that lists print, such as `0.2 <= x < 0.7 or missing`, into Spark SQL.

A clause that is not in those words is SQL already, and only its quotes are put Spark's way.
"""

from __future__ import annotations

import json
import re
from decimal import Decimal

from te2rules_spark.rules.column import Column
from te2rules_spark.rules.dialects import VECTOR_ELEMENT
from te2rules_spark.rules.written.nameable import Nameable, NotARule
from te2rules_spark.rules.written.splitting import QUOTED, parts

_WORD = r"(?!(?:not|and|or|in|is|between|like)\b(?!-))\w[\w.-]*"
_NAME = rf"""`(?:[^`]|``)+`(?:\[\d+\])?|"[^"]+"|{_WORD}(?: {_WORD})*(?:\[\d+\])?"""
_PLAIN_NAME = re.compile(_WORD, re.I)
_ORDER = r"\s*([<>]=?)(?!>)\s*"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.I)
_SQL_VALUE = re.compile(rf"{_NUMBER.pattern}(?-i:[DFL]|BD)?|true|false|null", re.I)
_BARE_VALUE = re.compile(
    r"""(?!select |.*(^| )(and|or)( |$)|.* [<>=!]+ )[^\s,()"'`][^,()"]*""", re.I
)
_STATES = {"missing": "NULL", "not missing": "NOT NULL", "yes": "TRUE", "no": "FALSE"}
_LEFT_OUT = re.compile(r"\[(a rare value|[\d,]+ (rare values|more))\]")
_CURLY_QUOTES = re.compile(r"(?<!\w)[\u2018\u2019\u201c\u201d]")
_IN_VECTOR = re.compile(
    re.escape(VECTOR_ELEMENT.format(x="@", at="!"))
    .replace("@", "(`(?:[^`]|``)+`)")
    .replace("!", r"(\d+)")
)


def as_sql(rule: str, nameable: Nameable) -> str:
    unquoted = re.sub(QUOTED, "", rule)
    if left_out := _LEFT_OUT.search(unquoted):
        raise NotARule(f"{left_out[0]} stands for values left out. Copy the rule's SQL instead.")
    if re.fullmatch(r"[^\s<>=]+\.(txt|sql|json)", rule):
        raise NotARule("It looks like the name of a file. Open that with RuleList.load.")
    if _CURLY_QUOTES.search(unquoted):
        raise NotARule("It has curly quotes. Put text in straight ones, as in 'DE'.")
    rule = _IN_VECTOR.sub(r"\1[\2]", _with_names_quoted(rule, nameable))
    clauses = (_clause(clause.strip(), nameable) for clause in parts(rule, r"\sand\s"))
    # A plain number is as exact as a decimal, whose suffix sqlglot's versions read differently.
    sql = re.sub(rf"({QUOTED})|(?<=\d)BD\b", lambda found: found[1] or "", " AND ".join(clauses))
    return "TRUE" if rule == "always" else sql


def _with_names_quoted(rule: str, nameable: Nameable) -> str:
    """A known name or label may hold anything, even brackets or the word "and"."""
    names = {said for name in nameable.known for said in (name, nameable.names.label(name))}
    odd = [name for name in names if name in rule and name and not _PLAIN_NAME.fullmatch(name)]
    odd = [name for name in odd if not _NUMBER.fullmatch(name)]
    if not odd:
        return rule
    choices = "|".join(map(re.escape, sorted(odd, key=len, reverse=True)))
    pattern = rf"(?<![^\s(])({choices})(?= (?:[<>=!]|is |in |not in ))|{QUOTED}"
    return re.sub(pattern, lambda found: _backticked(found[1]) if found[1] else found[0], rule)


def _clause(clause: str, nameable: Nameable) -> str:
    choice = re.fullmatch(r"\((.*) or missing\)|(.*) or missing", clause, re.I)
    translated = _comparison(choice[1] or choice[2] if choice else clause, nameable)
    if translated is None:
        return re.sub(QUOTED, lambda found: _requoted(found[0]), clause)
    name, test = translated
    return f"({test} OR {name} IS NULL)" if choice else test


def _comparison(text: str, nameable: Nameable) -> tuple[str, str] | None:
    """The column that `text` tests, and the test, both in SQL."""

    def matching(pattern: str) -> tuple[str, ...] | None:
        found = re.fullmatch(pattern, text, re.I)
        return found.groups() if found else None

    if found := matching(rf"([^<>]+?){_ORDER}({_NAME}){_ORDER}([^<>]+)"):
        name, column = _name(found[2]), _column(found[2], nameable)
        low, high = (_number(found[n], column, nameable) for n in (0, 4))
        if low and high:
            return name, f"{low} {found[1]} {name} AND {name} {found[3]} {high}"
    if not (found := matching(rf"({_NAME})\s*([<>]=?(?!>)|[=!]?=|<>|\s(?:is|(?:not )?in))\s*(.+)")):
        return None
    name, operator, rest = _name(found[0]), found[1].strip().lower(), found[2]
    column = _column(found[0], nameable)
    if operator == "is":
        value = _STATES.get(rest.lower())
    elif operator.endswith("in"):
        is_bracketed = rest[0] + rest[-1] == "()"
        values = [_value(each.strip(), column) or "" for each in parts(rest[1:-1], ",")]
        value = f"({', '.join(values)})" if is_bracketed and all(values) else None
    else:
        value = None if column.kind == "string" else _number(rest, column, nameable)
        value = value or (_value(rest, column) if operator in ("=", "==", "!=", "<>") else None)
    # In `3 = x` it is the other side that names the column.
    is_reversed = _SQL_VALUE.fullmatch(found[0]) and not _NUMBER.fullmatch(rest)
    return (name, f"{name} {operator} {value}") if value and not is_reversed else None


def _column(name: str, nameable: Nameable) -> Column:
    return nameable.column(name[1:-1].replace("``", "`") if name[0] in '`"' else name)


def _number(text: str, column: Column, nameable: Nameable) -> str | None:
    """A number, perhaps in its column's format, such as "$1,200" or "62%"."""
    if _NUMBER.fullmatch(text):
        return text
    if not (form := nameable.names.format(column.name)):
        return None
    sign = text[0] if text[0] in "+-" else ""
    figures = text.removeprefix(sign).removeprefix(form.before).removesuffix(form.after)
    figures = re.sub(r",(?=\d{3})", "", sign + figures).replace("%", "e-2")
    return format(Decimal(figures), "f") if _NUMBER.fullmatch(figures) else None


def _value(text: str, column: Column) -> str | None:
    """In a column of text, words such as True and 1F are text, letter for letter."""
    if re.fullmatch(QUOTED, text):
        return _requoted(text)
    if text.lower() == "null" or (column.kind != "string" and _SQL_VALUE.fullmatch(text)):
        return text
    return _backticked(text) if _BARE_VALUE.fullmatch(text) else None


def _name(text: str) -> str:
    return _requoted(text) if text[0] in '`"' else _backticked(text)


def _requoted(text: str) -> str:
    """Double quotes hold a name in standard SQL and text in Spark's, so they become a bare word."""
    inside = text[1:-1]
    if text[0] == "'":
        return "'" + re.sub(r"(\\.)|''", lambda found: found[1] or "\\'", inside) + "'"
    if text[0] == "`":
        return text
    try:
        inside = json.loads(text)
    except ValueError:
        inside = inside.replace('""', '"')
    return _backticked(inside) if inside else "''"


def _backticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
