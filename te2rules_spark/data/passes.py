"""The tasks that executors run over blocks. Each sums its partition before the engine sums."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from te2rules_spark.data.blocks import CONTRADICTED, Block, Role, as_binary, unpack_blocks
from te2rules_spark.data.census import Census
from te2rules_spark.engines.engine import Batches
from te2rules_spark.kernels.bits import all_rows, to_bits
from te2rules_spark.kernels.counting import count_sets, first_matches, matches
from te2rules_spark.kernels.hashing import row_hashes
from te2rules_spark.kernels.tallying import Bundles, Totals, tally
from te2rules_spark.space.arrays import Bits, Floats, Ints
from te2rules_spark.space.boxes import BoxSet, Conjunctions
from te2rules_spark.space.grid import Grid

COUNTS = pa.schema([("key", pa.int64()), ("count", pa.int64())])
"""The entries of a vector of counts that are not zero."""
SAMPLED = pa.schema([("key", pa.binary()), ("count", pa.int64())])
"""A row's role, level and bins, and how often it occurs."""

_ATOM_WORDS = 1 << 19


class Selection(NamedTuple):
    """The rows inside some boxes, or else the open rows: those still to be explained."""

    boxes: BoxSet
    inside: bool = False

    def of(self, block: Block) -> NDArray[np.bool_]:
        is_inside = first_matches(block.columns, block.rows, self.boxes) >= 0
        return is_inside if self.inside else ~is_inside & (block.levels != CONTRADICTED)


def selection_census_task(batches: Batches, grid: Grid, seed: int, selection: Selection) -> Batches:
    census = Census(grid)
    for block in unpack_blocks(batches, grid):
        rows, hashes = selection.of(block), row_hashes(block.columns, block.rows, seed)
        census.add(block.role, block.levels[rows], hashes[rows])
    yield as_counts(census.vector)


def sample_task(
    batches: Batches, grid: Grid, seed: int, rates: Floats, selection: Selection | None
) -> Batches:
    """Draw each row by its hash, at the rate of its role and level."""
    for block in unpack_blocks(batches, grid):
        draws = (row_hashes(block.columns, block.rows, seed) >> np.uint64(40)) / 2**24
        is_drawn = draws < rates[block.role, block.levels]
        rows = np.flatnonzero(is_drawn & selection.of(block) if selection else is_drawn)
        keys = np.empty((len(rows), 2 + len(grid.axes)), grid.dtype)
        keys[:, 0], keys[:, 1], keys[:, 2:] = block.role, block.levels[rows], block.columns.T[rows]
        distinct = as_binary(keys, np.arange(len(rows) + 1)).value_counts()
        yield pa.RecordBatch.from_arrays(distinct.flatten(), schema=SAMPLED)


def tally_task(batches: Batches, grid: Grid, bundles: Bundles) -> Batches:
    """For unflagged and for flagged rows: each box's rows, its new rows, and its near misses."""
    size = bundles.size
    counts = np.zeros((2, 2 * size + bundles.near_sides), np.int64)
    for block in unpack_blocks(batches, grid):
        side = counts[int(block.role not in (Role.OTHER, Role.HELD_OTHER))]
        tally(block.columns, block.rows, bundles, Totals(*np.split(side, [size, 2 * size])))
    yield as_counts(counts.ravel())


def count_task(
    batches: Batches, grid: Grid, atoms: BoxSet, sets: Conjunctions, closed: BoxSet | None
) -> Batches:
    """Per set of atoms: its unflagged rows, its flagged rows, and those outside `closed`."""
    counts = np.zeros((3, len(sets.starts) - 1), np.int64)
    for block in unpack_blocks(batches, grid):
        wanted = {int(block.role): all_rows(block.rows)}
        if block.role == Role.FLAGGED and closed is not None:
            wanted[2] = to_bits(first_matches(block.columns, block.rows, closed) < 0)
        for words, atom_bits in _atom_bits(block, atoms):
            for counter, among in wanted.items():
                count_sets(atom_bits, sets, among[words], counts[counter])
    yield as_counts(counts.ravel())


def _atom_bits(block: Block, atoms: BoxSet) -> Iterator[tuple[slice, Bits]]:
    step = max(_ATOM_WORDS // max(atoms.size, 1), 16)
    for first in range(0, -(-block.rows // 64), step):
        rows = min(block.rows - 64 * first, 64 * step)
        columns = np.ascontiguousarray(block.columns[:, 64 * first : 64 * (first + step)])
        yield slice(first, first + step), matches(columns, rows, atoms)


def as_counts(vector: Ints) -> pa.RecordBatch:
    keys = np.flatnonzero(vector)
    return pa.RecordBatch.from_arrays([keys, vector[keys]], schema=COUNTS)
