"""Summaries as plain text, for `print` and for the commands."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace

from te2rules_spark.report.book_summary import summarize_book
from te2rules_spark.report.explain_summary import drivers_table, summarize_explain
from te2rules_spark.report.filing import UNFILED, Filing, failures
from te2rules_spark.report.summary import Entry, Section, Summary
from te2rules_spark.report.wording import printable
from te2rules_spark.rules.book import ExplainSummary, RuleBook

_WIDTH = 100
_MOST_DRIVERS = 5


def book_text(book: RuleBook, most_rules: int = 15, filing: Filing = UNFILED) -> str:
    """The verdict on a list, then its first `most_rules` rules."""
    return _text(summarize_book(book, most_rules), filing)


def explain_text(summary: ExplainSummary, most_rules: int = 3, filing: Filing = UNFILED) -> str:
    """The verdict on a run of `explain`, then the list's busiest rules and the tail's busiest."""
    said = summarize_explain(summary, most_listed=most_rules, most_tail=1)
    drivers = [drivers_table(summary, _MOST_DRIVERS)] if summary.drivers else []
    return _text(replace(said, tables=(*said.tables, *drivers)), filing)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Indented lines, with the cells of `rows` in columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _text(summary: Summary, filing: Filing) -> str:
    blocks = [_wrapped(failures(filing)), _wrapped([summary.headline, *summary.verdict])]
    blocks += [[table.title, *aligned([table.header, *table.rows])] for table in summary.tables]
    for section in summary.sections:
        blocks += _section(section)
    blocks.append(_wrapped(summary.left))
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def _section(section: Section) -> list[list[str]]:
    labels = [f"{section.prefix}{entry.number}" for entry in section.entries]
    width = max(map(len, labels), default=0)
    blocks = [
        _entry(e, label.rjust(width)) for e, label in zip(section.entries, labels, strict=True)
    ]
    if blocks:
        blocks[0].insert(0, section.title)
    return [*blocks, _wrapped([section.rest])]


def _entry(entry: Entry, label: str) -> list[str]:
    first, *others = entry.conditions
    tag = f"  [{entry.tag}]" if entry.tag else ""
    body = [
        f"  if  {first}",
        *(f"  and {condition}" for condition in others),
        entry.evidence,
        *filter(None, ["; ".join(entry.history)]),
        f"{entry.gain}: {entry.so_far}" if entry.so_far else entry.gain,
    ]
    heading = f"  {label}. {entry.counted.rule.id}{tag}"
    return [heading, *(" " * (len(label) + 4) + line for line in body)]


def _wrapped(sentences: Iterable[str]) -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, break_long_words=False, break_on_hyphens=False)
    return [line for sentence in sentences for line in wrapper.wrap(sentence)]
