"""Explanations in a catalog table, a partition per date. A rerun replaces only its own date."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass
from datetime import date
from typing import Any
from urllib.parse import unquote

from te2rules_spark import storage
from te2rules_spark.errors import InputError
from te2rules_spark.rules.sql import identifier, string_literal

_TRANSACTIONAL = ("delta", "iceberg")
# An older table gains these, and a run that does not compute them leaves them null.
_OPTIONAL_COLUMNS = {"drivers", "clears_if", "confirmed"}
_INTEGERS = ("tinyint", "smallint", "int", "bigint")
# Readers of the table's folder skip a name that starts with an underscore.
_ASIDE = "_replacing-"
# A younger leftover may belong to a run that is still writing another date.
_ABANDONED_AFTER_SECONDS = 3600


@dataclass(frozen=True)
class DatedTable:
    spark: Any
    name: str
    format: str
    date_col: str

    def check(self) -> None:
        """Refuse a table that cannot be made, or in which one date cannot be replaced alone."""
        catalog = self.spark.catalog
        with storage.explained("write to", self.name):
            if not catalog.tableExists(self.name):
                in_schema = re.fullmatch(r"(.+)\.(\w+|`[^`]+`)", self.name)
                if in_schema and not catalog.databaseExists(in_schema[1]):
                    raise InputError(f"The schema of {self.name} does not exist. Create it first.")
                return
            format = self._details().get("Provider", "an unknown").lower()
            if format != self.format:
                raise InputError(
                    f"{self.name} is in {format} format, but table_format is {self.format}."
                )
            if self.format in _TRANSACTIONAL:
                return
            partitions = [c.name.lower() for c in catalog.listColumns(self.name) if c.isPartition]
            if partitions != [self.date_col.lower()]:
                raise InputError(
                    f"{self.name} must be partitioned by {self.date_col} alone, so that a rerun "
                    "can replace one date. Set date_col, or name a new table."
                )

    def replace(self, day: date, explanations: Any) -> None:
        from pyspark.sql import functions as F

        if self.date_col.lower() in map(str.lower, explanations.columns):
            raise InputError(f"The explanations have a column {self.date_col}. Set date_col.")
        rows = explanations.withColumn(self.date_col, F.lit(day))
        with storage.explained("write to", self.name):
            if not self.spark.catalog.tableExists(self.name):
                empty = rows.limit(0).write.format(self.format).partitionBy(self.date_col)
                empty.saveAsTable(self.name)
            rows = self._fitted(rows)
            expected = rows.count()
            if self.format in _TRANSACTIONAL:
                rows.writeTo(self.name).overwrite(self._is(day))
            else:
                self._replace_files(day, rows)
                self._clear_leftovers()
            if (found := self.spark.table(self.name).where(self._is(day)).count()) != expected:
                raise InputError(
                    f"{self.name} shows {found:,} rows for {day}, but {expected:,} were written. "
                    "Check that no other job writes that date."
                )

    def _fitted(self, rows: Any) -> Any:
        """`rows` in the table's columns and types, once the table has gained those that it may."""
        from pyspark.sql import functions as F

        ours, theirs = _types(rows), _types(self.spark.table(self.name))
        differing = {
            name
            for name in ours.keys() | theirs.keys()
            if not _fits(ours.get(name), theirs.get(name))
        }
        if clashes := differing - (_OPTIONAL_COLUMNS & (ours.keys() ^ theirs.keys())):
            only_ours, only_theirs = (
                ", ".join(f"{name} {kind}" for name, kind in types.items() if name in clashes)
                for types in (ours, theirs)
            )
            raise InputError(
                f"{self.name} does not have this run's columns. Only in the run: "
                f"{only_ours or 'none'}. Only in the table: {only_theirs or 'none'}. "
                "Alter it, or name a new table."
            )
        if new := [f"{name} {kind}" for name, kind in ours.items() if name not in theirs]:
            self.spark.sql(f"ALTER TABLE {self.name} ADD COLUMNS ({', '.join(new)})")
        return rows.select(
            *(
                (F.col(identifier(field.name)) if field.name.lower() in ours else F.lit(None))
                .cast(field.dataType)
                .alias(field.name)
                for field in self.spark.table(self.name).schema
            )
        )

    def _replace_files(self, day: date, rows: Any) -> None:
        """Write a folder only while the catalog points elsewhere, so a kill never empties a date.

        A rerun's rows thus go aside first, and then to the folder where readers expect them.
        """
        table = self._folder()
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
        """Finish or remove what killed runs left for other dates. Spark Connect cannot list it."""
        if not storage.has_jvm(self.spark):
            return
        table = storage.without_wildcards(self._folder())
        store, pattern = storage.hadoop_file(f"{table}/{{{_ASIDE},.spark-staging-}}*", self.spark)
        for entry in store.globStatus(pattern):
            if time.time() - entry.getModificationTime() / 1000 < _ABANDONED_AFTER_SECONDS:
                continue
            name = entry.getPath().getName()
            day = name.startswith(_ASIDE) and date.fromisoformat(name.removeprefix(_ASIDE))
            if day and self._has(day) and self._is_aside(day):
                self._replace_files(day, self.spark.table(self.name).where(self._is(day)))
            store.delete(entry.getPath(), True)

    def _remove(self, folder: str) -> None:
        if storage.has_jvm(self.spark):
            store, path = storage.hadoop_file(folder, self.spark)
            store.delete(path, True)
        else:  # Spark Connect can only empty a folder.
            self.spark.range(0).write.format(self.format).mode("overwrite").save(folder)

    def _is(self, day: date) -> Any:
        from pyspark.sql import functions as F

        return F.col(identifier(self.date_col)) == F.lit(day)

    def _partition(self, day: date) -> str:
        return f"PARTITION ({identifier(self.date_col)} = '{day}')"

    def _has(self, day: date) -> bool:
        return bool(self.spark.sql(f"SHOW PARTITIONS {self.name} {self._partition(day)}").collect())

    def _is_aside(self, day: date) -> bool:
        return self._folder(self._partition(day)).endswith(f"{_ASIDE}{day}")

    def _folder(self, partition: str = "") -> str:
        return unquote(self._details(partition)["Location"])  # Spark 3.5 gives it percent-encoded.

    def _details(self, partition: str = "") -> dict[str, str]:
        rows = self.spark.sql(f"DESCRIBE TABLE EXTENDED {self.name} {partition}").collect()
        # The details follow the columns, and a partition's come before those of its table.
        start = next(n for n, row in enumerate(rows) if row.col_name.startswith("# Detailed"))
        return {row.col_name: row.data_type for row in reversed(rows[start:])}


def _types(frame: Any) -> dict[str, str]:
    return {field.name.lower(): field.dataType.simpleString().lower() for field in frame.schema}


def _fits(ours: str | None, theirs: str | None) -> bool:
    """A wider integer loses nothing, and Iceberg makes one of every small integer."""
    if ours in _INTEGERS and theirs in _INTEGERS:
        return _INTEGERS.index(ours) <= _INTEGERS.index(theirs)
    return ours == theirs
