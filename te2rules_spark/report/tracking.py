"""A run's rules, figures and report, logged to MLflow. No row or rare value is sent."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from te2rules_spark.errors import SetupError
from te2rules_spark.report.filing import UNFILED, Filing
from te2rules_spark.report.html import book_html, explain_html
from te2rules_spark.rules.book import ExplainSummary, Fidelity, RuleBook
from te2rules_spark.rules.saved import to_json

# Everything goes under this name, so that a model's own training run can take it too.
_ROOT = "te2rules"


def log_book(book: RuleBook, filing: Filing = UNFILED) -> str:
    """Log a mined or evaluated list to the active run, or to a new one. Returns the run's id."""
    figures = {"rules": len(book.rules), **_fidelity_figures(book.fidelity)}
    if book.holdout and not book.evaluated_with:
        figures |= {f"holdout_{k}": v for k, v in _fidelity_figures(book.holdout).items()}
    files = {"rules.json": to_json(book, masked=True), "report.html": book_html(book, filing)}
    return _log("evaluate" if book.evaluated_with else "mine", book, figures, files)


def log_explain(summary: ExplainSummary, filing: Filing = UNFILED) -> str:
    """Log a run of `explain` to the active run, or to a new one. Returns the run's id."""
    figures = {
        "rows": summary.rows,
        "flagged": summary.flagged,
        "by_list": summary.by_list,
        "by_tail": summary.by_tail,
        "unexplained": summary.unexplained,
        "borderline": summary.borderline,
        **({} if summary.cleared is None else {"cleared": summary.cleared}),
        "tail_rules": len(summary.tail.rules),
        "tail_rules_reused": summary.reused,
        "rules_set_aside": len(summary.set_aside),
    }
    files = {
        "rules.json": to_json(summary.listed, masked=True),
        "tail.json": to_json(summary.tail, masked=True),
        "report.html": explain_html(summary, filing),
    }
    return _log("explain", summary.listed, figures, files)


def _fidelity_figures(fidelity: Fidelity) -> dict[str, float]:
    figures = {
        "rows": fidelity.rows,
        "flagged": fidelity.flagged,
        "covered": fidelity.covered,
        "wrongly_matched": fidelity.wrongly_matched,
        "fidelity_overall": fidelity.overall,
        "fidelity_positive": fidelity.positive,
        "fidelity_negative": fidelity.negative,
    }
    return {name: value for name, value in figures.items() if not math.isnan(value)}


def _log(job: str, book: RuleBook, figures: Mapping[str, float], files: Mapping[str, str]) -> str:
    mlflow = _mlflow()
    model = book.evaluated_with or book.model
    # Tags, because MLflow refuses a second value for a parameter, and a notebook cell gets rerun.
    # The long settings are in rules.json.
    tags = {
        name: value
        for name, value in book.used_settings.items()
        if not isinstance(value, list | dict)
    }
    tags |= {"model": model.description, "model_fingerprint": model.fingerprint}
    active = mlflow.active_run()
    with nullcontext(active) if active else mlflow.start_run(run_name=f"{_ROOT} {job}") as run:
        mlflow.set_tags({f"{_ROOT}.{job}.{name}": str(value) for name, value in tags.items()})
        mlflow.log_metrics({f"{_ROOT}.{job}.{name}": value for name, value in figures.items()})
        for name, text in files.items():
            mlflow.log_text(text, f"{_ROOT}/{job}/{name}")
    return run.info.run_id


def _mlflow() -> Any:
    try:
        import mlflow
    except ImportError as error:
        raise SetupError("Logging to MLflow needs it installed: pip install mlflow") from error
    return mlflow
