"""Render rules once on the driver, for executors to hand out to accounts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from te2rules_spark.accounts.rows import PER_RULE, RenderedRules
from te2rules_spark.rules.book import CountedRule, claim_order
from te2rules_spark.rules.column import Columns
from te2rules_spark.rules.features import Names
from te2rules_spark.rules.sql import condition_sql, joined_sql
from te2rules_spark.rules.text import condition_text, joined_text
from te2rules_spark.space.boxes import BoxSet
from te2rules_spark.space.grid import Grid


def render_rules(
    grid: Grid,
    columns: Columns,
    listed: Sequence[CountedRule],
    tail: Sequence[CountedRule],
    names: Names,
    *,
    counted_here: bool,
    all_matches: bool,
) -> RenderedRules:
    # A long tail uses each condition many times.
    text_of = cache(lambda condition: condition_text(condition, columns[condition.feature]))
    words_of = cache(lambda test: condition_text(test, columns[test.feature], names=names))
    sql_of = cache(lambda condition: condition_sql(condition, columns[condition.feature]))

    is_listed, rules = {counted.rule for counted in listed}, claim_order(listed, tail)
    records, boxes, conditions = [], [], []
    for counted in rules:
        rule, sides = counted.rule, grid.box(counted.rule)
        boxes.append(tuple(sides[n] for n in counted.telling))
        shown = counted.shown
        texts = list(map(text_of, shown.conditions))
        conditions += [words_of(rule.conditions[n]) for n in counted.telling]
        records.append(
            {
                "status": "list" if rule in is_listed else "tail",
                "rule_id": rule.id,
                "rule_text": joined_text(shown, texts),
                "rule_sql": joined_sql(map(sql_of, shown.conditions)),
                "support": counted.counts.support,
                "positives": counted.counts.positives,
                "precision": counted.counts.precision,
                "counted_on": "this run" if counted_here else "mining run",
            }
        )
    return RenderedRules(
        BoxSet.of(boxes),
        pa.Table.from_pylist([*records, {"status": "unexplained"}], PER_RULE),
        np.array([axis for box in boxes for axis, _ in box], np.int64),
        pa.array(conditions, pa.string()),
        pa.array([*(counted.confirmed for counted in rules), None], pa.bool_()),
        all_matches,
    )
