"""Spark reads lazily, so a fault in a table surfaces in the middle of a job, in a long trace."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from te2rules_spark import storage
from te2rules_spark.errors import InputError

START, END = "<bad-input>", "</bad-input>"
"""Marks around a message that SQL's `raise_error` gives, so that it can be found again."""

_FAULTS = {
    rf"(?s){START}(.*?){END}": "{}",
    r"(?:CSV header does not conform|Number of column in CSV header)(?s:.*?)CSV file: (\S+)": (
        "CSV files that are read together must have the same first line, unlike {}."
    ),
    r"\[CAST_INVALID_INPUT\] (.*? is malformed\.)": "where does not fit the table. {}",
    r"(\S+ is not a Parquet file)": "{}. For other files, set --format.",
}


@contextmanager
def input_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        spark_error = error if storage.is_from_spark(error) else error.__cause__
        if spark_error is not None and storage.is_from_spark(spark_error):
            trace = str(spark_error)
            for pattern, message in _FAULTS.items():
                if match := re.search(pattern, trace):
                    raise InputError(message.format(match[1]).strip()) from spark_error
        raise
