"""The grid on which rows are binned, and the translation between rules and boxes.

Bin 0 of every axis is missing. A numeric axis has `edges[b - 2] < x <= edges[b - 1]` in
bin b. A categorical axis has category i in bin i + 1, and every other value in its last bin.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from te2rules_spark.readers.ensemble import Feature
from te2rules_spark.rules.column import Column, Columns
from te2rules_spark.rules.rule import Categories, Category, Condition, Missing, Range, Rule
from te2rules_spark.space.arrays import Floats, Ints
from te2rules_spark.space.boxes import Box, Runs, Side, runs_of
from te2rules_spark.space.rounding import round_edges

MISSING_BIN = 0
AxisKey = tuple[str, bool]
"""A column's name, and whether it is read as categories. A pipeline may read it both ways."""


@dataclass(frozen=True, eq=False)
class Axis:
    column: Column
    edges: Floats = field(default_factory=lambda: np.empty(0))
    categories: tuple[Category, ...] | None = None
    """The model's categories, then any more that rules name. None on a numeric axis."""
    feature: Feature | None = None
    """None if only rules use this axis."""

    @property
    def bins(self) -> int:
        return 2 + len(self.edges if self.categories is None else self.categories)

    @cached_property
    def bin_of(self) -> dict[Category | None, int]:
        """The bin of each category, by its value in the column's type."""
        values = enumerate(map(self.column.value_of, self.categories or ()), start=1)
        return {value: number for number, value in reversed(list(values)) if value is not None}

    @cached_property
    def search_tree(self) -> Floats:
        """The edges as a full binary tree, with the root at 1 and i's children at 2i, 2i + 1."""
        levels = len(self.edges).bit_length()
        in_order = np.full(1 << levels, np.inf)
        in_order[1 : 1 + len(self.edges)] = self.edges
        steps = (1 << level for level in reversed(range(levels)))
        return np.concatenate([[np.inf], *(in_order[step :: 2 * step] for step in steps)])

    def runs(self, condition: Condition) -> Runs:
        allowed = np.zeros(self.bins, np.bool_)
        if isinstance(condition, Range):
            above, at_most = condition.above, condition.at_most
            first = 1 if above is None else np.searchsorted(self.edges, above) + 2
            end = self.bins if at_most is None else np.searchsorted(self.edges, at_most) + 2
            allowed[first:end] = True
        elif isinstance(condition, Categories):
            values = map(self.column.value_of, condition.values)
            allowed[[self.bin_of[value] for value in values if value is not None]] = True
            allowed ^= condition.negated
        allowed[MISSING_BIN] = isinstance(condition, Missing) or condition.or_missing
        return runs_of(allowed)

    def condition(self, runs: Runs) -> Condition:
        name, or_missing = self.column.name, runs[0][0] == MISSING_BIN
        first, last = max(runs[-1][0], 1), runs[-1][1]
        if last == MISSING_BIN:
            return Missing(name)
        if self.categories is None:
            above = float(self.edges[first - 2]) if first > 1 else None
            at_most = float(self.edges[last - 1]) if last < self.bins - 1 else None
            return Range(name, above, at_most, or_missing)
        allowed = {number for low, high in runs for number in range(low, high + 1)}
        inside = [c for number, c in enumerate(self.categories, start=1) if number in allowed]
        outside = [c for number, c in enumerate(self.categories, start=1) if number not in allowed]
        negated = last == self.bins - 1
        values = sorted(outside if negated else inside, key=lambda c: (isinstance(c, str), c))
        return Categories(name, tuple(values), negated, or_missing)


class Grid:
    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = tuple(axes)
        self.position = {(a.column.name, a.categories is not None): n for n, a in enumerate(axes)}
        self.offsets: Ints = np.cumsum([0, *(axis.bins for axis in axes)], dtype=np.int64)
        self.is_categorical = np.array([axis.categories is not None for axis in axes], np.bool_)
        widest = max((axis.bins for axis in axes), default=0)
        self.dtype: np.dtype[Any] = np.dtype(np.uint16 if widest < 2**16 else np.uint32)
        self.sources = list(dict.fromkeys(axis.column.source for axis in axes))
        """The table's columns that the axes read."""
        self._side = cache(self._find_side)
        self._conditions: dict[Side, Condition] = {}

    def __reduce__(self) -> tuple[type[Grid], tuple[tuple[Axis, ...]]]:
        return Grid, (self.axes,)  # Executors have no use for the memos.

    @classmethod
    def spanning(
        cls, columns: Columns, splits: Mapping[Feature, Floats], rules: Iterable[Rule]
    ) -> Grid:
        """A grid on which a model's `splits` and all `rules` are exact, and round bounds too."""
        features = {(str(f.name), f.categories is not None): f for f in splits}
        named = _values_named(rules, columns, features)
        axes = []
        for key in dict.fromkeys([*features, *sorted(named)]):
            (name, is_categorical), feature = key, features.get(key)
            column = columns[name]
            if is_categorical:
                known = feature.categories or () if feature else ()
                taken = set(map(column.value_of, known))
                more = {column.value_of(c): c for c in sorted(named.get(key, ()), key=repr)}
                categories = (*known, *(c for value, c in more.items() if value not in taken))
                axes.append(Axis(column, categories=categories, feature=feature))
            else:
                own = splits[feature] if feature else np.empty(0)
                bounds = np.concatenate([own, round_edges(own), list(named.get(key, ()))])
                axes.append(Axis(column, np.unique(bounds[bounds < np.inf]), feature=feature))
        return cls(axes)

    def box(self, rule: Rule) -> Box:
        """The rule's sides, in the order of its conditions."""
        return tuple(map(self._side, rule.conditions))

    def _find_side(self, condition: Condition) -> Side:
        as_categories = (condition.feature, True) in self.position
        if not isinstance(condition, Missing):
            as_categories = isinstance(condition, Categories)
        axis = self.position[condition.feature, as_categories]
        return axis, self.axes[axis].runs(condition)

    def rule(self, box: Box) -> Rule:
        sides = [(axis, runs) for axis, runs in box if runs != ((0, self.axes[axis].bins - 1),)]
        for axis, runs in sides:
            if (axis, runs) not in self._conditions:
                self._conditions[axis, runs] = self.axes[axis].condition(runs)
        return Rule(
            tuple(sorted(map(self._conditions.__getitem__, sides), key=lambda c: c.feature))
        )


def _values_named(
    rules: Iterable[Rule], columns: Columns, features: Mapping[AxisKey, Feature]
) -> dict[AxisKey, set[Any]]:
    """Per axis that `rules` need, the bounds or categories that they name."""
    named: dict[AxisKey, set[Any]] = defaultdict(set)
    for condition in {condition for rule in rules for condition in rule.conditions}:
        name = condition.feature
        if isinstance(condition, Range):
            named[name, False] |= {condition.above, condition.at_most} - {None}
        elif isinstance(condition, Categories):
            named[name, True] |= set(condition.values)
        else:
            named[name, (name, True) in features or columns[name].kind == "string"] |= set()
    return named
