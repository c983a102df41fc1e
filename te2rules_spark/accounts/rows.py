"""Build the explanation rows. Runs on executors: no explanation passes through the driver."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from te2rules_spark.accounts.findings import CHANGE, DRIVER, Accounts, Examiner
from te2rules_spark.accounts.totals import examined
from te2rules_spark.data.blocks import unpack_blocks
from te2rules_spark.data.reading import chunks
from te2rules_spark.engines.engine import Batches
from te2rules_spark.kernels.binning import bin_columns
from te2rules_spark.kernels.bits import padded
from te2rules_spark.kernels.counting import all_matches, first_matches
from te2rules_spark.space.arrays import Bins, Floats, Ints
from te2rules_spark.space.boxes import BoxSet
from te2rules_spark.space.grid import Grid

PER_RULE = pa.schema(
    [
        ("status", pa.string()),
        ("rule_id", pa.string()),
        ("rule_text", pa.string()),
        ("rule_sql", pa.string()),
        ("support", pa.int64()),
        ("positives", pa.int64()),
        ("precision", pa.float64()),
        ("counted_on", pa.string()),
    ]
)
RULE_ID = pa.schema([("rule_id", pa.string())])
REASON = pa.struct([(name, pa.string()) for name in ("feature", "value", "condition")])
# A worker's memory is limited. An explanation runs to a kilobyte or so, but one whose rule names
# a thousand categories takes fifty times that.
_BYTES_AT_ONCE = 8 << 20
_BYTES_BESIDES_SQL, _BYTES_A_DRIVER = 1 << 10, 64


class RenderedRules(NamedTuple):
    """The rules in the order in which they claim accounts, each side by how telling it is."""

    boxes: BoxSet
    per_rule: pa.Table
    """`PER_RULE`, and a last row for accounts that no rule matches."""
    axes: Ints
    """Per member of `boxes`."""
    conditions: pa.Array
    confirmed: pa.Array
    """Per row of `per_rule`."""
    all_matches: bool


def explanation_schema(all_matches: bool) -> pa.Schema:
    extra = [("matching_rule_ids", pa.list_(pa.string()))] if all_matches else []
    found = [("drivers", pa.list_(DRIVER)), ("clears_if", pa.list_(CHANGE))]
    reasons = "reasons", pa.list_(REASON)
    return pa.schema(
        [("score", pa.float64()), *PER_RULE, reasons, *extra, *found, ("confirmed", pa.bool_())]
    )


def explain_blocks_task(
    batches: Batches, examiner: Examiner, names: list[str], rules: RenderedRules
) -> Batches:
    sizes = pc.binary_length(rules.per_rule["rule_sql"]).fill_null(0).to_numpy()
    sizes = sizes + _BYTES_BESIDES_SQL + _BYTES_A_DRIVER * examiner.most_drivers
    for block in unpack_blocks(batches, examiner.grid):
        accounts, carried, found = examined(block, names, examiner)
        firsts = first_matches(block.columns, block.rows, rules.boxes)
        for start, end in _stretches(sizes[firsts]):
            part, first = accounts.part(start, end - start), firsts[start:end]
            contributions, changes = found.part(start, part.rows)
            taken = np.where(first < 0, rules.boxes.size, first)
            made = [column.slice(start, part.rows) for column in carried]
            made += [column.combine_chunks() for column in rules.per_rule.take(taken).columns]
            made.append(_reasons(part, first, rules, contributions, examiner))
            if rules.all_matches:
                made.append(_matching_ids(padded(part.columns), part.rows, rules))
            made += [examiner.drivers(part, contributions), examiner.changes(part, changes)]
            yield _numbered([*made, rules.confirmed.take(taken)])


def transform_task(batches: Batches, grid: Grid, boxes: BoxSet, ids: pa.Array) -> Batches:
    """What was carried, and the id of the first rule that matches."""
    for chunk in chunks(batches, grid):
        arrays = dict(zip(grid.sources, chunk.columns, strict=False))
        first = first_matches(bin_columns(grid, arrays, len(chunk)), len(chunk), boxes)
        columns = [*chunk.columns[len(arrays) :], ids.take(pa.array(first, mask=first < 0))]
        yield _numbered(columns)


def _stretches(sizes: Ints) -> Iterable[tuple[int, int]]:
    """Where each batch of rows starts and ends, given the bytes of each row."""
    batches = np.cumsum(sizes, dtype=np.int64) // _BYTES_AT_ONCE
    return pairwise([*np.flatnonzero(np.diff(batches, prepend=-1)).tolist(), len(sizes)])


def _reasons(
    accounts: Accounts,
    first: np.ndarray,
    rules: RenderedRules,
    contributions: Floats,
    examiner: Examiner,
) -> pa.Array:
    starts = rules.boxes.boxes.starts
    lengths = np.append(np.diff(starts), 0)[first]
    rows = np.repeat(np.arange(len(first)), lengths)
    members = starts[first[rows]] + np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
    members = members[examiner.order_of(contributions, rows, rules.axes[members])]
    return accounts.entries(REASON, rows, rules.axes[members], rules.conditions.take(members))


def _matching_ids(columns: Bins, rows: int, rules: RenderedRules) -> pa.Array:
    rule, row = all_matches(columns, rows, rules.boxes)
    ids = rules.per_rule["rule_id"].take(rule[np.argsort(row, kind="stable")])
    ends = np.cumsum(np.bincount(row, minlength=rows))
    return pa.ListArray.from_arrays(np.append(0, ends).astype(np.int32), ids.combine_chunks())


def _numbered(columns: list[pa.Array]) -> pa.RecordBatch:
    """Engines take a task's columns by position."""
    return pa.RecordBatch.from_arrays(columns, names=[f"c{n}" for n in range(len(columns))])
