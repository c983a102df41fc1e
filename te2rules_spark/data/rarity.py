"""Find the categories that a book names, and that so few rows hold that they single one out."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from te2rules_spark.data.snapshot import Snapshot
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.rules.rule import FEWEST_ROWS_TO_NAME, Categories, Category


def with_rare_values(book: RuleBook, snapshot: Snapshot) -> RuleBook:
    named: dict[str, set[Category]] = defaultdict(set)
    for condition in {c for counted in book.rules for c in counted.rule.conditions}:
        if isinstance(condition, Categories):
            named[condition.feature].update(condition.values)
    for settings in (book.settings, book.overrides):
        for name, values in (settings.get("categories") or {}).items():
            named[name].update(values)
    rare = {name: _rare_among(values, name, snapshot) for name, values in named.items()}
    return replace(book, rare={name: values for name, values in sorted(rare.items()) if values})


def _rare_among(values: set[Category], name: str, snapshot: Snapshot) -> frozenset[Category]:
    grid = snapshot.grid
    position = grid.position.get((name, True))
    if position is None:  # No tree splits on the column, so its values were not counted.
        return frozenset(values)
    axis, rows = grid.axes[position], snapshot.census.rows_by_bin[grid.offsets[position] :]
    if axis.column.kind == "boolean":
        return frozenset()
    bins = ((value, axis.bin_of.get(axis.column.value_of(value))) for value in values)
    return frozenset(v for v, at in bins if at is None or rows[at] < FEWEST_ROWS_TO_NAME)
