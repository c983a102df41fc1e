"""Steps on node arrays that several readers share."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from te2rules_spark.readers.ensemble import Ensemble, Tree

_ALWAYS_DENSE = 4096


def joined(trees: Sequence[Tree], name: str) -> NDArray[Any]:
    """One field of all trees, end to end."""
    return np.concatenate([getattr(tree, name) for tree in trees])


def require_sound(ensemble: Ensemble) -> None:
    """Kernels check no index, so a damaged file must be caught here. Raises ValueError."""
    trees, features = ensemble.trees, ensemble.features
    if not trees:
        raise ValueError("it has no trees")
    fields = ("left", "right", "feature", "bound", "missing_left", "value", "weight")
    for tree in trees:
        if len({len(getattr(tree, name)) for name in fields}) > 1 or not len(tree.left):
            raise ValueError("a tree's arrays differ in length")
        if not 0 <= tree.first_output <= len(ensemble.base) - tree.value.shape[1]:
            raise ValueError("a tree belongs to no class")
    sizes = np.array([len(tree.left) for tree in trees])
    roots = np.cumsum(sizes) - sizes
    left, right, feature = (joined(trees, name) for name in fields[:3])
    is_split = left >= 0
    children = np.stack([left, right])[:, is_split]
    if ((children <= 0) | (children >= np.repeat(sizes, sizes)[is_split])).any():
        raise ValueError("a node's child is out of range")
    starts = np.repeat(roots, sizes)
    if np.bincount((children + starts[is_split]).ravel()).max(initial=0) > 1:
        raise ValueError("a tree leads back to one of its own nodes")
    left, right = np.where(is_split, left + starts, -1), right + starts
    if (2 * summed_up(left, right, ~is_split, roots)[roots] - 1 != sizes).any():
        raise ValueError("a tree has nodes that its root does not reach")
    if ((feature < 0) | (feature >= len(features)))[is_split].any():
        raise ValueError("a split tests a feature that the model lacks")
    has_mask = np.zeros(len(left), bool)
    has_mask[
        [r + node for r, t in zip(roots.tolist(), trees, strict=True) for node in t.categories_left]
    ] = True
    is_categorical = np.array([f.categories is not None for f in features], bool)
    if (is_categorical[feature[is_split]] != has_mask[is_split]).any() or has_mask[~is_split].any():
        raise ValueError("a split does not suit its feature")
    if np.isnan(joined(trees, "bound")[is_split & ~has_mask]).any():
        raise ValueError("a split has no bound")


def codes_to_hold(codes: Collection[int]) -> tuple[int, ...]:
    """Every code up to the largest, unless they are few and far between, as ids are."""
    count = max(codes, default=0) + 1
    is_dense = count <= max(_ALWAYS_DENSE, 4 * len(codes))
    return tuple(range(count) if is_dense else sorted(code for code in codes if code >= 0))


def without_unreachable(tree: Tree) -> Tree:
    """Drop the nodes that the root does not reach, keeping the others in order."""
    reached = np.zeros(len(tree.left), dtype=bool)
    level = np.zeros(1, dtype=np.int32)
    while level.size:
        if level.min() < 0 or level.max() >= len(reached):
            raise ValueError("a node's child is out of range")
        if reached[level].any() or len(np.unique(level)) < len(level):
            raise ValueError("a tree leads back to one of its own nodes")
        reached[level] = True
        splits = level[tree.left[level] >= 0]
        level = np.concatenate([tree.left[splits], tree.right[splits]])
    new_id = np.cumsum(reached, dtype=np.int32) - 1

    def renumbered(children: NDArray[np.int32]) -> NDArray[np.int32]:
        return np.where(tree.left >= 0, new_id[children], -1)[reached].astype(np.int32)

    return Tree(
        left=renumbered(tree.left),
        right=renumbered(tree.right),
        feature=tree.feature[reached],
        bound=tree.bound[reached],
        missing_left=tree.missing_left[reached],
        value=tree.value[reached],
        weight=tree.weight[reached],
        first_output=tree.first_output,
        input=tree.own_input[reached],
        categories_left={
            int(new_id[node]): goes_left
            for node, goes_left in tree.categories_left.items()
            if reached[node] and tree.left[node] >= 0
        },
    )


def summed_up(
    left: NDArray[Any], right: NDArray[Any], weight: NDArray[Any], roots: ArrayLike = (0,)
) -> NDArray[np.float64]:
    """The leaves' `weight`, with each split given the sum of its children."""
    levels, level = [], np.asarray(roots)
    while (splits := level[left[level] >= 0]).size:
        levels.append(splits)
        level = np.concatenate([left[splits], right[splits]])
    weight = weight.astype(np.float64)
    for splits in reversed(levels):
        weight[splits] = weight[left[splits]] + weight[right[splits]]
    return weight


def bitset_mask(words: ArrayLike, codes: ArrayLike) -> NDArray[np.bool_]:
    """Whether each of `codes`, then an unseen one, is in a bitset of 32-bit words."""
    padded, numbers = np.append(np.asarray(words, np.int64), 0), np.asarray(codes, np.int64)
    bits = padded[np.minimum(numbers >> 5, len(padded) - 1)] >> (numbers & 31) & 1
    return np.append(bits > 0, False)
