"""What to say about two lists, side by side."""

from __future__ import annotations

from te2rules_spark.report.summary import Summary
from te2rules_spark.report.wording import count, some_of
from te2rules_spark.rules.book import Refresh, RuleBook
from te2rules_spark.rules.comparison import Comparison


def summarize_comparison(comparison: Comparison) -> Summary:
    if comparison.retired or comparison.new:
        return Summary(f"{_fates(comparison)}.", comparison=comparison)
    same = f"Both lists have the same {count(len(comparison.kept), 'rule')}."
    return Summary(same if comparison.kept else "Both lists are empty.", comparison=comparison)


def refresh_verdict(book: RuleBook) -> list[str]:
    if not book.refresh:
        return []
    sentences = [f"Refreshed from an earlier list: {_fates(book.refresh)}."]
    if book.refresh.retired and not book.comparison:  # Version 0.1 saved only the ids.
        sentences.append(f"Retired: {some_of(book.refresh.retired)}.")
    return sentences


def _fates(change: Comparison | Refresh) -> str:
    kept, retired, new = len(change.kept), len(change.retired), len(change.new)
    return f"{count(kept, 'rule')} kept, {retired:,} retired, {new:,} new"
