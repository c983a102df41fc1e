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
    subject = f"The {verb(len(uncited), 'column', 'columns')} with cite: false ({labels})"
    share = contributions.share_of(uncited) if contributions else math.nan
    if not contributions or math.isnan(share):
        return [f"{subject} may still be used by the model."]
    return [
        f"{subject} {verb(len(uncited), 'holds', 'hold')} {percent(share)} of the contributions "
        f"to the model's scores, in a sample of {count(contributions.sampled, 'flagged row')}."
    ]
