"""An ensemble in bin numbers: all trees in flat arrays, ready for kernels and broadcast."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.readers.ensemble import Ensemble, Feature, Tree
from te2rules_spark.readers.trees import joined, summed_up
from te2rules_spark.space.arrays import Floats, Ints
from te2rules_spark.space.boxes import Box, Side, intersection, runs_of
from te2rules_spark.space.grid import MISSING_BIN, Grid

# The fields of a node. A row goes left if LOW <= bin <= HIGH, or, at a categorical split
# (TABLE > 0), if tables[TABLE + bin] is set. Both children of a leaf are the leaf itself.
AXIS, LOW, HIGH, TABLE, LEFT, RIGHT = range(6)
CROWN_LEVELS = 8
_EMPTY_SHARE = 1e-15


class Crowns(NamedTuple):
    """The top levels of every tree. A root has place 1; the children of p have 2p and 2p + 1."""

    steps: NDArray[np.uint32]
    """Rows of (place, level, test), a split before its children."""
    starts: Ints
    """Where each tree's steps begin."""
    exits: NDArray[np.uint32]
    """Per tree and route, the node where it ends. Bit d of a route is a right turn at level d."""
    tests: int
    runs: Ints
    """The bins that go left, as rows of (test, axis, first bin, last bin)."""
    depths: Ints
    """Per tree, with a split that was written out as several tests counted as one level."""


class Forest(NamedTuple):
    nodes: NDArray[np.uint32]
    tables: NDArray[np.bool_]
    parents: NDArray[np.int32]
    """-1 at a root."""
    roots: Ints
    depths: Ints
    """Per tree."""
    values: NDArray[np.floating[Any]]
    """Shape (nodes, width), in the dtype in which the library adds them."""
    first_outputs: Ints
    base: NDArray[np.floating[Any]]
    crowns: Crowns
    weights: Floats
    """How much of the training data reached each node: above 0, and the sum of its children's."""
    inputs: NDArray[np.int32]
    """Per split, the library's own input that it tests. An axis may have many, as one-hot slots."""

    def box(self, node: int, grid: Grid) -> Box:
        """The conjunction of the tests on the path to `node`."""
        sides = []
        while self.parents[node] >= 0:
            sides.append((self.side(node, grid),))
            node = int(self.parents[node])
        return intersection(sides)

    def side(self, child: int, grid: Grid) -> Side:
        """The one test that leads into `child` from its parent."""
        axis, low, high, table, left, _ = self.nodes[self.parents[child]].tolist()
        bins = grid.axes[axis].bins
        if table:
            return axis, runs_of(self.tables[table : table + bins] == (child == left))
        if child == left:
            return axis, ((low, high),)
        others = ((MISSING_BIN, low - 1), (high + 1, bins - 1))
        return axis, tuple((first, last) for first, last in others if first <= last)


def split_bounds(ensemble: Ensemble) -> dict[Feature, Floats]:
    """The features that the model splits on, each with the bounds of its splits."""
    bounds = joined(ensemble.trees, "bound")
    return {
        ensemble.features[f]: bounds[nodes] for f, nodes in _splits_by_feature(ensemble).items()
    }


def compile_forest(ensemble: Ensemble, grid: Grid) -> Forest:
    trees = ensemble.trees
    sizes = np.array([len(tree.left) for tree in trees])
    roots = np.cumsum(sizes) - sizes
    own, tree_start = np.arange(sizes.sum()), np.repeat(roots, sizes)
    is_split = joined(trees, "left") >= 0
    nodes = np.zeros((len(own), 6), np.uint32)
    parents = np.full(len(own), -1, np.int32)
    for child, side in ((LEFT, "left"), (RIGHT, "right")):
        nodes[:, child] = np.where(is_split, joined(trees, side) + tree_start, own)
        parents[nodes[is_split, child]] = own[is_split]

    bounds, missing_left = joined(trees, "bound"), joined(trees, "missing_left")
    for position, splits in _splits_by_feature(ensemble).items():
        feature = ensemble.features[position]
        axis = grid.position[str(feature.name), feature.categories is not None]
        nodes[splits, AXIS] = axis
        if feature.categories is None:
            nodes[splits, LOW] = ~missing_left[splits]
            nodes[splits, HIGH] = 1 + np.searchsorted(grid.axes[axis].edges, bounds[splits])
    tables = _category_tables(trees, roots, nodes, grid)

    values = np.concatenate([tree.value for tree in trees]).astype(ensemble.base.dtype)
    first_outputs = np.array([tree.first_output for tree in trees], np.int64)
    depths = _depths(nodes, roots, is_split)
    return Forest(
        nodes,
        tables,
        parents,
        roots,
        depths,
        values,
        first_outputs,
        ensemble.base.copy(),
        _crowns(*_folded(trees, nodes, tables, roots, grid), roots, grid),
        _weights(joined(trees, "weight"), nodes, roots, is_split),
        joined(trees, "own_input").astype(np.int32),
    )


def _weights(
    given: Floats, nodes: NDArray[np.uint32], roots: Ints, is_split: NDArray[np.bool_]
) -> Floats:
    """An empty leaf gets next to nothing. In a tree without weights, all leaves count alike."""
    leaves = np.where(is_split | ~np.isfinite(given), 0, np.maximum(given, 0))
    totals = np.repeat(np.add.reduceat(leaves, roots), np.diff(roots, append=len(nodes)))
    leaves = np.where(totals > 0, np.maximum(leaves, _EMPTY_SHARE * totals), 1)
    left = np.where(is_split, nodes[:, LEFT].astype(np.int64), -1)
    return summed_up(left, nodes[:, RIGHT], leaves, roots)


def _splits_by_feature(ensemble: Ensemble) -> dict[int, Ints]:
    splits = np.flatnonzero(joined(ensemble.trees, "left") >= 0)
    features = joined(ensemble.trees, "feature")[splits]
    order = np.argsort(features, kind="stable")
    used, starts = np.unique(features[order], return_index=True)
    return dict(zip(used.tolist(), np.split(splits[order], starts[1:]), strict=False))


def _category_tables(
    trees: Sequence[Tree], roots: Ints, nodes: NDArray[np.uint32], grid: Grid
) -> NDArray[np.bool_]:
    """Lay out one table per distinct categorical test, and point each such node at its own."""
    starts: dict[bytes, int] = {}
    size = 1  # Entry 0 is what numeric splits look up.
    # Thousands of nodes may share one mask, so each is looked at once.
    placed: dict[tuple[int, int, bool], tuple[int, int]] = {}
    for tree, root in zip(trees, roots.tolist(), strict=True):
        own = np.fromiter(tree.categories_left, np.int64)
        sides, found = tree.missing_left[own].tolist(), []
        tests = zip(
            tree.categories_left.values(), nodes[root + own, AXIS].tolist(), sides, strict=True
        )
        for codes_left, axis, missing_left in tests:
            if (key := (id(codes_left), axis, missing_left)) not in placed:
                table = np.full(grid.axes[axis].bins, codes_left[-1])
                table[MISSING_BIN] = missing_left
                table[1 : len(codes_left)] = codes_left[:-1]
                placed[key] = len(table), starts.setdefault(table.tobytes(), size)
                size += len(table) * (placed[key][1] == size)
            found.append(placed[key])
        if found:  # No bin lies in the range that LOW and HIGH get.
            nodes[root + own, LOW : TABLE + 1] = np.array(found)[:, [0, 0, 1]]
    return np.frombuffer(b"\0" + b"".join(starts), np.bool_).copy()


def _depths(nodes: NDArray[np.uint32], roots: Ints, is_split: NDArray[np.bool_]) -> Ints:
    depths = np.zeros(len(roots), np.int64)
    level = roots[is_split[roots]]
    while len(level):
        depths[np.unique(np.searchsorted(roots, level, side="right") - 1)] += 1
        children = nodes[level, LEFT:].ravel().astype(np.int64)
        level = children[is_split[children]]
    return depths


def _folded(
    trees: Sequence[Tree],
    nodes: NDArray[np.uint32],
    tables: NDArray[np.bool_],
    roots: Ints,
    grid: Grid,
) -> tuple[NDArray[np.uint32], NDArray[np.bool_]]:
    """For scoring, a split that was written out as several tests is one again, with a table."""
    folded, size = nodes.copy(), len(tables)
    starts: dict[bytes, int] = {}
    for tree, root in zip(trees, roots.tolist(), strict=True):
        if tree.origin is None:
            continue
        # From the root, the first copy of a split leads only to first copies.
        origin, firsts = tree.origin, np.unique(tree.origin, return_index=True)[1]
        for head in firsts[tree.left[firsts] >= 0].tolist():
            if origin[head] not in (origin[tree.left[head]], origin[tree.right[head]]):
                continue
            bins = np.arange(grid.axes[nodes[root + head, AXIS]].bins)
            ends, tests = np.full(len(bins), head), [head]
            for test in tests:
                _, low, high, table = nodes[root + test, :LEFT].tolist()
                goes_left = tables[table + bins] if table else (low <= bins) & (bins <= high)
                children = tree.left[test], tree.right[test]
                ends = np.where(ends == test, np.where(goes_left, *children), ends)
                tests += [child for child in children if origin[child] == origin[head]]
            reached = firsts[origin[ends]]
            start = starts.setdefault((reached == reached.min()).tobytes(), size)
            size += len(bins) * (start == size)
            folded[root + head, TABLE:] = start, root + reached.min(), root + reached.max()
    return folded, np.append(tables, np.frombuffer(b"".join(starts), np.bool_))


def _crowns(
    nodes: NDArray[np.uint32], tables: NDArray[np.bool_], roots: Ints, grid: Grid
) -> Crowns:
    exits = np.zeros((len(roots), 1 << CROWN_LEVELS), np.uint32)
    tree, node, place, route = (
        np.arange(len(roots)),
        roots,
        np.ones_like(roots),
        np.zeros_like(roots),
    )
    found = []
    for level in range(CROWN_LEVELS):
        exits[tree, route] = node
        is_split = nodes[node, LEFT] != node
        tree, node, place, route = tree[is_split], node[is_split], place[is_split], route[is_split]
        found.append(np.column_stack([tree, node, place, np.full(len(tree), level)]))
        tree, node = np.tile(tree, 2), nodes[node, LEFT:].T.ravel().astype(np.int64)
        place, route = np.append(2 * place, 2 * place + 1), np.append(route, route | 1 << level)
    exits[tree, route] = node

    splits = np.concatenate(found)
    splits = splits[np.argsort(splits[:, 0], kind="stable")]
    numbers: dict[tuple[int, ...], int] = {}
    records = map(tuple, nodes[splits[:, 1], :LEFT].tolist())
    tests = [numbers.setdefault(record, len(numbers)) for record in records]
    runs = [
        (test, axis, *run)
        for (axis, low, high, table), test in numbers.items()
        for run in (
            runs_of(tables[table : table + grid.axes[axis].bins]) if table else [(low, high)]
        )
    ]
    return Crowns(
        steps=np.column_stack([splits[:, 2:], tests]).astype(np.uint32),
        starts=np.searchsorted(splits[:, 0], np.arange(len(roots) + 1)),
        exits=exits,
        tests=len(numbers),
        runs=np.array(runs, np.int64).reshape(-1, 4),
        depths=_depths(nodes, roots, nodes[:, LEFT] != np.arange(len(nodes))),
    )
