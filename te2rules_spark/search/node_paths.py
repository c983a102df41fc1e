"""The node paths that the guided method joins, extracted on the driver.

A step of a path raises the score if its node's leaves are, on average, above its parent's. A node
stands for the raising steps on its path alone: the others say nothing of why a row is flagged.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.children import Paths
from te2rules_spark.kernels.scoring import path_nodes
from te2rules_spark.kernels.terms import mixed_values
from te2rules_spark.readers.trees import summed_up
from te2rules_spark.search import tuning
from te2rules_spark.search.responses import Responses
from te2rules_spark.space.arrays import Bins
from te2rules_spark.space.forest import AXIS, LEFT, RIGHT


class NodePaths:
    def __init__(self, responses: Responses, is_cited: NDArray[np.bool_]) -> None:
        """A step on an axis that may not be cited counts as raising nothing."""
        self._responses, forest = responses, responses.forest
        nodes, parents = forest.nodes, forest.parents
        left = np.where(nodes[:, LEFT] == nodes[:, RIGHT], -1, nodes[:, LEFT].astype(np.int64))
        masses = mixed_values(forest, responses.mix)[0] * forest.weights
        means = summed_up(left, nodes[:, RIGHT], masses, forest.roots) / forest.weights
        self._axes = nodes[parents, AXIS]
        is_step = (parents >= 0) & np.isin(self._axes, np.flatnonzero(is_cited))
        self._rises = np.where(is_step, means - means[parents], 0)
        earlier = parents.copy()
        while len(lowering := np.flatnonzero((earlier >= 0) & (self._rises[earlier] <= 0))):
            earlier[lowering] = parents[earlier[lowering]]
        self.paths = Paths(nodes, forest.tables, parents, earlier)

    def raising(self, witnesses: Bins) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Pairs of a witness and a node that raised its score most, on a column that raised it."""
        forest, chosen = self._responses.forest, [np.empty(0, np.int64)]
        for row, shares in zip(witnesses, self._responses.contributions(witnesses), strict=True):
            nodes = path_nodes(forest, row)
            rises = self._rises[nodes] * (shares[self._axes[nodes]] > 0)
            best = np.argsort(-rises, kind="stable")[: tuning.NODES_PER_WITNESS]
            chosen.append(nodes[best[rises[best] > 0]])
        numbers = np.repeat(np.arange(len(witnesses)), list(map(len, chosen[1:])))
        return numbers.astype(np.int32), np.concatenate(chosen).astype(np.int32)
