"""Count an ordered list of boxes, at a cost that follows the rows near each box.

The boxes are cut into bundles of neighbours in the list, and a bundle is counted only on the rows
inside its hull. A tail's rules stand region by region, so their hulls hold few of the rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from te2rules_spark.kernels.bits import NO_ROWS, aligned, all_rows, listed, to_bits, to_mask
from te2rules_spark.kernels.counting import fill_sides, matches
from te2rules_spark.kernels.jit import kernel
from te2rules_spark.kernels.vectors import BAND_WORDS, band_at, put_band, rows_in
from te2rules_spark.space.arrays import Bins, Bits, Ints
from te2rules_spark.space.boxes import EVERYTHING, Box, BoxSet, Conjunctions
from te2rules_spark.space.hulls import bundled

# Copying a hull's rows out is not worth it if they are more than this share.
_MOST_COPIED = 0.3


class Bundles(NamedTuple):
    hulls: BoxSet
    members: list[BoxSet]
    near_sides: int
    """The sides of the first bundle's boxes, if their near misses are wanted."""

    @classmethod
    def of(cls, boxes: Sequence[Box], near: int, offsets: Ints, rows_by_bin: Ints) -> Bundles:
        """Near misses lie outside a hull, so the first `near` boxes are counted on all rows."""
        hulls, members, start = [], [], 0
        first = [(near, EVERYTHING)] if near else []
        for length, hull in (*first, *bundled(boxes[near:], offsets, rows_by_bin)):
            hulls.append(hull)
            members.append(BoxSet.of(boxes[start : start + length]))
            start += length
        return cls(BoxSet.of(hulls), members, sum(map(len, boxes[:near])))

    @property
    def size(self) -> int:
        return sum(boxes.size for boxes in self.members)


class Totals(NamedTuple):
    support: Ints
    """Per box."""
    added: Ints
    """Per box, the rows that no earlier box has."""
    near: Ints
    """Per side, for as many boxes as it has room: the rows that fail that side and no other."""


def tally(columns: Bins, rows: int, bundles: Bundles, totals: Totals) -> None:
    """Add some rows to `totals`. `columns` is padded to whole words."""
    is_unclaimed, copies, first = np.ones(rows, np.bool_), np.empty_like(columns), 0
    for hull, boxes in zip(matches(columns, rows, bundles.hulls), bundles.members, strict=True):
        own = slice(first, first + boxes.size)
        part = Totals(totals.support[own], totals.added[own], totals.near[: 0 if first else None])
        first, inside = own.stop, listed(hull)
        if len(inside) > _MOST_COPIED * rows:
            unclaimed = to_bits(is_unclaimed)
            _tally_rows(columns, hull, boxes, unclaimed, part)
            is_unclaimed = to_mask(unclaimed, rows)
        elif len(inside):
            _copy_rows(columns, np.unique(boxes.runs[:, 1]), inside, copies)
            unclaimed = to_bits(is_unclaimed[inside])
            _tally_rows(copies, all_rows(len(inside)), boxes, unclaimed, part)
            is_unclaimed[inside] = to_mask(unclaimed, len(inside))


def _tally_rows(columns: Bins, present: Bits, boxes: BoxSet, unclaimed: Bits, part: Totals) -> None:
    bits = aligned(boxes.sides + 2, BAND_WORDS, np.uint64)
    for first in range(0, len(present), BAND_WORDS):
        words = slice(first, first + BAND_WORDS)
        count = len(present[words])
        bits[:], bits[-2, :count], bits[-1, :count] = NO_ROWS, present[words], unclaimed[words]
        fill_sides(columns, boxes.runs, first, bits)
        _tally_band(bits, boxes.boxes, part)
        unclaimed[words] = bits[-1, :count]


@kernel
def _copy_rows(columns: Bins, axes: Ints, rows: Ints, copies: Bins) -> None:
    for axis in axes:
        source, target = columns[axis], copies[axis]
        for place in range(len(rows)):
            target[place] = source[np.uint64(rows[place])]


@kernel
def _tally_band(bits: Bits, sets: Conjunctions, totals: Totals) -> None:
    """`bits` has a band per side, then that of all rows, and last that of the unclaimed ones."""
    starts, members, near = sets.starts, sets.members, totals.near
    everyone, unclaimed = band_at(bits, len(bits) - 2), band_at(bits, len(bits) - 1)
    for index in range(len(totals.support)):
        sides = members[starts[index] : starts[index + 1]]
        passing = nearly = everyone
        wants_near = starts[index] < len(near)
        for side in sides:
            if wants_near:
                nearly = passing | nearly & band_at(bits, side)
            passing &= band_at(bits, side)
        inside = rows_in(passing)
        if inside:
            totals.support[index] += inside
            totals.added[index] += rows_in(passing & unclaimed)
            unclaimed = unclaimed - passing
        if wants_near and rows_in(nearly) > inside:
            for position, side in enumerate(sides):
                near[starts[index] + position] += rows_in(nearly - band_at(bits, side))
    put_band(bits, len(bits) - 1, unclaimed)
