"""A few of the flagged rows, as bins, drawn while the table is read. Runs on executors too."""

from __future__ import annotations

import numpy as np

from te2rules_spark.space.arrays import Bins, Bits, Ints
from te2rules_spark.space.grid import Grid

# Enough to tell a column's share of all contributions to within a point or two.
SAMPLED_ROWS = 512


class FlaggedSample:
    """The distinct rows of lowest hash, each with all its copies. Samples merge in any order."""

    def __init__(self, grid: Grid) -> None:
        self.hashes: Bits = np.empty(0, np.uint64)
        self.cells: Bins = np.empty((0, len(grid.axes)), grid.dtype)
        self.copies: Ints = np.empty(0, np.int64)

    def offer(self, hashes: Bits, cells: Bins, copies: Ints) -> None:
        """`cells` holds the bins row by row."""
        cells = cells.reshape(len(hashes), self.cells.shape[1])
        if len(self.hashes) == SAMPLED_ROWS:
            entering = np.flatnonzero(hashes <= self.hashes[-1])
            hashes, cells, copies = hashes[entering], cells[entering], copies[entering]
        distinct, first, places = np.unique(
            np.append(self.hashes, hashes), return_index=True, return_inverse=True
        )
        totals = np.bincount(places, np.append(self.copies, copies)).astype(np.int64)
        self.hashes, self.copies = distinct[:SAMPLED_ROWS], totals[:SAMPLED_ROWS]
        self.cells = np.concatenate([self.cells, cells])[first[:SAMPLED_ROWS]]
