"""What a report says, before it is laid out as terminal text or as HTML."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from te2rules_spark.rules.book import CountedRule, Fidelity, RuleBook
from te2rules_spark.rules.comparison import Comparison
from te2rules_spark.rules.segments import Rate
from te2rules_spark.rules.text import condition_texts


class Figure(NamedTuple):
    """One of the few shares that lead a report."""

    part: int
    whole: int
    label: str
    """Follows the share, such as "of matches are wrong"."""
    is_alarming: bool = False


class Mark(NamedTuple):
    """A few words on a rule's standing, such as "new" or "set aside"."""

    text: str
    tone: Literal["plain", "doubt", "alarm"] = "plain"


WRITTEN = Mark("written by hand")


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: Sequence[Sequence[str | Rate]]
    """A `Rate` is shown with its counts and its interval."""
    note: str = ""
    has_one_axis: bool = False
    """Its rates are of one kind, so a reader compares them across the columns too."""


@dataclass(frozen=True)
class Topic:
    """Tables that a page sets under a heading of their own."""

    name: str
    """One word, for the page's menu."""
    title: str
    lead: str
    tables: Sequence[Table]


@dataclass(frozen=True)
class Entry:
    """One rule as a reader meets it."""

    number: int
    counted: CountedRule
    conditions: tuple[str, ...]
    evidence: str
    """Its precision, with the counts."""
    gain: str = ""
    """What it adds to the rules above it, or how many accounts it explains."""
    total: int = 0
    """Rows or accounts explained by this rule and those above it."""
    so_far: str = ""
    """`total`, as a share of the flagged rows."""
    history: tuple[str, ...] = ()
    """How sure the precision is, and what it was at mining or on held-out rows."""
    outcome: str = ""
    """What really happened to its rows."""
    marks: Sequence[Mark] = ()


@dataclass(frozen=True)
class Section:
    title: str
    book: RuleBook
    entries: tuple[Entry, ...]
    rest: str = ""
    """A sentence on the rules that are not shown."""
    prefix: str = ""
    """Goes before each number, to tell the tail's rules from the list's."""
    hidden: Sequence[str] = ()
    """The ids of the rules that are not shown, in order."""


@dataclass(frozen=True)
class Summary:
    headline: str
    figures: Sequence[Figure] = ()
    verdict: Sequence[str] = ()
    tables: Sequence[Table] = ()
    comparison: Comparison | None = None
    topics: Sequence[Topic] = ()
    sections: Sequence[Section] = ()
    left: Sequence[str] = ()
    """What no rule explains, why, and what to change."""
    failures: Sequence[str] = ()
    """A sentence per failed gate. These and the warnings come before all else."""
    warnings: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)


def condition_lines(counted: CountedRule, book: RuleBook) -> tuple[str, ...]:
    return tuple(condition_texts(counted.shown, book.columns, book.rare, book.names)) or ("always",)


def then(book: RuleBook) -> str:
    """When a list's `mined` counts were taken."""
    return "when first counted" if book.is_edited else "at mining"


def wrong_matches_then(book: RuleBook) -> Figure:
    when = then(book) if book.is_edited else "in-sample, at mining"
    figure = wrong_matches(book.mined_fidelity, when, book)
    return figure._replace(label=f"of matches were wrong {when}")


def wrong_matches(fidelity: Fidelity, where: str, book: RuleBook) -> Figure:
    matches = fidelity.covered + fidelity.wrongly_matched
    is_short = fidelity.covered < book.used_settings["min_precision"] * matches
    return Figure(fidelity.wrongly_matched, matches, f"of matches are wrong {where}", is_short)


def of_some_rows(*figures: Figure) -> list[Figure]:
    return [figure for figure in figures if figure.whole]
