"""Render rules once on the driver, for executors to hand out to accounts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from te2rules_spark.accounts.rows import PER_RULE, Catalogue
from te2rules_spark.rules.book import CountedRule
from te2rules_spark.rules.column import Columns
from te2rules_spark.rules.sql import condition_sql, joined_sql
from te2rules_spark.rules.text import condition_text, joined_text
from te2rules_spark.space.boxes import BoxSet
from te2rules_spark.space.grid import Grid


def build_catalogue(
    grid: Grid,
    columns: Columns,
    listed: Sequence[CountedRule],
    tail: Sequence[CountedRule],
    *,
    counted_here: bool,
    all_matches: bool,
) -> Catalogue:
    # A long tail uses each condition many times.
    text_of = cache(lambda condition: condition_text(condition, columns[condition.feature]))
    sql_of = cache(lambda condition: condition_sql(condition, columns[condition.feature]))

    records, boxes, conditions = [], [], []
    for position, counted in enumerate([*listed, *tail]):
        rule, sides = counted.rule, grid.box(counted.rule)
        boxes.append(tuple(sides[n] for n in counted.telling))
        texts = list(map(text_of, rule.conditions))
        conditions += [texts[n] for n in counted.telling]
        records.append(
            {
                "status": "list" if position < len(listed) else "tail",
                "rule_id": rule.id,
                "rule_text": joined_text(rule, texts),
                "rule_sql": joined_sql(map(sql_of, rule.conditions)),
                "support": counted.counts.support,
                "positives": counted.counts.positives,
                "precision": counted.counts.precision,
                "counted_on": "this run" if counted_here else "mining run",
            }
        )
    return Catalogue(
        BoxSet.of(boxes),
        pa.Table.from_pylist([*records, {"status": "unexplained"}], PER_RULE),
        np.array([axis for box in boxes for axis, _ in box], np.int64),
        pa.array(conditions, pa.string()),
        all_matches,
    )
