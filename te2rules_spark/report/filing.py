"""What only a command knows of its run: where the data came from, and which gates it met."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, Protocol

from te2rules_spark.report.wording import count
from te2rules_spark.rules.book import NO_MODEL, RuleBook

_ROLES = {
    "data": "Table",
    "holdout": "Held-out table",
    "reference": "Reference",
    "rules": "List read from",
    "previous": "Earlier tail",
}


class Gate(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def passed(self) -> bool: ...
    @property
    def finding(self) -> str: ...


@dataclass(frozen=True)
class Filing:
    """The fields are those of the run's manifest. A call of the API has none of them."""

    run_id: str = ""
    run_date: object = None
    """The date that the run is for."""
    model: str = ""
    """Where the model was read from."""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """By role, a file's location, or a table's `source` and `where`."""
    gates: Sequence[Gate] = ()
    refreshed: bool = False
    """The list was refreshed at the start of this run of `explain`."""


UNFILED = Filing()


def failures(filing: Filing) -> list[str]:
    return [
        f"This run failed the gate {gate.name}. {gate.finding}"
        for gate in filing.gates
        if not gate.passed
    ]


def facts(filing: Filing, book: RuleBook) -> dict[str, str]:
    """What the page is about, so that it can be filed."""
    model = book.evaluated_with or book.model
    named = "" if model == NO_MODEL else f"{model.description} ({model.fingerprint[:12]})"
    known = {
        "Date": str(filing.run_date or ""),
        "Run": filing.run_id,
        "Model": f"{named}, from {filing.model}" if filing.model else named,
        **{title: _place(filing.inputs.get(role)) for role, title in _ROLES.items()},
        "List": f"{count(len(book.rules), 'rule')} ({_fingerprint(book)})"
        + ", edited by hand" * book.is_edited,
        "Refresh": _refresh(filing, book),
        "Page made": today(),
        "Gates passed": ", ".join(gate.name for gate in filing.gates if gate.passed),
    }
    return {title: text for title, text in known.items() if text}


def today() -> str:
    return f"{datetime.now(timezone.utc):%Y-%m-%d} (UTC)"


def _fingerprint(book: RuleBook) -> str:
    """Two reports with the same one are on the same rules, in the same order."""
    ids = " ".join(counted.rule.id for counted in book.rules)
    return hashlib.sha256(ids.encode()).hexdigest()[:12]


def _refresh(filing: Filing, book: RuleBook) -> str:
    if filing.refreshed:
        return "the list was refreshed in this run, since the model had changed"
    return "the list is a refresh of an earlier one" if book.refresh else ""


def _place(given: Any) -> str:
    if not isinstance(given, Mapping):
        return given or ""
    return f"{given['source']} where {given['where']}" if given["where"] else given["source"]
