"""The stage loop of TE2Rules, which both methods run, for the list and for the tail.

A stage joins the last one's survivors with tree nodes, as tables. Executors select candidates
from the joined pairs, and then count them on the whole table. A candidate that qualifies is a
solution. The method says which of the others survive.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from te2rules_spark.data.blocks import Role
from te2rules_spark.engines.engine import Engine, Shared, Task
from te2rules_spark.rules.book import Stage
from te2rules_spark.search.cover import Candidates
from te2rules_spark.search.search import Search
from te2rules_spark.space.arrays import Ints
from te2rules_spark.space.boxes import Box

SELECTED = pa.schema([("numbers", pa.binary())])
"""What a join's task yields: packed arrays, since a row per pair would swamp the driver."""


class Join(NamedTuple):
    survivors: pa.Table
    """The columns `key` and `survivor`."""
    nodes: pa.Table
    """The columns `key` and `node`."""
    select: Task
    """Turns the joined pairs into `SELECTED`. Its other arguments are `shared`, by broadcast."""
    shared: Sequence[Any]
    is_grouped: bool = False
    """The task must see all the pairs of a survivor."""


class Counted(NamedTuple):
    """Exact counts, per candidate."""

    others: Ints
    positives: Ints
    anew: Ints
    """The flagged rows that no earlier stage's solution covers."""


class Method(Protocol):
    covering: list[Box]
    """Solutions, in the order of their stages, that cover the same rows as all so far."""

    def next_join(self, stage: int) -> Join | None:
        """None ends the search."""

    def candidates(self, selected: list[bytes]) -> Iterable[Candidates]:
        """In parts, each of which is counted in one pass."""

    def accept(self, candidates: Candidates, counted: Counted) -> int:
        """Keep the solutions and the survivors. Returns the number of solutions."""


class StageLog(NamedTuple):
    candidates: int
    solutions: int
    covering: int
    """The length of the method's `covering` after the stage."""
    seconds: float


def run_stages(search: Search, method: Method) -> list[StageLog]:
    population, progress = search.population, search.progress
    logs: list[StageLog] = []
    started = progress.now()
    while not (logs and search.is_out_of_time()) and (join := method.next_join(len(logs) + 1)):
        candidates = solutions = 0
        closed = list(method.covering)
        for part in method.candidates(_joined(population.engine, join)):
            counted = Counted(*population.count(part.packed, part.sets, closed))
            candidates, solutions = candidates + len(part), solutions + method.accept(part, counted)
        seconds, started = progress.now() - started, progress.now()
        logs.append(StageLog(candidates, solutions, len(method.covering), round(seconds, 3)))
        progress.say(
            f"stage {len(logs)}: {candidates:,} candidates, {solutions:,} solutions, "
            f"{seconds:.1f} s"
        )
    return logs


def _joined(engine: Engine, join: Join) -> list[bytes]:
    with engine.scope():
        pairs = engine.join(engine.table(join.survivors), engine.table(join.nodes), "key")
        pairs = engine.cluster(pairs, "survivor") if join.is_grouped else pairs
        shared = (v if isinstance(v, Shared) else engine.share(v) for v in join.shared)
        selected = engine.collect(engine.map(pairs, join.select, SELECTED, *shared))
    return selected["numbers"].to_pylist()


def stage_records(search: Search, method: Method, logs: Sequence[StageLog]) -> list[Stage]:
    """What the stages did, with the flagged rows that their solutions cover."""
    added = search.population.tally(method.covering, [Role.FLAGGED]).added[1]
    covered = [0, *accumulate(added.tolist())]
    return [
        Stage(number, log.candidates, log.solutions, covered[log.covering], log.seconds)
        for number, log in enumerate(logs, start=1)
    ]
