"""Start a region's next rule from the finished rule that comes nearest to holding its witness.

Neighbouring accounts need much the same rule. One that is refined again for each of them gets
broader than one grown anew, so a tail has fewer rules, and more of them are confirmed.
"""

from __future__ import annotations

import numpy as np

from te2rules_spark.search import tuning
from te2rules_spark.space.arrays import Bins
from te2rules_spark.space.boxes import Box, Side, runs_of
from te2rules_spark.space.grid import MISSING_BIN, Grid


class Relatives:
    """A region's latest rules."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._boxes = grid, list[Box]()
        self._is_cut_off = np.zeros((tuning.RELATIVES, grid.offsets[-1]), np.bool_)
        """Per rule, the bins that it leaves out. A new rule takes the row of the oldest."""

    def add(self, box: Box) -> None:
        row = len(self._boxes) % tuning.RELATIVES
        self._is_cut_off[row] = False
        for axis, runs in box:
            is_cut_off = self._on_axis(row, axis)
            is_cut_off[:] = True
            for first, last in runs:
                is_cut_off[first : last + 1] = False
        self._boxes.append(box)

    def start_for(self, witness: Bins) -> Box | None:
        """The nearest rule, stretched to hold the witness. None if no rule is near."""
        if not self._boxes:
            return None
        newest_first = np.arange(len(self._boxes))[: -tuning.RELATIVES - 1 : -1]
        rows = newest_first % tuning.RELATIVES
        fails = self._is_cut_off[rows[:, None], self._grid.offsets[:-1] + witness]
        nearest = int(fails.sum(axis=1).argmin())
        if fails[nearest].sum() > tuning.MOST_FAILED_SIDES:
            return None
        return tuple(
            self._stretched(rows[nearest], axis, witness[axis])
            if fails[nearest, axis]
            else (axis, runs)
            for axis, runs in self._boxes[newest_first[nearest]]
        )

    def _stretched(self, row: int, axis: int, own: int) -> Side:
        allowed = ~self._on_axis(row, axis)
        allowed[own] = True
        if not self._grid.is_categorical[axis] and own != MISSING_BIN:
            numbers = 1 + np.flatnonzero(allowed[1:])
            allowed[numbers[0] : numbers[-1]] = True
        return axis, runs_of(allowed)

    def _on_axis(self, row: int, axis: int) -> np.ndarray:
        return self._is_cut_off[row, self._grid.offsets[axis] : self._grid.offsets[axis + 1]]
