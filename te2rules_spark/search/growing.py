"""The guided method's stages: join each witness's candidate with the nodes on its own paths.

A witness is a flagged row. Its leaves together fix its score, so its candidate gets purer
with every stage, at a cost per stage that does not grow.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from te2rules_spark.engines.engine import Batches
from te2rules_spark.kernels.bits import padded
from te2rules_spark.kernels.counting import matches
from te2rules_spark.kernels.growth import best_child
from te2rules_spark.kernels.scoring import path_nodes
from te2rules_spark.search.search import Search
from te2rules_spark.space.arrays import Bins, Floats, Ints
from te2rules_spark.space.boxes import EVERYTHING, Box, BoxSet, intersection
from te2rules_spark.space.forest import Forest

# Children are ranked on so many rows of each kind, which keeps the broadcast small.
_RANKING_ROWS = 8_192
# Each stage costs two Spark jobs. Refinement makes as much of three stages as it does of ten.
_STAGES = 3

_PATHS = pa.schema([("witness", pa.int32()), ("node", pa.int32())])
_CHILDREN = pa.schema([("candidate", pa.int32()), ("node", pa.int32()), ("gain", pa.float64())])


@dataclass
class Candidate:
    witness: int
    box: Box = EVERYTHING
    nodes: int = 0


class Growth(NamedTuple):
    candidates: list[Candidate]
    pairs: list[int]
    """Per stage."""
    seconds: list[float]


def pick_witnesses(search: Search, weights: Floats, count: int) -> Ints:
    """Up to `count` different rows, drawn in proportion to their weights."""
    rows = np.flatnonzero(weights > 0)
    arrivals = search.random.exponential(size=len(rows)) / weights[rows]
    first = np.argpartition(arrivals, count)[:count] if count < len(rows) else np.arange(len(rows))
    return rows[first[np.argsort(arrivals[first])]]


def grow(
    search: Search, cells: Bins, weights: Floats, witnesses: Ints, is_done: Callable[[Box], bool]
) -> Growth:
    """Grow a candidate per witness. `weights` has a row for wanted rows and one for unwanted."""
    engine, forest, grid = (
        search.population.engine,
        search.population.forest,
        search.population.grid,
    )
    growth = Growth([Candidate(int(witness)) for witness in witnesses], [], [])
    growing = [] if is_done(EVERYTHING) else list(range(len(witnesses)))
    node_paths = [path_nodes(forest, cells[witness]).astype(np.int32) for witness in witnesses]
    with engine.scope():
        ranking = engine.share((forest, *_thinned(cells, weights)))
        everyone = engine.table(pa.table({"witness": np.arange(len(witnesses), dtype=np.int32)}))
        paths = engine.keep(engine.map(everyone, _paths_task, _PATHS, engine.share(node_paths)))
        while growing and len(growth.pairs) < _STAGES and not search.is_out_of_time():
            started = search.progress.now()
            numbers = np.array([growing, range(len(growing))], np.int32)
            frontier = pa.table(list(numbers), names=["witness", "candidate"])
            boxes = [growth.candidates[number].box for number in growing]
            pairs = engine.join(paths, engine.table(frontier), "witness")
            children = engine.collect(engine.map(pairs, _rank_task, _CHILDREN, ranking, boxes))
            growth.pairs.append(sum(len(node_paths[number]) for number in growing))
            frontier_of, growing = growing, []
            for position, node in _best_per_candidate(children):
                candidate = growth.candidates[frontier_of[position]]
                candidate.box = intersection([candidate.box, forest.box(node, grid)])
                candidate.nodes += 1
                if candidate.nodes != search.settings.num_stages and not is_done(candidate.box):
                    growing.append(frontier_of[position])
            growth.seconds.append(search.progress.now() - started)
            search.progress.say(
                f"stage {len(growth.pairs)}: {growth.pairs[-1]:,} pairs joined, "
                f"{len(growing)} of {len(witnesses)} still growing, {growth.seconds[-1]:.1f} s"
            )
    return growth


def _thinned(cells: Bins, weights: Floats) -> tuple[Bins, Floats]:
    """Rows at even steps of each kind's weight."""
    drawn = np.zeros_like(weights)
    for kind, of_kind in zip(drawn, weights, strict=True):
        step = of_kind.sum() / _RANKING_ROWS or 1.0
        kind[:] = step * np.diff(np.floor(np.cumsum(of_kind) / step), prepend=0)
    rows = drawn.any(axis=0)
    return cells[rows], np.ascontiguousarray(drawn[:, rows])


def _best_per_candidate(children: pa.Table) -> list[tuple[int, int]]:
    """A candidate's pairs may have been split between batches, each of which named its best."""
    best: dict[int, int] = {}
    ranked = children.sort_by(
        [("candidate", "ascending"), ("gain", "descending"), ("node", "ascending")]
    )
    for candidate, node in zip(
        ranked["candidate"].to_pylist(), ranked["node"].to_pylist(), strict=True
    ):
        best.setdefault(candidate, node)
    return list(best.items())


def _paths_task(batches: Batches, node_paths: list[np.ndarray]) -> Batches:
    for batch in batches:
        witnesses = batch.column("witness").to_numpy()
        paths = [node_paths[witness] for witness in witnesses]
        if paths:
            columns = [np.repeat(witnesses, list(map(len, paths))), np.concatenate(paths)]
            yield pa.RecordBatch.from_arrays(columns, schema=_PATHS)


def _rank_task(batches: Batches, ranking: tuple[Forest, Bins, Floats], boxes: list[Box]) -> Batches:
    forest, cells, weights = ranking
    keys = [
        batch.column("candidate").to_numpy().astype(np.int64) << 32
        | batch.column("node").to_numpy()
        for batch in batches
    ]
    pairs = np.sort(np.concatenate([np.empty(0, np.int64), *keys]))
    starts = np.flatnonzero(np.diff(pairs >> 32, prepend=-1))
    candidates = (pairs[starts] >> 32).tolist()
    inside = matches(padded(cells.T), len(cells), BoxSet.of([boxes[c] for c in candidates]))
    best = []
    for candidate, rows, nodes in zip(
        candidates, inside, np.split(pairs, starts[1:]), strict=False
    ):
        has_side = np.zeros(cells.shape[1], np.bool_)
        has_side[[axis for axis, _ in boxes[candidate]]] = True
        node, gain = best_child(forest, cells, weights, rows, has_side, nodes & 0xFFFFFFFF)
        if node >= 0:
            best.append({"candidate": candidate, "node": node, "gain": gain})
    yield pa.RecordBatch.from_pylist(best, _CHILDREN)
