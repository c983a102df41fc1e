"""Find the leaves of a tree that a row could reach by changing one column.

Those are the leaves on whose path the row fails the splits of one column and no other. Each find
is a detour: the leaf, its fork, and the row. The fork is the last node on the way that a split on
that column leads to.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.bits import ONE, in_range, lowest_bit
from te2rules_spark.kernels.jit import helper
from te2rules_spark.kernels.scoring import child_of
from te2rules_spark.space.arrays import Bins
from te2rules_spark.space.forest import AXIS, HIGH, LEFT, LOW, RIGHT, TABLE

ROWS_AT_ONCE = 128

_Places = NDArray[np.uint32]
# A row's state is 0 on its own path. It is then the name of the one column that it has failed,
# which is 1 more than the level of the path's first split on it. After that the row is lost.
_LOST = np.uint8(255)


class Roads(NamedTuple):
    nodes: _Places
    tables: NDArray[np.bool_]
    led_by: _Places
    """Per node, the column of its parent's split."""
    is_open: NDArray[np.bool_]
    """Per node, whether a row that fails its parent's split may still go there."""


class Walk(NamedTuple):
    columns: Bins
    """The rows, in shape (axes, ROWS_AT_ONCE)."""
    found: _Places
    """The detours."""
    own: _Places
    """Each row's own leaf. The second half takes what is written only to spare a branch."""
    path: _Places
    states: NDArray[np.uint8]
    """Per level and side, a byte per row."""

    @classmethod
    def of(cls, depth: int, leaves: int, cells: Bins) -> Walk:
        return cls(
            np.zeros((cells.shape[1], ROWS_AT_ONCE), cells.dtype),
            np.empty((min(len(cells), ROWS_AT_ONCE) * leaves + 1, 3), np.uint32),
            np.empty(2 * ROWS_AT_ONCE, np.uint32),
            np.zeros((4, depth + 2), np.uint32),
            np.empty((2 * depth + 2, ROWS_AT_ONCE), np.uint8),
        )


@helper
def walk_each(roads: Roads, root: int, rows: int, walk: Walk) -> int:
    """Returns the number of detours. Each is begun at its fork, and later taken to its leaf."""
    (nodes, tables, led_by, is_open), found, count = roads, walk.found, 0
    for row in range(rows):
        node, fork, place = np.uint32(root), np.uint32(0), count - 1
        while True:
            while nodes[node, LEFT] != node:
                child = child_of(nodes, tables, node, walk.columns[nodes[node, AXIS], row])
                other = nodes[node, LEFT] ^ nodes[node, RIGHT] ^ child
                is_free = led_by[child] == led_by[fork]
                found[np.uint64(count), 1] = other
                count += is_open[other] & (is_free | (fork == 0))
                node, fork = child, child if is_free & (fork > 0) else fork
            if fork:
                found[place, 0], found[place, 1], found[place, 2] = node, fork, row
            else:
                walk.own[row] = node
            place += 1
            if place == count:
                break
            node = fork = found[place, 1]
    return count


@helper
def walk_together(roads: Roads, root: int, rows: int, walk: Walk) -> int:
    """The same, with all rows going down the tree at once, each as a byte: its state."""
    nodes, led_by, found, states = roads.nodes, roads.led_by, walk.found, walk.states
    at, visits, names, forks = walk.path[0], walk.path[1], walk.path[2], walk.path[3]
    for row in range(ROWS_AT_ONCE):
        states[0, row] = 0 if row < rows else _LOST
    level, count, at[0], visits[0] = 0, 0, root, 0
    while level >= 0:
        node, side = at[level], visits[level]
        here = np.uint64(2 * level + visits[level - 1] - 2 if level else 0)
        visits[level] += 1
        if side == 0:
            first = in_range(states, here, 0, 0, _LOST - 1)
            second = in_range(states, here, 1, 0, _LOST - 1)
            if not first | second:
                level -= 1
                continue
            if nodes[node, LEFT] == node:
                for above in range(level):
                    if names[above] != _LOST:
                        forks[names[above]] = at[above + 1]
                for half in range(2):
                    arrived = second if half else first
                    while arrived:
                        lane = np.uint64(64 * half + lowest_bit(arrived))
                        arrived &= arrived - ONE
                        name, place = states[here, lane], np.uint64(count)
                        found[place, 0], found[place, 1], found[place, 2] = node, forks[name], lane
                        walk.own[lane + np.uint64(ROWS_AT_ONCE * (name > 0))] = node
                        count += name > 0
                level -= 1
                continue
            column = led_by[nodes[node, LEFT]]
            name = np.uint8(_LOST if level >= _LOST else level + 1)
            for above in range(level):
                name = np.uint8(names[above]) if led_by[at[above + 1]] == column else name
            names[level] = name
            _split(roads, node, name, walk.columns, states, here, np.uint64(2 * level + 1))
        if side == 2:
            level -= 1
        else:
            level += 1
            at[level], visits[level] = nodes[node, LEFT + side], 0
    return count


@helper
def _split(
    roads: Roads, node: Any, name: Any, columns: Bins, states: Any, here: Any, left: Any
) -> None:
    """From the states at a split, find those at its children."""
    nodes, tables, _, is_open = roads
    bins, table = columns[nodes[node, AXIS]], np.uint64(nodes[node, TABLE])
    low, high = bins.dtype.type(nodes[node, LOW]), bins.dtype.type(nodes[node, HIGH])
    state, lefts, rights = states[here], states[left], states[left + ONE]
    if table:
        for row in range(ROWS_AT_ONCE):
            lefts[row] = tables[table + bins[row]]
    else:
        for row in range(ROWS_AT_ONCE):
            lefts[row] = (low <= bins[row]) & (bins[row] <= high)
    as_left = name if is_open[nodes[node, LEFT]] else _LOST
    as_right = name if is_open[nodes[node, RIGHT]] else _LOST
    for row in range(ROWS_AT_ONCE):
        passed, goes_left = state[row], lefts[row] != 0
        is_free = (passed == 0) | (passed == name)
        lefts[row] = passed if goes_left else as_left if is_free else _LOST
        rights[row] = passed if not goes_left else as_right if is_free else _LOST
