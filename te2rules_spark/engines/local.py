"""The in-process engine: partitions are Arrow tables, and tasks run on threads."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from te2rules_spark.engines.engine import Shared, Task, run_task

# Below this, a second thread costs more than it saves.
_PARTITION_BYTES = 1 << 19


@dataclass(frozen=True)
class LocalTable:
    partitions: Sequence[pa.Table]


class LocalEngine:
    keeps_copies = True

    def __init__(self) -> None:
        self._threads = pa.cpu_count()

    def scope(self) -> AbstractContextManager[None]:
        return nullcontext()

    def share(self, value: Any) -> Shared:
        return Shared(value)

    share_for_good = share

    def keep(self, table: LocalTable) -> LocalTable:
        return table

    def rows_written(self, kept: LocalTable) -> None:
        return None

    def hold(self, table: LocalTable) -> LocalTable:
        return table

    def table(self, rows: pa.Table) -> LocalTable:
        count = min(self._threads, 1 + rows.nbytes // _PARTITION_BYTES)
        size = -(-len(rows) // count)
        return LocalTable([rows.slice(number * size, size) for number in range(count)])

    def where(self, table: LocalTable, column: str, values: Sequence[int]) -> LocalTable:
        def wanted(partition: pa.Table) -> pa.Table:
            # Filtering copies, so batches that are wanted whole are passed on as they are.
            masks = (
                (b, np.isin(b.column(column).to_numpy(), values)) for b in partition.to_batches()
            )
            batches = [b if mask.all() else b.filter(mask) for b, mask in masks if mask.any()]
            return pa.Table.from_batches(batches, partition.schema)

        return LocalTable([wanted(partition) for partition in table.partitions])

    def union(self, tables: Sequence[LocalTable]) -> LocalTable:
        return LocalTable([partition for table in tables for partition in table.partitions])

    def join(self, large: LocalTable, small: LocalTable, on: str) -> LocalTable:
        right = self.collect(small)
        return LocalTable(
            [
                left.join(right, on, join_type="inner", use_threads=False)
                for left in large.partitions
            ]
        )

    def cluster(self, table: LocalTable, key: str) -> LocalTable:
        whole = self.collect(table)
        # One plain binary array holds 2 GB at most.
        wide = [
            f.with_type(pa.large_binary()) if f.type == pa.binary() else f for f in whole.schema
        ]
        whole, keys = whole.cast(pa.schema(wide)).combine_chunks(), whole[key].to_numpy()
        order = np.argsort(keys, kind="stable")
        shares = (order[keys[order] % self._threads == n] for n in range(self._threads))
        return LocalTable([whole.take(rows) for rows in shares])

    def map(self, table: LocalTable, task: Task, schema: pa.Schema, *arguments: Any) -> LocalTable:
        def run(partition: pa.Table) -> pa.Table:
            batches = run_task(task, arguments, iter(partition.to_batches()))
            named = [pa.RecordBatch.from_arrays(batch.columns, schema=schema) for batch in batches]
            return pa.Table.from_batches(named, schema)

        busy = [partition for partition in table.partitions if len(partition)]
        if len(busy) < 2:
            return LocalTable([run(busy[0]) if busy else schema.empty_table()])
        with ThreadPoolExecutor(self._threads) as pool:
            return LocalTable(list(pool.map(run, busy)))

    def sum(self, table: LocalTable, key: str, value: str) -> pa.Table:
        whole = self.collect(table)
        if pa.types.is_integer(whole[key].type):  # Positions in a vector need no hashing.
            slots = whole[key].fill_null(-1).to_numpy() + 1
            totals = np.zeros(slots.max(initial=0) + 1, np.int64)
            np.add.at(totals, slots, whole[value].to_numpy())
            slots = np.flatnonzero(totals)
            return pa.table({key: pa.array(slots - 1, mask=slots == 0), value: totals[slots]})
        keys = pc.dictionary_encode(whole[key].combine_chunks(), null_encoding="encode")
        totals = np.zeros(len(keys.dictionary), np.int64)
        np.add.at(totals, keys.indices.to_numpy(), whole[value].to_numpy())
        return pa.table({key: keys.dictionary, value: totals})

    def collect(self, table: LocalTable) -> pa.Table:
        return pa.concat_tables(table.partitions)
