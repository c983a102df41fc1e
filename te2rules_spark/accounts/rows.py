"""Build the explanation rows. Runs on executors: no explanation passes through the driver."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from te2rules_spark.data.blocks import Block, from_ipc, unpack_blocks
from te2rules_spark.data.reading import chunks
from te2rules_spark.engines.engine import Batches
from te2rules_spark.kernels.binning import bin_columns, values_of
from te2rules_spark.kernels.bits import padded
from te2rules_spark.kernels.counting import all_matches, first_matches
from te2rules_spark.space.arrays import Bins, Ints
from te2rules_spark.space.boxes import BoxSet
from te2rules_spark.space.grid import MISSING_BIN, Grid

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
_REASON = pa.struct([(name, pa.string()) for name in ("feature", "value", "condition")])
# A worker's memory is limited. An explanation runs to a kilobyte or so, but one whose rule names
# a thousand categories takes fifty times that.
_BYTES_AT_ONCE = 8 << 20
_BYTES_BESIDES_SQL = 1 << 10


class Catalogue(NamedTuple):
    """The rules in the order in which they claim accounts, each side by how telling it is."""

    boxes: BoxSet
    per_rule: pa.Table
    """`PER_RULE`, and a last row for accounts that no rule matches."""
    axes: Ints
    """Per member of `boxes`."""
    conditions: pa.Array
    all_matches: bool


def explanation_schema(all_matches: bool) -> pa.Schema:
    extra = [("matching_rule_ids", pa.list_(pa.string()))] if all_matches else []
    return pa.schema([("score", pa.float64()), *PER_RULE, ("reasons", pa.list_(_REASON)), *extra])


def explain_blocks_task(
    batches: Batches, grid: Grid, names: list[str], rules: Catalogue
) -> Batches:
    return _explained(unpack_blocks(batches, grid), grid, names, rules)


def transform_task(batches: Batches, grid: Grid, boxes: BoxSet, ids: pa.Array) -> Batches:
    """What was carried, and the id of the first rule that matches."""
    for chunk in chunks(batches, grid):
        arrays = dict(zip(grid.sources, chunk.columns, strict=False))
        first = first_matches(bin_columns(grid, arrays, len(chunk)), len(chunk), boxes)
        columns = [*chunk.columns[len(arrays) :], ids.take(pa.array(first, mask=first < 0))]
        yield _numbered(columns)


def _explained(blocks: Iterable[Block], grid: Grid, names: list[str], rules: Catalogue) -> Batches:
    sizes = (
        pc.binary_length(rules.per_rule["rule_sql"]).fill_null(0).to_numpy() + _BYTES_BESIDES_SQL
    )
    for block in blocks:
        raw = from_ipc(block.payload)
        firsts = first_matches(block.columns, block.rows, rules.boxes)
        for start, end in _stretches(sizes[firsts]):
            part, first = raw.slice(start, end - start), firsts[start:end]
            *given, score = (column.combine_chunks() for column in part.columns)
            columns = padded(block.columns[:, start:end])
            per_rule = rules.per_rule.take(np.where(first < 0, rules.boxes.size, first))
            made = [column.combine_chunks() for column in per_rule.columns]
            made.append(
                _reasons(grid, dict(zip(names, given, strict=False)), columns, first, rules)
            )
            if rules.all_matches:
                made.append(_matching_ids(columns, len(part), rules))
            yield _numbered([*given[len(names) :], score, *made])


def _stretches(sizes: Ints) -> Iterable[tuple[int, int]]:
    """Where each batch of rows starts and ends, given the bytes of each row."""
    batches = np.cumsum(sizes, dtype=np.int64) // _BYTES_AT_ONCE
    return pairwise([*np.flatnonzero(np.diff(batches, prepend=-1)).tolist(), len(sizes)])


def _reasons(
    grid: Grid, arrays: dict[str, pa.Array], columns: Bins, first: np.ndarray, rules: Catalogue
) -> pa.Array:
    starts = rules.boxes.boxes.starts
    lengths = np.append(np.diff(starts), 0)[first]
    ends = np.cumsum(lengths)
    rows = np.repeat(np.arange(len(first)), lengths)
    members = starts[first[rows]] + np.arange(len(rows)) - (ends - lengths)[rows]
    axes = rules.axes[members]

    by_axis = np.argsort(axes, kind="stable")
    texts = [pa.array([], pa.string())]
    for axis in np.unique(axes).tolist():
        wanted = rows[axes == axis]
        positions = pa.array(wanted, mask=columns[axis, wanted] == MISSING_BIN)
        texts.append(values_of(grid.axes[axis].column, arrays).take(positions).cast(pa.string()))
    values = pa.concat_arrays(texts).take(np.argsort(by_axis))

    features = pa.array([axis.column.name for axis in grid.axes], pa.string()).take(axes)
    reasons = pa.StructArray.from_arrays(
        [features, values, rules.conditions.take(members)], fields=list(_REASON)
    )
    return pa.ListArray.from_arrays(np.append(0, ends).astype(np.int32), reasons)


def _matching_ids(columns: Bins, rows: int, rules: Catalogue) -> pa.Array:
    rule, row = all_matches(columns, rows, rules.boxes)
    ids = rules.per_rule["rule_id"].take(rule[np.argsort(row, kind="stable")])
    ends = np.cumsum(np.bincount(row, minlength=rows))
    return pa.ListArray.from_arrays(np.append(0, ends).astype(np.int32), ids.combine_chunks())


def _numbered(columns: list[pa.Array]) -> pa.RecordBatch:
    """Engines take a task's columns by position."""
    return pa.RecordBatch.from_arrays(columns, names=[f"c{n}" for n in range(len(columns))])
