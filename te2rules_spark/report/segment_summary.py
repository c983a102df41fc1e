"""What to say about a list's counts by segment, and about what really happened."""

from __future__ import annotations

from collections.abc import Sequence

from te2rules_spark.report.summary import Table, Topic
from te2rules_spark.report.wording import interval, part_of
from te2rules_spark.rules.book import CountedRule, RuleBook
from te2rules_spark.rules.rule import FEWEST_ROWS_TO_NAME
from te2rules_spark.rules.segments import Breakdown, Outcomes, Rate, Segment
from te2rules_spark.rules.text import shortened

_ALL = "all rows"
_WITHHELD = f"withheld: under {FEWEST_ROWS_TO_NAME} labelled rows"


def topics(book: RuleBook, most_rules: int) -> list[Topic]:
    breakdown = book.breakdown or Breakdown()
    by = " and ".join(map(book.names.label, breakdown.by))
    found = []
    if breakdown.segments:
        lead = (
            "Each rate has its counts and its 95% interval. Segments of under "
            f"{FEWEST_ROWS_TO_NAME} rows are pooled. A gap may be chance where intervals overlap."
        )
        tables = [_agreement(book, breakdown.segments, by)]
        if book.rules and len(breakdown.segments) > 1:
            tables.append(_hit_rates(book, breakdown.segments, most_rules))
        found.append(Topic("Segments", f"Segments by {by}", lead, tables))
    if breakdown.outcomes:
        lead = (
            "These rates come from the table's labels, and not from the model. "
            "They count only the rows that have a label."
        )
        title = f"Real outcomes: {breakdown.outcome}"
        found.append(Topic("Outcomes", title, lead, [_outcomes(breakdown, by)]))
    return found


def outcome(counted: CountedRule, book: RuleBook) -> str:
    """What really happened to a rule's rows."""
    if not (book.breakdown and book.breakdown.outcomes):
        return ""
    rate = book.breakdown.rule_outcomes.get(counted.rule.id)
    if not (rate.rows if rate else counted.counts.support):
        return "no labelled row"
    if rate is None:
        return _WITHHELD
    return f"{part_of(rate.hits, rate.rows)}, 95% interval {interval(*rate.interval())}"


def _agreement(book: RuleBook, segments: Sequence[Segment], by: str) -> Table:
    whole = Segment((_ALL,), **vars(book.fidelity), support={}, positives={})
    rows = [(_name(s), s.flag_rate, s.coverage, s.precision) for s in (whole, *segments)]
    header = (by, "rows flagged", "flagged rows explained", "matches that are flagged")
    return Table("The model's flags, and the list's agreement with them", header, rows)


def _hit_rates(book: RuleBook, segments: Sequence[Segment], most_rules: int) -> Table:
    rows = []
    for number, counted in enumerate(book.rules[:most_rules], start=1):
        rates = [(_name(segment), segment.hit_rate(counted.rule.id)) for segment in segments]
        # The ends of the intervals rank the segments, so that a small one does not lead by luck.
        often = max(rates, key=lambda named: named[1].interval()[0])
        seldom = min(rates, key=lambda named: named[1].interval()[1])
        if often[1].interval()[0] > seldom[1].interval()[1]:
            rows.append((f"rule {number}", *often, *seldom))
    return Table(
        "Rules that match some segments more often than others",
        ("", "often in", "share of its rows", "seldom in", "share of its rows"),
        rows,
        "A rule is listed if the intervals of two segments do not overlap, with the two that lie "
        "farthest apart." + " There is no such rule." * (not rows),
        has_one_axis=True,
    )


def _outcomes(breakdown: Breakdown, by: str) -> Table:
    named = [(_ALL, breakdown.outcomes), *((_name(s), s.outcomes) for s in breakdown.segments)]
    rows = [(name, *_rates(outcomes)) for name, outcomes in named if outcomes]
    header = (by, "of all rows", "of rows the model flags", "of rows the list matches")
    return Table(f"The real rate of {breakdown.outcome}", header, rows, has_one_axis=True)


def _rates(outcomes: Outcomes) -> list[str | Rate]:
    return [rate or _WITHHELD for rate in (outcomes.overall, outcomes.flagged, outcomes.matched)]


def _name(segment: Segment) -> str:
    return shortened(segment.name) or '""'
