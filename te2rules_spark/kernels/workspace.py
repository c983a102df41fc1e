"""The arrays that refinement works on. An array by bin starts each axis at its offset."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.jit import helper
from te2rules_spark.space.arrays import Bins, Bits, Floats, Ints

# The two ends of a range, as rows of `Freedom.may_cut` and `Freedom.is_paid`.
BELOW, ABOVE = range(2)
# Beside the three weights of its rows, a histogram's bin holds their number.
ROWS = 3


class Rows(NamedTuple):
    """The rows that a box is refined on."""

    columns: Bins
    """Shape (axes, rows), padded to whole words."""
    cells: Bins
    """The same bins in shape (rows, axes)."""
    weights: Floats
    """Shape (rows, 3): gain, positives and support."""
    live: Bits
    """The rows to look at."""
    uncovered: Bits
    """The rows whose gain counts."""


class Axes(NamedTuple):
    offsets: Ints
    is_categorical: NDArray[np.bool_]
    shifts: Ints
    """Per axis, how often its bins are halved when it is only glanced at. See `coarse_bin`."""
    leaders: Ints
    """Per bin, the bin that stands for its lump of categories."""
    names: Floats
    """Per leading bin, the names that it takes to list its lump."""
    digit_costs: Floats
    """Per bin, what a bound just above it costs beyond 1."""


class Freedom(NamedTuple):
    """The sides that the box may have."""

    witness: Ints
    """Per axis, the bin that the box must keep, or -1."""
    shortlist: NDArray[np.bool_]
    """The axes on which a new side is looked for, short of the last resort."""
    may_cut: NDArray[np.bool_]
    """Shape (2, bins): whether the values below a bin may be cut off, and those above it.

    For a category, the first row says whether it may be left out.
    """
    is_paid: NDArray[np.bool_]
    """Shape (2, axes): the bounds that the rule has in any case, and so moves for free."""


class Draft(NamedTuple):
    """The box being refined."""

    has_side: NDArray[np.bool_]
    """Per axis. Where it is false, the other fields are stale."""
    costs: Floats
    allowed: NDArray[np.bool_]
    """Per bin."""
    passing: Bits
    """Per axis, the rows that pass its side."""


class Selection(NamedTuple):
    """Some of the rows, and their histograms."""

    rows: Bits
    strides: Ints
    """How far the covered rows are thinned, and the uncovered ones."""
    listed: NDArray[np.uint32]
    histogram: Floats
    """Shape (bins, 4). It is all zero between uses."""


class Ranking(NamedTuple):
    """One axis's occupied bins, in the order in which a side takes them."""

    bins: Ints
    edges: Ints
    """For numbers, item i is the bin above which a bound parts the first i bins from the rest."""
    sums: Floats
    """Row i adds up the weights of the first i bins. The last row is the missing bin's."""


class Workspace(NamedTuple):
    axes: Axes
    freedom: Freedom
    draft: Draft
    selection: Selection
    ranking: Ranking
    open_axes: Ints


@helper
def coarse_bin(number: int, shift: int) -> int:
    """Merge every 2 ** shift bins, but leave the missing one to itself."""
    return (number + (1 << shift) - 1) >> shift
