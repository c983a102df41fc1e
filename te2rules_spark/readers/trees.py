"""Steps on node arrays that several readers share."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from te2rules_spark.readers.ensemble import Tree


def without_unreachable(tree: Tree) -> Tree:
    """Drop the nodes that the root does not reach, keeping the others in order."""
    reached = np.zeros(len(tree.left), dtype=bool)
    level = np.zeros(1, dtype=np.int32)
    while level.size:
        if reached[level].any():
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


def bitset_mask(words: ArrayLike, n_codes: int) -> NDArray[np.bool_]:
    """Whether each code, then an unseen one, is in a bitset of 32-bit words."""
    bits = np.unpackbits(np.asarray(words).astype("<u4").view(np.uint8), bitorder="little")
    mask = np.zeros(n_codes + 1, dtype=bool)
    mask[: min(n_codes, len(bits))] = bits[:n_codes]
    return mask
