"""Quality gates. A run that fails one still writes its figures, but later runs pass it over."""

from __future__ import annotations

import math
from dataclasses import dataclass

from te2rules_spark.cli.options import ExplainOptions, JobOptions
from te2rules_spark.rules.book import ExplainSummary, Fidelity, RuleBook


@dataclass(frozen=True)
class Gate:
    name: str
    passed: bool
    finding: str


def book_gates(book: RuleBook, options: JobOptions) -> list[Gate]:
    """A newly mined list is judged on its holdout, if it has one."""
    held_out = book.holdout if book.evaluated_with is None else None
    fidelity, rows = (held_out, "held-out rows") if held_out else (book.fidelity, "rows")
    return [
        *_has_rows(book.fidelity.rows, "table", options),
        *(_has_rows(held_out.rows, "holdout", options) if held_out else []),
        *(_has_rules(book, options) if book.evaluated_with is None else []),
        *_agreement(fidelity, rows, options),
        *_share(
            "min_explained",
            options.min_explained,
            fidelity.covered,
            fidelity.flagged,
            f"flagged {rows} match a rule",
        ),
    ]


def explain_gates(summary: ExplainSummary, options: ExplainOptions) -> list[Gate]:
    gates = _has_rows(summary.rows, "table", options)
    if summary.counted_here:
        gates += _agreement(summary.listed.fidelity, "rows", options)
    elif summary.rows:
        finding = "It cannot be measured on flagged rows alone. Pass --reference."
        asked = options.model_dump(
            include={"min_fidelity", "min_list_precision"}, exclude_none=True
        )
        gates += [Gate(name, False, finding) for name in asked]
    flagged, explained = summary.flagged, summary.flagged - summary.unexplained
    # A min_explained below 1 is the user's own limit on how many may stay unexplained.
    is_allowed = summary.unexplained and options.min_explained not in (None, 1)
    if summary.failure and not (is_allowed and summary.counted_here):
        gates.append(Gate("all_explained", False, summary.failure))
    gates += _share(
        "min_explained", options.min_explained, explained, flagged, "flagged rows have a rule"
    )
    return gates + _share(
        "min_listed", options.min_listed, summary.by_list, flagged, "flagged rows have a list rule"
    )


def _has_rows(rows: int, table: str, options: JobOptions) -> list[Gate]:
    if options.allow_empty:
        return []
    way_out = "" if rows else " If that can be right, pass --allow-empty."
    return [Gate("not_empty", rows > 0, f"The {table} has {rows:,} rows.{way_out}")]


def _has_rules(book: RuleBook, options: JobOptions) -> list[Gate]:
    """Where nothing is flagged, no rule is the right answer. Later runs still pass it over."""
    if book.rules or options.allow_empty or not book.fidelity.flagged:
        return []
    finding = f"No rule was found for the {book.fidelity.flagged:,} flagged rows."
    return [Gate("has_rules", False, " ".join([finding, *book.limits]))]


def _agreement(fidelity: Fidelity, rows: str, options: JobOptions) -> list[Gate]:
    agreeing = fidelity.rows - (fidelity.flagged - fidelity.covered) - fidelity.wrongly_matched
    same = f"{rows} get the same verdict from list and model"
    matched = fidelity.covered + fidelity.wrongly_matched
    flagged = f"{rows} that match a rule are flagged"
    return [
        *_share("min_fidelity", options.min_fidelity, agreeing, fidelity.rows, same),
        *_share(
            "min_list_precision", options.min_list_precision, fidelity.covered, matched, flagged
        ),
    ]


def _share(name: str, least: float | None, part: int, whole: int, what: str) -> list[Gate]:
    if least is None:
        return []
    if not whole:
        return [Gate(name, True, "There is no row to judge.")]
    shown = math.floor(part * 10**6 / whole) / 10**6  # down, so that a near miss never reads as met
    finding = f"{part:,} of {whole:,} {what}: {shown:g}, where {name} is {least:g}."
    return [Gate(name, part / whole >= least, finding)]
