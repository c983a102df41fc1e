"""New rows inside a box, put together from the real rows in and next to it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.allocating import empty, trues, zeros
from te2rules_spark.kernels.bits import NO_ROWS, ONE, lowest_bit, popcount
from te2rules_spark.kernels.hashing import scramble
from te2rules_spark.kernels.jit import helper, kernel
from te2rules_spark.space.arrays import Bins, Bits, Floats, Ints

# Rows that fail this many sides or more are all as far from a box.
_FAR = 4
_HALF = np.uint64(32)


class Parents(NamedTuple):
    """The real rows that new ones are made from."""

    cells: Bins
    weights: Floats
    groups: Ints
    """Per axis, its group. Neighbours that make up one one-hot category share theirs."""
    wanted: int
    """So many of them are used: those that fail the fewest sides."""


@kernel
def near_rows(passing: Bits, among: Bits, wanted: int) -> Ints:
    """Of the rows `among`, all that pass every side, and the nearest others up to `wanted`."""
    # Row k comes to hold the rows that fail at most k sides.
    within = empty((_FAR + 1, len(among)), np.uint64)
    for level in range(_FAR + 1):
        for word in range(len(among)):
            within[level, word] = among[word]
    for side in range(len(passing)):
        for level in range(_FAR - 1, -1, -1):
            for word in range(len(among)):
                nearer = within[level - 1, word] if level else NO_ROWS
                within[level, word] = within[level, word] & passing[side, word] | nearer
    sizes = zeros(_FAR + 2, np.int64)
    for level in range(_FAR + 1):
        for word in range(len(among)):
            sizes[level + 1] += popcount(within[level, word])
    rows, count = empty(max(sizes[1], wanted), np.int64), 0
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

    A new row is a parent on the groups that the box leaves free. On the others it takes another
    parent's values wherever its own fail, and in half of the remaining places.
    """
    cells, groups = parents.cells, parents.groups
    passes = trues((len(groups), len(cells)), np.bool_)
    is_tested, failures = zeros(len(groups), np.bool_), zeros(len(cells), np.int64)
    for run in range(len(runs)):
        axis = runs[run, 0]
        is_tested[groups[axis]] = True
        if run == 0 or axis != runs[run - 1, 0]:
            for row in range(len(cells)):
                if not _is_allowed(runs, run, cells[row, axis]):
                    failures[row] += passes[groups[axis], row]
                    passes[groups[axis], row] = False

    chosen, donors = empty(len(drawn), np.int64), empty(len(drawn), np.int64)
    _choose(parents, failures, zeros(len(runs) + 1, np.float64), chosen)
    for place in range(len(drawn)):
        for axis in range(len(groups)):
            drawn[place, axis] = cells[chosen[place], axis]
    luck, end = np.uint64(seed), 0
    while end < len(groups):
        first, group, found = end, groups[end], 0
        while end < len(groups) and groups[end] == group:
            end += 1
        for place in range(len(drawn) * is_tested[group]):
            donors[found] = chosen[place]
            found += passes[group, chosen[place]]
        for place in range(len(drawn) if found else 0):
            luck = scramble(luck + ONE)
            if luck & ONE or not passes[group, chosen[place]]:
                donor = donors[(luck >> _HALF) * np.uint64(found) >> _HALF]
                for axis in range(first, end):
                    drawn[place, axis] = cells[donor, axis]
    # A side that no parent passes has had no donor.
    for run in range(len(runs)):
        axis = runs[run, 0]
        for place in range(len(drawn) if run == 0 or axis != runs[run - 1, 0] else 0):
            if not _is_allowed(runs, run, drawn[place, axis]):
                drawn[place, axis] = runs[run, 1]


@kernel
def rows_inside(runs: Ints, cells: Bins) -> NDArray[np.bool_]:
    """Which of a few rows lie inside the box `runs`."""
    inside = trues(len(cells), np.bool_)
    for run in range(len(runs)):
        if run == 0 or runs[run, 0] != runs[run - 1, 0]:
            for row in range(len(cells)):
                inside[row] &= _is_allowed(runs, run, cells[row, runs[run, 0]])
    return inside


@helper
def _is_allowed(runs: Ints, first: int, value: int) -> bool:
    """Whether a value lies in one of the runs of an axis, which start at row `first`."""
    run, is_allowed = first, False
    while run < len(runs) and runs[run, 0] == runs[first, 0]:
        is_allowed |= (runs[run, 1] <= value) & (value <= runs[run, 2])
        run += 1
    return is_allowed


@helper
def _choose(parents: Parents, failures: Ints, shares: Floats, chosen: Ints) -> None:
    """Choose parents at even steps of weight. The farthest count only for as many as are wanted."""
    weights, room, total = parents.weights, parents.wanted, 0.0
    for row in range(len(weights)):
        shares[failures[row]] += weights[row] > 0
    for level in range(len(shares)):
        size = shares[level]
        shares[level], room = min(1.0, max(room, 0) / max(size, 1.0)), room - int(size)
    for row in range(len(weights)):
        total += weights[row] * shares[failures[row]]
    passed, row = 0.0, -1
    for place in range(len(chosen)):
        while passed * len(chosen) <= (place + 0.5) * total and row < len(weights) - 1:
            row += 1
            passed += weights[row] * shares[failures[row]]
        chosen[place] = row
