"""Splits that no one test of a raw column can state, written out as small subtrees."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import Tree
from te2rules_spark.readers.trees import summed_up

MOST_NODES = 4_000_000
_MOST_LEAVES_UNPRUNED = 2048


class Ask(NamedTuple):
    """One test of a raw feature, and what follows each answer. True ends at the left child."""

    feature: int
    bound: float
    missing_left: bool
    left: Ask | bool
    right: Ask | bool


def outside_or_inside(
    feature: int, bounds: Sequence[float], first_side: bool, missing_side: bool
) -> Ask | bool:
    """A number changes sides at each of `bounds`. A missing one takes `missing_side`."""
    if not bounds:
        return first_side
    # The outermost bound comes first: the two others tend to enclose a single value.
    if len(bounds) > 2 and bounds[-1] - bounds[-2] > bounds[1] - bounds[0]:
        last_side = first_side ^ (len(bounds) % 2 == 1)
        rest = outside_or_inside(feature, bounds[:-1], first_side, missing_side)
        return Ask(feature, bounds[-1], missing_side != last_side, rest, last_side)
    rest = outside_or_inside(feature, bounds[1:], not first_side, missing_side)
    return Ask(feature, bounds[0], missing_side == first_side, first_side, rest)


def grafted(trees: Sequence[Tree], asks: Sequence[Mapping[int, Ask]]) -> tuple[Tree, ...]:
    """`asks` holds, per tree, the splits to replace. Their children are copied where needed."""
    made, room = [], MOST_NODES
    for tree, replaced in zip(trees, asks, strict=True):
        made.append(_Graft(tree, replaced, room).tree() if replaced else tree)
        room -= len(made[-1].left) if replaced else 0
    return tuple(made)


class _Graft:
    def __init__(self, tree: Tree, asks: Mapping[int, Ask], room: int) -> None:
        self._old, self._asks, self._room = tree, asks, room
        self._children = np.column_stack([tree.right, tree.left]).tolist()
        self._tests = list(
            zip(tree.feature.tolist(), tree.bound.tolist(), tree.missing_left.tolist(), strict=True)
        )
        # Dropping what no row can reach shifts contributions a little, so small trees keep it.
        self._prunes = self._leaves_below(0) > _MOST_LEAVES_UNPRUNED
        self._ranges: dict[int, tuple[float, float, bool]] = {}
        """Per number, what can still reach the current node: low < x <= high, and missing."""
        self._nodes: list[list[float]] = []
        """Each has its old node, its bound, its side for missing, and how far on each child is."""
        self._copies: dict[int, slice] = {}
        """Per old node, where its subtree was last written."""

    def tree(self) -> Tree:
        self._copy(0)
        old, nodes = self._old, np.array(self._nodes)
        origin, own = nodes[:, 0].astype(np.int32), np.arange(len(nodes))
        left, right = (np.where(to, own + to, -1).astype(np.int32) for to in nodes[:, 3:].T)
        # Copies share a leaf's weight, so that contributions stay those of the original tree.
        weight = old.weight[origin] / np.bincount(origin)[origin]
        masks = old.categories_left
        return Tree(
            left=left,
            right=right,
            feature=old.feature[origin],
            bound=nodes[:, 1].copy(),
            missing_left=nodes[:, 2] > 0,
            value=old.value[origin],
            weight=summed_up(left, right, weight),
            first_output=old.first_output,
            categories_left={n: masks[o] for n, o in enumerate(origin.tolist()) if o in masks},
            input=old.own_input[origin],
            origin=None if self._prunes else origin,
        )

    def _leaves_below(self, node: int) -> int:
        if self._children[node][0] < 0:
            return 1
        below = list(map(self._leaves_below, self._children[node]))

        def after(ask: Ask | bool) -> int:
            return below[ask] if isinstance(ask, bool) else after(ask.left) + after(ask.right)

        return after(self._asks[node]) if node in self._asks else sum(below)

    def _copy(self, node: int) -> int:
        if self._children[node][0] < 0:
            return self._add(node, 0, False)
        start = len(self._nodes)
        if node in self._copies and not self._prunes:
            self._extend(self._nodes[self._copies[node]])
        else:
            self._follow(node, self._asks.get(node) or Ask(*self._tests[node], True, False))
            self._copies[node] = slice(start, len(self._nodes))
        return start

    def _follow(self, node: int, ask: Ask | bool) -> int:
        if isinstance(ask, bool):
            return self._copy(self._children[node][ask])
        feature, bound, missing_left = ask[:3]
        before = low, high, missing = self._ranges.get(feature, (-np.inf, np.inf, True))
        sides = [before, before]
        if self._prunes and node not in self._old.categories_left:
            sides = [
                (low, min(high, bound), missing and missing_left),
                (max(low, bound), high, missing and not missing_left),
            ]
            for (start, end, has_missing), other in zip(sides, (ask.right, ask.left), strict=True):
                if start >= end and not has_missing:
                    return self._follow(node, other)
        made = self._add(node, bound, missing_left)
        for column, side, branch in zip((3, 4), sides, (ask.left, ask.right), strict=True):
            self._ranges[feature] = side
            self._nodes[made][column] = self._follow(node, branch) - made
        self._ranges[feature] = before
        return made

    def _add(self, node: int, bound: float, missing_left: bool) -> int:
        self._extend([[node, bound, missing_left, 0, 0]])
        return len(self._nodes) - 1

    def _extend(self, nodes: list[list[float]]) -> None:
        if len(self._nodes) + len(nodes) > self._room:
            raise InputError(
                "This pipeline gives its trees inputs that set a middle stretch of a column apart "
                "(one-hot bins, or the zeros of a sparse matrix). In the raw columns they take "
                f"over {MOST_NODES:,} nodes. Pass pipeline[-1] as the model and "
                "pipeline[:-1].transform(table) as a data frame, with missing=0 if it is sparse."
            )
        self._nodes += nodes
