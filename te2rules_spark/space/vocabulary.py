"""What a rule may say, and how much there is to read in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.space.arrays import Floats, Ints
from te2rules_spark.space.boxes import Box, Side
from te2rules_spark.space.grid import MISSING_BIN, Grid
from te2rules_spark.space.lumps import Lumps
from te2rules_spark.space.rounding import Digits, digits_of

COST_PER_NAME = 0.1
"""Of a category in a list of them, where a bound costs 1."""


class Vocabulary(NamedTuple):
    grid: Grid
    lumps: Lumps
    is_cited: NDArray[np.bool_]
    """Per axis, whether a rule may name it."""
    digits: Ints
    """Per bin, the `Digits` of the edge above it."""
    digit_costs: Floats
    """Per bin, what those digits add to the cost of a bound."""

    @classmethod
    def of(
        cls, grid: Grid, lumps: Lumps, is_cited: Sequence[bool], cost_by_digits: Sequence[float]
    ) -> Vocabulary:
        digits = np.zeros(grid.offsets[-1], np.int64)
        edges = np.concatenate([[], *(axis.edges for axis in grid.axes)])
        starts = zip(grid.offsets, grid.axes, strict=False)
        bins = [start + 1 + np.arange(len(axis.edges)) for start, axis in starts]
        digits[np.concatenate([np.empty(0, np.int64), *bins])] = digits_of(edges)
        costs = np.array([0.0, *cost_by_digits])[digits]
        return cls(grid, lumps, np.array(is_cited, np.bool_), digits, costs)

    def cost(self, box: Box) -> float:
        """About one per bound or list of names, and a little more per digit and per name."""
        total = 0.0
        for axis, runs in box:
            start, last = self.grid.offsets[axis], self.grid.axes[axis].bins - 1
            if self.grid.is_categorical[axis]:
                names = sum(high - low + 1 for low, high in runs)
                total += 1 + COST_PER_NAME * min(names, last - names)
            else:
                low, high = max(runs[-1][0], 1), runs[-1][1]
                total += max((low > 1) + (high < last), 1)
                total += self.digit_costs[start + low - 1] + self.digit_costs[start + high]
        return total

    def with_long_bounds_at(self, least_cost: float) -> Vocabulary:
        """The same, but a bound of many digits costs at least `least_cost` on top."""
        least = least_cost * (self.digits == Digits.MANY)
        return self._replace(digit_costs=np.maximum(self.digit_costs, least))

    def whole(self, box: Box) -> Box:
        """The box without its sides on uncited axes, and with no lump parted."""
        return self.lumps.whole(tuple(side for side in box if self.is_cited[side[0]]), self.grid)

    def widened(self, side: Side, rows_by_bin: Ints, most: float) -> Side:
        """The side with each bound at a round edge, if that adds at most `most` of its rows."""
        axis, runs = side
        if self.grid.is_categorical[axis] or not runs or runs[-1][1] == MISSING_BIN:
            return side
        bins, (low, high) = slice(*self.grid.offsets[axis : axis + 2]), runs[-1]
        digits, rows_up_to = self.digits[bins], np.cumsum(rows_by_bin[bins])
        edges = np.flatnonzero((digits > Digits.NO_EDGE) & (digits <= Digits.THREE))
        room = most * (rows_up_to[high] - rows_up_to[max(low - 1, MISSING_BIN)])

        def moved(edge: int, outward: int) -> int:
            gains = outward * (rows_up_to[edges] - rows_up_to[edge])
            choices = edges[(gains >= 0) & (gains <= room)]
            return int(choices[np.abs(choices - edge).argmin()]) if len(choices) else edge

        first = moved(low - 1, -1) + 1 if low > 1 else low
        last = moved(high, 1) if high < len(digits) - 1 else high
        return (axis, (*runs[:-1], (first, last))) if first <= last else side
