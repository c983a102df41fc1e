"""Score curves: how a row's margins would change if one column alone took each other value.

Each of a row's detours (see `detours`) leads to a leaf where it would land for some values of one
column. The leaf's value, less that of the row's own leaf, is added to the curve at those values.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.detours import ROWS_AT_ONCE, Roads, Walk, walk_each, walk_together
from te2rules_spark.kernels.jit import helper, kernel
from te2rules_spark.kernels.scoring import child_of
from te2rules_spark.kernels.terms import mixed_values
from te2rules_spark.space.arrays import Bins, Floats, Ints
from te2rules_spark.space.forest import AXIS, HIGH, LEFT, LOW, RIGHT, TABLE, Forest
from te2rules_spark.space.grid import MISSING_BIN, Grid

# The fields of a node's side: the slots of its parent's column that reach the node. They are those
# from FIRST to END and from MISSING to MISSING_END. If the column is not one axis of numbers,
# FIRST to END are all its slots, and each is tried on the splits that EARLIER leads back through.
_FIRST, _END, _MISSING, _MISSING_END, _EARLIER, _IS_TRIED = range(6)
_FIXED = 2**32 - 1
_FEW_ROWS = 12
"""Up to so many rows are quicker walked one by one."""


class Curves(NamedTuple):
    """A forest, prepared for the slots on which curves are wanted: a slot is a column's value."""

    roads: Roads
    parents: NDArray[np.int32]
    trees: Ints
    """The root and first output of each tree that counts."""
    depth: int
    leaves: int
    """The most in a tree."""
    values: Ints
    """In whole `unit`s, so that what is added and taken away again leaves exactly nothing."""
    unit: float
    outputs: int
    sides: NDArray[np.uint32]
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
        values: Any = forest.values
        trees: Any = np.column_stack([forest.roots, forest.first_outputs])
        if mix is not None:
            mixed, counts = mixed_values(forest, np.asarray(mix, np.float64))
            values, trees = mixed[:, None], trees[counts] * [1, 0]
        is_leaf = forest.nodes[:, LEFT] == forest.nodes[:, RIGHT]
        values = np.where(is_leaf[:, None], values.astype(np.float64), 0)
        unit = 2.0 ** (np.frexp(np.abs(values).max() * len(forest.roots))[1] - 44)

        starts = np.cumsum([0, *(len(next(iter(slots.values()))) for slots in columns)])
        column_of = np.full(max(len(grid.axes), 1), _FIXED, np.uint32)
        bins = np.zeros((starts[-1], 2), np.int64)
        for column, slots in enumerate(columns):
            for axis, its_bins in slots.items():
                column_of[axis] = column
                bins[starts[column] : starts[column + 1], int(grid.is_categorical[axis])] = its_bins
        is_tried = np.array([grid.is_categorical[list(slots)].any() for slots in columns], np.bool_)
        led_by = column_of[forest.nodes[forest.parents, AXIS]]
        led_by[forest.roots] = _FIXED
        return cls(
            Roads(forest.nodes, forest.tables, led_by, led_by != _FIXED),
            forest.parents,
            trees,
            int(forest.depths.max()),
            int(np.diff(forest.roots, append=len(forest.nodes)).max()) // 2 + 1,
            np.rint(values / unit).astype(np.int64),
            float(unit),
            len(forest.base) if mix is None else 1,
            _sides(forest, led_by, starts, bins[:, 0], is_tried),
            bins,
        )

    def toward(self, row: Bins) -> Curves:
        """Curves that are right only from each row's own value to that of `row`, but much quicker.

        Those values go only where one of the two does, so all other branches can be left out.
        """
        nodes, is_open = self.roads.nodes, self.roads.is_open
        taken = np.where(goes_left(nodes, self.roads.tables, row), nodes[:, LEFT], nodes[:, RIGHT])
        is_taken = taken[self.parents] == np.arange(len(nodes))
        return self._replace(roads=self.roads._replace(is_open=is_open & is_taken))


def goes_left(nodes: NDArray[np.uint32], tables: NDArray[np.bool_], row: Bins) -> NDArray[np.bool_]:
    """The way that one row takes at every split."""
    own, table = row[nodes[:, AXIS]], nodes[:, TABLE]
    return (nodes[:, LOW] <= own) & (own <= nodes[:, HIGH]) | tables[table + own * (table > 0)]


def curves(
    prepared: Curves, cells: Bins, *, summed: bool = False, room: Ints | None = None
) -> Floats:
    """The change of each margin, in shape (rows, margins, slots). `cells` has shape (rows, axes).

    If `summed`, the result has one row: the sum over the rows. Otherwise it may be put in `room`,
    from `room_for_curves`, since fresh memory of this size takes as long as the work.
    """
    rows = 1 if summed else len(cells)
    steps = room_for_curves(prepared, rows) if room is None else room[:rows]
    steps[:] = 0
    walk = Walk.of(prepared.depth, prepared.leaves, cells)
    for start in range(0, len(cells), ROWS_AT_ONCE):
        part = cells[start : start + ROWS_AT_ONCE]
        walk.columns[:, : len(part)] = part.T
        _add_steps(prepared, walk, len(part), steps[0 if summed else start :], not summed)
    result = steps.view(np.float64)
    _add_up(steps.reshape(-1, steps.shape[2]), prepared.unit, result.reshape(-1, steps.shape[2]))
    return result[:, :, :-1]


def room_for_curves(prepared: Curves, rows: int) -> Ints:
    return np.empty((rows, prepared.outputs, len(prepared.bins) + 1), np.int64)


def _sides(
    forest: Forest, column: Any, starts: Ints, bins: Ints, is_tried: NDArray[np.bool_]
) -> NDArray[np.uint32]:
    nodes, parents = forest.nodes, forest.parents
    sides = np.zeros((len(nodes), 6), np.uint32)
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
def _add_steps(prepared: Curves, walk: Walk, rows: int, steps: Ints, is_apart: bool) -> None:
    """Add to `steps` how much each curve rises from the slot before."""
    sides, values, found, own = prepared.sides, prepared.values, walk.found, walk.own
    for tree in range(len(prepared.trees)):
        root = prepared.trees[tree, 0]
        if rows <= _FEW_ROWS:
            count = walk_each(prepared.roads, root, rows, walk)
        else:
            count = walk_together(prepared.roads, root, rows, walk)
        for part in range(values.shape[1]):
            output = np.uint64(prepared.trees[tree, 1] + part)
            for place in range(count):
                leaf, fork, row = found[place, 0], found[place, 1], found[place, 2]
                change = values[leaf, part] - values[own[row], part]
                curve = steps[np.uint64(row * is_apart), output]
                if sides[fork, _IS_TRIED]:
                    _try_slots(prepared, fork, change, curve)
                    continue
                first, end = sides[fork, _FIRST], sides[fork, _END]
                if sides[fork, _MISSING] != sides[fork, _MISSING_END]:
                    curve[sides[fork, _MISSING]] += change
                    curve[sides[fork, _MISSING_END]] -= change
                curve[first] += change
                curve[end] -= change


@kernel
def _add_up(steps: Ints, unit: float, result: Floats) -> None:
    for curve in range(len(steps)):
        level = 0
        for slot in range(steps.shape[1]):
            level += steps[curve, slot]
            result[curve, slot] = level * unit


@helper
def _try_slots(prepared: Curves, fork: Any, change: int, steps: Ints) -> None:
    nodes, sides, before = prepared.roads.nodes, prepared.sides, 0
    for slot in range(sides[fork, _FIRST], sides[fork, _END]):
        node, now = np.uint32(fork), change
        while node:
            split = np.uint32(prepared.parents[node])
            value = prepared.bins[slot, np.uint64(nodes[split, TABLE] > 0)]
            now *= child_of(nodes, prepared.roads.tables, split, np.uint32(value)) == node
            node = sides[node, _EARLIER]
        steps[slot] += now - before
        before = now
    steps[sides[fork, _END]] -= before
