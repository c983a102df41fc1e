"""Explanations in a catalog table, a partition per date. A rerun replaces only its own date."""

from __future__ import annotations

import re
import time
import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

from te2rules_spark import storage
from te2rules_spark.cli.tables.partitions import Partitions, details, is_day
from te2rules_spark.errors import InputError
from te2rules_spark.rules.sql import identifier

VERSIONED = ("delta", "iceberg")
# An older table gains these, and a run that does not compute them leaves them null.
_OPTIONAL_COLUMNS = {"drivers", "clears_if", "confirmed"}
_INTEGERS = ("tinyint", "smallint", "int", "bigint")
# Delta, Iceberg and the catalogs say this when another job has changed the table meanwhile.
_LOST_A_RACE = re.compile(
    r"DELTA_CONCURRENT|(Metadata|Protocol)Changed|_CHANGED\]|CommitFailed|already.?exist", re.I
)
_ATTEMPTS = 4


@dataclass(frozen=True)
class DatedTable:
    spark: Any
    name: str
    format: str
    date_col: str

    def check(self, columns: Collection[str] = ()) -> None:
        """Fail now, and not after a long job, if the table cannot take a date's `columns`."""
        self._check_date_col(columns)
        with storage.explained("write to", self.name):
            if not self.spark.catalog.tableExists(self.name):
                self._check_new()
                return
            format = details(self.spark, self.name).get("Provider", "an unknown").lower()
            if format != self.format:
                raise InputError(
                    f"{self.name} is in {format} format, but table_format is {self.format}."
                )
            if self.format not in VERSIONED:
                self._partitions.check()
            if columns:  # Their types are known only once the input has been read.
                theirs = _types(self.spark.table(self.name))
                names = map(str.lower, [*columns, self.date_col])
                self._check_columns({name: theirs.get(name, "") for name in names}, theirs)
            self._check_writing()

    def replace(self, day: date, explanations: Any) -> None:
        from pyspark.sql import functions as F

        self._check_date_col(explanations.columns)
        rows = explanations.withColumn(self.date_col, F.lit(day))
        with storage.explained("write to", self.name):
            expected = rows.count()
            for attempts_left in reversed(range(_ATTEMPTS)):
                try:
                    self._write(day, rows)
                    break
                except Exception as error:
                    if not (attempts_left and _LOST_A_RACE.search(storage.gist(error))):
                        raise
            found = self.spark.table(self.name).where(is_day(self.date_col, day)).count()
            if found != expected:
                raise InputError(
                    f"{self.name} shows {found:,} rows for {day}, but {expected:,} were written. "
                    "Check that no other job writes that date."
                )

    @property
    def _partitions(self) -> Partitions:
        return Partitions(self.spark, self.name, self.format, self.date_col)

    def _write(self, day: date, rows: Any) -> None:
        if not self.spark.catalog.tableExists(self.name):
            self._create(self.name, rows)
        rows = self._fitted(rows)
        if self.format in VERSIONED:
            rows.writeTo(self.name).overwrite(is_day(self.date_col, day))
        else:
            self._partitions.replace(day, rows)

    def _create(self, name: str, like: Any) -> None:
        like.limit(0).write.format(self.format).partitionBy(self.date_col).saveAsTable(name)

    def _check_date_col(self, columns: Collection[str]) -> None:
        if self.date_col.lower() in map(str.lower, columns):
            raise InputError(f"The explanations have a column {self.date_col}. Set date_col.")

    def _check_new(self) -> None:
        """Make and drop a table beside it. The real one must wait until its types are known."""
        in_schema = re.fullmatch(r"(.+)\.(\w+|`[^`]+`)", self.name)
        if in_schema and not self.spark.catalog.databaseExists(in_schema[1]):
            raise InputError(f"The schema of {self.name} does not exist. Create it first.")
        probe = f"{in_schema[1] + '.' if in_schema else ''}te2rules_probe_{uuid.uuid4().hex[:8]}"
        dated = f"current_date() AS {identifier(self.date_col)}"
        self._create(probe, self.spark.range(0).selectExpr("id", dated))
        with suppress(Exception):  # A role may be allowed to make tables but not to drop them.
            self.spark.sql(f"DROP TABLE {probe}{' PURGE' if self.format == 'iceberg' else ''}")

    def _check_writing(self) -> None:
        if self.format not in VERSIONED:
            storage.prepare_folder(self._partitions.folder(), self.spark)
            return
        folder = details(self.spark, self.name).get("Location")
        if folder and storage.hadoop_can_write(folder, self.spark):
            return
        # The catalog may hold the only credentials, so commit no rows through it. Delta skips
        # an empty commit unless it carries a transaction's id.
        writer = self.spark.table(self.name).limit(0).writeTo(self.name)
        try:
            writer.options(txnAppId="te2rules-spark", txnVersion=str(time.time_ns())).append()
        except Exception as error:
            if not _LOST_A_RACE.search(storage.gist(error)):
                raise

    def _check_columns(self, ours: Mapping[str, str], theirs: Mapping[str, str]) -> None:
        differing = {
            name
            for name in ours.keys() | theirs.keys()
            if not _fits(ours.get(name), theirs.get(name))
        }
        if clashes := differing - (_OPTIONAL_COLUMNS & (ours.keys() ^ theirs.keys())):
            only_ours, only_theirs = (
                ", ".join(f"{name} {types[name]}".strip() for name in types if name in clashes)
                for types in (ours, theirs)
            )
            raise InputError(
                f"{self.name} does not have this run's columns. Only in the run: "
                f"{only_ours or 'none'}. Only in the table: {only_theirs or 'none'}. "
                "Alter it, or name a new table."
            )

    def _fitted(self, rows: Any) -> Any:
        """`rows` in the table's columns and types, once the table has gained those that it may."""
        from pyspark.sql import functions as F

        ours, theirs = _types(rows), _types(self.spark.table(self.name))
        self._check_columns(ours, theirs)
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


def _types(frame: Any) -> dict[str, str]:
    return {field.name.lower(): field.dataType.simpleString().lower() for field in frame.schema}


def _fits(ours: str | None, theirs: str | None) -> bool:
    """A wider integer loses nothing, and Iceberg makes one of every small integer."""
    if ours in _INTEGERS and theirs in _INTEGERS:
        return _INTEGERS.index(ours) <= _INTEGERS.index(theirs)
    return ours == theirs
