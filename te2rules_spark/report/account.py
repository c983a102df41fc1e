"""One stored explanation as a card."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from te2rules_spark.errors import InputError
from te2rules_spark.report.card import Card, Entries
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.rules.text import condition_text

_NEEDED = ("score", "status", "rule_id", "support", "positives", "counted_on", "reasons")
_NOT_CARRIED = {*_NEEDED, "rule_text", "rule_sql", "precision", "matching_rule_ids"}
_NOT_CARRIED |= {"drivers", "clears_if", "confirmed"}


def show_explanation(row: Any) -> Card:
    """Make one row of `explain`'s result readable: a Spark Row, a pandas Series or a dict.

    `RuleList.card` does the same with the list's labels, formats and cut.
    """
    return stored_card(row, None, None, None)


def stored_card(row: Any, id_col: str | None, book: RuleBook | None, tail: RuleBook | None) -> Card:
    """A row of version 0.1 lacks the later columns, or has nulls in them."""
    fields = _fields(row)
    id_col = next(iter(fields)) if id_col is None else id_col
    if id_col not in fields:
        raise InputError(f"id_col is {id_col!r}, but the row has no such column.")
    card = Card(
        account_name(id_col, fields[id_col]),
        True,
        float(fields["score"]),
        drivers=_entries(fields.get("drivers")),
        # An empty list may also mean that none were sought, so the card says nothing of it.
        clears_if=_entries(fields.get("clears_if")) or None,
        carried={str(n): v for n, v in fields.items() if n != id_col and n not in _NOT_CARRIED},
        book=book and _as_run(book, tail),
    )
    if fields["status"] == "unexplained":
        return replace(card, notes=("The run's report says why no rule explains it.",))
    card = replace(
        card,
        rule_id=fields["rule_id"],
        status=fields["status"],
        confirmed=None if pd.isna(fields.get("confirmed")) else bool(fields["confirmed"]),
        # pandas holds counts as floats when an unexplained account leaves a gap in the column.
        support=int(fields["support"]),
        positives=int(fields["positives"]),
        counted_on=fields["counted_on"],
        reasons=[{**reason, "holds": True} for reason in _entries(fields["reasons"])],
    )
    return _with_its_rule(card, tail)


def account_name(id_col: str, value: Any) -> str:
    """A pandas row of numbers holds its id as a float."""
    is_whole = isinstance(value, float) and value.is_integer()
    return f"{id_col} {int(value) if is_whole else value}"


def _as_run(book: RuleBook, tail: RuleBook | None) -> RuleBook:
    """Under `top` the cut differs from run to run, and only the run's tail knows it."""
    book = book.as_run_with(tail)
    if book.used_settings.get("top") and not (tail and tail.budget):
        return replace(book, scale=replace(book.scale, cut=None))
    return book


def _with_its_rule(card: Card, tail: RuleBook | None) -> Card:
    """Where the rule is at hand, its conditions are worded anew, with today's labels."""
    if not (book := card.book):
        return card
    rules = (counted.rule for each in (book, tail) if each for counted in each.rules)
    if not (rule := next((rule for rule in rules if rule.id == card.rule_id), None)):
        return card
    tests = {condition.feature: condition for condition in rule.conditions}
    if len(tests) < len(rule.conditions):  # A column that is read two ways may have two.
        return replace(card, rule=rule)
    texts = {
        n: condition_text(test, book.columns[n], names=book.names) for n, test in tests.items()
    }
    reasons = [{**reason, "condition": texts[reason["feature"]]} for reason in card.reasons]
    return replace(card, rule=rule, reasons=reasons)


def _entries(given: Any) -> Entries:
    if not hasattr(given, "__iter__"):
        return []
    return [entry.asDict() if hasattr(entry, "asDict") else dict(entry) for entry in given]


def _fields(row: Any) -> Mapping[str, Any]:
    if hasattr(row, "asDict"):
        fields = row.asDict()
    elif isinstance(row, Mapping | pd.Series):
        fields = dict(row.items())
    else:
        raise InputError(
            f"A card takes one row of explanations, but got a {type(row).__name__}. "
            "Pass explanations.first() in Spark, or explanations.iloc[0] in pandas."
        )
    absent = [name for name in _NEEDED if name not in fields]
    if absent:
        raise InputError(
            f"The row lacks {', '.join(absent)}. Pass a whole row of explain's result."
        )
    return fields
