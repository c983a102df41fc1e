"""The paper's part in the stage loop: Algorithm 1, an Apriori search over sets of tree nodes.

A set that covers no unexplained flagged row is dropped, and so is a node whose conditions
another node has too. Neither changes which rows each stage covers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from te2rules_spark.engines.engine import Batches
from te2rules_spark.kernels.bits import all_rows, padded
from te2rules_spark.kernels.counting import count_sets, matches
from te2rules_spark.search.cover import Candidates, cover, rows_to_cover
from te2rules_spark.search.search import Search
from te2rules_spark.search.stages import SELECTED, Counted, Join
from te2rules_spark.space.arrays import Bits, Ints
from te2rules_spark.space.boxes import EVERYTHING, Box, BoxSet, Conjunctions

NodeSets = NDArray[np.int32]
"""Shape (sets, nodes in each), sorted within and between rows."""

MOST_NODES = 200_000
MOST_CANDIDATES = 20_000_000
"""Per stage."""
_COUNTED_AT_ONCE = 1_000_000
_MOST_FILTER_BITS = 1 << 27


class Apriori:
    def __init__(self, search: Search, kept: Sequence[Box]) -> None:
        """The search covers the flagged rows that the rules `kept` do not."""
        self._search, self.covering = search, list(kept)
        self._nodes, self._trees = _distinct_nodes(search)
        self._packed = BoxSet.of(self._nodes)
        self._survivors: NodeSets = np.empty((1, 0), np.int32)
        self._open: list[NodeSets] = []
        self._solved: list[NodeSets] = []

    @property
    def solutions(self) -> Candidates:
        members = np.concatenate([np.empty(0, np.int32), *(sets.ravel() for sets in self._solved)])
        lengths = np.concatenate([[0], *(np.full(len(s), s.shape[1]) for s in self._solved)])
        return Candidates(self._nodes, self._packed, Conjunctions(members, np.cumsum(lengths)))

    def next_join(self, stage: int) -> Join | None:
        """Survivors that differ in their last node alone are joined. At first, all nodes are."""
        rows = rows_to_cover(self._search.population, len(self._nodes), self.covering)
        self._unexplained, node_rows = rows, None
        if not len(rows):
            return None
        if stage == 1:
            keys, nodes = np.zeros(1, np.int64), np.arange(len(self._nodes), dtype=np.int32)
            return self._join(keys, pa.table({"key": keys.repeat(len(nodes)), "node": nodes}), None)
        if stage - 1 == self._search.settings.num_stages:
            return self._stop(
                f"The search stopped at num_stages={stage - 1} with {rows.weights.sum():,.0f} "
                "flagged rows uncovered. Raise it to cover more."
            )
        survivors, self._open = np.concatenate(self._open or [self._survivors[:0]]), []
        if len(survivors) and rows.is_whole and len(self._nodes) * len(rows) <= _MOST_FILTER_BITS:
            node_rows = matches(padded(rows.cells.T), len(rows), self._packed)
            survivors = survivors[_has_rows(node_rows, survivors)]
        starts_group = np.ones(len(survivors), np.bool_)
        starts_group[1:] = (survivors[1:, :-1] != survivors[:-1, :-1]).any(axis=1)
        sizes = np.diff(np.flatnonzero(starts_group), append=len(survivors))
        if (pairs := int((sizes * (sizes - 1) // 2).sum())) > MOST_CANDIDATES:
            return self._stop(
                f"Stage {stage} would have {pairs:,} candidates, over the limit of "
                f"{MOST_CANDIDATES:,}. Use method='guided', or set num_stages={stage - 1}."
            )
        if not pairs:
            return self._stop(
                f"No pairs were left to join at stage {stage}, so some flagged rows have no rule. "
                + " ".join(self._search.limits_on_rules() or ["Lower min_precision."])
            )
        self._survivors, keys = survivors, np.cumsum(starts_group, dtype=np.int64)
        return self._join(keys, pa.table({"key": keys, "node": survivors[:, -1].copy()}), node_rows)

    def candidates(self, selected: list[bytes]) -> Iterator[Candidates]:
        pairs = np.concatenate(
            [np.empty(0, np.int64), *(np.frombuffer(s, np.int64) for s in selected)]
        )
        selected.clear()  # At the limit on candidates, each copy of them is 160 MB.
        pairs.sort()
        for start in range(0, len(pairs), _COUNTED_AT_ONCE):
            part = pairs[start : start + _COUNTED_AT_ONCE]
            sets = np.column_stack([self._survivors[part >> 32], part.astype(np.int32)])
            yield Candidates(self._nodes, self._packed, Conjunctions.of_equal_length(sets))

    def accept(self, candidates: Candidates, counted: Counted) -> int:
        search, sets = self._search, candidates.sets.members.reshape(len(candidates), -1)
        support = counted.others + counted.positives
        is_useful = (counted.anew > 0) & self._is_short(sets)
        is_solution = is_useful & search.qualifies(counted.positives, support)
        is_open = is_useful & ~is_solution & (support >= search.settings.min_support)
        self._open.append(sets[is_open])
        # The greedy cover takes the first of equals: let that be the most precise.
        solved = sets[is_solution][np.argsort(counted.others[is_solution], kind="stable")]
        self._solved.append(solved)
        found = Candidates(self._nodes, self._packed, Conjunctions.of_equal_length(solved))
        self.covering += cover(search.population, found, None, self.covering, self._unexplained)
        return len(solved)

    def _is_short(self, sets: NodeSets) -> NDArray[np.bool_] | bool:
        """Whether each set of nodes keeps to `max_conditions`."""
        if not (most := self._search.settings.max_conditions):
            return True
        axes = np.full((len(self._nodes), max(map(len, self._nodes), default=0)), -1, np.int32)
        for row, box in zip(axes, self._nodes, strict=True):
            row[: len(box)] = [axis for axis, _ in box]
        tested = np.sort(axes[sets].reshape(len(sets), -1), axis=1)
        return (np.diff(tested, axis=1, prepend=np.int32(-1)) > 0).sum(axis=1) <= most

    def _join(self, keys: Ints, nodes: pa.Table, node_rows: Bits | None) -> Join:
        survivors = pa.table({"key": keys, "survivor": np.arange(len(keys), dtype=np.int32)})
        return Join(survivors, nodes, _select_task, [(self._survivors, self._trees, node_rows)])

    def _stop(self, sentence: str) -> Join | None:
        self._search.limit(sentence)
        return None


def _distinct_nodes(search: Search) -> tuple[list[Box], Ints]:
    """The box of every node but the roots, and its tree."""
    forest, grid = search.population.forest, search.population.grid
    trees: dict[Box, int] = {}
    nodes = np.flatnonzero(forest.parents >= 0)
    for node, tree in zip(
        nodes.tolist(), np.searchsorted(forest.roots, nodes, "right"), strict=True
    ):
        box = search.tail_vocabulary.whole(forest.box(node, grid))
        if box != EVERYTHING and all(runs for _, runs in box):
            trees.setdefault(box, tree)
    return list(trees), np.array(list(trees.values()), np.int32)


def _select_task(batches: Batches, shared: tuple[NodeSets, Ints, Bits | None]) -> Batches:
    """Keep each pair once, if its nodes are from different trees and share an unexplained row."""
    survivors, trees, node_rows = shared
    for batch in batches:
        sets, nodes = batch.column("survivor").to_numpy(), batch.column("node").to_numpy()
        kept = np.arange(len(sets))
        if survivors.shape[1]:
            kept = kept[trees[survivors[sets, -1]] < trees[nodes]]
        if node_rows is not None:
            kept = kept[_has_rows(node_rows, np.column_stack([survivors[sets[kept]], nodes[kept]]))]
        pairs = sets[kept].astype(np.int64) << 32 | nodes[kept]
        yield pa.RecordBatch.from_arrays([pa.array([pairs.tobytes()])], schema=SELECTED)


def _has_rows(node_rows: Bits, sets: NodeSets) -> NDArray[np.bool_]:
    rows = np.zeros(len(sets), np.int64)
    count_sets(
        node_rows, Conjunctions.of_equal_length(sets), all_rows(64 * node_rows.shape[1]), rows
    )
    return rows > 0
