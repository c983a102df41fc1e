"""The Python face of the refining kernel: a set of rows, and the scratch space to work on them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.bits import aligned, all_rows, padded
from te2rules_spark.kernels.counting import matches
from te2rules_spark.kernels.histograms import Rows
from te2rules_spark.kernels.merit import LOWER_PAID, UPPER_PAID, Goal, Workspace
from te2rules_spark.kernels.refining import Effort, refine
from te2rules_spark.space.arrays import Bins, Bits, Floats
from te2rules_spark.space.boxes import EVERYTHING, Box, BoxSet, from_array, intersection, to_array
from te2rules_spark.space.grid import Grid

# The axis of a new side is chosen on histograms of at most so many bins.
_COARSE_BINS = 32


class Refiner:
    """Refines boxes on the rows `cells`. For one thread at a time."""

    def __init__(self, grid: Grid, cells: Bins) -> None:
        self.cells = np.ascontiguousarray(cells)
        self.everyone = all_rows(len(cells))
        self._grid = grid
        self._columns = padded(cells.T)
        axes, bins, words = len(grid.axes), grid.offsets[-1], len(self.everyone)
        widest = int(np.diff(grid.offsets).max(initial=0))
        halvings = np.frexp(np.diff(grid.offsets) // _COARSE_BINS)[1]
        self._work = Workspace(
            offsets=grid.offsets,
            is_categorical=grid.is_categorical,
            paid=np.zeros(axes, np.int64),
            witness=np.empty(axes, np.int64),
            shortlist=np.empty(axes, np.bool_),
            open_axes=np.empty(axes, np.int64),
            active=np.zeros(axes, np.bool_),
            costs=np.zeros(axes),
            allowed=np.zeros(bins, np.bool_),
            passing=np.empty((axes, words), np.uint64),
            selected=np.empty(words, np.uint64),
            histogram=aligned(bins, 4, np.float64),
            shifts=np.outer([0, 1], np.where(grid.is_categorical, 0, halvings)),
            strides=np.empty(2, np.int64),
            picked=np.empty(len(cells), np.uint32),
            order=np.empty(widest + 1, np.int64),
            sums=np.empty((widest + 2, 3)),
            runs=np.empty((bins, 3), np.int64),
        )
        self._work.histogram[:] = 0

    def refine(
        self,
        box: Box,
        weights: Floats,
        goal: Goal,
        effort: Effort,
        *,
        uncovered: Bits,
        live: Bits | None = None,
        witness: int | None = None,
        within: Box = EVERYTHING,
        shortlist: NDArray[np.bool_] | bool = True,
    ) -> tuple[Box, float]:
        """The best box near `box` that keeps the row `witness`, and its value.

        The value is minus infinity if no box was found that fits the goal. The result stays
        `within` a box, outside which no row may be `live`.
        """
        live = self.everyone if live is None else live
        self._work.witness[:] = -1 if witness is None else self.cells[witness]
        self._work.shortlist[:], self._work.paid[:] = shortlist, 0
        for axis, allowed in within:
            has_lower, has_upper = (
                allowed[-1][0] > 1,
                allowed[-1][1] < self._grid.axes[axis].bins - 1,
            )
            self._work.paid[axis] = LOWER_PAID * has_lower | UPPER_PAID * has_upper
        rows = Rows(self._columns, self.cells, weights, live, uncovered)
        runs, value = refine(rows, self._work, to_array(box), goal, effort)
        return intersection([from_array(self._work.runs[:runs]), within]), value

    def inside(self, *boxes: Box) -> Bits:
        """Shape (boxes, words)."""
        return matches(self._columns, len(self.cells), BoxSet.of(boxes))
