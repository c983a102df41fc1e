"""The figures of a rule and of a list, and what stands for those that were never counted."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from te2rules_spark.rules.rule import Rule
from te2rules_spark.rules.segments import Rate


class _Uncounted(float):
    """A NaN, so that nothing computed from it passes for a figure. It does equal itself."""

    def __eq__(self, other: object) -> bool:
        return other is self

    def __ne__(self, other: object) -> bool:
        return other is not self

    def __hash__(self) -> int:
        return 0

    def __reduce__(self) -> str:
        return "UNCOUNTED"

    def __repr__(self) -> str:
        return "uncounted"


UNCOUNTED: Any = _Uncounted("nan")
"""Stands for a count that an edit has put out of date, or that was never taken."""


@dataclass(frozen=True)
class Counts:
    """One rule's rows in one table."""

    support: int
    """Rows that the rule matches."""
    positives: int
    """Those of them that are flagged."""
    added: int = 0
    """Flagged rows that no earlier rule of the list matches."""
    added_others: int = 0
    """Unflagged rows that no earlier rule of the list matches."""

    @property
    def is_counted(self) -> bool:
        """Whether `support` and `positives` are known. After an edit, `added` still may not be."""
        return self.support is not UNCOUNTED

    @property
    def precision(self) -> float:
        return _share(self.positives, self.support)

    def precision_interval(self) -> tuple[float, float]:
        """The 95% Wilson score interval."""
        return Rate(self.positives, self.support).interval() if self.is_counted else (0.0, 1.0)


@dataclass(frozen=True)
class CountedRule:
    rule: Rule
    counts: Counts
    """On the table that the book describes."""
    mined: Counts
    """On the table that the rule was mined from."""
    telling: tuple[int, ...]
    """Positions of the rule's conditions, the one whose removal costs most precision first."""
    confirmed: bool = False
    """The rule has been shown to hold beyond the rows that it was fitted to."""
    precedence: int = 0
    """Rules of higher precedence claim a row first; among equals, the highest recall at mining."""
    held: Counts | None = None
    """On the rows that were held out of mining, if any were."""
    is_written: bool = False
    """A person wrote the rule. Its `mined` counts are those of its list's first count."""
    source: str | None = None
    """What was written, kept until a table has told the types of the rule's columns."""
    first_telling: tuple[int, ...] = ()
    """`telling` at the first count, if it has changed. A rule's text is the same every night."""

    @property
    def shown(self) -> Rule:
        """The rule as it is shown: with the same id, and its weightiest condition first."""
        order = self.first_telling or self.telling
        return Rule(tuple(self.rule.conditions[position] for position in order))


@dataclass(frozen=True)
class Fidelity:
    """Agreement between a list and the model. A share of no rows is NaN."""

    rows: int
    flagged: int
    covered: int
    """Flagged rows that a rule matches."""
    wrongly_matched: int
    """Unflagged rows that a rule matches."""

    @property
    def is_counted(self) -> bool:
        return self.covered is not UNCOUNTED

    @property
    def overall(self) -> float:
        disagreements = self.flagged - self.covered + self.wrongly_matched
        return _share(self.rows - disagreements, self.rows)

    @property
    def positive(self) -> float:
        return _share(self.covered, self.flagged)

    @property
    def negative(self) -> float:
        others = self.rows - self.flagged
        return _share(others - self.wrongly_matched, others)

    def __repr__(self) -> str:
        if not self.is_counted:
            return "Fidelity(uncounted: evaluate the list to count it)"
        return (
            f"Fidelity(overall={self.overall:.6g}, positive={self.positive:.6g}, "
            f"negative={self.negative:.6g}, rows={self.rows}, flagged={self.flagged})"
        )


def _share(part: int, whole: int) -> float:
    return part / whole if whole else math.nan
