"""The table as it was read, and the one way to run tasks over its blocks.

Spark's cache is no snapshot: it reads the table again after a write to it, after the loss of an
executor, or when a plan comes out differently. So every pass confirms that it saw the rows that
were read, by the receipts of its tasks, which cost no further job.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from te2rules_spark.data import receipts
from te2rules_spark.data.blocks import BLOCKS, DIGESTS, Role
from te2rules_spark.data.raw_sample import Part
from te2rules_spark.data.reading import Reading
from te2rules_spark.data.sorting import read_task
from te2rules_spark.data.survey import Survey, merge_task
from te2rules_spark.engines.engine import Engine, Shared, Table, Task
from te2rules_spark.errors import InputError

_SCRATCH_INCOMPLETE = (
    "The rows read back from scratch are not those that were written there. Set scratch to a place "
    "that every machine shares and that nothing else changes: a URI, a volume or a catalog schema."
)


class Step(NamedTuple):
    """A task, the schema of what it yields, and the arguments that follow its batches."""

    task: Task
    schema: pa.Schema
    arguments: Sequence[Any] = ()


def surveyed(
    engine: Engine, kept: Sequence[Table], readings: Sequence[Reading], shared_grid: Shared
) -> Survey:
    """Run the read that fills the `kept` tables, and raise what it found wrong."""
    samplings = [reading.sampling for reading in readings]
    groups = engine.cluster(engine.where(engine.union(kept), "role", [int(Role.SURVEY)]), "digest")
    merged = engine.collect(engine.map(groups, merge_task, BLOCKS, shared_grid, samplings))
    survey = Survey(readings[0].grid, samplings)
    survey.merge(iter(merged.to_batches()))
    written = [rows for rows in map(engine.rows_written, kept) if rows is not None]
    if written and sum(written) != survey.census.records[0]:
        raise InputError(_SCRATCH_INCOMPLETE)
    if survey.problems:
        raise InputError(survey.problems[0])
    readings[0].segmenting.check(survey.keys)
    return survey


def not_as_read(engine: Engine) -> InputError:
    """The error for a pass that saw other rows than were read."""
    return InputError(_SCRATCH_INCOMPLETE if engine.keeps_copies else receipts.TABLE_CHANGED)


class Snapshot:
    """Must live inside one scope of its engine, which holds the blocks.

    Of a task's arguments, the grid and any tuple are broadcast for the length of the pass.
    """

    def __init__(self, engine: Engine, tables: Sequence[tuple[Table, Reading]]) -> None:
        self.engine, self.grid = engine, tables[0][1].grid
        self.shared_grid = engine.share(self.grid)
        self.readings = [reading for _, reading in tables]
        samplings = [reading.sampling for reading in self.readings]
        read = [
            engine.map(table, read_task, BLOCKS, engine.share(reading), samplings, number)
            for number, (table, reading) in enumerate(tables)
        ]
        self._blocks = engine.keep(engine.union(read))
        self._survey = survey = surveyed(engine, [self._blocks], self.readings, self.shared_grid)
        self.census, self.raw_samples = survey.census, survey.samples
        self.flagged_sample, self.keys = survey.flagged_sample, survey.keys

    @property
    def usual_rows(self) -> pa.Table:
        """A uniform sample of the population's distinct raw rows. It has no column if no row."""
        first = next((n for n, reading in enumerate(self.readings) if reading.is_counted), 0)
        return self.raw_samples[first].rows(Part.UNIFORM)

    def blocks(self, roles: Sequence[Role]) -> Table:
        return self.engine.where(self._blocks, "role", [int(role) for role in roles])

    def sum(
        self, roles: Sequence[Role], task: Task, schema: pa.Schema, *arguments: Any
    ) -> pa.Table:
        """The totals of a task that yields the columns `key` and `count`."""
        engine = self.engine
        with engine.scope():
            shared = self._shared(arguments, {})
            sums = engine.map(
                self.blocks(roles), receipts.summing_task, schema, task, schema, *shared
            )
            totals = engine.sum(sums, "key", "count")
        is_receipt = totals["key"].is_null()
        self.check_digest(roles, sum(totals["count"].filter(is_receipt).to_pylist()))
        return totals.filter(pc.invert(is_receipt))

    def collect(self, roles: Sequence[Role], first: Step, *later: Step) -> pa.Table:
        """What the last step yields. Between steps, rows are clustered by their first column.

        That column holds integers. Each later step sees the rows of a key together, in one task.
        """
        engine, table, steps = self.engine, self.blocks(roles), (first, *later)
        handles: dict[int, Any] = {}
        with engine.scope():
            for number, (task, schema, arguments) in enumerate(steps, start=1):
                key = schema.names[0] if number < len(steps) else None
                how = task, schema, key, *self._shared(arguments, handles)
                table = engine.map(
                    table, receipts.receipted_task, schema.append(receipts.RECEIPT), *how
                )
                table = engine.cluster(table, key) if key else table
            rows, digest = receipts.without_receipts(engine.collect(table))
        self.check_digest(roles, digest)
        return rows

    def over_accounts(self, task: Task, *, outliving_scope: bool = False) -> tuple[Any, ...]:
        """For output that stays on the executors: a table, a task and its first arguments.

        The driver never sees that pass, so each task checks its own blocks.
        """
        blocks = self.blocks([Role.ACCOUNT])
        known = None if self.engine.keeps_copies else self._survey.account_digests
        table = self.engine.hold(blocks) if outliving_scope else blocks
        return table, receipts.checking_task, task, known

    def digest(self, roles: Sequence[Role]) -> int:
        return sum(int(self.census.digests[role]) for role in set(roles)) % DIGESTS

    def check_digest(self, roles: Sequence[Role], digest: int) -> None:
        if digest % DIGESTS != self.digest(roles):
            raise not_as_read(self.engine)

    def _shared(self, arguments: Sequence[Any], handles: dict[int, Any]) -> list[Any]:
        handles[id(self.grid)] = self.shared_grid
        for argument in arguments:
            if isinstance(argument, tuple) and id(argument) not in handles:
                handles[id(argument)] = self.engine.share(argument)
        return [handles.get(id(argument), argument) for argument in arguments]
