"""The Python face of the refining kernel: a set of rows, and the room to work on them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.bits import aligned, all_rows, padded
from te2rules_spark.kernels.counting import matches
from te2rules_spark.kernels.merit import Goal
from te2rules_spark.kernels.refining import Effort, refine
from te2rules_spark.kernels.workspace import (
    ABOVE,
    BELOW,
    Axes,
    Draft,
    Freedom,
    Ranking,
    Rows,
    Selection,
    Workspace,
)
from te2rules_spark.space.arrays import Bins, Bits, Floats
from te2rules_spark.space.boxes import EVERYTHING, Box, BoxSet, from_array, intersection, to_array
from te2rules_spark.space.vocabulary import Vocabulary

# The axis of a new side is chosen on histograms of at most so many bins.
_COARSE_BINS = 32


class Leeway(NamedTuple):
    """The sides that a refined box may have. By default it may have any."""

    witness: Bins | None = None
    """A row that the box must keep."""
    within: Box = EVERYTHING
    """The result stays inside this box, outside which no row may be live."""
    shortlist: NDArray[np.bool_] | bool = True
    """The axes on which new sides are looked for, unless no box fits without others."""
    may_cut: NDArray[np.bool_] | bool = True
    """See `Freedom.may_cut`."""


class Refiner:
    """Refines boxes on the rows `cells`. It serves one thread at a time."""

    def __init__(self, vocabulary: Vocabulary, cells: Bins, weights: Floats) -> None:
        """`weights` has shape (rows, 3): each row's gain, positives and support."""
        grid, digit_costs = vocabulary.grid, vocabulary.digit_costs
        self.grid, self.everyone = grid, all_rows(len(cells))
        self.rows = Rows(
            padded(cells.T), np.ascontiguousarray(cells), weights, self.everyone, self.everyone
        )
        axes, bins, words = len(grid.axes), grid.offsets[-1], len(self.everyone)
        sizes = np.diff(grid.offsets)
        shifts = np.where(grid.is_categorical, 0, np.frexp(sizes // _COARSE_BINS)[1])
        self._is_cited = np.repeat(vocabulary.is_cited, sizes)
        self._runs = np.empty((bins, 3), np.int64)
        self._work = Workspace(
            Axes(
                grid.offsets,
                grid.is_categorical,
                shifts.astype(np.int64),
                *vocabulary.lumps,
                digit_costs,
            ),
            Freedom(
                witness=np.empty(axes, np.int64),
                shortlist=np.empty(axes, np.bool_),
                may_cut=np.empty((2, bins), np.bool_),
                is_paid=np.empty((2, axes), np.bool_),
            ),
            Draft(
                has_side=np.empty(axes, np.bool_),
                costs=np.empty(axes),
                allowed=np.empty(bins, np.bool_),
                passing=np.empty((axes, words), np.uint64),
            ),
            Selection(
                rows=np.empty(words, np.uint64),
                strides=np.empty(2, np.int64),
                listed=np.empty(len(cells), np.uint32),
                histogram=aligned(bins, 4, np.float64),
            ),
            Ranking(
                bins=np.empty(sizes.max(initial=0) + 1, np.int64),
                edges=np.empty(sizes.max(initial=0) + 1, np.int64),
                sums=np.empty((sizes.max(initial=0) + 2, 3)),
            ),
            open_axes=np.empty(axes, np.int64),
        )
        self._work.selection.histogram[:] = 0

    def refine(
        self, box: Box, goal: Goal, effort: Effort, leeway: Leeway, **rows: NDArray[Any]
    ) -> tuple[Box, float]:
        """The best box near `box`, and its value: minus infinity if it does not fit the goal.

        `rows` replaces fields of `self.rows`, such as which of them are `live` or `uncovered`.
        """
        freedom = self._work.freedom
        freedom.witness[:] = -1 if leeway.witness is None else leeway.witness
        freedom.shortlist[:], freedom.may_cut[:] = leeway.shortlist, leeway.may_cut & self._is_cited
        freedom.is_paid[:] = False
        for axis, runs in leeway.within:
            is_categorical, last = self.grid.is_categorical[axis], self.grid.axes[axis].bins - 1
            low, high = runs[-1]
            # A side that only leaves out missing values counts as a bound from below.
            freedom.is_paid[BELOW, axis] = is_categorical or low > 1 or high == last
            freedom.is_paid[ABOVE, axis] = high < last
        given = self.rows._replace(**rows)
        count, value = refine(given, self._work, to_array(box), goal, effort, self._runs)
        return intersection([from_array(self._runs[:count]), leeway.within]), value

    def inside(self, *boxes: Box) -> Bits:
        """Shape (boxes, words): the rows inside each box."""
        return matches(self.rows.columns, len(self.rows.cells), BoxSet.of(boxes))
