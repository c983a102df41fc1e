"""Choose the children of a surviving candidate. A child is the survivor joined with one node."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.allocating import empty, zeros
from te2rules_spark.kernels.bits import NO_ROWS, ONE, in_range, lowest_bit, popcount
from te2rules_spark.kernels.greedy import weight_of
from te2rules_spark.kernels.jit import helper, kernel
from te2rules_spark.space.arrays import Bins, Bits, Floats, Ints
from te2rules_spark.space.forest import AXIS, HIGH, LEFT, LOW, TABLE

# A child is judged on this many words of wanted rows and as many of unwanted ones.
_WORDS = 4
_DRAWS = 64 * _WORDS


class Paths(NamedTuple):
    """The forest's node paths. A step is the test that leads into a node from its parent."""

    nodes: NDArray[np.uint32]
    tables: NDArray[np.bool_]
    parents: NDArray[np.int32]
    earlier: NDArray[np.int32]
    """Per node, the nearest node above it whose step raises the score, or -1."""


class Weighted(NamedTuple):
    cells: Bins
    weights: Floats
    inside: Bits
    """The rows that count."""


class Survivor(NamedTuple):
    wanted: Weighted
    """The flagged rows that its children should cover."""
    unwanted: Weighted
    has_side: NDArray[np.bool_]
    """The axes that it tests already."""
    room: int
    """How many other axes a child may test."""


@kernel
def choose_children(
    paths: Paths, survivor: Survivor, nodes: Ints, tax: float, negligible: float, steps: Ints
) -> int:
    """Cover the survivor's wanted rows greedily, each time with the most informative child.

    It ends when the weight left is `negligible`, or no node parts it from the unwanted rows.
    A child's gain is taxed per axis that is new to it. Lists rows of (child, step) in `steps`,
    and returns their number. The rows that it covers leave `survivor.wanted.inside`.
    """
    wanted = survivor.wanted
    drawn = zeros((wanted.cells.shape[1], 2 * _DRAWS), wanted.cells.dtype)
    passing, own = empty(2 * _WORDS, np.uint64), empty(len(steps), np.int64)
    unwanted = _draw(survivor.unwanted, drawn[:, _DRAWS:])
    count = children = 0
    while unwanted:
        weight = _draw(wanted, drawn[:, :_DRAWS])
        if weight <= negligible:
            break
        best, best_gain, odds = -1, 0.0, unwanted / weight
        for node in nodes:
            tests = own[: _list_steps(paths, node, survivor, own)]
            gain = _gain(paths, tests, drawn, survivor, passing, odds, tax)
            if gain > best_gain:
                best, best_gain = node, gain
        length = _list_steps(paths, best, survivor, own)
        if not length or count + length > len(steps):
            break
        # A step higher up the path may have little to do with these rows.
        for position in range(length - 1, -1, -1):
            own[position], own[length - 1] = own[length - 1], own[position]
            gain = _gain(paths, own[: length - 1], drawn, survivor, passing, odds, tax)
            if gain >= best_gain:
                length, best_gain = length - 1, gain
        for step in own[:length]:
            steps[count, 0], steps[count, 1] = children, step
            count += 1
        children += 1
        _remove_passing(paths, own[:length], wanted)
    return count


@helper
def _list_steps(paths: Paths, node: int, survivor: Survivor, steps: Ints) -> np.int64:
    """List the raising steps from a node up, as far as the survivor has room for their axes."""
    count, room = np.int64(0), survivor.room
    while node >= 0 and count < len(steps):
        axis = paths.nodes[paths.parents[node], AXIS]
        is_new = not survivor.has_side[axis]
        for step in steps[:count]:
            is_new &= paths.nodes[paths.parents[step], AXIS] != axis
        if room or not is_new:
            steps[count], count, room = node, count + 1, room - is_new
        node = paths.earlier[node]
    return count


@helper
def _gain(
    paths: Paths,
    steps: Ints,
    drawn: Bins,
    survivor: Survivor,
    passing: Bits,
    odds: float,
    tax: float,
) -> float:
    """The wanted rows that pass `steps`, times the log of how much purer they are, less tax."""
    new_axes = 0
    for word in range(len(passing)):
        passing[word] = ~NO_ROWS
    for step in steps:
        split = paths.nodes[paths.parents[step]]
        new_axes += not survivor.has_side[split[AXIS]]
        for word in range(len(passing)):
            left = in_range(drawn, split[AXIS], word, split[LOW], split[HIGH])
            if split[TABLE]:
                for bit in range(64):
                    is_left = paths.tables[split[TABLE] + drawn[split[AXIS], word * 64 + bit]]
                    left |= np.uint64(is_left) << np.uint64(bit)
            passing[word] &= left if split[LEFT] == step else ~left
    wanted = unwanted = 0
    for word in range(_WORDS):
        wanted += popcount(passing[word])
        unwanted += popcount(passing[_WORDS + word])
    if unwanted >= wanted:
        return 0.0
    # The halves keep a share that a small draw puts at zero from looking certain.
    purer = (1 + odds) / (1 + odds * (unwanted + 0.5) / (wanted + 0.5))
    return wanted * math.log(purer) / (1 + tax * new_axes)


@helper
def _draw(rows: Weighted, drawn: Bins) -> float:
    """Fill `drawn` with rows at even steps of weight, so that each stands for as much."""
    total = weight_of(rows.inside, rows.weights)
    passed, count = 0.0, 0
    for word in range(len(rows.inside)):
        left = rows.inside[word]
        while left:
            row = np.uint64(word * 64) + lowest_bit(left)
            left &= left - ONE
            passed += rows.weights[row]
            while count < _DRAWS and passed * _DRAWS > (count + 0.5) * total:
                for axis in range(rows.cells.shape[1]):
                    drawn[axis, count] = rows.cells[row, axis]
                count += 1
    return total


@helper
def _remove_passing(paths: Paths, steps: Ints, rows: Weighted) -> None:
    for word in range(len(rows.inside)):
        left = rows.inside[word]
        while left:
            bit = lowest_bit(left)
            left &= left - ONE
            passes = True
            for step in steps:
                split = paths.nodes[paths.parents[step]]
                value = rows.cells[np.uint64(word * 64) + bit, split[AXIS]]
                goes_left = split[LOW] <= value <= split[HIGH]
                goes_left |= split[TABLE] > 0 and paths.tables[split[TABLE] + value]
                passes &= goes_left == (split[LEFT] == step)
            rows.inside[word] &= ~(np.uint64(passes) << bit)
