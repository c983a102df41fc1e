"""Replace one date of a Parquet or ORC table, which has no transactions to do it with."""

from __future__ import annotations

import time
from dataclasses import dataclass
from datetime import date
from itertools import dropwhile
from typing import Any
from urllib.parse import unquote

from te2rules_spark import storage
from te2rules_spark.errors import InputError
from te2rules_spark.rules.sql import identifier, string_literal

# Readers of the table's folder skip a name that starts with an underscore.
_ASIDE = "_replacing-"
# A younger leftover may belong to a run that is still writing another date.
_ABANDONED_AFTER_SECONDS = 3600


def details(spark: Any, table: str) -> dict[str, str]:
    """What the catalog says of a table or a partition, such as its Provider and Location."""
    rows = spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()
    # The details follow the columns, and a partition's come before those of its table.
    found = dropwhile(lambda row: not row.col_name.startswith("# Detailed"), rows)
    return {row.col_name: row.data_type for row in reversed(list(found))}


def is_day(date_col: str, day: date) -> Any:
    from pyspark.sql import functions as F

    return F.col(identifier(date_col)) == F.lit(day)


@dataclass(frozen=True)
class Partitions:
    spark: Any
    name: str
    format: str
    date_col: str

    def check(self) -> None:
        columns = self.spark.catalog.listColumns(self.name)
        if [c.name.lower() for c in columns if c.isPartition] != [self.date_col.lower()]:
            raise InputError(
                f"{self.name} must be partitioned by {self.date_col} alone, so that a rerun "
                "can replace one date. Set date_col, or name a new table."
            )

    def replace(self, day: date, rows: Any) -> None:
        self._replace_files(day, rows)
        self._clear_leftovers()

    def _replace_files(self, day: date, rows: Any) -> None:
        """Write a folder only while the catalog points elsewhere, so a kill never empties a date.

        A rerun's rows thus go aside first, and then to the folder where readers expect them.
        """
        table = self.folder()
        aside = storage.join(table, f"{_ASIDE}{day}")
        is_rerun = self._has(day)
        if is_rerun and not self._is_aside(day):
            self._move(day, rows, aside)
        self._move(day, rows, storage.join(table, f"{self.date_col}={day}"))
        if is_rerun:
            self._remove(aside)

    def _move(self, day: date, rows: Any, folder: str) -> None:
        rows.drop(self.date_col).write.format(self.format).mode("overwrite").save(folder)
        partition, location = self._partition(day), f"LOCATION {string_literal(folder)}"
        self.spark.sql(f"ALTER TABLE {self.name} ADD IF NOT EXISTS {partition} {location}")
        self.spark.sql(f"ALTER TABLE {self.name} {partition} SET {location}")
        self.spark.catalog.refreshTable(self.name)

    def _clear_leftovers(self) -> None:
        """Finish or remove what killed runs left for other dates. Only Hadoop can list it."""
        if not storage.hadoop_can_write(self.folder(), self.spark):
            return
        table = storage.without_wildcards(self.folder())
        store, pattern = storage.hadoop_file(f"{table}/{{{_ASIDE},.spark-staging-}}*", self.spark)
        for entry in store.globStatus(pattern):
            if time.time() - entry.getModificationTime() / 1000 < _ABANDONED_AFTER_SECONDS:
                continue
            name = entry.getPath().getName()
            day = name.startswith(_ASIDE) and date.fromisoformat(name.removeprefix(_ASIDE))
            if day and self._has(day) and self._is_aside(day):
                self._replace_files(
                    day, self.spark.table(self.name).where(is_day(self.date_col, day))
                )
            store.delete(entry.getPath(), True)

    def _remove(self, folder: str) -> None:
        if storage.hadoop_can_write(folder, self.spark):
            store, path = storage.hadoop_file(folder, self.spark)
            store.delete(path, True)
        else:  # A DataFrame can only empty a folder.
            self.spark.range(0).write.format(self.format).mode("overwrite").save(folder)

    def _partition(self, day: date) -> str:
        return f"PARTITION ({identifier(self.date_col)} = '{day}')"

    def _has(self, day: date) -> bool:
        return bool(self.spark.sql(f"SHOW PARTITIONS {self.name} {self._partition(day)}").collect())

    def _is_aside(self, day: date) -> bool:
        return self.folder(self._partition(day)).endswith(f"{_ASIDE}{day}")

    def folder(self, partition: str = "") -> str:
        # Spark 3.5 gives it percent-encoded.
        return unquote(details(self.spark, f"{self.name} {partition}")["Location"])
