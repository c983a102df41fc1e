"""Rank the children of a candidate: the candidate joined with one tree node each."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.bits import ONE, in_range, lowest_bit, popcount
from te2rules_spark.kernels.cover import weight_of
from te2rules_spark.kernels.jit import helper, kernel
from te2rules_spark.space.arrays import Bins, Bits, Floats, Ints
from te2rules_spark.space.forest import AXIS, HIGH, LEFT, LOW, TABLE, Forest

# A child is judged on this many words of wanted rows and as many of unwanted ones.
_WORDS = 4
_DRAWS = 64 * _WORDS
_TAX_PER_NEW_AXIS = 0.15


@kernel
def best_child(
    forest: Forest,
    cells: Bins,
    weights: Floats,
    inside: Bits,
    has_side: NDArray[np.bool_],
    nodes: Ints,
) -> tuple[int, float]:
    """The first of `nodes` with the highest information gain, or -1 if none sheds a row.

    `weights` has a row for the wanted rows and one for the unwanted. `inside` holds the
    candidate's rows, and `has_side` the axes that it tests already.
    """
    drawn = np.zeros((cells.shape[1], 2 * _DRAWS), cells.dtype)
    wanted = _draw(cells, weights[0], inside, drawn[:, :_DRAWS])
    unwanted = _draw(cells, weights[1], inside, drawn[:, _DRAWS:])
    best, best_gain = -1, -math.inf
    if not wanted or not unwanted:
        return best, best_gain
    passing = np.empty(2 * _WORDS, np.uint64)
    previous, new_axes = -1, 0
    for node in nodes:
        if forest.parents[node] != previous:
            previous, new_axes = -1, 0
            for word in range(len(passing)):
                passing[word] = ~np.uint64(0)
        step = node
        while step != previous and forest.parents[step] >= 0:
            new_axes += not has_side[_keep_passing(forest, step, drawn, passing)]
            step = forest.parents[step]
        previous = node

        kept = kept_unwanted = 0
        for word in range(_WORDS):
            kept += popcount(passing[word])
            kept_unwanted += popcount(passing[_WORDS + word])
        # The halves keep a share that a small draw puts at zero from looking certain.
        good, bad = wanted * (kept + 0.5), unwanted * (kept_unwanted + 0.5)
        gain = good * math.log((1 + unwanted / wanted) / (1 + bad / good))
        gain /= 1 + _TAX_PER_NEW_AXIS * new_axes
        if kept_unwanted < _DRAWS and gain > best_gain:
            best, best_gain = node, gain
    return best, best_gain


@helper
def _draw(cells: Bins, weights: Floats, inside: Bits, drawn: Bins) -> float:
    """Fill `drawn` with rows at even steps of weight, so that each stands for as much."""
    total = weight_of(inside, weights)
    passed, count = 0.0, 0
    for word in range(len(inside)):
        rows = inside[word]
        while rows:
            row = np.uint64(word * 64) + lowest_bit(rows)
            rows &= rows - ONE
            passed += weights[row]
            while count < _DRAWS and passed * _DRAWS > (count + 0.5) * total:
                for axis in range(cells.shape[1]):
                    drawn[axis, count] = cells[row, axis]
                count += 1
    return total


@helper
def _keep_passing(forest: Forest, node: int, columns: Bins, passing: Bits) -> int:
    """Narrow `passing` by the test that leads into `node`, and return that test's axis."""
    split = forest.nodes[forest.parents[node]]
    for word in range(len(passing)):
        left = in_range(columns, split[AXIS], word, split[LOW], split[HIGH])
        if split[TABLE]:
            for bit in range(64):
                is_left = forest.tables[split[TABLE] + columns[split[AXIS], word * 64 + bit]]
                left |= np.uint64(is_left) << np.uint64(bit)
        passing[word] &= left if split[LEFT] == node else ~left
    return split[AXIS]
