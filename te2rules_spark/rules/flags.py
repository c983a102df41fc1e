"""What is known of a model's flags besides their number: the budget, and what drives them."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Budget:
    """The threshold that `top` came to on one table."""

    top: float
    threshold: float
    """Given as `threshold`, it flags the same rows."""
    rows: int
    """The rows that it was found on."""
    flagged: int
    """Those of them that score above it. Rows that tie at the edge are all left out."""

    @staticmethod
    def rows_allowed(top: float, rows: int) -> int:
        """In floats, 0.29 of 100 rows would be just under 29."""
        return math.floor(Fraction(repr(top)) * rows)

    @property
    def sentence(self) -> str:
        return (
            f"top={self.top:g} gives threshold={self.threshold!r}, which flags "
            f"{self.flagged:,} of {self.rows:,} rows."
        )


@dataclass(frozen=True)
class Contribution:
    """One column's part in the scores of flagged rows, in the unit of the book's `scale`."""

    feature: str
    mean_absolute: float
    mean_positive: float
    """The mean of what it adds, with 0 for a row whose score it lowers."""


@dataclass(frozen=True)
class Contributions:
    """What the model responds to in a sample of the flagged rows. These are estimates."""

    sampled: int
    """Flagged rows in the sample."""
    columns: tuple[Contribution, ...]
    """Every column that the model splits on, the largest `mean_absolute` first."""

    def share_of(self, features: Container[str]) -> float:
        """Their share of all absolute contributions. NaN if there are none."""
        whole = sum(column.mean_absolute for column in self.columns)
        part = sum(c.mean_absolute for c in self.columns if c.feature in features)
        return part / whole if whole else math.nan
