"""What a report says, before it is laid out as terminal text or as HTML."""

from __future__ import annotations

from dataclasses import dataclass

from te2rules_spark.report.wording import evidence, percent
from te2rules_spark.rules.book import CountedRule, RuleBook
from te2rules_spark.rules.text import condition_texts


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Entry:
    """One rule as a reader meets it."""

    number: int
    counted: CountedRule
    conditions: tuple[str, ...]
    evidence: str
    """Its precision, with the counts."""
    gain: str
    """What it adds to the rules above it, or how many accounts it explains."""
    total: int
    """Rows or accounts explained by this rule and those above it."""
    so_far: str = ""
    """`total`, as a share of the flagged rows."""
    history: tuple[str, ...] = ()
    """How sure the precision is, and what it was at mining."""
    tag: str = ""
    """A few words on its standing, such as "new" or "set aside"."""
    is_alarming: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    book: RuleBook
    entries: tuple[Entry, ...]
    rest: str = ""
    """A sentence on the rules that are not shown."""
    prefix: str = ""
    """Goes before each number, to tell the tail's rules from the list's."""


@dataclass(frozen=True)
class Summary:
    headline: str
    verdict: tuple[str, ...]
    tables: tuple[Table, ...]
    sections: tuple[Section, ...]
    left: tuple[str, ...]
    """What no rule explains, why, and what to change."""


def condition_lines(counted: CountedRule, book: RuleBook) -> tuple[str, ...]:
    return tuple(condition_texts(counted.rule, book.columns, book.rare, book.names)) or ("always",)


def history(counted: CountedRule, book: RuleBook, noun: str) -> tuple[str, ...]:
    """Now against then, for a rule that was counted again."""
    bar, mined = book.used_settings["min_precision"], counted.mined
    then = f"at mining, {evidence(mined.positives, mined.support, noun, bar, past=True)}"
    if not counted.counts.support:
        return (then,)
    low, high = counted.counts.precision_interval()
    return f"95% interval {percent(low, bar)} to {percent(high, bar)}", then


def model_change(book: RuleBook) -> list[str]:
    now, then = book.evaluated_with, book.model
    if now is None or now.fingerprint == then.fingerprint:
        return []
    return [
        f"The model has changed. The rules were mined from {then.description} "
        f"({then.fingerprint[:12]}) and are counted here against {now.description} "
        f"({now.fingerprint[:12]})."
    ]
