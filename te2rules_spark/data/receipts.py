"""How a task shows which blocks it saw, within its own output. Runs on executors too.

Every block has a digest, the sum of its rows' hashes. A task adds up the digests of its blocks,
and gives the total in one more row: its receipt.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from te2rules_spark.data.blocks import DIGESTS
from te2rules_spark.engines.engine import Batches, Task
from te2rules_spark.errors import InputError

RECEIPT = pa.field("receipt", pa.int64())
"""The column that is null in every row but a receipt."""

TABLE_CHANGED = (
    "Spark read the table again during the run, and found other rows: it was written to, or it "
    "depends on something like rand(). Set scratch (--scratch in a command) to a folder or a "
    "catalog schema, where the rows are then kept as they were read."
)


class _Digested:
    """Batches on their way to a task. Their digests or receipts are added up as they pass."""

    def __init__(self, batches: Batches) -> None:
        self._total = 0
        self.batches = map(self._noted, batches)

    def _noted(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if batch.schema.names[-1] != RECEIPT.name:
            self._total += sum(batch.column("digest").to_pylist())
            return batch
        rest, total = without_receipts(batch)
        self._total += total
        return rest

    def total(self) -> int:
        for _ in self.batches:  # A task may stop early, as at a deadline.
            pass
        return self._total % DIGESTS


def without_receipts(rows: Any) -> tuple[Any, int]:
    """A table or batch as the task made it, and the total of the receipts that were in it."""
    *columns, receipts = rows.columns
    rest = type(rows).from_arrays(columns, names=rows.schema.names[:-1])
    if receipts.null_count == len(receipts):
        return rest, 0
    return rest.filter(receipts.is_null()), sum(pc.drop_null(receipts).to_pylist())


def summing_task(batches: Batches, task: Task, schema: pa.Schema, *arguments: Any) -> Batches:
    """Run a task that yields keys and counts. The receipt is the count of the key null."""
    seen = _Digested(batches)
    yield from task(seen.batches, *arguments)
    yield pa.RecordBatch.from_pylist([{schema.names[1]: seen.total()}], schema)


def receipted_task(
    batches: Batches, task: Task, schema: pa.Schema, key: str | None, *arguments: Any
) -> Batches:
    """Run any task, on blocks or on the output of another. `key` is the column to cluster by."""
    seen, schema = _Digested(batches), schema.append(RECEIPT)
    for batch in task(seen.batches, *arguments):
        blank = pa.nulls(len(batch), RECEIPT.type)
        yield pa.RecordBatch.from_arrays([*batch.columns, blank], names=schema.names)
    yield pa.RecordBatch.from_pylist([{key: 0, RECEIPT.name: seen.total()}], schema)


def checking_task(
    batches: Batches, task: Task, digests: Collection[int] | None, *arguments: Any
) -> Batches:
    """Run a task whose output never reaches the driver. Its blocks must be a known partition's."""
    seen = _Digested(batches)
    yield from task(seen.batches, *arguments)
    if digests is not None and seen.total() not in (0, *digests):
        raise InputError(TABLE_CHANGED)
