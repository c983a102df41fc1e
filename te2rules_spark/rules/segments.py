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


@dataclass(frozen=True)
class Segment:
    values: tuple[Category | None, ...]
    """One for each column of `by`, with None for null. Empty for a pool of small ones alone."""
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
    """How many small segments are counted in this one."""

    @property
    def name(self) -> str:
        own = ", ".join("(missing)" if value is None else str(value) for value in self.values)
        small = f"{self.pooled:,} small segment{'s' * (self.pooled > 1)}"
        if not self.pooled:
            return own
        return f"{own} and {small}" if self.values else f"({small})"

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
    """In the order of their values, with null last, or a pool of small ones. Empty without `by`."""
    label_col: str | None = None
    outcome: str | None = None
    """What counts as the outcome, such as "defaulted = 1"."""
    outcomes: Outcomes | None = None
    """Of the whole table. None without `label_col`."""
    rule_outcomes: Mapping[str, Rate] = field(default_factory=dict)
    """By rule id, the outcome among the rule's rows. A rule that is left out is withheld."""

    def for_sharing(self) -> Breakdown:
        """With small segments pooled, and without the outcomes of a few accounts."""
        segments = _with_small_ones_pooled(self.segments)
        if self.outcomes is None:
            return replace(self, segments=tuple(segments))
        by_kind = zip(*(vars(each.outcomes).values() for each in segments), strict=True)
        shared = map(Outcomes, *map(_withholding, by_kind)) if segments else ()
        return replace(
            self,
            segments=tuple(replace(s, outcomes=o) for s, o in zip(segments, shared, strict=True)),
            outcomes=Outcomes(*(_withholding([r])[0] for r in vars(self.outcomes).values())),
            rule_outcomes={
                rule: r for rule, r in self.rule_outcomes.items() if not _is_few(r.rows)
            },
        )


def _is_few(rows: int) -> bool:
    return 0 < rows < FEWEST_ROWS_TO_NAME


def _to_hide(sizes: Sequence[int]) -> list[int]:
    """The places of the small parts of a whole, the smallest first.

    If they are small even together the next smallest joins them, or the total would give them away.
    """
    hidden: list[int] = []
    for place in sorted(range(len(sizes)), key=sizes.__getitem__):
        if _is_few(sizes[place]) or _is_few(sum(sizes[each] for each in hidden)):
            hidden.append(place)
    return hidden


def _withholding(rates: Sequence[Rate]) -> list[Rate | None]:
    hidden = _to_hide([rate.rows for rate in rates])
    return [None if place in hidden else rate for place, rate in enumerate(rates)]


def _with_small_ones_pooled(segments: Sequence[Segment]) -> list[Segment]:
    """A larger segment that has to join the pool gives it its name and its place."""
    hidden = _to_hide([segment.rows for segment in segments])
    if not hidden:
        return list(segments)
    pool, last = _pool([segments[place] for place in hidden]), hidden[-1]
    kept = {place: each for place, each in enumerate(segments) if place not in hidden}
    if _is_few(segments[last].rows):
        return [*kept.values(), pool]
    kept[last] = replace(pool, values=segments[last].values, pooled=pool.pooled - 1)
    return [kept[place] for place in sorted(kept)]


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
