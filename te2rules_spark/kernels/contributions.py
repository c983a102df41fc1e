"""Exact path-dependent TreeSHAP values, from bins.

The players are the trees' own inputs, so the repeated splits of a path on one input are one
player, and each one-hot input is a player of its own, as in the libraries' own figures. An axis
gets the sum over the inputs that are made from it.

A shallow term (see `terms`) is walked (see `quadrature`) once per pattern of its tests, and rows
look their pattern up. With fewer rows than patterns, only the rows' own are walked. The arithmetic
is the same, so a row's figures do not depend, to the last bit, on the rows that come with it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.bits import aligned
from te2rules_spark.kernels.jit import kernel
from te2rules_spark.kernels.quadrature import LANES, Walk, mark_right_turns, walk_term
from te2rules_spark.kernels.quads import add_across, quad_at
from te2rules_spark.kernels.terms import (
    FIRST_TEST,
    MOST_TESTS,
    TESTS,
    Terms,
)
from te2rules_spark.space.arrays import Bins, Floats, Ints
from te2rules_spark.space.forest import AXIS

# Enough rows to repay walking every pattern, and few enough that their sums stay in the cache.
_ROWS_AT_ONCE = 8_192


def contributions(terms: Terms, columns: Bins, rows: int) -> Floats:
    """Shape (rows, axes). `terms` is `Terms.of(forest, mix)`, which is worth keeping."""
    walk = Walk.of(terms)
    result, table = np.empty((len(columns), rows)), aligned(1, LANES * MOST_TESTS, np.float64)[0]
    for start in range(0, rows, _ROWS_AT_ONCE):
        part = np.array(columns[:, :rows][:, start : start + _ROWS_AT_ONCE], order="C")
        count = part.shape[1]
        # The last row takes the unused slots of a table. An odd width spreads rows over the cache.
        sums = aligned(len(columns) + 1, (count + 7) // 8 * 8 | 8, np.float64)
        sums[:] = 0
        patterns = np.zeros((2, max(sums.shape[1], LANES)), np.uint8)
        patterns[1] = np.arange(patterns.shape[1]) % LANES
        slots = np.zeros(MOST_TESTS, np.int64)
        _add_terms(terms, walk, part, patterns, slots, table, sums.reshape(-1), sums.shape[1])
        result[:, start : start + count] = sums[:-1, :count]
    return result.T


@kernel
def _add_terms(
    terms: Terms,
    walk: Walk,
    columns: Bins,
    patterns: NDArray[np.uint8],
    slots: Ints,
    table: Floats,
    sums: Floats,
    width: int,
) -> None:
    rows, own, every = columns.shape[1], patterns[0], patterns[1]
    for number in range(len(terms.terms)):
        term = terms.terms[number]
        tests, used = term[TESTS], 0
        if not tests:
            for first in range(0, rows, LANES):
                lanes = LANES if first + LANES < rows else rows - first
                walk_term(terms, number, walk, lanes, columns, first, own, slots, sums, width)
            continue
        for row in range(rows):
            own[row] = 0
        for slot in range(MOST_TESTS):
            slots[slot] = len(columns)
        for test in range(tests):
            node = term[FIRST_TEST + test]
            mark_right_turns(terms, node, columns, 0, rows, test, own)
            slot = 0
            while slot < used and slots[slot] != terms.nodes[node, AXIS]:
                slot += 1
            slots[slot] = terms.nodes[node, AXIS]
            used += slot == used
        # `own` holds each row's pattern, and `every` counts 0, 1, 2 and so on.
        lanes, walked, lane_of = (
            (rows, own, every) if rows < 1 << tests else (1 << tests, every, own)
        )
        for place in range(lanes * MOST_TESTS):
            table[place] = 0
        walk_term(terms, number, walk, lanes, columns, 0, walked, slots, table, width)
        for slot in range(0, used, 4):
            a, b = slots[slot] * width, slots[slot + 1] * width
            c, d = slots[slot + 2] * width, slots[slot + 3] * width
            for quad in range((rows + 3) // 4):
                row = 4 * quad
                found = (
                    quad_at(table, lane_of[row] * MOST_TESTS + slot),
                    quad_at(table, lane_of[row + 1] * MOST_TESTS + slot),
                    quad_at(table, lane_of[row + 2] * MOST_TESTS + slot),
                    quad_at(table, lane_of[row + 3] * MOST_TESTS + slot),
                )
                add_across(sums, (a + row, b + row, c + row, d + row), found)
