"""New rows inside a box, put together from the real rows in and next to it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from te2rules_spark.kernels.bits import NO_ROWS, ONE, lowest_bit, popcount
from te2rules_spark.kernels.hashing import scramble
from te2rules_spark.kernels.jit import kernel
from te2rules_spark.space.arrays import Bins, Bits, Floats, Ints

# Rows that fail this many sides or more are all as far from a box.
_FAR = 4


class Parents(NamedTuple):
    """The real rows that new ones are made from."""

    cells: Bins
    weights: Floats
    wanted: int
    """So many of them are used: those that fail the fewest sides."""


@kernel
def near_rows(passing: Bits, among: Bits, wanted: int) -> Ints:
    """Of the rows `among`, all that pass every side, and the nearest others up to `wanted`."""
    # Row k comes to hold the rows that fail at most k sides.
    within = np.empty((_FAR + 1, len(among)), np.uint64)
    for level in range(_FAR + 1):
        for word in range(len(among)):
            within[level, word] = among[word]
    for side in range(len(passing)):
        for level in range(_FAR - 1, -1, -1):
            for word in range(len(among)):
                nearer = within[level - 1, word] if level else NO_ROWS
                within[level, word] = within[level, word] & passing[side, word] | nearer
    sizes = np.zeros(_FAR + 2, np.int64)
    for level in range(_FAR + 1):
        for word in range(len(among)):
            sizes[level + 1] += popcount(within[level, word])
    rows, count = np.empty(max(sizes[1], wanted), np.int64), 0
    for level in range(_FAR + 1):
        size, room, passed = sizes[level + 1] - sizes[level], len(rows) - count, 0
        for word in range(len(among) if room else 0):
            left = within[level, word] & ~(within[level - 1, word] if level else NO_ROWS)
            while left:
                # Of a level that does not fit, rows are taken at even steps.
                passed += room
                if passed >= size:
                    rows[count] = np.uint64(word * 64) + lowest_bit(left)
                    count, passed = count + 1, passed - size if room < size else 0
                left &= left - ONE
    return rows[:count]


@kernel
def draw_inside(runs: Ints, parents: Parents, seed: int, drawn: Bins) -> None:
    """Fill `drawn`, of shape (rows, axes), with rows inside the box `runs`.

    A new row is a parent on the axes that the box leaves free. On the others it takes another
    parent's value wherever its own fails, and in half of the remaining places.
    """
    cells, count = parents.cells, len(parents.cells)
    passes = np.zeros((cells.shape[1], count), np.bool_)
    for run in range(len(runs)):
        axis, low, high = runs[run, 0], runs[run, 1], runs[run, 2]
        for row in range(count):
            passes[axis, row] |= (low <= cells[row, axis]) & (cells[row, axis] <= high)
    failures = np.zeros(count, np.int64)
    for run in range(len(runs)):
        if run == 0 or runs[run, 0] != runs[run - 1, 0]:
            for row in range(count):
                failures[row] += not passes[runs[run, 0], row]

    # The farthest parents that are used count, together, only for as many as were still wanted.
    shares, room = np.zeros(len(runs) + 1), parents.wanted
    for row in range(count):
        shares[failures[row]] += parents.weights[row] > 0
    for level in range(len(shares)):
        size = shares[level]
        shares[level], room = min(1.0, max(room, 0) / max(size, 1.0)), room - int(size)
    total = 0.0
    for row in range(count):
        total += parents.weights[row] * shares[failures[row]]
    chosen, passed, row = np.empty(len(drawn), np.int64), 0.0, -1
    for place in range(len(drawn)):
        while passed * len(drawn) <= (place + 0.5) * total and row < count - 1:
            row += 1
            passed += parents.weights[row] * shares[failures[row]]
        chosen[place] = row
        for axis in range(cells.shape[1]):
            drawn[place, axis] = cells[row, axis]

    donors, luck = np.empty(len(drawn), np.int64), np.uint64(seed)
    for run in range(len(runs)):
        axis, found = runs[run, 0], 0
        if run and axis == runs[run - 1, 0]:
            continue
        for parent in chosen:
            donors[found] = cells[parent, axis]
            found += passes[axis, parent]
        if not found:
            donors[0], found = runs[run, 1], 1
        for place in range(len(drawn)):
            luck = scramble(luck + ONE)
            if luck & ONE or not passes[axis, chosen[place]]:
                drawn[place, axis] = donors[
                    (luck >> np.uint64(32)) * np.uint64(found) >> np.uint64(32)
                ]
