"""Summaries as HTML: whole offline pages, and a fragment for a notebook cell."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from te2rules_spark.report import charts, wording
from te2rules_spark.report.book_summary import summarize_book
from te2rules_spark.report.explain_summary import (
    SUPPORT_BANDS,
    accounts_by_support,
    drivers_table,
    summarize_explain,
)
from te2rules_spark.report.filing import UNFILED, Filing, facts, failures
from te2rules_spark.rules.book import ExplainSummary, RuleBook
from te2rules_spark.rules.sql import rule_sql

if TYPE_CHECKING:
    from jinja2 import Environment

# Verdicts and charts count every rule. These bound only the rules that are written out.
_MOST_IN_PAGE = 2000
_MOST_OF_TAIL = 200
_MOST_IN_CELL = 50


def book_html(book: RuleBook, filing: Filing = UNFILED) -> str:
    """The report on a mined or evaluated list, as one file that needs no network."""
    has_curves = book.rules and book.fidelity.flagged
    return render(
        "book.html",
        failures=failures(filing),
        facts=facts(filing, book),
        book=book,
        summary=summarize_book(book, _MOST_IN_PAGE),
        curve=charts.fidelity_chart(book) if has_curves else None,
        trade_off=charts.trade_off_chart(book) if book.fidelity.covered else None,
        features=charts.feature_use((counted, counted.counts.added) for counted in book.rules),
        drift_floor=_drift_floor(book),
    )


def book_fragment(book: RuleBook) -> str:
    """The verdict and the first rules, for a notebook cell. It runs no script."""
    summary = summarize_book(book, _MOST_IN_CELL)
    return render("fragment.html", book=book, summary=summary, drift_floor=_drift_floor(book))


def explain_html(summary: ExplainSummary, filing: Filing = UNFILED) -> str:
    """The report on a run of `explain`, as one file that needs no network."""
    listed, tail = summary.listed.rules, summary.tail.rules
    explained_by = ((c, summary.accounts.get(c.rule.id, 0)) for c in (*listed, *tail))
    bands = zip(
        SUPPORT_BANDS.values(),
        accounts_by_support(summary, listed),
        accounts_by_support(summary, tail),
        strict=True,
    )
    return render(
        "explain.html",
        failures=failures(filing),
        facts=facts(filing, summary.listed),
        run=summary,
        summary=summarize_explain(summary, _MOST_IN_PAGE, _MOST_OF_TAIL),
        bands=list(bands),
        drivers=drivers_table(summary, _MOST_IN_PAGE),
        features=charts.feature_use(pair for pair in explained_by if pair[1]),
    )


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def _drift_floor(book: RuleBook) -> float | None:
    """Where the precision axis that an evaluated list's rules share begins."""
    if not book.evaluated_with:
        return None
    lows = [c.counts.precision_interval()[0] for c in book.rules if c.counts.support]
    mined = [counted.mined.precision for counted in book.rules]
    return charts.axis_floor([*lows, *mined, book.settings["min_precision"]])


@cache
def _environment() -> Environment:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("te2rules_spark.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format, duration=wording.duration, printable=wording.printable
    )
    environment.globals.update(
        caveat=wording.AGREEMENT_IS_NOT_TRUTH,
        count=wording.count,
        part_of=wording.part_of,
        percent=wording.percent,
        rule_sql=rule_sql,
    )
    return environment
