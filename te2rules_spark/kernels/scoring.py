"""Send binned rows down the trees.

The top levels of a tree, its crown, are passed by a thousand rows at once as bits, with each
distinct test computed once for all trees. Below the crown most nodes get no row, so there
the rows walk.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.allocating import empty
from te2rules_spark.kernels.bits import NO_ROWS
from te2rules_spark.kernels.counting import fill_sides
from te2rules_spark.kernels.jit import helper, kernel
from te2rules_spark.space.arrays import Bins, Bits, Ints
from te2rules_spark.space.forest import AXIS, CROWN_LEVELS, HIGH, LEFT, LOW, TABLE, Crowns, Forest

_Places = NDArray[np.uint32]

_WORDS = 32
# Byte i of entry b is bit i of b.
_BITS_AS_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)


def margins(forest: Forest, columns: Bins, rows: int) -> NDArray[np.floating[Any]]:
    """Shape (rows, outputs). `columns` is padded to whole words."""
    totals = np.tile(forest.base, (rows, 1))
    is_deep = forest.crowns.depths.max() > CROWN_LEVELS
    for first in range(0, columns.shape[1] // 64, _WORDS):
        tests = np.zeros(
            (forest.crowns.tests, min(_WORDS, columns.shape[1] // 64 - first)), np.uint64
        )
        fill_sides(columns, forest.crowns.runs, first, tests)
        stretch = slice(64 * first, 64 * (first + _WORDS))
        cells = np.ascontiguousarray(columns[: len(columns) if is_deep else 0, stretch].T)
        _add_leaves(forest, tests, cells, totals[stretch])
    return totals


@kernel
def _add_leaves(
    forest: Forest, tests: Bits, cells: Bins, totals: NDArray[np.floating[Any]]
) -> None:
    values, words = forest.values, tests.shape[1]
    reached = empty((2 << CROWN_LEVELS, words), np.uint64)
    turns = empty((CROWN_LEVELS, words), np.uint64)
    routes, at = empty(8 * words, np.uint64), empty(len(totals), np.uint32)
    moving, route_of = empty(len(at), np.uint32), routes.view(np.uint8)
    for tree in range(len(forest.roots)):
        depth, exits = forest.crowns.depths[tree], forest.crowns.exits[tree]
        _pass_crown(forest.crowns, tree, tests, reached, turns)
        _spell_routes(turns[:depth], routes)
        for row in range(len(at)):
            at[row] = exits[route_of[row]]
        if depth > CROWN_LEVELS:
            _walk(forest.nodes, forest.tables, cells, at, moving)
        for part in range(values.shape[1]):
            output = np.uint64(forest.first_outputs[tree] + part)
            for row in range(len(at)):
                totals[row, output] += values[at[row], part]


@helper
def _pass_crown(crowns: Crowns, tree: int, tests: Bits, reached: Bits, turns: Bits) -> None:
    """Find, per level, the rows that turn right there."""
    words = tests.shape[1]
    for word in range(words):
        reached[1, word] = ~NO_ROWS
    for level in range(CROWN_LEVELS):
        for word in range(words):
            turns[level, word] = NO_ROWS
    for step in range(crowns.starts[tree], crowns.starts[tree + 1]):
        place, level, test = crowns.steps[step, 0], crowns.steps[step, 1], crowns.steps[step, 2]
        left, right = np.uint64(2 * place), np.uint64(2 * place + 1)
        for word in range(words):
            rows, passes = reached[place, word], tests[test, word]
            reached[left, word], reached[right, word] = rows & passes, rows & ~passes
            turns[level, word] |= rows & ~passes


@helper
def _spell_routes(turns: Bits, routes: Bits) -> None:
    """A byte per row, with a bit per level."""
    for eight in range(len(routes)):
        routes[eight] = NO_ROWS
    for level in range(len(turns)):
        in_eights = turns[level].view(np.uint8)
        for eight in range(len(routes)):
            routes[eight] |= _BITS_AS_BYTES[in_eights[eight]] << np.uint64(level)


@helper
def _walk(
    nodes: _Places, tables: NDArray[np.bool_], cells: Bins, at: _Places, moving: _Places
) -> None:
    """Take each row on to its leaf: a level at a time, so that no step waits for another."""
    count = len(at)
    for row in range(count):
        moving[row] = row
    while count:
        still = 0
        for position in range(count):
            row = moving[position]
            node = at[row]
            at[row] = child = child_of(nodes, tables, node, cells[row, nodes[node, AXIS]])
            moving[np.uint64(still)] = row
            still += child != node
        count = still


@helper
def child_of(nodes: _Places, tables: NDArray[np.bool_], node: Any, value: Any) -> Any:
    low, table = nodes[node, LOW], nodes[node, TABLE]
    is_in_range = np.uint32(value - low) <= np.uint32(nodes[node, HIGH] - low)
    goes_left = is_in_range | tables[np.uint64(table + value * (table > 0))]
    return nodes[node, np.uint64(LEFT + 1 - goes_left)]


@kernel
def path_nodes(forest: Forest, row: Bins) -> Ints:
    """The nodes that one row passes, tree by tree from the top, roots left out."""
    nodes, count = forest.nodes, 0
    path = empty(len(nodes), np.int64)
    for root in forest.roots:
        node = np.uint32(root)
        while nodes[node, LEFT] != node:
            node = child_of(nodes, forest.tables, node, row[nodes[node, AXIS]])
            path[count] = node
            count += 1
    return path[:count]
