"""How each database spells names, text, numbers and NaN, so that it reads them exactly."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import ClassVar

import numpy as np

from te2rules_spark.errors import InputError
from te2rules_spark.rules.column import Column
from te2rules_spark.rules.cuts import float32_bound_at

# "$" is among them because Spark substitutes ${name} before it parses, even inside quotes.
_AWKWARD_IN_SPARK = re.compile(r"([\\'\x00-\x1f\x7f]|\$(?=\{))")
# A setting decides what a backslash means to PostgreSQL.
_AWKWARD = re.compile(r"([\\\x00-\x1f\x7f])")
# JSON is SQL's only way into a vector. The first part serves one that has been made an array.
VECTOR_ELEMENT = (
    "coalesce(from_json(to_json(struct({x} AS v)), 'v array<double>').v[{at}], "
    "transform(array(from_json(to_json(struct({x} AS v)), "
    "'v struct<indices:array<int>,values:array<double>>').v), v -> if(v.indices IS NULL, "
    "v.values[{at}], coalesce(try_element_at(map_from_arrays(v.indices, v.values), {at}), 0D)))[0])"
)


class Dialect:
    """Standard SQL, as DuckDB reads it."""

    quote, character, text_type = '"', "chr", "TEXT"

    def identifier(self, name: str) -> str:
        return self.quote + name.replace(self.quote, 2 * self.quote) + self.quote

    def element(self, column: Column, at: int) -> str:
        return f"{self.identifier(column.source)}[{at + 1}]"

    def text(self, text: str) -> str | None:
        """None if no column of this database can hold it."""
        return " || ".join(self._pieces(text.replace("'", "''"), _AWKWARD))

    def number(self, number: str, kind: str) -> str:
        """Without an exponent it would be a decimal, whose cast to a float may be a bit off."""
        if kind == "float32":
            return f"CAST('{number}' AS REAL)"
        return f"{number}e0" if kind == "float64" and "e" not in number else number

    def comparison(self, operator: str, number: str, kind: str) -> str:
        return f"{operator} {self.number(number, kind)}"

    def is_nan(self, x: str) -> str | None:
        """None if the database has no NaN."""
        return f"isnan({x})"

    def _pieces(self, text: str, awkward: re.Pattern[str]) -> list[str]:
        # The pieces alternate between plain text and one awkward character.
        pieces = [(n % 2, piece) for n, piece in enumerate(awkward.split(text)) if piece]
        return [f"{self.character}({ord(p)})" if odd else f"'{p}'" for odd, p in pieces] or ["''"]


class Spark(Dialect):
    quote, text_type = "`", "STRING"
    _SUFFIXES: ClassVar = {"integer": "", "decimal": "BD", "float32": "F", "float64": "D"}

    def identifier(self, name: str) -> str:
        quoted = super().identifier(name)
        return f"IDENTIFIER({self.text(quoted)})" if "${" in name else quoted

    def element(self, column: Column, at: int) -> str:
        source = self.identifier(column.source)
        return VECTOR_ELEMENT.format(x=source, at=at) if column.in_vector else f"{source}[{at}]"

    def text(self, text: str) -> str:
        """With no backslash, whose meaning `spark.sql.parser.escapedStringLiterals` changes."""
        pieces = self._pieces(text, _AWKWARD_IN_SPARK)
        return f"concat({', '.join(pieces)})" if len(pieces) > 1 else pieces[0]

    def number(self, number: str, kind: str) -> str:
        return number + self._SUFFIXES[kind]


class Postgres(Dialect):
    def text(self, text: str) -> str | None:
        return None if "\0" in text else super().text(text)

    def number(self, number: str, kind: str) -> str:
        return super().number(number, kind) if kind == "float32" else number

    def is_nan(self, x: str) -> str | None:
        return f"({x} = CAST('NaN' AS DOUBLE PRECISION))"


class OnlyDoubles(Dialect):
    """A float32 is loaded into a double, either widened or by its shortest digits."""

    def number(self, number: str, kind: str) -> str:
        if kind == "float32":
            return self.number(repr(float(np.float32(number))), "float64")
        return super().number(number, kind)

    def comparison(self, operator: str, number: str, kind: str) -> str:
        if kind != "float32":
            return super().comparison(operator, number, kind)
        # Halfway between two float32s is on the right side of both, however they were loaded.
        bound = float32_bound_at(Decimal(number), inclusive=operator in ("<=", ">"))
        return super().comparison("<=" if "<" in operator else ">", repr(bound), "float64")


class Sqlite(OnlyDoubles):
    # It would read a misspelt name in double quotes as text, and report nothing.
    quote, character = "`", "char"

    def element(self, column: Column, at: int) -> str:
        raise InputError(
            f"The rules test elements of {column.source!r}, and SQLite has no arrays. "
            "Mine on a table with a column per feature."
        )

    def number(self, number: str, kind: str) -> str:
        """SQLite rounds twice, so it can misread digits that lie near halfway between doubles."""
        if kind in ("integer", "float32"):
            return super().number(number, kind)
        nearest = float(number)
        is_risky = abs(Fraction(number) - Fraction(nearest)) > 0.49 * math.ulp(nearest)
        return f"{nearest:.17e}" if is_risky else number

    def is_nan(self, x: str) -> str | None:
        return None


class Untried(OnlyDoubles):
    """What sqlglot is given to translate, for a database that the tests do not run."""

    _WITHOUT_NAN = ("mysql", "tsql", "fabric", "doris", "starrocks", "singlestore", "teradata")
    _NAN_EQUALS_ITSELF = ("snowflake", "redshift", "materialize", "risingwave")

    def __init__(self, name: str) -> None:
        self.name = name

    def text(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def is_nan(self, x: str) -> str | None:
        if self.name in self._NAN_EQUALS_ITSELF:
            return Postgres().is_nan(x)
        return None if self.name in self._WITHOUT_NAN else super().is_nan(x)

    def translated(self, sql: str) -> str:
        import sqlglot

        (written,) = sqlglot.transpile(sql, read="duckdb", write=self.name, pretty=True)
        return f"/* Not run on {self.name}. Check its counts against the list's. */\n{written}"


SPARK = Spark()
_TESTED = {"spark": SPARK, "postgres": Postgres(), "duckdb": Dialect(), "sqlite": Sqlite()}
_ALIASES = {"databricks": "spark", "postgresql": "postgres"}


def dialect_named(given: str) -> Dialect:
    name = str(given).lower()
    if tested := _TESTED.get(_ALIASES.get(name, name)):
        return tested
    import sqlglot

    others = sorted({each.value for each in sqlglot.Dialects} - {"", *_TESTED, *_ALIASES})
    if name not in others:
        raise InputError(
            f"dialect is {given!r}, but must be one of {', '.join(_TESTED)}, "
            f"or one of these, which are not tested: {', '.join(others)}."
        )
    return Untried(name)
