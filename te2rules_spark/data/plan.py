"""From a model, a table and some rules to the instructions for reading that table."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from te2rules_spark.data.binding import bind_features, rebind, require_columns, source_of
from te2rules_spark.data.reading import Reading
from te2rules_spark.engines.engine import Frame
from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.rules.column import Column, Columns
from te2rules_spark.space.forest import compile_forest, split_bounds
from te2rules_spark.space.grid import Grid

if TYPE_CHECKING:
    from te2rules_spark.settings import Settings


def plan_reading(
    ensemble: Ensemble, frame: Frame, settings: Settings, books: Sequence[RuleBook] = ()
) -> Reading:
    """`ensemble` has its features named. The grid will be exact for the rules of `books` too."""
    decision = ensemble.output.decision(settings.threshold, settings.target)
    splits = split_bounds(ensemble)
    require_columns(frame, map(source_of, ensemble.features), "the model")
    columns = bind_features(list(splits), frame)
    for book in books:
        columns = {**rule_columns(book, frame), **columns}
    if settings.prediction_col:
        require_columns(frame, [settings.prediction_col], "prediction_col")
        rebind([Column(settings.prediction_col, "float64")], frame, "flags")
    rules = [counted.rule for book in books for counted in book.rules]
    grid = Grid.spanning(columns, splits, rules)
    forest = compile_forest(ensemble, grid)
    return Reading(grid, forest, decision, settings.seed, settings.prediction_col)


def rule_columns(book: RuleBook, frame: Frame) -> Columns:
    """The columns that a book's rules test, in this table's types."""
    return {column.name: _rebound(column, frame) for column in _columns_used(book)}


def still_applicable(book: RuleBook, frame: Frame) -> RuleBook:
    """Without the rules on columns that are gone or changed, as after retraining on others."""
    usable = set()
    for column in _columns_used(book):
        with suppress(InputError):
            usable.add(_rebound(column, frame).name)
    rules = (c for c in book.rules if all(test.feature in usable for test in c.rule.conditions))
    return replace(book, rules=tuple(rules))


def _columns_used(book: RuleBook) -> list[Column]:
    used = {condition.feature for counted in book.rules for condition in counted.rule.conditions}
    return [column for column in book.columns.values() if column.name in used]


def _rebound(column: Column, frame: Frame) -> Column:
    now = rebind([column], frame, "rules")[column.name]
    if (column.kind == "string") != (now.kind == "string"):
        raise InputError(
            f"Column {column.name!r} holds {_described(now)}, but held {_described(column)} "
            "when the rules were mined. Convert it back."
        )
    return now


def reading_like(reading: Reading, frame: Frame) -> Reading:
    """How to read another table onto the same grid. Its columns may have other types."""
    columns = rebind((axis.column for axis in reading.grid.axes), frame, "rules")
    columns.update(
        bind_features([axis.feature for axis in reading.grid.axes if axis.feature], frame)
    )
    grid = Grid([replace(axis, column=columns[axis.column.name]) for axis in reading.grid.axes])
    given = reading.prediction_col if reading.prediction_col in frame.names else None
    return replace(reading, grid=grid, prediction_col=given)


def _described(column: Column) -> str:
    return "text" if column.kind == "string" else "numbers"
