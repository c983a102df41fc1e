"""Columns of 0 and 1 that together stand for one category, as after `pandas.get_dummies`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from te2rules_spark.space.arrays import Bins, Floats, Ints


def one_hot_groups(cells: Bins) -> Ints:
    """Number the axes so that neighbours of which at most one is ever on share a number."""
    groups, taken, number = [], None, -1
    for column in np.ascontiguousarray(cells.T):
        low, high = column.min(), column.max()
        is_on = column > low if ((column == low) | (column == high)).all() else None
        if is_on is None or taken is None or (is_on & taken).any():
            number, taken = number + 1, is_on
        else:
            taken = taken | is_on
        groups.append(number)
    return np.array(groups, np.int64)


class OneHot(NamedTuple):
    """The axes that share a group, each with its two places in an array by bin."""

    of_axes: Ints
    """The group of every axis, shared or not."""
    groups: Ints
    off: Ints
    on: Ints

    @classmethod
    def of(cls, cells: Bins, offsets: Ints) -> OneHot:
        groups = one_hot_groups(cells)
        axes = np.flatnonzero((np.bincount(groups)[groups] > 1) & (np.ptp(cells, axis=0) > 0))
        off, on = (offsets[axes] + end(cells, axis=0)[axes] for end in (np.min, np.max))
        return cls(groups, groups[axes], off, on)

    def join(self, curve: Floats) -> None:
        """Make a score curve allow for the rule that turning one axis on turns the others off."""
        leaving = curve[self.off]
        curve[self.on] += np.bincount(self.groups, leaving)[self.groups] - leaving
