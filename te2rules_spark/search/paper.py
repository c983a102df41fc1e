"""Algorithm 1 of the TE2Rules paper: an Apriori search over sets of tree nodes.

A set that covers no unexplained flagged row is dropped, and so is a node whose conditions
another node has too. Neither changes which rows each stage covers.
"""

from __future__ import annotations

from itertools import count

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from te2rules_spark.data.blocks import Role
from te2rules_spark.data.population import Sample
from te2rules_spark.engines.engine import Batches
from te2rules_spark.kernels.bits import all_rows, padded
from te2rules_spark.kernels.counting import count_sets, matches
from te2rules_spark.rules.book import Stage
from te2rules_spark.search.cover import Solutions, cover, rows_to_cover
from te2rules_spark.search.search import Search
from te2rules_spark.space.arrays import Bits, Ints
from te2rules_spark.space.boxes import EVERYTHING, Box, BoxSet, Conjunctions

NodeSets = NDArray[np.int32]
"""Shape (sets, nodes in each), sorted within and between rows."""

MOST_NODES = 200_000
MOST_CANDIDATES = 20_000_000
"""Per stage."""
_COUNTED_AT_ONCE = 1_000_000
_MOST_FILTER_BITS = 1 << 27
_PAIRS = pa.schema([("set", pa.int32()), ("node", pa.int32())])


def mine_paper(search: Search, pinned: list[Box]) -> tuple[list[Box], list[Stage]]:
    """`pinned` are rules of a previous list that still qualify. The search covers the rest."""
    population = search.population
    if len(population.forest.nodes) > MOST_NODES:
        search.limit(
            f"The model has {len(population.forest.nodes):,} nodes, and method='paper' takes at "
            f"most {MOST_NODES:,}. Use method='guided'."
        )
        return [], []
    nodes, trees = _distinct_nodes(search)
    packed = BoxSet.of(nodes)
    most = search.settings.max_rules
    kept = cover(population, Solutions.of(pinned), most)
    unexplained = everyone = rows_to_cover(population, len(nodes), kept)
    candidates = np.arange(len(nodes), dtype=np.int32)[:, None]
    solved: list[NodeSets] = []
    covering = list(kept)  # A few of the solutions, which cover the same rows as all.
    stages: list[Stage] = []
    started = search.progress.now()
    for stage in count(1):
        others, positives, anew = _count(search, packed, candidates, covering)
        is_solution = (anew > 0) & search.qualifies(positives, others + positives)
        # The greedy cover takes the first of equals: let that be the most precise.
        solved.append(candidates[is_solution][np.argsort(others[is_solution], kind="stable")])
        found = Solutions(nodes, Conjunctions.of_equal_length(solved[-1]))
        covering += cover(population, found, closed=covering, rows=unexplained)
        covered = int(population.tally(covering, [Role.FLAGGED]).added.sum())
        seconds, started = search.progress.now() - started, search.progress.now()
        stages.append(Stage(stage, len(candidates), len(solved[-1]), covered, round(seconds, 3)))
        search.report(stages[-1])
        if covered == population.flagged or _must_stop(search, stage, covered):
            break
        is_open = (anew > 0) & ~is_solution & (others + positives >= search.settings.min_support)
        unexplained = rows_to_cover(population, len(nodes), covering)
        joined = _next_candidates(
            search, candidates[is_open], trees, packed, unexplained, stage + 1
        )
        if joined is None:
            break
        candidates = joined
    members = np.concatenate([sets.ravel() for sets in solved])
    lengths = np.concatenate([[0], *(np.full(len(sets), sets.shape[1]) for sets in solved)])
    solutions = Solutions(nodes, Conjunctions(members, np.cumsum(lengths)))
    room = None if most is None else most - len(kept)
    return kept + cover(population, solutions, room, kept, everyone), stages


def _distinct_nodes(search: Search) -> tuple[list[Box], Ints]:
    """The box of every node but the roots, and its tree."""
    forest, grid = search.population.forest, search.population.grid
    trees: dict[Box, int] = {}
    nodes = np.flatnonzero(forest.parents >= 0)
    for node, tree in zip(
        nodes.tolist(), np.searchsorted(forest.roots, nodes, "right"), strict=True
    ):
        trees.setdefault(forest.box(node, grid), tree)
    trees.pop(EVERYTHING, None)
    return list(trees), np.array(list(trees.values()), np.int32)


def _count(search: Search, nodes: BoxSet, candidates: NodeSets, covering: list[Box]) -> Ints:
    parts = np.array_split(candidates, 1 + len(candidates) // _COUNTED_AT_ONCE)
    counts = (
        search.population.count(nodes, Conjunctions.of_equal_length(p), covering) for p in parts
    )
    return np.concatenate(list(counts), axis=1)


def _must_stop(search: Search, stage: int, covered: int) -> bool:
    if stage == search.settings.num_stages:
        left = search.population.flagged - covered
        search.limit(
            f"The search stopped at num_stages={stage} with {left:,} flagged rows uncovered. "
            "Raise it to cover more."
        )
        return True
    return search.is_out_of_time()


def _next_candidates(
    search: Search, survivors: NodeSets, trees: Ints, nodes: BoxSet, unexplained: Sample, stage: int
) -> NodeSets | None:
    """Join the survivors that differ in their last node alone. None ends the search."""
    node_rows = None
    if unexplained.is_whole and nodes.size * len(unexplained) <= _MOST_FILTER_BITS:
        node_rows = matches(padded(unexplained.cells.T), len(unexplained), nodes)
        survivors = survivors[_has_rows(node_rows, survivors)]
    starts_group = np.ones(len(survivors), np.bool_)
    starts_group[1:] = (survivors[1:, :-1] != survivors[:-1, :-1]).any(axis=1)
    prefix = np.cumsum(starts_group, dtype=np.int64)
    sizes = np.bincount(prefix)
    if (pairs := int((sizes * (sizes - 1) // 2).sum())) > MOST_CANDIDATES:
        search.limit(
            f"Stage {stage} would have {pairs:,} candidates, over the limit of "
            f"{MOST_CANDIDATES:,}. Use method='guided', or set num_stages={stage - 1}."
        )
        return None
    joined = _join(search, survivors, prefix, trees, node_rows) if pairs else survivors[:0]
    if not len(joined):
        search.limit(
            f"No pairs were left to join at stage {stage}, so some flagged rows have no rule. "
            "Lower min_support or min_precision, or leave prediction_col out."
        )
        return None
    return joined


def _join(
    search: Search, survivors: NodeSets, prefix: Ints, trees: Ints, node_rows: Bits | None
) -> NodeSets:
    engine = search.population.engine
    with engine.scope():
        numbers = np.arange(len(survivors), dtype=np.int32)
        left = engine.table(pa.table({"prefix": prefix, "set": numbers}))
        right = engine.table(pa.table({"prefix": prefix, "node": survivors[:, -1].copy()}))
        shared = engine.share((survivors, trees, node_rows))
        pairs = engine.collect(
            engine.map(engine.join(left, right, "prefix"), _pair_task, _PAIRS, shared)
        )
    keys = np.sort(pairs["set"].to_numpy().astype(np.int64) << 32 | pairs["node"].to_numpy())
    return np.column_stack([survivors[keys >> 32], (keys & 0xFFFFFFFF).astype(np.int32)])


def _pair_task(batches: Batches, shared: tuple[NodeSets, Ints, Bits | None]) -> Batches:
    """Keep each pair once, if its nodes are from different trees and share an unexplained row."""
    survivors, trees, node_rows = shared
    for batch in batches:
        sets, nodes = batch.column("set").to_numpy(), batch.column("node").to_numpy()
        kept = np.flatnonzero(trees[survivors[sets, -1]] < trees[nodes])
        if node_rows is not None:
            kept = kept[_has_rows(node_rows, np.column_stack([survivors[sets[kept]], nodes[kept]]))]
        yield pa.RecordBatch.from_arrays([sets[kept], nodes[kept]], schema=_PAIRS)


def _has_rows(node_rows: Bits, sets: NodeSets) -> NDArray[np.bool_]:
    rows = np.zeros(len(sets), np.int64)
    count_sets(
        node_rows, Conjunctions.of_equal_length(sets), all_rows(64 * node_rows.shape[1]), rows
    )
    return rows > 0
