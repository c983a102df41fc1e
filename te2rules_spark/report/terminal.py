"""Summaries as plain text, for `print` and for the commands."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace

from te2rules_spark.report.book_summary import summarize_book
from te2rules_spark.report.comparison_summary import summarize_comparison
from te2rules_spark.report.explain_summary import drivers_table, summarize_explain
from te2rules_spark.report.filing import UNFILED, Filing
from te2rules_spark.report.summary import WRITTEN, Entry, Section, Summary, Table
from te2rules_spark.report.wording import count, interval, part_of, percent, printable
from te2rules_spark.rules.book import ExplainSummary, RuleBook
from te2rules_spark.rules.comparison import Comparison, Described, Retired
from te2rules_spark.rules.segments import Rate

_WIDTH = 100
_MOST_DRIVERS = 5
_MOST_TABLE_ROWS = 13


def book_text(book: RuleBook, most_rules: int = 15, filing: Filing = UNFILED) -> str:
    """The verdict on a list, then its first `most_rules` rules."""
    return _text(summarize_book(book, most_rules, filing), most_rules)


def explain_text(summary: ExplainSummary, most_rules: int = 3, filing: Filing = UNFILED) -> str:
    """The verdict on a run of `explain`, then the list's busiest rules and the tail's busiest."""
    said = summarize_explain(summary, most_listed=most_rules, most_tail=1, filing=filing)
    drivers = [drivers_table(summary, _MOST_DRIVERS)] if summary.drivers else []
    return _text(replace(said, tables=(*said.tables, *drivers)), most_rules)


def comparison_text(comparison: Comparison) -> str:
    """Every retired, new and kept rule."""
    blocks = [[summarize_comparison(comparison).headline], *_retired(comparison.retired)]
    for title, rules in (("New rules", comparison.new), ("Kept rules", comparison.kept)):
        blocks += _titled(title, [_described(rule) for rule in rules])
    return _joined(blocks)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Indented lines, with the cells of `rows` in columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _text(summary: Summary, most_retired: int) -> str:
    figures = [
        (percent(part / whole), f"{label} ({part:,} of {whole:,})")
        for part, whole, label, _ in summary.figures
    ]
    blocks = [
        _wrapped([*summary.failures, *summary.warnings]),
        [*_wrapped([summary.headline]), *aligned(figures)],
        _wrapped(summary.verdict),
    ]
    blocks += map(_table, summary.tables)
    if summary.comparison:
        blocks += _retired(summary.comparison.retired, most_retired)
    for topic in summary.topics:  # Any further tables are left to the page.
        blocks += [[topic.title, *_wrapped([topic.lead])], _table(topic.tables[0])]
    for section in summary.sections:
        blocks += _section(section)
    return _joined([*blocks, _wrapped(summary.left)])


def _table(table: Table) -> list[str]:
    rows: list[Sequence[str]] = [table.header]
    for row in table.rows[:_MOST_TABLE_ROWS]:
        rows.append([c if isinstance(c, str) else part_of(c.hits, c.rows) for c in row])
        intervals = [interval(*c.interval()) if isinstance(c, Rate) and c.rows else "" for c in row]
        if any(intervals):
            rows.append(intervals)
    hidden = len(table.rows) - _MOST_TABLE_ROWS
    rest = [f"  The HTML report has {count(hidden, 'more line')}."] if hidden > 0 else []
    return [table.title, *aligned(rows), *rest]


def _section(section: Section) -> list[list[str]]:
    labels = [f"{section.prefix}{entry.number}" for entry in section.entries]
    width = max(map(len, labels), default=0)
    blocks = [
        _entry(e, label.rjust(width)) for e, label in zip(section.entries, labels, strict=True)
    ]
    return [*_titled(section.title, blocks), _wrapped([section.rest])]


def _entry(entry: Entry, label: str) -> list[str]:
    marks = "".join(f"  [{mark.text}]" for mark in entry.marks)
    remarks = [
        entry.evidence,
        "; ".join(entry.history),
        entry.outcome and f"real outcome: {entry.outcome}",
        f"{entry.gain}: {entry.so_far}" if entry.so_far else entry.gain,
    ]
    return _rule(label, entry.counted.rule.id + marks, entry.conditions, filter(None, remarks))


def _retired(retired: Sequence[Retired], most: int | None = None) -> list[list[str]]:
    blocks = []
    for each in retired[:most]:
        remarks = _wrapped([each.cause])
        if successor := each.successor:
            remarks.append(f"Its closest successor is rule {successor.number} ({successor.id}).")
        blocks.append(_described(each.rule, [*remarks, *(f"  {text}" for text in each.changes)]))
    if hidden := len(retired) - len(blocks):
        blocks.append([f"The HTML report has {count(hidden, 'more retired rule')}."])
    return _titled("Retired rules, with their numbers in the earlier list", blocks)


def _described(rule: Described, remarks: Iterable[str] = ()) -> list[str]:
    name = f"{rule.id}  [{WRITTEN.text}]" if rule.is_written else rule.id
    return _rule(str(rule.number), name, rule.conditions, remarks)


def _rule(label: str, name: str, conditions: Sequence[str], remarks: Iterable[str]) -> list[str]:
    lines = [f"  {'and' if n else 'if '} {condition}" for n, condition in enumerate(conditions)]
    return [f"  {label}. {name}", *(" " * (len(label) + 4) + line for line in (*lines, *remarks))]


def _titled(title: str, blocks: list[list[str]]) -> list[list[str]]:
    return [[title, *blocks[0]], *blocks[1:]] if blocks else []


def _joined(blocks: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def _wrapped(sentences: Iterable[str]) -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, break_long_words=False, break_on_hyphens=False)
    return [line for sentence in sentences for line in wrapper.wrap(sentence)]
