"""The splits of an ensemble, moved from its own inputs onto raw features one input at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from te2rules_spark.readers.ensemble import Ensemble, Feature, Tree
from te2rules_spark.readers.grafting import Ask, grafted, outside_or_inside
from te2rules_spark.readers.slots import Floats, Slot
from te2rules_spark.readers.trees import joined

Sides = NDArray[np.bool_]


class Rewriting:
    """Nodes are numbered through all trees, so that NumPy can treat an input's splits at once."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble, trees = ensemble, ensemble.trees
        self._starts = np.cumsum([0, *(len(tree.left) for tree in trees)])
        self._left, self._right = joined(trees, "left"), joined(trees, "right")
        self._bound, self._missing_left = joined(trees, "bound"), joined(trees, "missing_left")
        self._feature = np.zeros(len(self._left), np.int32)
        self._masks = {
            start + node: mask
            for start, tree in zip(self._starts.tolist(), trees, strict=False)
            for node, mask in tree.categories_left.items()
        }
        self._asks: dict[int, Ask] = {}
        splits = np.flatnonzero(self._left >= 0)
        inputs = joined(trees, "feature")[splits]
        counts = np.bincount(inputs, minlength=len(ensemble.features))
        self._splits = np.split(splits[np.argsort(inputs, kind="stable")], np.cumsum(counts)[:-1])

    def bounds_on(self, index: int) -> Floats:
        return np.unique(self._bound[self._splits[index]])

    def onto_feature(self, index: int, place: int, slot: Slot, feature: Feature) -> None:
        """The input holds a category's number, or the raw value itself."""
        nodes, inner = self._splits[index], self._ensemble.features[index]
        self._feature[nodes] = place
        is_as_is = slot.codes is None and feature.categories is inner.categories
        if not len(nodes) or (is_as_is and slot.fill is None):
            return
        values: Any
        if slot.codes is not None:
            own = {category: code for code, category in enumerate(slot.raw.categories or ())}
            values = slot.coded_values()[
                [*(own.get(c, -2) for c in feature.categories or ()), -2, -1]
            ]
        elif feature.categories is None:
            values = np.array([slot.fill], np.float64)
        else:
            fill = np.nan if slot.fill is None else slot.fill
            fill = str(fill) if inner.form == "object" and slot.fill is not None else fill
            values = np.array([*feature.categories, _Unseen(), fill], object)
        if values.dtype == object and inner.categories is None:
            values = values.astype(np.float64)
        for alike, sides in self._sides(index, values):
            self._missing_left[alike] = sides[-1]
            if feature.categories is not None:
                self._masks.update(dict.fromkeys(alike, sides[:-1]))

    def onto_cells(self, index: int, place: int, ends: Floats, values: Floats) -> None:
        """The input holds `values` in the cells of a raw number, and the last if it is missing."""
        nodes = self._splits[index]
        self._feature[nodes] = place
        steps = np.diff(np.clip(values[:-1], -1e300, 1e300))
        is_number = self._ensemble.features[index].categories is None
        if is_number and not np.isnan(values[0]) and (steps >= 0).all():
            n_left = np.searchsorted(values[:-1], self._bound[nodes], side="right")
            if not np.isnan(values[-1]):
                self._missing_left[nodes] = values[-1] <= self._bound[nodes]
            self._bound[nodes] = ends[n_left - 1]
            self._swap(nodes[n_left == 0])
            return
        for alike, sides in self._sides(index, values):
            bounds = ends[np.flatnonzero(sides[1:-1] != sides[:-2])].tolist()
            self._bound[alike], self._missing_left[alike] = min(bounds, default=np.inf), sides[-1]
            for node in alike:
                self._masks.pop(node, None)
            if len(bounds) > 1:
                ask: Any = outside_or_inside(place, bounds, bool(sides[0]), bool(sides[-1]))
                self._asks.update(dict.fromkeys(alike, ask))
            elif not sides[0]:
                self._swap(alike)

    def trees(self) -> tuple[Tree, ...]:
        trees = [
            replace(
                tree,
                left=self._left[start:end],
                right=self._right[start:end],
                feature=self._feature[start:end],
                bound=self._bound[start:end],
                missing_left=self._missing_left[start:end],
                categories_left=masks,
                input=tree.own_input,
            )
            for tree, (start, end), masks in zip(
                self._ensemble.trees,
                pairwise(self._starts),
                self._by_tree(self._masks),
                strict=True,
            )
        ]
        return grafted(trees, self._by_tree(self._asks))

    def _by_tree(self, by_node: dict[int, Any]) -> list[dict[int, Any]]:
        found: list[dict[int, Any]] = [{} for _ in self._ensemble.trees]
        nodes = np.array(sorted(by_node), np.int64)
        trees = np.searchsorted(self._starts, nodes, side="right") - 1
        places = nodes - self._starts[trees]
        for node, tree, place in zip(nodes.tolist(), trees.tolist(), places.tolist(), strict=True):
            found[tree][place] = by_node[node]
        return found

    def _swap(self, nodes: Any) -> None:
        self._left[nodes], self._right[nodes] = self._right[nodes], self._left[nodes]
        self._missing_left[nodes] = ~self._missing_left[nodes]

    def _sides(self, index: int, values: NDArray[Any]) -> Iterator[tuple[list[int], Sides]]:
        """Whether each of `values` goes left. A deep forest repeats a split thousands of times."""
        inner, nodes = self._ensemble.features[index], self._splits[index]
        numbers = values
        if values.dtype == object:
            numbers = np.array([v if isinstance(v, int | float) else np.inf for v in values], float)
            numbers[pd.isna(values)] = np.nan
        low, high = inner.sentinel or (np.inf, np.inf)
        is_missing = np.isnan(numbers) | ((low < numbers) & (numbers <= high))
        if inner.categories is not None:
            code_of = {category: code for code, category in enumerate(inner.categories)}
            is_cut = inner.codes_only and values.dtype != object
            codes = [code_of.get(v, -1) for v in (np.trunc(values) if is_cut else values).tolist()]
            values = np.array(codes)
        groups: dict[tuple[Any, bool], list[int]] = {}
        tests = (nodes.tolist(), self._bound[nodes].tolist(), self._missing_left[nodes].tolist())
        for node, bound, missing_left in zip(*tests, strict=True):
            test = bound if inner.categories is None else self._masks[node].tobytes()
            groups.setdefault((test, missing_left), []).append(node)
        for (bound, missing_left), alike in groups.items():
            left = values <= bound if inner.categories is None else self._masks[alike[0]][values]
            yield alike, np.where(is_missing, missing_left, left)


class _Unseen:
    """Equal to no category."""
