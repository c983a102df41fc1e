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
from te2rules_spark.data.sample import Sample
from te2rules_spark.engines.engine import Batches
from te2rules_spark.kernels.bits import has_row, padded, to_bits, to_mask
from te2rules_spark.kernels.counting import all_matches, first_matches
from te2rules_spark.kernels.hashing import row_hashes
from te2rules_spark.kernels.refiner import Leeway, Refiner
from te2rules_spark.search import tuning
from te2rules_spark.search.confirm import Confirmer, Standard
from te2rules_spark.search.relatives import Relatives
from te2rules_spark.search.responses import Responses
from te2rules_spark.space.arrays import Bins, Bits, Ints
from te2rules_spark.space.boxes import Box, BoxSet, to_array
from te2rules_spark.space.grid import Grid

PIECES = pa.schema([("region", pa.int32()), ("kind", pa.int32()), ("cells", pa.binary())])
FINISHED = pa.schema(
    [("region", pa.int32()), ("order", pa.int32()), ("runs", pa.binary()), ("holds", pa.bool_())]
)

# A gathered row is counted, as flagged or not, or else is there to be covered.
_FLAGGED, _TO_COVER = int(Role.FLAGGED), int(Role.ACCOUNT)
_CURVES_AT_ONCE = 64


class Regions(NamedTuple):
    boxes: Sequence[Box]
    """An open row is the business of the first that holds it."""
    closed: BoxSet
    role: Role
    """That of the rows to cover."""
    joined: Sequence[Box]
    """A rule with no near relative starts as the first of these that holds its witness."""
    attempts_per_row: float
    """How often new rows may be drawn to confirm rules, per open row."""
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
    return np.dtype(np.uint8) if np.diff(grid.offsets).max(initial=0) <= 256 else grid.dtype


def _pieces(
    cells: Bins, regions: NDArray[np.integer[Any]], rows: Ints, kind: int
) -> pa.RecordBatch:
    """A piece per region, from pairs of a region and a row in the order of the regions."""
    starts = np.flatnonzero(np.diff(regions, prepend=-1))
    pieces = as_binary(cells.take(rows, axis=0), np.append(starts, len(rows)))
    columns = [regions[starts].astype(np.int32), np.full(len(starts), kind, np.int32), pieces]
    return pa.RecordBatch.from_arrays(columns, schema=PIECES)


def finish_task(batches: Batches, standard: Standard, regions: Regions) -> Batches:
    grid = standard.responses.grid
    pieces = (piece for batch in batches for piece in zip(*batch.to_pydict().values(), strict=True))
    for region, group in groupby(pieces, key=itemgetter(0)):
        _, kinds, parts = zip(*group, strict=True)
        cells = np.frombuffer(b"".join(parts), _cell_type(grid)).reshape(-1, len(grid.axes))
        row_kinds = np.repeat(kinds, [len(part) // cells[0].nbytes for part in parts])
        rules = _finish(standard, cells.astype(grid.dtype), row_kinds, regions, region)
        finished = [
            {"region": region, "order": order, "runs": to_array(box).tobytes(), "holds": holds}
            for order, (box, holds) in enumerate(rules)
        ]
        yield pa.RecordBatch.from_pylist(finished, FINISHED)


def _finish(
    standard: Standard, cells: Bins, kinds: Ints, regions: Regions, region: int
) -> Iterator[tuple[Box, bool]]:
    """Rules for all the open rows of one region, and whether each is confirmed."""
    responses, within = standard.responses, regions.boxes[region]
    # Pieces arrive in any order, and the rules must not depend on it. Kinds stay together, so
    # that each is thinned evenly.
    hashes = row_hashes(padded(cells.T), len(cells), 0) >> np.uint64(4)
    order = np.argsort(kinds << 60 | hashes.view(np.int64))
    cells, kinds = cells.take(order, axis=0), kinds[order]
    weights = 1.0 * np.column_stack([kinds == _TO_COVER, kinds == _FLAGGED, kinds != _TO_COVER])
    refiner = Refiner(standard.vocabulary, cells, weights)
    is_unseen = (np.arange(len(kinds)) % tuning.UNSEEN_ONE_IN == 0) & (kinds != _TO_COVER)
    ones = np.ones(is_unseen.sum(), np.int64)
    unseen = Sample(cells[is_unseen], kinds[is_unseen] == _FLAGGED, 1.0 * ones, ones)
    confirmer = Confirmer(standard, refiner, [unseen])
    goal = standard.goal._replace(precision=standard.aim, **tuning.RULE_VALUE)
    witnesses, uncovered = np.flatnonzero(kinds == _TO_COVER), to_bits(kinds == _TO_COVER)
    counted = refiner.everyone & ~uncovered & ~to_bits(is_unseen)
    shares = responses.contributions(cells[witnesses])
    # The highest scores go first, so if the attempts run out, it is for those nearest the cut.
    by_score = np.argsort(-shares.sum(axis=1), kind="stable")
    witnesses, raising = witnesses[by_score], shares[by_score] > 0
    attempts = round(regions.attempts_per_row * len(witnesses))
    starts = first_matches(padded(cells[witnesses].T), len(witnesses), BoxSet.of(regions.joined))
    relatives = Relatives(responses.grid)
    for number, cuts in _still_open(responses, cells, witnesses, uncovered):
        if time.time() > regions.deadline:
            return
        witness, shortlist = witnesses[number], raising[number]
        joined = regions.joined[starts[number]] if starts[number] >= 0 else within
        start = relatives.start_for(cells[witness]) or joined
        if len(dict(start) | dict(within)) > goal.most_sides:
            start = within
        # Bounds that do not matter are the last resort, for a row that has no rule without them.
        for may_cut in (cuts, True):
            leeway = Leeway(cells[witness], within, shortlist, may_cut)
            box, _ = refiner.refine(
                start,
                goal,
                tuning.QUICK,
                leeway,
                uncovered=uncovered,
                live=counted | uncovered,
            )
            verdict = confirmer.confirm(box, leeway, uncovered, tuning.ATTEMPTS * (attempts > 0))
            attempts -= verdict.attempts
            if verdict.box is not None:
                uncovered &= ~refiner.inside(verdict.box)[0]
                relatives.add(verdict.box)
                yield verdict.box, verdict.is_confirmed
                break


def _still_open(
    responses: Responses, cells: Bins, witnesses: Ints, uncovered: Bits
) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    """The position of each witness that is `uncovered` when its turn comes, and its `may_cut`."""
    waiting = np.arange(len(witnesses))
    while len(waiting := waiting[to_mask(uncovered, len(cells))[witnesses[waiting]]]):
        batch, waiting = waiting[:_CURVES_AT_ONCE], waiting[_CURVES_AT_ONCE:]
        may_cut = responses.may_cut_each(cells[witnesses[batch]])
        for place, number in enumerate(batch.tolist()):
            if has_row(uncovered, int(witnesses[number])):
                yield number, may_cut(place)
