"""The Spark engine, for classic sessions and Spark Connect. It changes no setting."""

from __future__ import annotations

import atexit
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from te2rules_spark import storage
from te2rules_spark.engines.engine import Shared, Task, packed_task, run_task
from te2rules_spark.engines.read_ahead import reading_ahead
from te2rules_spark.engines.shipping import Broadcast, for_connect
from te2rules_spark.engines.spark_check import check_executors
from te2rules_spark.errors import SetupError
from te2rules_spark.rules.sql import identifier

Release = Callable[[], object]
_IS_SPARK_4 = hasattr(DataFrame, "toArrow")


class SparkEngine:
    def __init__(self, spark: SparkSession, scratch: str | None = None) -> None:
        self._spark = spark
        self._scratch = scratch
        self._context = spark.sparkContext if storage.has_jvm(spark) else None
        self._scopes: list[ExitStack] = []
        self._rows_written: dict[int, int | None] = {}
        self.keeps_copies = bool(scratch)

    @contextmanager
    def scope(self) -> Iterator[None]:
        check_executors(self._spark)
        with ExitStack() as releases:
            self._scopes.append(releases)
            releases.callback(self._scopes.pop)
            yield

    def share(self, value: Any) -> Shared:
        if self._context is None or not self._scopes:
            return self.share_for_good(value)
        broadcast = self._context.broadcast(value)
        self._release(broadcast.destroy)
        return Broadcast(broadcast)

    def share_for_good(self, value: Any) -> Shared:
        # Nothing would release a broadcast, so the plan holds the value.
        return Shared(value) if self._context else for_connect(self._spark, value)

    def keep(self, table: DataFrame) -> DataFrame:
        if self._scratch:
            return self._keep_in_scratch(table, self._scratch, self._release)
        try:
            kept = table.persist()
        except Exception as refusal:
            raise SetupError(
                "This cluster refuses to cache DataFrames. Set scratch (--scratch in a command) "
                "to a folder or a catalog schema where temporary tables may be written."
            ) from refusal
        self._release(partial(kept.unpersist, blocking=True))
        return kept

    def rows_written(self, kept: DataFrame) -> int | None:
        return self._rows_written.get(id(kept))

    def hold(self, table: DataFrame) -> DataFrame:
        # Unlike the cache, a checkpoint is never computed again, and Spark frees it with the last
        # DataFrame that uses it.
        if self._context:
            return table.localCheckpoint()
        with suppress(Exception):  # Connect 3.5 has none, and a platform may refuse it.
            return table.localCheckpoint()
        if self._scratch:
            return self._keep_in_scratch(table, self._scratch, _release_at_exit)
        held = table.persist()
        held.count()
        return held

    def table(self, rows: pa.Table) -> DataFrame:
        # Spark 3.5 takes no Arrow table.
        data = rows if _IS_SPARK_4 else rows.to_pandas()
        return self._spark.createDataFrame(data, from_arrow_schema(rows.schema))

    def where(self, table: DataFrame, column: str, values: Sequence[int]) -> DataFrame:
        return table.where(F.col(column).isin(list(values)))

    def union(self, tables: Sequence[DataFrame]) -> DataFrame:
        return reduce(lambda these, those: these.unionByName(those), tables)

    def join(self, large: DataFrame, small: DataFrame, on: str) -> DataFrame:
        return large.join(small.hint("broadcast"), on, "inner")

    def cluster(self, table: DataFrame, key: str) -> DataFrame:
        # Spark would size the partitions by bytes, but these rows are few and the work is much.
        if self._context:
            return table.repartition(
                2 * self._context.defaultParallelism, key
            ).sortWithinPartitions(key)
        return table.repartition(key).sortWithinPartitions(key)

    def map(
        self, table: DataFrame, task: Task, schema: pa.Schema | StructType, *arguments: Any
    ) -> DataFrame:
        columns = schema if isinstance(schema, StructType) else from_arrow_schema(schema)
        return table.mapInArrow(partial(reading_ahead, partial(run_task, task, arguments)), columns)

    def sum(self, table: DataFrame, key: str, value: str) -> pa.Table:
        # Tasks have summed their own rows already. Left to itself, Spark would have each of
        # them write 200 shuffle files, which takes longer than the rest of a small job.
        if self._context:
            table = table.repartition(self._context.defaultParallelism, key)
        return self.collect(table.groupBy(key).agg(F.sum(value).alias(value)))

    def collect(self, table: DataFrame) -> pa.Table:
        return table.toArrow() if hasattr(table, "toArrow") else _collect_batches(table)

    def _keep_in_scratch(
        self, table: DataFrame, scratch: str, release: Callable[[Release], None]
    ) -> DataFrame:
        name = f"te2rules_{uuid.uuid4().hex}"
        if "/" in scratch:
            folder = storage.join(scratch, name)
            release(partial(self._clear, folder))
            with storage.explained("write", folder):
                rows = self._write_counting(table, folder)
            kept = self._spark.read.schema(table.schema).parquet(storage.for_spark(folder))
            self._rows_written[id(kept)] = rows
            return kept
        name = ".".join(identifier(part.strip("`")) for part in [*scratch.split("."), name])
        release(partial(self._drop, name))
        with storage.explained("write", name):
            table.write.saveAsTable(name)
        return self._spark.table(name)

    def _write_counting(self, table: DataFrame, folder: str) -> int | None:
        """A path may be on each machine's own disk, where the driver finds only some files."""
        if not (self._context or _IS_SPARK_4):  # Connect 3.5 reports no observation.
            table.write.parquet(storage.for_spark(folder))
            return None
        written = Observation()
        table.observe(written, F.count(F.lit(1)).alias("rows")).write.parquet(
            storage.for_spark(folder)
        )
        return written.get.get("rows")

    def _drop(self, table: str) -> None:
        try:
            # Iceberg deletes the files only with PURGE, which some other catalogs refuse.
            self._spark.sql(f"DROP TABLE IF EXISTS {table} PURGE")
        except Exception:
            self._spark.sql(f"DROP TABLE IF EXISTS {table}")

    def _clear(self, folder: str) -> None:
        if storage.is_uri(folder):  # A Connect client cannot delete there, but it can overwrite.
            self._spark.range(0).write.parquet(folder, mode="overwrite")
        else:
            shutil.rmtree(Path(folder).expanduser())

    def _release(self, release: Release) -> None:
        self._scopes[-1].callback(_quietly, release)


def _release_at_exit(release: Release) -> None:
    atexit.register(_quietly, release)


def _quietly(release: Release) -> None:
    # A session that has died holds nothing, and its error would hide the first one.
    with suppress(Exception):
        release()


def _collect_batches(table: DataFrame) -> pa.Table:
    """Spark 3.5 collects only Python rows, which take many times the room of Arrow's batches."""
    from pyspark.sql.pandas.types import to_arrow_schema

    schema = to_arrow_schema(table.schema)
    packed = table.mapInArrow(partial(packed_task, schema), "batch binary").collect()
    batches = (pa.ipc.read_record_batch(pa.py_buffer(row[0]), schema) for row in packed)
    return pa.Table.from_batches(batches, schema)
