"""What the model responds to: the columns that raise a row's score, and the values that lower it.

A search on flags alone would take any condition that happens to part tonight's rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.data.population import Population
from te2rules_spark.data.sample import Sample
from te2rules_spark.kernels.bits import padded
from te2rules_spark.kernels.contributions import contributions
from te2rules_spark.kernels.curves import Curves, curves
from te2rules_spark.kernels.cuts import cuts_that_matter
from te2rules_spark.kernels.scoring import margins
from te2rules_spark.kernels.terms import Terms
from te2rules_spark.search import tuning
from te2rules_spark.search.one_hot import OneHot
from te2rules_spark.space.arrays import Bins, Floats
from te2rules_spark.space.boxes import Box, Side


class Responses:
    """It is broadcast, so it keeps nothing of the population but counts by bin."""

    def __init__(self, population: Population, sample: Sample) -> None:
        self.grid, self.forest = population.grid, population.forest
        self.decision = population.decision
        self.mix = self.decision.margin(len(self.forest.base)).weights
        self._terms = Terms.of(self.forest, self.mix)
        self._curves = Curves.on_bins(self.forest, self.grid, self.mix)
        self._rows_by_bin = population.census.rows_by_bin.astype(np.float64)
        cells, weights = sample.cells[: tuning.SAMPLED_ROWS], sample.weights[: tuning.SAMPLED_ROWS]
        self.one_hot = OneHot.of(sample.cells[: 4 * tuning.SAMPLED_ROWS], self.grid.offsets)
        scores = margins(self.forest, padded(cells.T), len(cells)) @ self.mix
        deviations = scores - np.average(scores, weights=weights)
        spread = np.sqrt(np.average(deviations**2, weights=weights))
        # Rounded, so that the last bits of a sum cannot differ between machines.
        self._least_fall = float(np.float32(tuning.LEAST_FALL * spread))

    def flags(self, cells: Bins) -> NDArray[np.bool_]:
        return self.decision.apply(margins(self.forest, padded(cells.T), len(cells))).flagged

    def contributions(self, cells: Bins) -> Floats:
        """Shape (rows, axes)."""
        return contributions(self._terms, cells.T, len(cells))

    def idle_sides(self, cells: Bins, sides: Iterable[Side]) -> dict[Side, NDArray[np.bool_]]:
        """Per side, the rows that would hardly score lower with the values that it cuts off."""
        changes, is_idle = curves(self._curves, cells)[:, 0], {}
        for axis, runs in sides:
            bins = slice(*self.grid.offsets[axis : axis + 2])
            cut_off = self._rows_by_bin[bins].copy()
            for first, last in runs:
                cut_off[first : last + 1] = 0
            is_idle[axis, runs] = (
                -(changes[:, bins] * cut_off).sum(axis=1) <= self._least_fall * cut_off.sum()
            )
        return is_idle

    def may_cut(self, cells: Bins) -> NDArray[np.bool_]:
        """The bounds that cut off values at which these rows, on average, would score lower."""
        return self._cuts(curves(self._curves, cells, summed=True)[0, 0] / len(cells))

    def may_cut_each(self, cells: Bins) -> Callable[[int], NDArray[np.bool_]]:
        """`may_cut` for one of these rows at a time. Their curves cost far less together."""
        changes = curves(self._curves, cells)[:, 0]
        return lambda row: self._cuts(changes[row])

    def has_idle_bound(self, box: Box, may_cut: NDArray[np.bool_]) -> bool:
        """Whether a box has a numeric bound that `may_cut` forbids."""
        for axis, runs in box:
            below, above = may_cut[:, slice(*self.grid.offsets[axis : axis + 2])]
            low, high = runs[-1]
            is_idle = (low > 1 and not below[low]) or (high < len(above) - 1 and not above[high])
            if is_idle and not self.grid.is_categorical[axis]:
                return True
        return False

    def _cuts(self, curve: Floats) -> NDArray[np.bool_]:
        falls, grid = -curve, self.grid
        self.one_hot.join(falls)
        falls -= self._least_fall
        return cuts_that_matter(grid.offsets, grid.is_categorical, falls, self._rows_by_bin)
