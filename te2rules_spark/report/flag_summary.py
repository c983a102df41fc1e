"""What to say about the model's flags: their budget, and the columns that no rule may name."""

from __future__ import annotations

import math

from te2rules_spark.report.wording import count, part_of, percent, some_of, verb
from te2rules_spark.rules.book import RuleBook


def warnings(book: RuleBook) -> list[str]:
    return [book.alarm] if book.alarm else []


def verdict(book: RuleBook) -> list[str]:
    return [*_budget(book), *_uncited(book)]


def _budget(book: RuleBook) -> list[str]:
    if not (budget := book.budget):
        return []
    return [
        f"The alert budget of {percent(budget.top, budget.top)} gives the threshold "
        f"{budget.threshold!r}, which flags {part_of(budget.flagged, budget.rows, 'row')}."
    ]


def _uncited(book: RuleBook) -> list[str]:
    """Leaving a column out of the rules must never hide that the model uses it."""
    names, contributions = book.names, book.contributions
    uncited = [name for name in names.features if not names.is_cited(name)]
    if not uncited:
        return []
    labels = some_of([names.label(name) for name in uncited])
    barred = f"No mined rule may name {labels} (cite: false)"
    share = contributions.share_of(uncited) if contributions else math.nan
    if not contributions or math.isnan(share):
        return [f"{barred}, but the model may still use {verb(len(uncited), 'it', 'them')}."]
    holds = verb(len(uncited), "That column holds", "Those columns hold")
    return [
        f"{barred}. {holds} {percent(share)} of the contributions to the model's scores, "
        f"in a sample of {count(contributions.sampled, 'flagged row')}."
    ]
