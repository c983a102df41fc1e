"""What a run says of itself in manifest.json. It holds no row, rare value or reader option."""

from __future__ import annotations

import platform
from dataclasses import asdict
from importlib import metadata
from typing import Any

from te2rules_spark import __version__
from te2rules_spark.rules.book import ExplainSummary, RuleBook
from te2rules_spark.rules.saved import without_rare_values

_LIBRARIES = ("numba", "numpy", "pandas", "pyarrow")


def book_figures(book: RuleBook) -> dict[str, Any]:
    counts: dict[str, Any] = {"rules": len(book.rules), **asdict(book.fidelity)}
    if book.evaluated_with is None:
        if book.holdout:
            counts["holdout"] = asdict(book.holdout)
        if book.refresh:
            counts["refresh"] = {fate: len(ids) for fate, ids in asdict(book.refresh).items()}
    settings = without_rare_values(book.used_settings, book)
    return {"settings": settings, "counts": counts, **_budget(book), **_remarks(book)}


def explain_figures(summary: ExplainSummary) -> dict[str, Any]:
    counts = {
        "rules": len(summary.listed.rules),
        "rows": summary.rows,
        "flagged": summary.flagged,
        "by_list": summary.by_list,
        "by_tail": summary.by_tail,
        "unexplained": summary.unexplained,
        "rules_set_aside": len(summary.set_aside),
        "tail_rules": len(summary.tail.rules),
        "tail_rules_reused": summary.reused,
        "borderline": summary.borderline,
        "with_clears_if": summary.cleared,
    }
    names = summary.listed.names
    drivers = [
        asdict(total) | {"label": names.label(total.feature), "code": names.code(total.feature)}
        for total in summary.drivers
    ]
    settings = without_rare_values(summary.settings, summary.listed)
    figures = {"settings": settings, "counts": counts, "drivers": drivers}
    return figures | _budget(summary.listed) | _remarks(summary)


def versions(spark: Any) -> dict[str, str | None]:
    return {
        "te2rules_spark": __version__,
        "python": platform.python_version(),
        "spark": None if spark is None else spark.version,
        **{library: metadata.version(library) for library in _LIBRARIES},
    }


def _budget(book: RuleBook) -> dict[str, Any]:
    return {"budget": book.budget and asdict(book.budget), "alarm": book.alarm}


def _remarks(result: RuleBook | ExplainSummary) -> dict[str, Any]:
    return {
        "seconds": {phase: round(seconds, 3) for phase, seconds in result.seconds.items()},
        "limits": list(result.limits),
        "notes": list(result.notes),
    }
