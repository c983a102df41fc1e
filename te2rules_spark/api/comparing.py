"""`ListComparison`: what `RuleList.compare` returns."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from te2rules_spark.report import html, terminal
from te2rules_spark.rules.comparison import Comparison, Described


@dataclass(frozen=True, repr=False)
class ListComparison(Comparison):
    """The rules that are `kept`, `retired` and `new`, in words."""

    def __repr__(self) -> str:
        return terminal.comparison_text(self)

    def _repr_html_(self) -> str:
        return html.comparison_fragment(self)

    def to_html(self) -> str:
        """One page that needs no network."""
        return html.comparison_html(self)

    def to_pandas(self) -> pd.DataFrame:
        """A row per rule of either list."""
        retired = [
            {
                **_row("retired", each.rule),
                "cause": each.cause,
                "successor_id": each.successor and each.successor.id,
                "changes": "; ".join(each.changes) or None,
            }
            for each in self.retired
        ]
        rows = [
            *(_row("kept", r) for r in self.kept),
            *retired,
            *(_row("new", r) for r in self.new),
        ]
        names = ["status", "rule_id", "number", "text", "cause", "successor_id", "changes"]
        return pd.DataFrame(rows, columns=names)


def _row(status: str, rule: Described) -> dict[str, object]:
    is_alone = len(rule.conditions) == 1
    parts = (c if is_alone or not c.endswith(" or missing") else f"({c})" for c in rule.conditions)
    return {
        "status": status,
        "rule_id": rule.id,
        "number": rule.number,
        "text": " and ".join(parts),
    }
