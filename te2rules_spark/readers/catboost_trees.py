"""The two shapes of CatBoost's trees, as nodes that each test one raw column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.readers.combinations import Branch, Dimension, Fork, Test, leaves_of, subtree
from te2rules_spark.readers.ensemble import Tree
from te2rules_spark.readers.trees import summed_up

Json = dict[str, Any]
Ints = NDArray[np.intp]

_CELLS_PER_NODE = 200


class Split(NamedTuple):
    dimension: Dimension
    goes_left: NDArray[np.bool_]


class Shape(NamedTuple):
    """Nodes in level order, with each right child next to its left one."""

    left: Ints
    splits: Sequence[Split]
    split_of: Ints
    """For each inner node in turn, its split."""
    leaf_of: Ints
    """For each leaf in turn, its number in the saved tree."""


class Oblivious:
    """Split j sets bit j of the leaf's number. The last split leads, as in CatBoost's own SHAP."""

    def __init__(self, tests: Sequence[Test]) -> None:
        self.tests, self.combines = tests, any(len(test.dimensions) > 1 for test in tests)
        levels = list(enumerate(tests))[::-1]
        # Combinations come last, in one subtree that every branch above repeats. A test on one
        # of their columns joins them, where it adds few nodes and would otherwise double them.
        joint = {each for test in tests if len(test.dimensions) > 1 for each in test.dimensions}
        self._single = [(bit, test) for bit, test in levels if test.dimensions[0] not in joint]
        combined = [(bit, test) for bit, test in levels if test.dimensions[0] in joint]
        self._bits = [bit for bit, _ in combined]
        self._subtree = subtree([test for _, test in combined])

    @property
    def extra_nodes(self) -> int:
        """Those beyond a plain tree's, with the tests' tables counted by the memory they take."""
        tables = sum(test.passes.size for test in self.tests) // _CELLS_PER_NODE
        return 2 ** (len(self._single) + 1) * (leaves_of(self._subtree) - 1) + tables

    def shape(self) -> Shape:
        splits = [Split(test.dimensions[0], ~test.passes) for _, test in self._single]
        split_of: list[Ints] = [np.empty(0, np.intp)]
        numbers: NDArray[Any] = np.zeros(1, np.intp)
        for level, (bit, _) in enumerate(self._single):
            split_of.append(np.full(len(numbers), level))
            numbers = (numbers[:, None] + [0, 1 << bit]).ravel()
        is_split, leaf_of = [np.ones(len(numbers) - 1, bool)], []
        branches: list[Branch] = [self._subtree]
        while branches:
            forks = [branch for branch in branches if isinstance(branch, Fork)]
            ends = [self._number(branch) for branch in branches if not isinstance(branch, Fork)]
            is_split.append(np.tile([isinstance(b, Fork) for b in branches], len(numbers)))
            split_of.append(np.tile(len(splits) + np.arange(len(forks)), len(numbers)))
            leaf_of.append((numbers[:, None] + np.array(ends, np.intp)).ravel())
            splits += [Split(fork.dimension, fork.goes_left) for fork in forks]
            branches = [child for fork in forks for child in (fork.left, fork.right)]
        left = _left_children(np.concatenate(is_split))
        return Shape(left, splits, np.concatenate(split_of), np.concatenate(leaf_of))

    def _number(self, leaf: int) -> int:
        return sum((leaf >> place & 1) << bit for place, bit in enumerate(reversed(self._bits)))


def nodes_of(root: Json) -> list[Json]:
    """A tree that is not oblivious, in level order."""
    nodes = [root]
    for node in nodes:
        if "split" in node:
            nodes += [node["left"], node["right"]]
    return nodes


def nested_shape(is_split: Sequence[bool], tests: Sequence[Test]) -> Shape:
    """CatBoost combines no categories in such trees."""
    splits = [Split(dimension, ~passes) for (dimension,), passes in tests]
    numbers = np.arange(len(tests) + 1)
    return Shape(_left_children(np.array(is_split)), splits, numbers[:-1], numbers)


def _left_children(is_split: NDArray[np.bool_]) -> Ints:
    return np.where(is_split, 2 * np.cumsum(is_split) - 1, -1)


def tree_of(shape: Shape, values: NDArray[np.float64], weights: NDArray[np.float64]) -> Tree:
    """`values` and `weights` are those of the saved tree's leaves."""
    left, splits, split_of, leaf_of = shape
    is_split = left >= 0
    right = np.where(is_split, left + 1, -1)

    def per_node(field: int, dtype: type) -> NDArray[Any]:
        found: NDArray[Any] = np.zeros(len(left), dtype)
        found[is_split] = np.array([split.dimension[field] for split in splits], dtype)[split_of]
        return found

    value, weight = np.zeros((len(left), values.shape[1])), np.zeros(len(left))
    value[~is_split] = values[leaf_of]
    weight[~is_split] = (weights / np.bincount(leaf_of, minlength=len(weights)).clip(1))[leaf_of]
    bound, missing_left = per_node(1, np.float64), per_node(2, bool)
    masked = np.flatnonzero(bound[is_split] == np.inf)
    nodes = zip(np.flatnonzero(is_split)[masked].tolist(), split_of[masked].tolist(), strict=True)
    masks = {node: splits[split].goes_left for node, split in nodes}
    return Tree(
        left=left.astype(np.int32),
        right=right.astype(np.int32),
        feature=per_node(0, np.int32),
        bound=bound,
        missing_left=missing_left,
        value=value,
        weight=summed_up(left, right, weight),
        categories_left=masks,
    )
