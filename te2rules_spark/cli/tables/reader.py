"""A job's input tables: Spark DataFrames, or Arrow tables for the local engine."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from te2rules_spark import storage
from te2rules_spark.cli.options import EngineOptions
from te2rules_spark.cli.tables import parts
from te2rules_spark.cli.tables.csv_reader import read_csv
from te2rules_spark.cli.tables.needs import Needs
from te2rules_spark.cli.tables.versions import Versions, for_another_table, format_of_folder
from te2rules_spark.cli.tables.where import arrow_filter
from te2rules_spark.errors import InputError

_CATALOG = "catalog"
_FORMATS = {"parquet": "parquet", "pq": "parquet", "csv": "csv", "tsv": "csv", "txt": "csv"}
_SUFFIX = re.compile(rf"\.({'|'.join(_FORMATS)})(\.gz|\.bz2)?/*$", re.IGNORECASE)
_TABLE_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`))*")


def uses_catalog(options: EngineOptions) -> bool:
    names = ("data", "holdout", "reference", "scratch", "account", "before")
    sources = [getattr(options, name, None) for name in names]
    return getattr(options, "table", None) is not None or any(
        isinstance(source, str) and _is_catalog_table(source) for source in sources
    )


def _is_catalog_table(source: str) -> bool:
    return (
        bool(_TABLE_NAME.fullmatch(source))
        and not _SUFFIX.search(source)
        and not os.path.exists(source)
    )


@dataclass(frozen=True)
class TableReader:
    needs: Needs
    spark: Any
    data: str | None
    """The table that `reader_options` describe. They hold for others of its format too."""
    format: str | None
    reader_options: dict[str, str]
    versions: Versions = field(default_factory=Versions)

    def read(self, source: str, where: str | None) -> Any:
        format = self._format(source)
        is_like_data = self.data in (None, source) or format == self._format(str(self.data))
        options = self.reader_options if is_like_data else {}
        if self.data not in (None, source):
            options = for_another_table(options)
        with storage.explained("read", source):
            if self.spark is not None:
                return self._on_spark(source, where, format, options)
            try:
                return self._in_process(source, where, format, options)
            except pa.ArrowException as error:
                raise InputError(f"Cannot read {source} as {format}: {error}") from None

    def _format(self, source: str) -> str:
        if _is_catalog_table(source):
            return _CATALOG
        if versioned := format_of_folder(source, self.spark):
            return versioned
        if suffix := _SUFFIX.search(source):
            return _FORMATS[suffix[1].lower()]
        return (self.format or "parquet").lower()

    def _on_spark(self, source: str, where: str | None, format: str, given: dict[str, str]) -> Any:
        if format == _CATALOG:
            if not self.spark.catalog.tableExists(source):
                raise InputError(f"{source} is neither a file nor a table in Spark's catalog.")
            frame = self.versions.read(self.spark, source, None, format, given)
        elif format == "csv":
            return read_csv(self.spark, [_pattern(source)], source, where, given, self.needs)
        else:
            frame = self.versions.read(self.spark, source, _pattern(source), format, given)
        _ = frame.schema  # Spark Connect resolves names only now
        whole = frame
        if where:
            with storage.explained("apply", f"where ({where})"):
                frame = frame.where(where)
                _ = frame.select("*").schema  # a filter alone reuses the known schema
        if format in ("parquet", "orc") and given.get("ignoreCorruptFiles") != "true":
            parts.check_spark_parts(whole, format, where, self.needs)
        return frame

    def _in_process(
        self, source: str, where: str | None, format: str, given: dict[str, str]
    ) -> pa.Table:
        if format == _CATALOG:
            raise InputError(f"{source} is not a file. A catalog table needs --engine spark.")
        if format not in ("parquet", "csv"):
            raise InputError(f"{source} is in {format} format, which needs --engine spark.")
        if format == "parquet" and given:
            raise InputError("Reader options for Parquet need --engine spark.")
        paths = _local_paths(source)
        if format == "csv":
            return read_csv(None, paths, source, where, given, self.needs)
        folders = [ds.dataset(path, partitioning="hive") for path in paths]
        whole = ds.dataset(folders)
        if not whole.schema.names:
            raise InputError(f"Cannot read {source}: the folder holds no Parquet file.")
        condition = arrow_filter(where, whole.schema) if where else None
        files = picked = {file for folder in folders for file in folder.files}
        if where:
            picked = set(whole.to_table(["__filename"], condition)[0].unique().to_pylist())
        parts.check_parts(files, picked, where, self.needs, parts.parquet_columns)
        return whole.to_table(filter=condition)


def _pattern(source: str) -> str:
    """A source may hold wildcards, unless it names a local file as it stands."""
    if storage.is_uri(source):
        return source
    if os.path.exists(source):
        return storage.without_wildcards(storage.for_spark(source))
    return storage.for_spark(source)


def _local_paths(source: str) -> list[str]:
    path = os.path.expanduser(source)
    paths = [path] if os.path.exists(path) else sorted(glob.glob(path))
    if not paths:
        raise InputError(f"Cannot read {source}: no such file or folder.")
    return paths
