"""What the user says of each column in `features`: its label, its format, and how it may change."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from te2rules_spark.errors import InputError

_SPEC = r"(?P<flags>\+?,?)(?:\.(?P<digits>\d\d?))?(?P<kind>[defg%]?)"
_FORMATS = (
    re.compile(rf"(?P<before>[$€£¥₹]?){_SPEC}(?P<after>)"),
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
            raise InputError("must be a format such as '.0%', ',.2f', '$,.0f' or '{:.0f} days'")
        digits = 0 if found["kind"] == "d" else found["digits"] and int(found["digits"])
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
        return format(number + 0, f"{self.flags}.{digits + more_digits}{self.kind}")


@dataclass(frozen=True)
class Names:
    """The setting `features`, as saved."""

    features: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Names:
        return cls(settings.get("features") or {})

    def label(self, name: str) -> str:
        return self._said(name, "label") or name

    def code(self, name: str) -> str | None:
        return self._said(name, "code")

    def format(self, name: str) -> NumberFormat | None:
        text = self._said(name, "format")
        return NumberFormat.parse(text) if text else None

    def is_fixed(self, name: str) -> bool:
        return bool(self._said(name, "fixed"))

    def direction(self, name: str) -> str | None:
        return self._said(name, "direction")

    def _said(self, name: str, key: str) -> Any:
        return self.features.get(name, {}).get(key)


RAW_NAMES = Names()
