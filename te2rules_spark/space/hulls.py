"""Cut a long list of boxes into bundles, each with a hull: a box that holds all of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from te2rules_spark.space.arrays import Floats, Ints
from te2rules_spark.space.boxes import Box
from te2rules_spark.space.grid import MISSING_BIN

# Costs, with counting one box on all rows as 1: setting up a bundle, and copying all rows out.
_SETUP_COST, _COPYING_COST = 6, 30
_LONGEST = 1_024
# What a box reaches on an axis: 1 if it takes missing values, its lowest bin negated, and its
# highest. The hull of several boxes is then their maximum.
_MISSING, _LOW, _HIGH = range(3)


def bundled(boxes: Sequence[Box], offsets: Ints, rows_by_bin: Ints) -> Iterator[tuple[int, Box]]:
    """Each bundle's length and hull. They are cut so that counting inside hulls costs little."""
    running, last_bins = np.cumsum(rows_by_bin, dtype=np.float64), np.diff(offsets) - 1
    for start in range(0, len(boxes), _LONGEST):
        waiting = [_reaches(boxes[start : start + _LONGEST], last_bins)]
        while waiting:
            reaches = waiting.pop()
            heads, tails = (_costs(part, offsets, running) for part in (reaches, reaches[::-1]))
            apart = heads[:-1] + tails[-2::-1] + _SETUP_COST
            if len(apart) and apart.min() < heads[-1]:
                waiting += [reaches[apart.argmin() + 1 :], reaches[: apart.argmin() + 1]]
            else:
                yield len(reaches), _box(reaches.max(axis=0), last_bins)


def _reaches(boxes: Sequence[Box], last_bins: Ints) -> Ints:
    """Shape (boxes, axes, 3)."""
    reaches = np.ones((len(boxes), len(last_bins), 3), np.int64)
    reaches[..., _LOW], reaches[..., _HIGH] = -1, last_bins
    for of_box, box in zip(reaches, boxes, strict=True):
        for axis, runs in box:
            present = [(max(low, 1), high) for low, high in runs if high != MISSING_BIN]
            low, high = (present[0][0], present[-1][1]) if present else (last_bins[axis] + 1, 0)
            of_box[axis] = bool(runs) and runs[0][0] == MISSING_BIN, -low, high
    return reaches


def _costs(reaches: Ints, offsets: Ints, running: Floats) -> Floats:
    """That of counting the first 1, 2, 3... boxes in their hull, were the axes independent."""
    hulls, starts = np.maximum.accumulate(reaches), offsets[:-1]
    before = np.append(0, running)[starts]
    present = running[starts + hulls[..., _HIGH]] - running[starts - hulls[..., _LOW] - 1]
    rows = np.maximum(present, 0) + hulls[..., _MISSING] * (running[starts] - before)
    shares = (rows / np.maximum(running[offsets[1:] - 1] - before, 1)).prod(axis=1)
    return shares * (_COPYING_COST + np.arange(1, len(reaches) + 1))


def _box(reach: Ints, last_bins: Ints) -> Box:
    sides = []
    for axis, (has_missing, negated_low, high) in enumerate(reach.tolist()):
        if not has_missing or -negated_low > 1 or high < last_bins[axis]:
            runs = [(MISSING_BIN, MISSING_BIN)] * has_missing
            sides.append((axis, (*runs, *[(-negated_low, high)] * (-negated_low <= high))))
    return tuple(sides)
