"""A list's segments and outcomes as pandas tables."""

from __future__ import annotations

from typing import Any

import pandas as pd

from te2rules_spark.errors import InputError
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.rules.segments import Breakdown, Outcomes, Rate, Segment

_COUNTS = ("rows", "flagged", "covered", "wrongly_matched")
_RATES = ("flag_rate", "coverage", "precision")
_PREFIXES = {"overall": "", "flagged": "flagged_", "matched": "matched_"}
_NO_SEGMENT = Segment((), 0, 0, 0, 0, {}, {}, Outcomes(None, None, None))


def segments_table(book: RuleBook) -> pd.DataFrame:
    """A row per segment."""
    breakdown = _by_segment(book)

    def figures(segment: Segment) -> dict[str, Any]:
        row = {name: getattr(segment, name) for name in _COUNTS}
        for name in _RATES:
            row |= _with_interval(name, getattr(segment, name))
        for name, prefix in _PREFIXES.items() if breakdown.label_col else ():
            row |= _outcome_figures(getattr(segment.outcomes, name), prefix)
        return row

    rows = [figures(segment) for segment in breakdown.segments]
    return _named(
        breakdown, breakdown.segments, pd.DataFrame(rows, columns=[*figures(_NO_SEGMENT)])
    )


def rules_by_segment_table(book: RuleBook) -> pd.DataFrame:
    """A row per segment and rule."""
    breakdown = _by_segment(book)

    def figures(segment: Segment, rule_id: str) -> dict[str, Any]:
        hits, positives = segment.hit_rate(rule_id), segment.positives.get(rule_id, 0)
        return {
            "rule_id": rule_id,
            "support": hits.hits,
            "positives": positives,
            **_with_interval("hit_rate", hits),
            **_with_interval("precision", Rate(positives, hits.hits)),
        }

    pairs = [(segment, c.rule.id) for segment in breakdown.segments for c in book.rules]
    table = pd.DataFrame([figures(*pair) for pair in pairs], columns=[*figures(_NO_SEGMENT, "")])
    return _named(breakdown, [segment for segment, _ in pairs], table)


def outcomes_table(book: RuleBook) -> pd.DataFrame:
    """A row each for the table, the model's flags and the list, and then one per rule."""
    breakdown = book.whole_breakdown or book.breakdown
    if breakdown is None or breakdown.outcomes is None:
        raise InputError(
            "This list has no outcomes. Count them with evaluate(model, data, label_col=...)."
        )
    rates = {
        "all rows": breakdown.outcomes.overall,
        "flagged by the model": breakdown.outcomes.flagged,
        "matched by the list": breakdown.outcomes.matched,
        **{c.rule.id: breakdown.rule_outcomes.get(c.rule.id) for c in book.rules},
    }
    return pd.DataFrame([{"among": name, **_outcome_figures(r)} for name, r in rates.items()])


def with_rule_outcomes(table: pd.DataFrame, book: RuleBook) -> pd.DataFrame:
    """`table`, which has a row per rule, with each rule's outcomes if they were counted."""
    if book.breakdown is None or book.breakdown.outcomes is None:
        return table
    outcomes = outcomes_table(book).rename(columns={"among": "rule_id"})
    return table.merge(outcomes, how="left", on="rule_id")


def _by_segment(book: RuleBook) -> Breakdown:
    breakdown = book.whole_breakdown or book.breakdown
    if breakdown is None or not breakdown.by:
        raise InputError(
            "This list has no segments. Count them with evaluate(model, data, by=...)."
        )
    return breakdown


def _named(breakdown: Breakdown, segments: Any, figures: pd.DataFrame) -> pd.DataFrame:
    """The figures, after a column for each of `by`."""
    for place, name in enumerate(breakdown.by):
        values = [segment.name if segment.pooled else segment.values[place] for segment in segments]
        # pandas would turn whole numbers into floats to make room for a null.
        column = pd.Series(values, dtype=object if None in values or not values else None)
        figures.insert(place, f"by_{name}" if name in figures else name, column)
    return figures


def _with_interval(name: str, rate: Rate | None) -> dict[str, float]:
    figures = (rate.share, *rate.interval()) if rate and rate.rows else (float("nan"),) * 3
    return dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))


def _outcome_figures(rate: Rate | None, prefix: str = "") -> dict[str, Any]:
    return {
        f"{prefix}labelled": rate and rate.rows,
        f"{prefix}outcomes": rate and rate.hits,
        **_with_interval(f"{prefix}outcome_rate", rate),
    }
