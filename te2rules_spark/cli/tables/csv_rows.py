"""Lines of a CSV file that parse, but would lose accounts or invent one."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence

TOTAL = (
    r"(?i)^\s*((grand|sub|eind)[ -]?)?"
    r"(total|totals|totale|totaal|sum|summe|gesamt(summe|ergebnis)?)"
    r"( g.n.ral| geral| complessivo)?\s*(\(\d[^)]*\))?\s*:?\s*$"
)
"""The first filled cell of a spreadsheet's row of totals, perhaps with a count in brackets."""

# Arrow's patterns cannot repeat without end, and so many separators are proof enough.
_MOST_SEPARATORS = 200


def swallowed_rows(position: int, columns: int, sep: str) -> str:
    """A pattern for a value whose quote stayed open: it runs on into the cells of the next row."""

    def cells(count: int) -> str:
        separator = re.escape(sep)
        return rf"(?:[^\n{separator}]*{separator}){{{min(count, _MOST_SEPARATORS)}}}"

    return rf"(?m)^{cells(columns - 1 - position)}[^\n]*\n{cells(position)}"


def open_quote(path: str, column: str) -> tuple[str, str]:
    """The error for such a value: the text before its line, and after it."""
    return (
        f"In {path}, a quote in column {column} is not closed on the line ",
        ", so it swallows the rows below. Close it or, if one value truly holds those lines, set "
        "the reader option multiLine=true.",
    )


def row_of_totals(path: str, column: str) -> str:
    return (
        f"{path} holds a row of totals, which is no account. Remove it, or pick the rows with a "
        f"where on {column}."
    )


def ends_in_sums(numbers: Mapping[str, Sequence[str | None]], decimal: str) -> bool:
    """Whether the last row holds the sums of most columns that it fills, whatever its label."""
    is_sum = []
    for texts in numbers.values():
        *others, last = (_number(text, decimal) for text in texts or [None])
        if last:
            is_sum.append(
                sum(map(bool, others)) > 2 and math.isclose(last, sum(others), rel_tol=1e-4)
            )
    return sum(is_sum) > max(1, len(is_sum) / 2)


def _number(text: str | None, decimal: str) -> float:
    try:
        number = float(str(text).replace(decimal, "."))
    except ValueError:
        return 0.0
    return number if math.isfinite(number) else 0.0
