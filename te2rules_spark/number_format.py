"""A column's `format`. It shows a number as the user likes, but never so that it reads untrue."""

from __future__ import annotations

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

_CURRENCIES = "$€£¥₹"
_SPEC = r"(?P<flags>\+?,?)(?:\.(?P<digits>\d\d?))?(?P<kind>[defg%]?)"
_FORMATS = (
    re.compile(rf"(?P<before>[{_CURRENCIES}]?){_SPEC}(?P<after>)"),
    re.compile(rf"(?P<before>[^{{}}]*)\{{:?{_SPEC}\}}(?P<after>[^{{}}]*)"),
)
_SIGNIFICANT_DIGITS = 4
_MOST_MORE_DIGITS = 60


class NumberFormat(NamedTuple):
    """A format of Python's, such as ".0%", perhaps inside a text, such as "{:,.0f} days"."""

    before: str = ""
    flags: str = ""
    digits: int | None = None
    kind: str = "f"
    after: str = ""

    @classmethod
    def parse(cls, text: str) -> NumberFormat:
        found = next(filter(None, (pattern.fullmatch(text) for pattern in _FORMATS)), None)
        if not found:
            raise ValueError("must be a format such as '.0%', ',.2f', '$,.0f' or '{:.0f} days'")
        digits = 0 if found["kind"] == "d" else int(found["digits"]) if found["digits"] else None
        kind = found["kind"].replace("d", "f") or ("f" if digits is None else "g")
        return cls(found["before"], found["flags"], digits, kind, found["after"])

    def rounded(self, number: Decimal, more_digits: int = 0) -> Decimal:
        """The number that a reader would take `number` for."""
        figures = self._figures(number, more_digits).replace(",", "")
        return Decimal(figures.replace("%", "e-2"))

    def exactly(self, number: Decimal) -> str:
        return self.shown(number, [number])

    def shown(self, number: Decimal, landmarks: Iterable[Decimal] = ()) -> str:
        """With as many more digits as it takes to stay on its side of 0 and of each landmark."""
        if not number.is_finite():
            return str(number).lower()
        marks = [Decimal(0), *landmarks]
        sides = [number.compare(mark) for mark in marks]
        for more in range(_MOST_MORE_DIGITS):
            if [self.rounded(number, more).compare(mark) for mark in marks] == sides:
                break
        figures = self._figures(number, more)
        sign = figures[0] if figures[0] in "+-" else ""
        return f"{sign}{self.before}{figures.removeprefix(sign)}{self.after}"

    def _figures(self, number: Decimal, more_digits: int) -> str:
        digits = self.digits
        if digits is None:  # Those that the number has, up to a few.
            shown = number.normalize().scaleb(2 if self.kind == "%" else 0)
            needed, highest = -int(shown.as_tuple().exponent), shown.adjusted()
            shift = highest if self.kind == "e" else highest + 1 if self.kind == "g" else 0
            digits = max(min(needed, _SIGNIFICANT_DIGITS - 1 - highest) + shift, 0)
        digits += more_digits
        digits += digits == 1 and more_digits and self.before[-1:] in tuple(_CURRENCIES)  # $5.50
        return format(number + 0, f"{self.flags}.{digits}{self.kind}")
