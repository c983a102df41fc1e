"""Finish rules where their rows are. Runs on executors.

A region is a box with few enough rows to gather to one task. A rule inside it can match no
other rows, so the counts taken there are exact.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from te2rules_spark.data.blocks import Role, as_binary, unpack_blocks
from te2rules_spark.data.passes import Selection
from te2rules_spark.engines.engine import Batches
from te2rules_spark.kernels.bits import has_row, padded, to_bits
from te2rules_spark.kernels.counting import all_matches, first_matches
from te2rules_spark.kernels.cover import weight_of
from te2rules_spark.kernels.hashing import row_hashes
from te2rules_spark.kernels.merit import SUPPORT, Goal
from te2rules_spark.kernels.refiner import Refiner
from te2rules_spark.kernels.refining import Effort
from te2rules_spark.space.arrays import Bins, Ints
from te2rules_spark.space.boxes import EVERYTHING, Box, BoxSet, to_array
from te2rules_spark.space.grid import Grid

PIECES = pa.schema([("region", pa.int32()), ("kind", pa.int32()), ("cells", pa.binary())])
FINISHED = pa.schema([("region", pa.int32()), ("order", pa.int32()), ("runs", pa.binary())])


# A gathered row is counted, as flagged or not, or else is there to be covered.
_FLAGGED, _TO_COVER = int(Role.FLAGGED), int(Role.ACCOUNT)
_QUICK = Effort(pressure=2, glance=512, haste=2048)
_THOROUGH = Effort(pressure=0, glance=2048, swaps=True, haste=4096)
# A rule of fewer rows tells a reviewer little, so it gets a second, thorough attempt.
_FEW_ROWS = 50


class Regions(NamedTuple):
    boxes: Sequence[Box]
    """An open row is the business of the first that holds it."""
    closed: BoxSet
    role: Role
    """That of the rows to cover."""
    goal: Goal
    shortlist: NDArray[np.bool_]
    """The axes that have proved useful, to which a quick attempt keeps."""
    deadline: float


def gather_task(batches: Batches, grid: Grid, regions: Regions) -> Batches:
    boxes = BoxSet.of(regions.boxes)
    for block in unpack_blocks(batches, grid):
        cells = block.columns.T.astype(_cell_type(grid), order="C")
        if block.role != Role.ACCOUNT:
            yield _pieces(cells, *all_matches(block.columns, block.rows, boxes), block.role)
        if block.role == regions.role:
            first = first_matches(block.columns, block.rows, boxes)
            rows = np.flatnonzero((first >= 0) & Selection(regions.closed).of(block))
            rows = rows[np.argsort(first[rows])]
            yield _pieces(cells, first[rows], rows, _TO_COVER)


def _cell_type(grid: Grid) -> np.dtype[Any]:
    return np.dtype(np.uint8) if grid.is_narrow.all() else grid.dtype


def _pieces(
    cells: Bins, regions: NDArray[np.integer[Any]], rows: Ints, kind: int
) -> pa.RecordBatch:
    """A piece per region, from pairs of a region and a row in the order of the regions."""
    starts = np.flatnonzero(np.diff(regions, prepend=-1))
    pieces = as_binary(cells.take(rows, axis=0), np.append(starts, len(rows)))
    columns = [regions[starts].astype(np.int32), np.full(len(starts), kind, np.int32), pieces]
    return pa.RecordBatch.from_arrays(columns, schema=PIECES)


def finish_task(batches: Batches, grid: Grid, regions: Regions) -> Batches:
    pieces = (piece for batch in batches for piece in zip(*batch.to_pydict().values(), strict=True))
    for region, group in groupby(pieces, key=itemgetter(0)):
        _, kinds, parts = zip(*group, strict=True)
        cells = np.frombuffer(b"".join(parts), _cell_type(grid)).reshape(-1, len(grid.axes))
        row_kinds = np.repeat(kinds, [len(part) // cells[0].nbytes for part in parts])
        boxes = _finish(grid, cells.astype(grid.dtype), row_kinds, regions.boxes[region], regions)
        finished = [
            {"region": region, "order": order, "runs": to_array(box).tobytes()}
            for order, box in enumerate(boxes)
        ]
        yield pa.RecordBatch.from_pylist(finished, FINISHED)


def _finish(grid: Grid, cells: Bins, kinds: Ints, within: Box, regions: Regions) -> Iterator[Box]:
    """Rules for all the open rows of one region."""
    # Pieces arrive in any order, and the rules must not depend on it. Kinds stay together, so
    # that each is thinned evenly.
    hashes = row_hashes(padded(cells.T), len(cells), 0) >> np.uint64(4)
    order = np.argsort(kinds << 60 | hashes.view(np.int64))
    refiner, kinds = Refiner(grid, cells.take(order, axis=0)), kinds[order]
    weights = 1.0 * np.column_stack([kinds == _TO_COVER, kinds == _FLAGGED, kinds != _TO_COVER])
    uncovered = to_bits(kinds == _TO_COVER)
    shortlist = regions.shortlist.copy()
    counted, support = refiner.everyone & ~uncovered, weights[:, SUPPORT].copy()
    for witness in np.flatnonzero(kinds == _TO_COVER).tolist():
        if not has_row(uncovered, witness):
            continue
        if time.time() > regions.deadline:
            return
        best_value = 0.0
        for effort in (_QUICK, _THOROUGH):
            box, value = refiner.refine(
                EVERYTHING,
                weights,
                regions.goal,
                effort,
                uncovered=uncovered,
                live=counted | uncovered,
                witness=witness,
                within=within,
                shortlist=shortlist if effort == _QUICK else True,
            )
            if value > best_value:
                best, best_value, inside = box, value, refiner.inside(box)[0]
                if weight_of(inside, support) >= _FEW_ROWS:
                    break
        if best_value:
            uncovered &= ~inside
            shortlist[[axis for axis, _ in best]] = True
            yield best
