"""A first, tiny job that finds what the executors lack before the table is read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from weakref import WeakSet

from te2rules_spark.errors import SetupError
from te2rules_spark.storage import has_jvm

_NEEDED = ("numpy", "pyarrow", "numba", "te2rules_spark")
_checked: WeakSet[Any] = WeakSet()


def check_executors(spark: Any) -> None:
    if spark in _checked:
        return
    needed = _NEEDED

    # Nested, so that it is sent whole: an executor may be unable to import this module.
    def lacking(_: Any) -> Iterator[tuple[str, str]]:
        import importlib.util
        import sys

        return ((name, sys.executable) for name in needed if not importlib.util.find_spec(name))

    def lacking_as_arrow(batches: Any) -> Iterator[Any]:
        import pyarrow

        for _ in batches:
            for name, python in lacking(None):
                yield pyarrow.RecordBatch.from_pydict({"name": [name], "python": [python]})

    if has_jvm(spark):  # An RDD runs without pyarrow, so it can report on that too.
        found = spark.sparkContext.parallelize([0], 1).mapPartitions(lacking).collect()
    else:
        one_row = spark.range(1, numPartitions=1)
        found = one_row.mapInArrow(lacking_as_arrow, "name string, python string").collect()
    if found:
        raise SetupError(
            f"The executors' Python ({found[0][1]}) lacks {', '.join(name for name, _ in found)}. "
            "Install numpy, pyarrow and numba there, and te2rules_spark too or its zip with "
            "--py-files; or point PYSPARK_PYTHON at a Python that has them."
        )
    _checked.add(spark)
