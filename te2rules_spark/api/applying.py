"""Apply a list to a table, with no model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import pyarrow as pa

from te2rules_spark.accounts.rows import RULE_ID, transform_task
from te2rules_spark.api.inputs import announce_categories
from te2rules_spark.data.binding import rebind
from te2rules_spark.data.plan import rule_columns
from te2rules_spark.engines.frames import as_frame, is_spark
from te2rules_spark.errors import InputError
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.rules.column import Column
from te2rules_spark.rules.editing import nameable_in, with_sources_read
from te2rules_spark.rules.sql import first_match_sql
from te2rules_spark.space.boxes import BoxSet
from te2rules_spark.space.grid import Grid

# SQL spares moving the table to Python, but Spark's code generation falters on more than this.
_MOST_RULES_IN_SQL = 100


def typed_for(book: RuleBook, data: Any) -> RuleBook:
    """The list, with its written rules read in the types that this table has for their columns."""
    if not any(counted.source for counted in book.rules):
        return book
    frame = as_frame(data)
    known = {name: column for name, column in book.columns.items() if not column.is_guessed}

    def typed(column: Column) -> Column:
        if column.name in known:
            return known[column.name]
        found = rebind([column], frame, "rules")[column.name]
        return replace(found, is_guessed=pa.types.is_null(frame.type_of(column.source)))

    return with_sources_read(book, nameable_in(book, {*known, *frame.names}, typed))


def with_rule_ids(book: RuleBook, data: Any) -> Any:
    frame: Any = as_frame(data)
    if any(name.lower() == "rule_id" for name in frame.names):
        raise InputError("The table already has a column 'rule_id'. Drop or rename it.")
    book = typed_for(book, data)
    columns = rule_columns(book, frame)
    rules = [counted.rule for counted in book.by_priority()]
    if is_spark(data) and len(rules) <= _MOST_RULES_IN_SQL and frame.speaks_sql(columns.values()):
        return frame.with_sql("rule_id", first_match_sql(rules, columns))
    grid = Grid.spanning(columns, {}, rules)
    announce_categories(frame, grid)
    boxes = BoxSet.of([grid.box(rule) for rule in rules])
    ids = pa.array([rule.id for rule in rules], pa.string())
    table = frame.select(grid.sources, frame.names)
    shared = map(frame.engine.share, (grid, boxes, ids))
    return frame.produce(table, frame.names, transform_task, RULE_ID, *shared)
