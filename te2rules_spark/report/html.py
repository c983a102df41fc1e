"""Summaries as HTML: whole offline pages, and a fragment for a notebook cell."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from te2rules_spark.report import charts, wording
from te2rules_spark.report.book_summary import summarize_book
from te2rules_spark.report.comparison_summary import summarize_comparison
from te2rules_spark.report.explain_summary import (
    SUPPORT_BANDS,
    accounts_by_support,
    drivers_table,
    summarize_explain,
)
from te2rules_spark.report.filing import UNFILED, Filing, today
from te2rules_spark.report.summary import then
from te2rules_spark.rules.book import ExplainSummary, RuleBook
from te2rules_spark.rules.comparison import Comparison
from te2rules_spark.rules.sql import rule_sql

if TYPE_CHECKING:
    from jinja2 import Environment

# Verdicts and charts count every rule. These bound only the rules that are written out.
_MOST_IN_PAGE = 2000
_MOST_OF_TAIL = 200
_MOST_IN_CELL = 50
# Of the rules beyond those, so many can still be found by their id.
_MOST_INDEXED = 50_000


def book_html(book: RuleBook, filing: Filing = UNFILED) -> str:
    """The report on a mined or evaluated list, as one file that needs no network."""
    has_curves = book.is_counted and book.rules and book.fidelity.flagged
    summary = summarize_book(book, _MOST_IN_PAGE, filing)
    return render(
        "book.html",
        book=book,
        summary=summary,
        curve=charts.fidelity_chart(book) if has_curves else None,
        trade_off=charts.trade_off_chart(book) if has_curves and book.fidelity.covered else None,
        features=charts.feature_use(((c, c.counts.added) for c in book.rules), summary, book),
        drift_floor=charts.drift_floor(book),
    )


def book_fragment(book: RuleBook) -> str:
    """The verdict and the first rules, for a notebook cell. It runs no script."""
    summary = summarize_book(book, _MOST_IN_CELL)
    return render("fragment.html", book=book, summary=summary, drift_floor=charts.drift_floor(book))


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
    said = summarize_explain(summary, _MOST_IN_PAGE, _MOST_OF_TAIL, filing)
    return render(
        "explain.html",
        run=summary,
        summary=said,
        bands=list(bands),
        drivers=drivers_table(summary, _MOST_IN_PAGE),
        features=charts.feature_use(explained_by, said, summary.listed),
    )


def comparison_html(comparison: Comparison, older: str = "", newer: str = "") -> str:
    """What changed between two lists, as one file. `older` and `newer` say where they are."""
    known = {"Earlier list": older, "Newer list": newer, "Page made": today()}
    summary = replace(summarize_comparison(comparison), facts={n: v for n, v in known.items() if v})
    return render("comparison.html", summary=summary)


def comparison_fragment(comparison: Comparison) -> str:
    return render("comparison_fragment.html", summary=summarize_comparison(comparison))


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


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
        interval=wording.interval,
        rate_axes=charts.rate_axes,
        most_indexed=_MOST_INDEXED,
        numbered_rules=wording.numbered_rules,
        part_of=wording.part_of,
        percent=wording.percent,
        rule_sql=rule_sql,
        then=then,
    )
    return environment
