"""A list's counts by segment, and beside what really happened. All of them are exact."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from te2rules_spark.rules.rule import FEWEST_ROWS_TO_NAME, Category


@dataclass(frozen=True)
class Rate:
    """So many `hits` among so many `rows`."""

    hits: int
    rows: int

    @property
    def share(self) -> float:
        """NaN if there are no rows."""
        return self.hits / self.rows if self.rows else math.nan

    def interval(self) -> tuple[float, float]:
        """The 95% Wilson score interval."""
        if not self.rows:
            return 0.0, 1.0
        z, n, p = 1.959964, self.rows, self.share
        centre = p + z * z / (2 * n)
        spread = z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
        scale = 1 + z * z / n
        low, high = (centre - spread) / scale, (centre + spread) / scale
        return max(0.0, min(p, low)), min(1.0, max(p, high))


@dataclass(frozen=True)
class Outcomes:
    """How often the outcome came true, among rows that have a label. None is withheld."""

    overall: Rate | None
    flagged: Rate | None
    """Among the rows that the model flags."""
    matched: Rate | None
    """Among the rows that a rule of the list matches."""

    def for_sharing(self) -> Outcomes:
        return Outcomes(*map(_unless_few, vars(self).values()))


@dataclass(frozen=True)
class Segment:
    values: tuple[Category | None, ...]
    """One for each column of `by`, with None for null. Empty for the pool of small segments."""
    rows: int
    flagged: int
    covered: int
    """Flagged rows that a rule matches."""
    wrongly_matched: int
    """Unflagged rows that a rule matches."""
    support: Mapping[str, int]
    """By rule id, the rows that the rule matches. A rule that matches none is left out."""
    positives: Mapping[str, int]
    """Likewise, those of them that are flagged."""
    outcomes: Outcomes | None = None
    pooled: int = 0
    """How many segments this one stands for, if it is the pool."""

    @property
    def name(self) -> str:
        if self.pooled:
            return f"({self.pooled:,} small segment{'s' * (self.pooled > 1)})"
        return ", ".join("(missing)" if value is None else str(value) for value in self.values)

    @property
    def flag_rate(self) -> Rate:
        return Rate(self.flagged, self.rows)

    @property
    def coverage(self) -> Rate:
        return Rate(self.covered, self.flagged)

    @property
    def precision(self) -> Rate:
        return Rate(self.covered, self.covered + self.wrongly_matched)

    def hit_rate(self, rule_id: str) -> Rate:
        return Rate(self.support.get(rule_id, 0), self.rows)


@dataclass(frozen=True)
class Breakdown:
    """What `by` and `label_col` add to a list's counts."""

    by: tuple[str, ...] = ()
    segments: tuple[Segment, ...] = ()
    """In the order of their values, with null and then the pool last. Empty without `by`."""
    label_col: str | None = None
    outcome: str | None = None
    """What counts as the outcome, such as "defaulted = 1"."""
    outcomes: Outcomes | None = None
    """Of the whole table. None without `label_col`."""
    rule_outcomes: Mapping[str, Rate] = field(default_factory=dict)
    """By rule id, the outcome among the rule's rows. A rule that is left out is withheld."""

    def for_sharing(self) -> Breakdown:
        """With small segments pooled, and without the outcomes of a few accounts."""
        segments = (
            replace(each, outcomes=each.outcomes and each.outcomes.for_sharing())
            for each in _with_small_ones_pooled(self.segments)
        )
        return replace(
            self,
            segments=tuple(segments),
            outcomes=self.outcomes and self.outcomes.for_sharing(),
            rule_outcomes={rule: r for rule, r in self.rule_outcomes.items() if _unless_few(r)},
        )


def _unless_few(rate: Rate | None) -> Rate | None:
    return None if rate and 0 < rate.rows < FEWEST_ROWS_TO_NAME else rate


def _with_small_ones_pooled(segments: Sequence[Segment]) -> list[Segment]:
    """A pool that is itself small takes in the next smallest, or the totals would give it away."""
    small: list[Segment] = []
    for segment in sorted(segments, key=lambda each: each.rows):
        pooled_rows = sum(each.rows for each in small)
        if segment.rows < FEWEST_ROWS_TO_NAME or 0 < pooled_rows < FEWEST_ROWS_TO_NAME:
            small.append(segment)
    pooled = {each.values for each in small}
    kept = [each for each in segments if each.values not in pooled]
    return [*kept, _pool(small)] if small else kept


def _pool(segments: Sequence[Segment]) -> Segment:
    rates = [vars(each.outcomes).values() for each in segments if each.outcomes]
    return Segment(
        values=(),
        rows=sum(each.rows for each in segments),
        flagged=sum(each.flagged for each in segments),
        covered=sum(each.covered for each in segments),
        wrongly_matched=sum(each.wrongly_matched for each in segments),
        support=dict(sum((Counter(each.support) for each in segments), Counter())),
        positives=dict(sum((Counter(each.positives) for each in segments), Counter())),
        outcomes=Outcomes(*map(_added, zip(*rates, strict=True))) if rates else None,
        pooled=len(segments),
    )


def _added(rates: Iterable[Rate]) -> Rate:
    return Rate(*map(sum, zip(*((rate.hits, rate.rows) for rate in rates), strict=True)))
