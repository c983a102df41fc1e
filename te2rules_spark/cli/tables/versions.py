"""Delta and Iceberg inputs. A run reads one version of each, whatever is written meanwhile."""

from __future__ import annotations

import logging
import re
from dataclasses import dataclass, field
from typing import Any

from te2rules_spark import storage
from te2rules_spark.cli.tables.catalog import VERSIONED
from te2rules_spark.cli.tables.partitions import details
from te2rules_spark.errors import InputError
from te2rules_spark.rules.sql import identifier

_LOG = logging.getLogger("te2rules_spark")
_LOGS = {"delta": "_delta_log/*.json", "iceberg": "metadata/*.metadata.json"}
# What follows a table's folder in the path of its partitions or its data files.
_INSIDE = re.compile(r"(/data)?(/[^/]*[=*][^/]*)*(/[^/]+\.parquet)?/*$")
_BY_NUMBER = ("versionasof", "snapshot-id")
_TIME_TRAVEL = {*_BY_NUMBER, "timestampasof", "as-of-timestamp", "branch", "tag"}


def format_of_folder(source: str, spark: Any) -> str | None:
    """`delta` or `iceberg`, if `source` is such a table. Its files alone hold deleted rows too."""
    format = _format(source, spark)
    if format == "iceberg" and not storage.holds(source, "metadata/version-hint.text", spark):
        raise InputError(
            f"{source} is the folder of an Iceberg table, and only its catalog knows which files "
            "are current. Name the table, as in catalog.schema.table."
        )
    if format:
        return format
    table = _INSIDE.sub("", source, count=1)
    if table and table != source.rstrip("/") and _is_in_table(table, spark):
        raise InputError(
            f"{source} lies inside the table {table}, whose files also hold rows that were "
            "deleted. Name the table, and pick its rows with where."
        )
    return None


def _is_in_table(folder: str, spark: Any) -> bool:
    try:
        return bool(_format(folder, spark))
    except InputError:  # A user may be allowed to read a folder but not the one above it.
        return False


def _format(folder: str, spark: Any) -> str | None:
    return next((name for name, log in _LOGS.items() if storage.holds(folder, log, spark)), None)


def for_another_table(options: dict[str, str]) -> dict[str, str]:
    """Reader options without those that pick a version, which means nothing to another table."""
    return {name: value for name, value in options.items() if name.lower() not in _TIME_TRAVEL}


@dataclass
class Versions:
    """The version of each table that a run has read: Delta's number, or Iceberg's snapshot id."""

    by_source: dict[str, int] = field(default_factory=dict)

    def read(
        self, spark: Any, source: str, path: str | None, format: str, options: dict[str, str]
    ) -> Any:
        """The files at `path` in `format` or, without a path, the catalog table `source`."""
        reader = spark.read.options(**options)
        live = reader.format(format).load(path) if path else reader.table(source)
        columns = live.schema
        if options != for_another_table(options):
            for name, value in options.items():
                if name.lower() in _BY_NUMBER and value.isdecimal():
                    self.by_source[source] = int(value)
            return live
        try:
            format = format if path else details(spark, source).get("Provider", "").lower()
            if format not in VERSIONED:
                return live
            version = self.by_source.get(source)
            version = _latest(spark, source, path, format) if version is None else version
            if version is None:
                return live
            reader = spark.read.options(**options, versionAsOf=version).format(format)
            # Spark 3.5 takes Iceberg's version only through `load`, which takes a name too.
            is_loaded = path or format == "iceberg"
            pinned = reader.load(path or source) if is_loaded else reader.table(source)
            # An Iceberg snapshot has the columns of its time, though some were renamed since.
            if pinned.schema != columns:
                return _as_it_stands(live, source, "Its columns have changed since its last write.")
        except Exception as error:
            if not storage.is_from_spark(error):
                raise
            # A platform may keep a table's history from its readers, as with a row filter.
            return _as_it_stands(live, source, storage.gist(error))
        self.by_source[source] = version
        return pinned


def _latest(spark: Any, source: str, path: str | None, format: str) -> int | None:
    """None for an Iceberg table that has no snapshot yet."""
    if format == "delta":
        table = f"delta.{identifier(path)}" if path else source
        return spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1").first().version
    refs = spark.read.format(format).load(f"{path}#refs") if path else spark.table(f"{source}.refs")
    snapshots = {row.name: row.snapshot_id for row in refs.collect()}
    # A session that stages its writes on a branch reads that branch too, once it exists.
    return snapshots.get(spark.conf.get("spark.wap.branch", None), snapshots.get("main"))


def _as_it_stands(live: Any, source: str, reason: str) -> Any:
    _LOG.info("%s is read as it stands, and not as of one version. %s", source, reason)
    return live
