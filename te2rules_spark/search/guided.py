"""The guided method's part in the stage loop: a survivor is joined with its witnesses' nodes.

A witness is one of the flagged rows that a survivor holds. Its nodes are those on its paths that
raised its score. Of the children that the join gives a survivor, a few are selected that together
hold its flagged rows. So each stage's candidates are purer than the last, and hardly more.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from te2rules_spark.data.sample import Sample
from te2rules_spark.engines.engine import Batches
from te2rules_spark.kernels.bits import padded, to_bits
from te2rules_spark.kernels.children import Paths, Survivor, Weighted, choose_children
from te2rules_spark.kernels.counting import first_matches, matches
from te2rules_spark.search import tuning
from te2rules_spark.search.cover import Candidates
from te2rules_spark.search.node_paths import NodePaths
from te2rules_spark.search.search import Search, pick_rows
from te2rules_spark.search.stages import SELECTED, Counted, Join
from te2rules_spark.space.arrays import Bins, Floats, Ints
from te2rules_spark.space.boxes import EVERYTHING, Box, BoxSet, intersection
from te2rules_spark.space.vocabulary import Vocabulary

# Room for the steps of one survivor's children. Rows that it leaves out become stragglers.
_MOST_STEPS = 4_096


class Reach(NamedTuple):
    """How far the stages go."""

    stages: int
    negligible: float
    """A weight of wanted rows that is not worth a candidate."""
    few: float = 0.0
    """A weight of wanted rows that is not worth another stage."""
    region_rows: int = 0
    """A survivor of at most so many rows is a region, and grows no further."""


class _Ranking(NamedTuple):
    """What executors rank children on."""

    paths: Paths
    wanted: tuple[Bins, Floats]
    unwanted: tuple[Bins, Floats]
    negligible: float
    most_sides: int


class Guided:
    """Must live inside one scope of the engine, which holds its broadcast."""

    def __init__(
        self, search: Search, vocabulary: Vocabulary, wanted: Sample, unwanted: Sample, reach: Reach
    ) -> None:
        self._search, self._vocabulary = search, vocabulary
        self._wanted, self._reach = wanted, reach
        self._node_paths = NodePaths(search.responses, vocabulary.is_cited)
        self._columns = padded(wanted.cells.T)
        self._step = cache(self._box_of_step)
        self._ranking = search.population.engine.share(
            _Ranking(
                self._node_paths.paths,
                (wanted.cells, wanted.weights),
                (unwanted.cells, unwanted.weights),
                reach.negligible,
                search.settings.max_conditions or len(vocabulary.is_cited),
            )
        )
        self._survivors: list[Box] = [EVERYTHING]
        self._children: list[Box] = []
        self.covering: list[Box] = []
        self.regions: list[Box] = []
        self.joined: list[Box] = []
        """Every candidate so far, the last stage's first."""

    def next_join(self, stage: int) -> Join | None:
        done = [*self.covering, *self.regions]
        owners = self._first_of([*done, *self._survivors]) - len(done)
        weights = self._wanted.weights * (owners >= 0)
        most = min(self._reach.stages, self._search.settings.num_stages or stage)
        if stage > most or weights.sum() <= (self._reach.few if stage > 1 else 0):
            return None
        witnesses = self._witnesses(owners, weights)
        witness, node = self._node_paths.raising(self._wanted.cells[witnesses])
        numbers = np.arange(len(witnesses), dtype=np.int32)
        return Join(
            survivors=pa.table({"key": numbers, "survivor": owners[witnesses]}),
            nodes=pa.table({"key": witness, "node": node}),
            select=_select_task,
            shared=[self._ranking, (self._survivors, owners)],
            is_grouped=True,
        )

    def candidates(self, selected: list[bytes]) -> Iterator[Candidates]:
        steps = np.frombuffer(b"".join(selected), np.int64).reshape(-1, 3).tolist()
        children: dict[Box, None] = {}
        for (survivor, _), rows in groupby(sorted(steps), key=itemgetter(0, 1)):
            tests = (self._step(step) for _, _, step in rows)
            child = intersection([self._survivors[survivor], *tests])
            children[self._vocabulary.whole(child)] = None
        self._survivors = []
        self._children = [child for child in children if all(runs for _, runs in child)]
        yield Candidates.of(self._children)

    def accept(self, candidates: Candidates, counted: Counted) -> int:
        support = counted.others + counted.positives
        is_solution = self._search.qualifies(counted.positives, support)
        is_region = support <= self._reach.region_rows
        # A row is the business of the first box that holds it, so the purest go first.
        order = np.argsort(-counted.positives / np.maximum(support, 1), kind="stable")
        order = order[support[order] >= self._search.settings.min_support].tolist()
        for number in order:
            unsolved = self.regions if is_region[number] else self._survivors
            (self.covering if is_solution[number] else unsolved).append(self._children[number])
        self.joined[:0] = (self._children[number] for number in order)
        return int(is_solution.sum())

    def _box_of_step(self, step: int) -> Box:
        population = self._search.population
        side = population.forest.side(step, population.grid)
        return (self._vocabulary.widened(side, population.census.rows_by_bin, tuning.WIDENING),)

    def _first_of(self, boxes: Sequence[Box]) -> np.ndarray:
        return first_matches(self._columns, len(self._wanted), BoxSet.of(boxes))

    def _witnesses(self, owners: Ints, weights: Floats) -> Ints:
        """A survivor's share of the witnesses grows with the root of its weight."""
        totals = np.bincount(np.maximum(owners, 0), weights)[np.maximum(owners, 0)]
        appeal = weights / np.sqrt(np.maximum(totals, 1e-9)) * (totals > self._reach.negligible)
        return pick_rows(self._search.random, appeal, tuning.WITNESSES)


def _select_task(batches: Batches, ranking: _Ranking, stage: tuple[list[Box], Ints]) -> Batches:
    """Yields rows of (survivor, child, step)."""
    survivors, owners = stage
    keys = [
        batch.column("survivor").to_numpy().astype(np.int64) << 32 | batch.column("node").to_numpy()
        for batch in batches
    ]
    pairs = np.unique(np.concatenate([np.empty(0, np.int64), *keys]))
    numbers, starts = np.unique(pairs >> 32, return_index=True)
    cells = ranking.unwanted[0]
    inside = matches(padded(cells.T), len(cells), BoxSet.of([survivors[n] for n in numbers]))
    steps, found = np.empty((_MOST_STEPS, 2), np.int64), [np.empty((0, 3), np.int64)]
    for number, rows, nodes in zip(numbers, inside, np.split(pairs, starts[1:]), strict=False):
        has_side = np.zeros(cells.shape[1], np.bool_)
        has_side[[axis for axis, _ in survivors[number]]] = True
        wanted = Weighted(*ranking.wanted, to_bits(owners == number))
        room = ranking.most_sides - len(survivors[number])
        survivor = Survivor(wanted, Weighted(*ranking.unwanted, rows), has_side, room)
        count = choose_children(
            ranking.paths, survivor, nodes & 0xFFFFFFFF, tuning.BOUND_TAX, ranking.negligible, steps
        )
        found.append(np.column_stack([np.full(count, number), steps[:count]]))
    yield pa.RecordBatch.from_arrays([pa.array([np.concatenate(found).tobytes()])], schema=SELECTED)
