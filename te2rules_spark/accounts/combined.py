"""Contributions of CatBoost's trees that test combinations of columns.

For scoring and rules, such a test is written out as tests on single columns. CatBoost's own
contributions instead take each combination for one player, and share its value equally among its
categorical columns. So here each test is an axis of its own, in a forest of the trees as saved.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.contributions import contributions
from te2rules_spark.kernels.terms import Terms
from te2rules_spark.readers.catboost_trees import Oblivious, tree_of
from te2rules_spark.readers.combinations import Dimension, Test
from te2rules_spark.readers.ensemble import Ensemble, Feature, Levels, Tree
from te2rules_spark.rules.column import Column
from te2rules_spark.space.arrays import Bins, Floats, Ints
from te2rules_spark.space.forest import Forest, compile_forest
from te2rules_spark.space.grid import MISSING_BIN, Axis, Grid

_FAILS_OR_PASSES = np.array([False, True])
_CELLS_AT_ONCE = 1 << 22


class Combined(NamedTuple):
    is_taken: NDArray[np.bool_]
    """Per tree of the model, whether it is among these."""
    forest: Forest
    tests: list[Test]
    credited: list[list[int]]
    """Per test, the axes of the model's grid that share its contribution."""
    cells: dict[Dimension, tuple[int, Ints]]
    """Per dimension of a test: its axis in the model's grid, and each bin's cell."""

    @classmethod
    def of(cls, ensemble: Ensemble, grid: Grid) -> Combined | None:
        saved = [_levels(tree) for tree in ensemble.trees]
        if not any(saved):
            return None
        distinct = {key: test for levels in saved if levels for key, test in _keyed(levels)}
        numbers, tests = {key: n for n, key in enumerate(distinct)}, list(distinct.values())
        columns = [credited for credited, *_ in distinct]
        players = {own: number for number, own in enumerate(columns)}
        player_of = np.array([players[own] for own in columns], np.int32)

        def as_saved(levels: Levels) -> Tree:
            own = (Dimension(numbers[key], 0.5) for key, _ in _keyed(levels))
            shape = Oblivious([Test((dimension,), _FAILS_OR_PASSES) for dimension in own]).shape()
            tree = tree_of(shape, levels.values, levels.weights)
            return replace(tree, input=player_of[tree.feature])

        pairs = zip(ensemble.trees, saved, strict=True)
        trees = tuple(
            replace(as_saved(own), first_output=t.first_output) for t, own in pairs if own
        )
        features = tuple(Feature(str(number)) for number in range(len(tests)))
        axes = [Axis(Column(str(f.name), "boolean"), np.array([0.5])) for f in features]
        forest = compile_forest(replace(ensemble, features=features, trees=trees), Grid(axes))
        dimensions = {dimension for test in tests for dimension in test.dimensions}
        cells = {d: found for d in dimensions if (found := _cells(d, ensemble, grid))}
        axis_of = {dimension.feature: axis for dimension, (axis, _) in cells.items()}
        credited = [[axis_of[feature] for feature in own & axis_of.keys()] for own in columns]
        return cls(np.array([bool(levels) for levels in saved]), forest, tests, credited, cells)

    def add_to(self, by_axis: Floats, terms: Terms, columns: Bins) -> None:
        """`terms` are those of `forest`, and `by_axis` has shape (rows, axes)."""
        size = _CELLS_AT_ONCE // len(self.tests) + 1
        for start in range(0, len(by_axis), size):
            part = by_axis[start : start + size]
            bins = columns[:, start : start + len(part)]
            at = {dimension: cells[bins[axis]] for dimension, (axis, cells) in self.cells.items()}
            outcomes = np.empty((len(self.tests), len(part)), columns.dtype)
            for outcome, test in zip(outcomes, self.tests, strict=True):
                # A column that is on no axis makes no difference to any test, so any cell will do.
                outcome[:] = 1 + test.passes[tuple(at.get(d, 0) for d in test.dimensions)]
            for axes, own in zip(
                self.credited, contributions(terms, outcomes, len(part)).T, strict=True
            ):
                for axis in axes:
                    part[:, axis] += own / len(axes)


def _levels(tree: Tree) -> Levels | None:
    levels = tree.levels
    if (
        levels
        and tree.feature is levels.written_as.feature
        and tree.value is levels.written_as.value
    ):
        return levels
    return None


def _keyed(levels: Levels) -> list[tuple[Any, Test]]:
    pairs = zip(levels.tests, levels.credited, strict=True)
    return [((own, test.dimensions, test.passes.tobytes()), test) for test, own in pairs]


def _cells(dimension: Dimension, ensemble: Ensemble, grid: Grid) -> tuple[int, Ints] | None:
    feature = ensemble.features[dimension.feature]
    number = grid.position.get((str(feature.name), feature.categories is not None))
    if number is None or not grid.axes[number].feature:
        return None
    bins = np.arange(grid.axes[number].bins)
    if feature.categories is not None:
        return number, np.minimum(bins - 1, len(feature.categories))
    is_above = bins > 1 + np.searchsorted(grid.axes[number].edges, dimension.bound)
    return number, np.where(bins == MISSING_BIN, not dimension.missing_left, is_above).astype(
        np.int64
    )
