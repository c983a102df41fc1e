"""Lumps: the categories that the search takes for one value."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.space.arrays import Floats, Ints
from te2rules_spark.space.boxes import Box, Runs, runs_of
from te2rules_spark.space.forest import AXIS, TABLE, Forest
from te2rules_spark.space.grid import MISSING_BIN, Grid


class Lumps(NamedTuple):
    """Both arrays are by bin, and start each axis at its offset."""

    leaders: Ints
    """The bin that stands for a bin's lump. A number is a lump of its own."""
    names: Floats
    """How many names it takes to list the lump that a bin leads."""

    @classmethod
    def of(cls, grid: Grid, forest: Forest, rows_by_bin: Ints, fewest_rows: int = 0) -> Lumps:
        """Categories that every split sends the same way are one lump.

        Those with under `fewest_rows` rows are never named: see `_unnamed`.
        """
        leaders = np.arange(grid.offsets[-1]) - np.repeat(grid.offsets[:-1], np.diff(grid.offsets))
        names = np.ones(len(leaders))
        splits = np.unique(forest.nodes[forest.nodes[:, TABLE] > 0][:, [AXIS, TABLE]], axis=0)
        for axis in np.flatnonzero(grid.is_categorical):
            bins, count = slice(*grid.offsets[axis : axis + 2]), grid.axes[axis].bins
            starts = splits[splits[:, 0] == axis, 1].tolist()
            lumps = (np.arange(count) != MISSING_BIN).astype(np.int64)
            for start in starts:
                goes_left = forest.tables[start : start + count]
                lumps = np.unique(2 * lumps + goes_left, return_inverse=True)[1]
            rows = rows_by_bin[bins]
            lumps[_unnamed(lumps, rows, fewest_rows)] = lumps.max() + 1
            # The commonest value leads, so that values which only went along never move its rows.
            leader_of = np.zeros(lumps.max() + 1, np.int64)
            for number in np.argsort(rows * (rows >= fewest_rows), kind="stable").tolist():
                leader_of[lumps[number]] = number
            leaders[bins] = leader_of[lumps]
            names[bins] = np.bincount(leaders[bins], minlength=count)
            if rows[lumps == lumps[-1]].any():
                # That lump cannot be listed, so the other side is always the shorter.
                names[bins][leaders[bins][-1]] = count
        return cls(leaders, names)

    def whole(self, box: Box, grid: Grid) -> Box:
        """The box with each category on the side of its lump's leader."""
        sides = ((axis, self._whole(axis, runs, grid)) for axis, runs in box)
        return tuple(sides)

    def _whole(self, axis: int, runs: Runs, grid: Grid) -> Runs:
        if not grid.is_categorical[axis]:
            return runs
        bins = slice(*grid.offsets[axis : axis + 2])
        leaders, names = self.leaders[bins], self.names[bins]
        allowed = np.zeros(len(leaders), np.bool_)
        for first, last in runs:
            allowed[first : last + 1] = True
        feature = grid.axes[axis].feature
        if feature and not feature.accepts_unseen and names[leaders[-1]] == 1:
            # No other value can occur, so the side may be told by whichever names are fewer.
            allowed[-1] = 2 * allowed[1:-1].sum() > len(allowed) - 2
        return runs_of(allowed[leaders])


def _unnamed(lumps: Ints, rows: Ints, fewest_rows: int) -> NDArray[np.bool_]:
    """The bins that go with an axis's last one, which holds every value that has no bin.

    A condition cannot list that bin, so it always lists the other side, and never names these.
    """
    is_rare = rows < fewest_rows
    is_rare[MISSING_BIN] = False
    # A lump that is mostly rare values stays whole, as the model treats its few others alike.
    goes_along = 2 * np.bincount(lumps, rows * is_rare) > np.bincount(lumps, rows)
    # So does one with most of the names, unless that would hide rows which the model tells apart.
    is_long = 2 * np.bincount(lumps) > len(lumps)
    goes_along |= is_long & ((np.arange(len(is_long)) == lumps[-1]) | (rows[-1] == 0))
    return is_rare | goes_along[lumps] | (np.arange(len(lumps)) == len(lumps) - 1)
