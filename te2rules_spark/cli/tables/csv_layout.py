"""What a CSV file means, decided once for both engines.

Every column is read as text. The model says which are numbers, and each of their values must
then parse. The rest stay text, so ids keep their leading zeros and the country NA is no null.
"""

from __future__ import annotations

import codecs
import csv
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from te2rules_spark.cli.tables import csv_rows
from te2rules_spark.cli.tables.needs import Needs
from te2rules_spark.cli.tables.where import columns_named
from te2rules_spark.errors import InputError
from te2rules_spark.rules.rule import Category

Kind = Literal["number", "integer", "boolean", "category"]

SAMPLE_ROWS = 5_000
"""The first rows tell a column of true and false from a column of numbers."""
HEADER_LINES = 20
"""The header is among these first lines. Any above it are a title."""
NO_NUMBER = r"(?i)^(n/?a|#n/a|null|none)?$"
"""Where text cannot be meant, these can only stand for missing."""

_SEPARATORS = (",", ";", "\t", "|")
_SYNONYMS = {"delimiter": "sep", "charset": "encoding"}
_FIXED = {"header": "true", "mode": "failfast", "inferschema": "false"}


@dataclass(frozen=True)
class Dialect:
    """The reader options that both engines know, under Spark's names."""

    sep: str | None
    quote: str
    escape: str
    encoding: str
    null_value: str
    decimal: str
    multi_line: bool
    stated: Collection[str]
    """The names of the options that the user gave, in lower case."""
    spark_only: Mapping[str, str]

    @classmethod
    def of(cls, reader_options: Mapping[str, str]) -> Dialect:
        given = {_SYNONYMS.get(k.lower(), k.lower()): v for k, v in reader_options.items()}
        for name, value in _FIXED.items():
            if given.pop(name, value).lower() != value:
                raise InputError(
                    f"The reader option {name} cannot be changed: a CSV file needs a header, "
                    "the model sets its types, and a bad row is an error."
                )
        quote = given.pop("quote", '"')
        dialect = cls(
            stated=set(given),
            sep=given.pop("sep", "").replace("\\t", "\t") or None,
            quote=quote,
            escape=given.pop("escape", quote),
            encoding=given.pop("encoding", "UTF-8"),
            null_value=given.pop("nullvalue", ""),
            decimal=given.pop("decimal", "."),
            multi_line=given.pop("multiline", "true").lower() != "false",
            spark_only=given,
        )
        dialect._check()
        return dialect

    def _check(self) -> None:
        for name in ("sep", "quote", "escape", "decimal"):
            value = getattr(self, name)
            if value is not None and not (len(value) == 1 and value.isascii()):
                raise InputError(f"The reader option {name} is {value!r}, not one ASCII character.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(f"The reader option encoding is {self.encoding!r}: unknown.") from None

    def pattern(self, kind: Kind) -> str:
        """For a trimmed value, in the syntax that Python, Arrow and Java share."""
        point = re.escape(self.decimal)
        digits = rf"([0-9]+{point}?[0-9]*|{point}[0-9]+)(e[-+]?[0-9]+)?"
        return {
            "number": rf"(?i)^([-+]?({digits}|inf|infinity)|nan)$",
            "integer": rf"^-?[0-9]{{1,18}}({point}0*)?$",
            "boolean": r"(?i)^(true|false)$",
            "category": "^[^\ufffd]+$",
        }[kind]


def read_header(
    lines: Sequence[str], path: str, dialect: Dialect, needs: Needs
) -> tuple[str, list[list[str]]]:
    """The separator, and the lines down to the header: those that find the model's columns."""
    lines = [line.lstrip("\ufeff") for line in lines]
    line = next(filter(str.strip, lines), "")
    if "\x00" in line or "\ufffd" in line:
        raise InputError(wrong_encoding(path, dialect))
    if not line:
        raise InputError(f"{path} is empty. A CSV file starts with a line of column names.")
    cells = {
        (n, sep): next(csv.reader([text], delimiter=sep, quotechar=dialect.quote))
        for n, text in enumerate(lines)
        for sep in dialect.sep or _SEPARATORS
    }
    found = {at: len(needs.features(needs.spelled(names))) for at, names in cells.items()}
    is_named = any(found.values()) and None not in needs.feature_names
    first = lines.index(line) + bool(re.fullmatch(r"sep=.\s*", line) and line != lines[-1])
    options = (at for at in cells if is_named or at[0] == first)
    last, sep = max(options, key=lambda at: (found[at], -at[0], len(cells[at])))
    header = needs.spelled(cells[last, sep])
    known = [name for name in needs.feature_names if name]
    if known and not found[last, sep] and not needs.ensemble.prepare:
        raise InputError(
            f"The first line of {path} must name the columns, but has none of the model's, "
            f"such as {known[0]}. It reads: {line.strip()[:80]}"
        )
    for name in {*needs.features(header).values(), *needs.verbatim, needs.prediction_col} - {None}:
        if header.count(str(name)) > 1:
            raise InputError(f"{path} has more than one column named {name}. Rename the others.")
    return sep, [cells[n, sep] for n in range(last + 1)]


def fitted(dialect: Dialect, sample: Mapping[str, Sequence[str | None]], needs: Needs) -> Dialect:
    """With a decimal comma, if a number has one that cannot be a mark of thousands."""
    numbers = (name for name, named in needs.split_on(list(sample)).items() if not named)
    comma = re.compile(r" *-?(?![1-9]\d{0,2},\d{3} *$)\d+,\d+ *")
    has_comma = any(comma.fullmatch(text or "") for name in numbers for text in sample[name])
    return (
        replace(dialect, decimal=",") if has_comma and "decimal" not in dialect.stated else dialect
    )


def refuses_totals(
    sample: Mapping[str, Sequence[str | None]],
    where: str | None,
    path: str,
    dialect: Dialect,
    needs: Needs,
) -> bool:
    """Whether to look for a label of totals. A small file's last row is also judged by its sums."""
    first, features = next(iter(sample)), needs.split_on(list(sample))
    numbers = {
        name: sample[name]
        for name in needs.features(list(sample)).values()
        if not features.get(name)
    }
    is_whole = not where and len(sample[first]) < SAMPLE_ROWS
    if is_whole and csv_rows.ends_in_sums(numbers, dialect.decimal):
        raise InputError(csv_rows.row_of_totals(path, first))
    is_category = any(re.match(csv_rows.TOTAL, str(name)) for name in features.get(first) or ())
    return not (
        is_category or columns_named(where, [first]) or _has_account_total(sample, features)
    )


def _has_account_total(
    sample: Mapping[str, Sequence[str | None]], features: Mapping[str, Sequence[Category] | None]
) -> bool:
    """Whether a row that starts like one of totals is an account, as it has a known category."""
    known = {name: set(values or ()) for name, values in features.items()}
    return any(
        re.match(csv_rows.TOTAL, next(filter(None, row), ""))
        and any(
            cell and cell.strip() in known.get(name, ())
            for name, cell in zip(sample, row, strict=True)
        )
        for row in zip(*sample.values(), strict=True)
    )


def column_kinds(
    sample: Mapping[str, Sequence[str | None]],
    header: Sequence[str],
    in_where: Collection[str],
    dialect: Dialect,
    needs: Needs,
) -> dict[str, Kind]:
    """The columns that are not taken as they stand. A category only loses its padding."""

    def all_are(kind: Kind, column: str) -> bool:
        pattern = re.compile(dialect.pattern(kind))
        values = {value.strip(" ") for value in sample[column] if value}
        values = {value for value in values if not re.match(NO_NUMBER, value)}
        return bool(values) and all(pattern.match(value) for value in values)

    features = needs.split_on(header)
    # The model says nothing of these, so they are numbers if their first values all are.
    others = {
        *in_where,
        *needs.features(header).values(),
        *needs.rule_columns,
        needs.prediction_col,
    }
    kinds: dict[str, Kind] = {}
    for column in sample:
        if categories := features.get(column):
            if all(isinstance(category, bool) for category in categories):
                kinds[column] = "boolean"
            elif not any(isinstance(category, str) for category in categories):
                whole = all(isinstance(category, int) for category in categories)
                kinds[column] = "integer" if whole else "number"
            elif all(str(category) == str(category).strip(" ") for category in categories):
                kinds[column] = "category"
        elif column in features:
            kinds[column] = "boolean" if all_are("boolean", column) else "number"
        elif column not in needs.verbatim and (column in others or needs.ensemble.prepare):
            is_code = any(re.match(r"0\d|\d{16}", value or "") for value in sample[column])
            if all_are("boolean", column):
                kinds[column] = "boolean"
            elif all_are("number", column) and not is_code:
                kinds[column] = "number"
    return kinds


def bad_value(path: str, column: str, kind: Kind) -> tuple[str, str]:
    """The error for a value that does not parse: the text before the value, and after it."""
    if kind == "category":
        return f"In {path}, column {column} holds '", "'. Set the reader option encoding."
    expected = {"number": "a number", "integer": "a whole number", "boolean": "true or false"}[kind]
    return (
        f"In {path}, column {column} holds '",
        f"', which is not {expected}. Correct it, or set the reader option nullValue if it "
        "stands for missing" + ("." if kind != "number" else ", or decimal for a decimal comma."),
    )


def wrong_encoding(path: str, dialect: Dialect) -> str:
    return (
        f"{path} is not {dialect.encoding} text. Save it as UTF-8, or name its encoding, "
        "as in --reader-options encoding=iso-8859-1."
    )
