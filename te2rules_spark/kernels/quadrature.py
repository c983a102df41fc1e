"""The Shapley values of one term, by a walk down its tree and up again.

Let q be the share of the training weight that passes a player's splits on the way to a leaf, and
s be 1 if the row passes them all. With f = q + t(s - q), the leaf gives that player its value times
(s - q) times the integral, for t from 0 to 1, of the product of the other players' f. That is a
polynomial, so Gauss-Legendre quadrature is exact. One walk serves all leaves: it carries the
product down and the weighted values up, four points at a time.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.bits import aligned
from te2rules_spark.kernels.jit import helper
from te2rules_spark.kernels.quads import put_quad, quad_at, times, total, weighted
from te2rules_spark.kernels.terms import (
    FIRST_TERM,
    INPUT,
    LAST_TERM,
    MOST_TESTS,
    PLAYERS,
    ROOT,
    TESTS,
    Terms,
    place_of_test,
)
from te2rules_spark.space.arrays import Bins, Floats, Ints
from te2rules_spark.space.forest import AXIS, HIGH, LEFT, LOW, TABLE

_Bytes = NDArray[np.uint8]

LANES = 1 << MOST_TESTS
"""The patterns, or rows, that walk a term together."""
# At a split a lane turns left (0) or right (1), unless it failed an earlier split on that input.
_ASTRAY = 2


class Walk(NamedTuple):
    """The state of a walk, per level. The root is at level 1."""

    path: Ints
    """The split, the side being visited, and per side whether `below` differs between lanes."""
    shares: Floats
    """Per side, q so far for the split's input."""
    turns: _Bytes
    factors: Floats
    """Per four points and turn: each side's factor on the product, then on the contribution."""
    above: Floats
    """Per four points and lane: the quadrature weight times the product of f so far."""
    below: Floats
    """Per side, four points and lane: the leaves' values times their further factors."""
    quadrature: Floats

    @classmethod
    def of(cls, terms: Terms) -> Walk:
        levels, quads = terms.depth + 2, -(-terms.terms[:, PLAYERS].max(initial=1) // 8)
        return cls(
            np.zeros((levels, 4), np.int64),
            np.zeros((levels, 2)),
            np.zeros((levels, LANES), np.uint8),
            aligned(levels, quads * 48, np.float64),
            aligned(levels, quads * LANES * 4, np.float64),
            aligned(2 * levels, quads * LANES * 4, np.float64),
            _quadrature(quads),
        )


@cache
def _quadrature(most_quads: int) -> Floats:
    """Entry n holds the points, then the weights, of the rule with 4n points on [0, 1]."""
    rules = np.zeros((most_quads + 1, 2, 4 * most_quads))
    for quads in range(1, most_quads + 1):
        points, weights = np.polynomial.legendre.leggauss(4 * quads)
        rules[quads, :, : 4 * quads] = (points + 1) / 2, weights / 2
    return rules


@helper
def mark_right_turns(
    terms: Terms, node: Any, columns: Bins, first: int, rows: int, bit: int, marks: _Bytes
) -> None:
    nodes, mark = terms.nodes, np.uint8(1 << bit)
    bins, low, high = columns[nodes[node, AXIS]], nodes[node, LOW], nodes[node, HIGH]
    table = np.int64(nodes[node, TABLE])
    if table > 0:
        for row in range(rows):
            marks[row] |= mark * (not terms.tables[table + np.int64(bins[first + row])])
    else:
        for row in range(rows):
            value = bins[np.uint64(first + row)]
            marks[row] |= mark * ((value < low) | (value > high))


@helper
def walk_term(
    terms: Terms,
    number: int,
    walk: Walk,
    lanes: int,
    columns: Bins,
    first: int,
    patterns: _Bytes,
    slots: Ints,
    out: Floats,
    width: int,
) -> None:
    """Add a shallow term to a table of (lane, slot), or a deep one to sums of (axis, row)."""
    nodes, term, (path, _, turns, factors, above, below, quadrature) = (
        terms.nodes,
        terms.terms[number],
        walk,
    )
    quads, size = (term[PLAYERS] + 7) // 8, above.shape[1]
    for quad in range(quads):
        for lane in range(lanes):
            weights = quad_at(quadrature[quads, 1], 4 * quad)
            put_quad(above, size + 4 * (quad * lanes + lane), weights)
    level, path[1, 0], path[1, 1] = 1, term[ROOT], -1
    while level:
        node, side, turn = path[level, 0], path[level, 1] + 1, turns[level]
        path[level, 1], here, factor = side, level * size, factors[level]
        if side == 0:
            bit = place_of_test(nodes, term, node) if term[TESTS] else -1
            for lane in range(lanes):
                turn[lane] = 0 if bit < 0 else patterns[lane] >> bit & 1
            if bit < 0:
                mark_right_turns(terms, node, columns, first, lanes, 0, turn)
            _enter(terms, walk, level, quads, lanes)
        if side < 2:
            child = nodes[node, LEFT + side]
            is_in = terms.links[child, FIRST_TERM] <= number <= terms.links[child, LAST_TERM]
            path[level, 2 + side] = is_split = is_in and nodes[child, LEFT] != child
            if not is_split:
                for point in range(4):
                    below[2 * level + side, point] = terms.numbers[child] if is_in else 0.0
                continue
            for quad in range(quads):
                for lane in range(lanes):
                    place = here + 4 * (quad * lanes + lane)
                    by = quad_at(factor, 48 * quad + 16 * turn[lane] + 4 * side)
                    put_quad(above, place + size, times(quad_at(above, place), by))
            level += 1
            path[level, 0], path[level, 1] = child, -1
            continue
        start, step = nodes[node, AXIS] * width + first, 1
        if term[TESTS]:
            start, step = 0, MOST_TESTS
            while slots[start] != nodes[node, AXIS]:
                start += 1
        left_varies, right_varies = path[level, 2], path[level, 3]
        result = (2 * (level - 1) + path[level - 1, 1]) * size
        for quad in range(quads):
            for lane in range(lanes):
                place, by = 4 * (quad * lanes + lane), 48 * quad + 16 * turn[lane]
                left = quad_at(below, 2 * here + place * left_varies)
                right = quad_at(below, 2 * here + size + place * right_varies)
                value = weighted(left, quad_at(factor, by), right, quad_at(factor, by + 4))
                gain = weighted(left, quad_at(factor, by + 8), right, quad_at(factor, by + 12))
                put_quad(below, result + place, value)
                out[np.uint64(start + lane * step)] += total(
                    times(gain, quad_at(above, here + place))
                )
        level -= 1


@helper
def _enter(terms: Terms, walk: Walk, level: int, quads: int, lanes: int) -> None:
    """Find which lanes are astray at a split, and its factors.

    A repeated split on an input replaces the earlier one's f, and its part of the contribution.
    """
    path, turns, factor = walk.path, walk.turns, walk.factors[level]
    node, earlier, before = path[level, 0], level - 1, 1.0
    while earlier and terms.links[path[earlier, 0], INPUT] != terms.links[node, INPUT]:
        earlier -= 1
    if earlier:
        taken = np.uint8(path[earlier, 1])
        before = walk.shares[earlier, taken]
        for lane in range(lanes):
            turns[level, lane] = turns[level, lane] if turns[earlier, lane] == taken else _ASTRAY
    for side in range(2):
        ratio = 1 - terms.numbers[node] if side else terms.numbers[node]
        walk.shares[level, side] = share = before * ratio
        for point in range(4 * quads):
            t, place = walk.quadrature[quads, 0, point], point // 4 * 48 + point % 4 + 4 * side
            undo = 1 / (before + t * (1 - before))
            passed, failed = (share + t * (1 - share)) * undo, share * (1 - t) * undo
            follows, leaves = np.uint64(place + 16 * side), np.uint64(place + 16 * (1 - side))
            astray, gain = np.uint64(place + 16 * _ASTRAY), np.uint64(8)
            factor[follows], factor[leaves], factor[astray] = passed, failed, ratio
            factor[follows + gain] = (1 - share - passed * (1 - before)) * undo
            factor[leaves + gain] = (-share - failed * (1 - before)) * undo
            factor[astray + gain] = 0
