"""Score curves: how a row's margins would change if one column alone took each other value.

One walk gives the curves of all columns. At each split on the row's own path it also takes the
other branch, with that split's column set free: it then takes both branches of any split on that
column, and follows the row at the others. Each leaf so reached is where the row would land for
those values of the column that the leaf's path allows.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.jit import helper, kernel
from te2rules_spark.kernels.scoring import _child
from te2rules_spark.kernels.terms import mixed_values
from te2rules_spark.space.arrays import Bins, Floats, Ints
from te2rules_spark.space.forest import AXIS, HIGH, LEFT, LOW, RIGHT, TABLE, Forest
from te2rules_spark.space.grid import MISSING_BIN, Grid

# The fields of a node's side: the slots of its parent's column that reach the node. They are those
# from FIRST to END and from MISSING to MISSING_END. If the column is not one axis of numbers,
# FIRST to END are all its slots, and each is tried on the splits that EARLIER leads back through.
_COLUMN, _FIRST, _END, _MISSING, _MISSING_END, _EARLIER, _IS_TRIED, _TREE = range(8)
_HALF = np.uint64(32)
_FIXED = 2**32 - 1


class Curves(NamedTuple):
    """A forest, prepared for the slots on which curves are wanted: a slot is a column's value."""

    nodes: NDArray[np.uint32]
    tables: NDArray[np.bool_]
    parents: NDArray[np.int32]
    roots: Ints
    """Of the trees that count."""
    first_outputs: Ints
    values: Ints
    """In whole `unit`s, so that what is added and taken away again leaves exactly nothing."""
    unit: float
    outputs: int
    sides: NDArray[np.uint32]
    column_of: NDArray[np.uint32]
    """Per axis."""
    bins: Ints
    """Per slot, its bin on its column's axis of numbers, then on its axis of categories."""

    @classmethod
    def on_bins(cls, forest: Forest, grid: Grid, mix: Floats) -> Curves:
        """With the slot `grid.offsets[axis] + bin` for every bin."""
        slots = [{n: np.arange(axis.bins)} for n, axis in enumerate(grid.axes)]
        return cls.of(forest, grid, slots, mix)

    @classmethod
    def of(
        cls, forest: Forest, grid: Grid, columns: Sequence[Mapping[int, Any]], mix: Floats | None
    ) -> Curves:
        """`columns` gives, per axis of each column, its slots' bins. Numbers must not descend.

        The curves are those of `margins @ mix`, or of every margin if `mix` is None.
        """
        values, roots, first_outputs = forest.values, forest.roots, forest.first_outputs
        if mix is not None:
            mixed, counts = mixed_values(forest, np.asarray(mix, np.float64))
            values, roots, first_outputs = mixed[:, None], roots[counts], 0 * first_outputs
        is_leaf = forest.nodes[:, LEFT] == forest.nodes[:, RIGHT]
        values = np.where(is_leaf[:, None], values.astype(np.float64), 0)
        unit = 2.0 ** (np.frexp(np.abs(values).max() * len(forest.roots))[1] - 60)

        starts = np.cumsum([0, *(len(next(iter(slots.values()))) for slots in columns)])
        column_of = np.full(max(len(grid.axes), 1), _FIXED, np.uint32)
        bins = np.zeros((starts[-1], 2), np.int64)
        for column, slots in enumerate(columns):
            for axis, its_bins in slots.items():
                column_of[axis] = column
                bins[starts[column] : starts[column + 1], int(grid.is_categorical[axis])] = its_bins
        is_tried = np.array([grid.is_categorical[list(slots)].any() for slots in columns], np.bool_)
        return cls(
            forest.nodes,
            forest.tables,
            forest.parents,
            roots,
            first_outputs,
            np.rint(values / unit).astype(np.int64),
            float(unit),
            len(forest.base) if mix is None else 1,
            _sides(forest, column_of, starts, bins[:, 0], is_tried),
            column_of,
            bins,
        )


def curves(prepared: Curves, cells: Bins, *, summed: bool = False) -> Floats:
    """The change of each margin, in shape (rows, margins, slots). `cells` has shape (rows, axes).

    If `summed`, the result has one row: the sum over the rows.
    """
    shape = 1 if summed else len(cells), prepared.outputs, len(prepared.bins)
    result, steps = np.empty(shape), np.empty((shape[1], shape[2] + 1), np.int64)
    queue, leaves = (np.empty((len(prepared.nodes) + 2, width), np.uint64) for width in (4, 1))
    own = np.empty(len(prepared.first_outputs), np.uint32)
    _fill(prepared, np.ascontiguousarray(cells), queue, leaves[:, 0], own, steps, result)
    return result


def _sides(
    forest: Forest, column_of: Any, starts: Ints, bins: Ints, is_tried: NDArray[np.bool_]
) -> NDArray[np.uint32]:
    nodes, parents = forest.nodes, forest.parents
    sides = np.zeros((len(nodes), 8), np.uint32)
    sizes = np.diff(forest.roots, append=len(nodes))
    sides[:, _TREE] = np.repeat(np.arange(len(sizes)), sizes)
    sides[:, _COLUMN] = column = np.where(parents < 0, _FIXED, column_of[nodes[parents, AXIS]])
    free = np.flatnonzero(column != _FIXED)

    # Node 0 is a root, so it can stand for "no earlier split on this column".
    earlier, seeking, above = np.zeros(len(nodes), np.int64), free, parents[free]
    while len(seeking):
        is_found = column[above] == column[seeking]
        earlier[seeking[is_found]] = above[is_found]
        goes_on = ~is_found & (parents[above] >= 0)
        seeking, above = seeking[goes_on], parents[above[goes_on]]

    is_left, high = nodes[parents, LEFT] == np.arange(len(nodes)), nodes[parents, HIGH].astype(int)
    beyond = int(max(high.max(), bins.max(initial=0))) + 2
    first, end = np.where(is_left, 1, high + 1), np.where(is_left, high + 1, beyond)
    takes_missing = is_left == (nodes[parents, LOW] == MISSING_BIN)
    sides[:, _EARLIER] = earlier
    while len(repeats := np.flatnonzero(earlier)):
        before = earlier[repeats]
        first[repeats] = np.maximum(first[repeats], first[before])
        end[repeats] = np.minimum(end[repeats], end[before])
        takes_missing[repeats] &= takes_missing[before]
        earlier[repeats] = earlier[before]

    # With a stretch of keys for each column, one search finds the slots of all.
    column, lengths = column[free].astype(np.int64), np.diff(starts)
    keys = np.repeat(np.arange(len(lengths)) * beyond, lengths) + bins * np.repeat(
        ~is_tried, lengths
    )
    first, end, tried = first[free], np.maximum(first, end)[free], is_tried[column]
    for field, bound in (
        (_FIRST, np.where(tried, 0, first)),
        (_END, np.where(tried, beyond, end)),
        (_MISSING, 0),
        (_MISSING_END, takes_missing[free]),
    ):
        sides[free, field] = np.searchsorted(keys, column * beyond + bound)
    sides[free, _IS_TRIED] = tried
    return sides


@kernel
def _fill(
    prepared: Curves, cells: Bins, queue: Any, leaves: Any, own: Any, steps: Ints, result: Floats
) -> None:
    sides, values = prepared.sides, prepared.values
    for target in range(len(result)):
        for output in range(len(steps)):
            for slot in range(steps.shape[1]):
                steps[output, slot] = 0
        for row in range(target, len(cells), len(result)):
            count = _find_leaves(prepared, cells[row], queue, leaves)
            for found in range(count):
                if not leaves[found] >> _HALF:
                    own[sides[leaves[found], _TREE]] = leaves[found]
            for part in range(values.shape[1]):
                for found in range(count):
                    leaf, fork = np.uint32(leaves[found]), leaves[found] >> _HALF
                    tree = sides[leaf, _TREE]
                    output = np.uint64(prepared.first_outputs[tree] + part)
                    change = values[leaf, part] - values[own[tree], part]
                    if sides[fork, _IS_TRIED]:
                        _try_slots(prepared, fork, change, steps[output])
                    else:
                        steps[output, sides[fork, _FIRST]] += change
                        steps[output, sides[fork, _END]] -= change
                        steps[output, sides[fork, _MISSING]] += change
                        steps[output, sides[fork, _MISSING_END]] -= change
        for output in range(len(steps)):
            level = 0
            for slot in range(result.shape[2]):
                level += steps[output, slot]
                result[target, output, slot] = level * prepared.unit


@helper
def _find_leaves(prepared: Curves, row: Bins, queue: Any, leaves: Any) -> int:
    """An entry is a node and, in its upper half, the last fork taken: 0 on the row's own path.

    No branch here could be predicted, so entries are written first and then kept or not. That has
    a loop of its own, as a processor may hold back reads until it knows where earlier writes go.
    """
    nodes, head, tail, count = prepared.nodes, 0, len(prepared.roots), 0
    for tree in range(tail):
        queue[tree, 0] = prepared.roots[tree]
    while head < tail:
        level = range(np.uint64(head), np.uint64(tail))
        head = tail
        for place in level:
            node, fork = np.uint32(queue[place, 0]), queue[place, 0] >> _HALF
            axis = nodes[node, AXIS]
            child = np.uint64(_child(nodes, prepared.tables, node, row[axis]))
            other = np.uint64(nodes[node, LEFT] ^ nodes[node, RIGHT]) ^ child
            column, is_split = prepared.column_of[axis], child != other
            can_move = is_split & (column != _FIXED)
            is_free = can_move & (column == prepared.sides[fork, _COLUMN])
            queue[place, 0] = child | (child if is_free else fork) << _HALF
            queue[place, 1] = other | other << _HALF
            queue[place, 2] = is_split
            queue[place, 3] = is_free | (can_move & (fork == 0))
        for place in level:
            follows, forks = queue[place, 0], queue[place, 1]
            goes_on, is_forked = np.int64(queue[place, 2]), np.int64(queue[place, 3])
            leaves[np.uint64(count)] = queue[np.uint64(tail), 0] = follows
            queue[np.uint64(tail + goes_on), 0] = forks
            count += 1 - goes_on
            tail += goes_on + is_forked
    return count


@helper
def _try_slots(prepared: Curves, fork: Any, change: int, steps: Ints) -> None:
    nodes, sides, before = prepared.nodes, prepared.sides, 0
    for slot in range(sides[fork, _FIRST], sides[fork, _END]):
        node, now = np.uint32(fork), change
        while node:
            split = np.uint32(prepared.parents[node])
            value = prepared.bins[slot, np.uint64(nodes[split, TABLE] > 0)]
            now *= _child(nodes, prepared.tables, split, np.uint32(value)) == node
            node = sides[node, _EARLIER]
        steps[slot] += now - before
        before = now
    steps[sides[fork, _END]] -= before
