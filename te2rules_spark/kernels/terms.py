"""Prepare a forest for `contributions`: one value per leaf, and the leaves grouped into terms.

A term is a run of one tree's leaves. In a shallow tree, the paths to a term's leaves hold at most
eight distinct tests, so a byte says all that the term needs to know of a row. A deep tree is one
term.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.jit import helper, kernel
from te2rules_spark.space.arrays import Floats, Ints
from te2rules_spark.space.forest import AXIS, HIGH, LEFT, LOW, RIGHT, TABLE, Forest

MOST_TESTS = 8
# The fields of a term. TESTS is 0 in a deep tree, and otherwise counts the nodes from FIRST_TEST
# on, each of which stands for one test. PLAYERS is the most distinct inputs on a path.
ROOT, PLAYERS, TESTS, FIRST_TEST = range(4)
# The fields of a node's links: its input, and the first and last term with a leaf below it.
INPUT, FIRST_TERM, LAST_TERM = range(3)


class Terms(NamedTuple):
    nodes: NDArray[np.uint32]
    tables: NDArray[np.bool_]
    links: NDArray[np.int32]
    terms: Ints
    numbers: Floats
    """Per node: a leaf's value, or the share of a split's weight that went left."""
    depth: int
    expected: float
    """The margin of a row of which nothing is known. A row's contributions add up to the rest."""

    @classmethod
    def of(cls, forest: Forest, mix: Floats, left_out: NDArray[np.bool_] | None = None) -> Terms:
        """For the margin `margins @ mix`, without the trees that are `left_out`."""
        nodes, mix = forest.nodes, np.asarray(mix, np.float64)
        sizes = np.diff(forest.roots, append=len(nodes))
        values, counts = mixed_values(forest, mix)
        counts = counts if left_out is None else counts & ~left_out
        shares = forest.weights[nodes[:, LEFT]] / forest.weights
        is_leaf = nodes[:, LEFT] == nodes[:, RIGHT]
        numbers = np.where(is_leaf, values, shares)

        links = np.full((len(nodes), 3), -1, np.int32)
        links[:, INPUT] = forest.inputs
        depth = int(forest.depths[counts].max(initial=0))
        most = np.where(forest.depths > MOST_TESTS, 1, sizes // 2)[counts].sum()
        terms = np.zeros((most + 1, FIRST_TEST + 2 * MOST_TESTS), np.int64)
        trees = np.column_stack([forest.roots, forest.depths])[counts]
        path = np.zeros((3, depth + 1), np.int64)
        count, expected = _group(nodes, numbers, trees, links, terms, path, np.ones(depth + 1))
        expected += float(forest.base @ mix)
        return cls(nodes, forest.tables, links, terms[:count].copy(), numbers, depth, expected)


def mixed_values(forest: Forest, mix: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """What each node adds to the margin `margins @ mix`, and which trees have a part in it."""
    parts = mix[forest.first_outputs[:, None] + np.arange(forest.values.shape[1])]
    sizes = np.diff(forest.roots, append=len(forest.nodes))
    return (forest.values * np.repeat(parts, sizes, axis=0)).sum(axis=1), parts.any(axis=1)


@kernel
def _group(
    nodes: NDArray[np.uint32],
    numbers: Floats,
    trees: Ints,
    links: NDArray[np.int32],
    terms: Ints,
    path: Ints,
    share: Floats,
) -> tuple[int, float]:
    """Fill `terms` and `links`. Returns the number of terms, and the trees' expected sum."""
    at, visits, players = path[0], path[1], path[2]
    term, expected = -1, 0.0
    for tree in range(len(trees)):
        root, is_shallow = trees[tree, 0], trees[tree, 1] <= MOST_TESTS
        level, at[0], visits[0] = 0, root, 0
        while level >= 0:
            node = at[level]
            side = visits[level]
            visits[level] += 1
            if nodes[node, LEFT] == node:
                expected += share[level] * numbers[node]
                is_first = links[root, FIRST_TERM] < 0
                if level and (
                    is_first or (is_shallow and not _take_tests(nodes, at, level, terms[term]))
                ):
                    term += 1
                    terms[term, ROOT] = root
                    if is_shallow:
                        _take_tests(nodes, at, level, terms[term])
                for above in range(level + 1 if level else 0):
                    if links[at[above], FIRST_TERM] < 0:
                        links[at[above], FIRST_TERM] = term
                    links[at[above], LAST_TERM] = term
                if players[level] > terms[term, PLAYERS]:
                    terms[term, PLAYERS] = players[level]
                level -= 1
            elif side == 2:
                level -= 1
            else:
                is_new = 1
                for above in range(level):
                    is_new &= links[at[above], INPUT] != links[node, INPUT]
                players[level + 1] = players[level] + is_new
                share[level + 1] = share[level] * (1 - numbers[node] if side else numbers[node])
                level += 1
                at[level], visits[level] = nodes[node, LEFT + side], 0
    return term + 1, expected


@helper
def _take_tests(nodes: NDArray[np.uint32], path: Ints, splits: int, term: Ints) -> bool:
    """Add the tests of a path to a term, unless that makes too many."""
    count = term[TESTS]
    for level in range(splits):
        term[FIRST_TEST + count] = path[level]
        count += place_of_test(nodes, term, path[level]) == count
    if count <= MOST_TESTS:
        term[TESTS] = count
    return count <= MOST_TESTS


@helper
def place_of_test(nodes: NDArray[np.uint32], term: Ints, node: int) -> int:
    """Where the test of `node` comes among those of a term that has it."""
    place = 0
    while True:
        other = term[FIRST_TEST + place]
        if (
            (nodes[other, AXIS] == nodes[node, AXIS])
            & (nodes[other, LOW] == nodes[node, LOW])
            & (nodes[other, HIGH] == nodes[node, HIGH])
            & (nodes[other, TABLE] == nodes[node, TABLE])
        ):
            return place
        place += 1
