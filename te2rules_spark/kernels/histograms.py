"""Add up the weights of the selected rows, in all or by bin.

Where rows are many, one word of them in each stride is looked at, and counts for the whole
stride. Uncovered rows are thinned apart from the others, as they may be few and matter most.
"""

from __future__ import annotations

import numpy as np

from te2rules_spark.kernels.bits import NO_ROWS, ONE, lowest_bit, popcount
from te2rules_spark.kernels.jit import helper
from te2rules_spark.kernels.merit import GAIN, POSITIVES, SUPPORT
from te2rules_spark.kernels.vectors import add_to_row
from te2rules_spark.kernels.workspace import Axes, Rows, Selection, coarse_bin
from te2rules_spark.space.arrays import Floats, Ints


@helper
def stride_for(rows: Rows, selection: Selection, is_uncovered: int, most: int) -> int:
    """The power of two that thins the selected rows of one kind to `most` or fewer."""
    flip, count, stride = NO_ROWS if is_uncovered else ~NO_ROWS, 0, 1
    for word in range(len(selection.rows)):
        count += popcount(selection.rows[word] & (rows.uncovered[word] ^ flip))
    while count > most * stride:
        stride *= 2
    return stride


@helper
def totals(rows: Rows, selection: Selection) -> tuple[float, float, float]:
    """The gain, positives and support of the selected rows."""
    gain = positives = support = 0.0
    for is_uncovered in range(2):
        stride = selection.strides[is_uncovered]
        for row in selection.listed[: _list(rows, selection, is_uncovered, stride)]:
            worth = _worth(rows.weights, row, is_uncovered, stride)
            gain, positives, support = gain + worth[0], positives + worth[1], support + worth[2]
    return gain, positives, support


@helper
def fill_one_axis(rows: Rows, selection: Selection, axes: Axes, axis: int) -> None:
    """Add the selected rows to one axis's histogram."""
    column, histogram = rows.columns[axis], selection.histogram[axes.offsets[axis] :]
    for is_uncovered in range(2):
        stride = selection.strides[is_uncovered]
        for row in selection.listed[: _list(rows, selection, is_uncovered, stride)]:
            add_to_row(histogram, column[row], _worth(rows.weights, row, is_uncovered, stride))


@helper
def fill_axes(
    rows: Rows, selection: Selection, axes: Axes, wanted: Ints, glance: int, is_coarse: bool
) -> None:
    """Add up to `glance` selected rows of each kind to the histograms of the `wanted` axes."""
    for is_uncovered in range(2):
        stride = stride_for(rows, selection, is_uncovered, glance)
        for row in selection.listed[: _list(rows, selection, is_uncovered, stride)]:
            worth, cell = _worth(rows.weights, row, is_uncovered, stride), rows.cells[row]
            for position in range(len(wanted)):
                axis = np.uint64(wanted[position])
                slot = axes.offsets[axis] + coarse_bin(cell[axis], axes.shifts[axis] * is_coarse)
                add_to_row(selection.histogram, slot, worth)


@helper
def _list(rows: Rows, selection: Selection, is_uncovered: int, stride: int) -> np.int64:
    """Put the selected rows of one kind in `selection.listed`, and return their number."""
    flip, count = NO_ROWS if is_uncovered else ~NO_ROWS, NO_ROWS
    for word in range(0, len(selection.rows), stride):
        left = selection.rows[word] & (rows.uncovered[word] ^ flip)
        while left:
            selection.listed[count] = np.uint64(word * 64) + lowest_bit(left)
            left &= left - ONE
            count += ONE
    return np.int64(count)


@helper
def _worth(
    weights: Floats, row: int, is_uncovered: int, stride: int
) -> tuple[float, float, float, float]:
    """What a row adds to its bin: gain, positives, support, and that it is there."""
    return (
        is_uncovered * stride * weights[row, GAIN],
        stride * weights[row, POSITIVES],
        stride * weights[row, SUPPORT],
        1.0,
    )
