"""A folder's parts must agree: both engines would read a column that one part lacks as nulls."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import unquote, urlparse

import pyarrow as pa
import pyarrow.parquet as pq

from te2rules_spark import storage
from te2rules_spark.cli.tables.needs import Needs
from te2rules_spark.cli.tables.where import columns_named
from te2rules_spark.errors import InputError

_FOOTERS_AT_ONCE = 16


def check_parts(
    files: Collection[str],
    picked: Collection[str],
    where: str | None,
    needs: Needs,
    columns_of: Callable[[str], list[str]],
) -> None:
    """`picked` are those of `files` in which `where` found a row."""

    def partition(file: str) -> frozenset[str]:
        """The folders on its path, such as `day=1`, by which `where` may have passed it over."""
        folders = file.split("/")[:-1]
        return frozenset(f for f in folders if columns_named(where, [f.rpartition("=")[0]]))

    wanted = set(map(partition, picked))
    considered = sorted(file for file in files if partition(file) in wanted)
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        found: Mapping[str, list[str]] = dict(
            zip(considered, pool.map(columns_of, considered), strict=True)
        )
    header = list(dict.fromkeys(column for columns in found.values() for column in columns))
    to_pick = columns_named(where, header)
    to_use = to_pick | needs.used(header)
    for file, columns in found.items():
        if lacking := (to_use if file in picked else to_pick).difference(columns):
            raise InputError(
                f"{file} lacks the column {min(lacking)}, which other parts of the table have. "
                "Write that part again, or leave it out."
            )


def check_spark_parts(frame: Any, format: str, where: str | None, needs: Needs) -> None:
    """`frame` is the files as they were loaded, before `where`."""
    files = picked = set(frame.inputFiles())
    if where and len(files) > 1:
        paths = frame.where(where).select("_metadata.file_path").distinct().collect()
        with_rows = {_place(row.file_path) for row in paths}
        picked = {file for file in files if _place(file) in with_rows}

    def columns_of(file: str) -> list[str]:
        scheme, path = _place(file)
        if format == "parquet" and scheme == "file" and os.path.isfile(path):
            return parquet_columns(path)  # This spares a Spark job for each part.
        with storage.explained("read", file):
            reader = frame.sparkSession.read.format(format)
            return reader.load(storage.without_wildcards(unquote(file))).columns

    check_parts(files, picked, where, needs, columns_of)


def parquet_columns(file: str) -> list[str]:
    try:
        return pq.read_schema(file).names
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {file} as parquet: {error}") from None


def _place(uri: str) -> tuple[str, str]:
    parts = urlparse(uri)
    return parts.scheme, unquote(parts.path)
