"""How time, Spark jobs and memory grow with rows, trees, columns and cores."""

from __future__ import annotations

import os
from typing import Any

from benchmarks.common import Folders, in_new_process, show
from benchmarks.jobs import explain_and_write, warm_up
from benchmarks.session import local_spark
from benchmarks.tables import model_file, table_files
from benchmarks.watch import watched
from te2rules_spark import RuleMiner

# Table, rows, trees and columns, by the number of cores.
_CASES = {
    2: [
        ("demo", 1_000_000, 300, 40),
        ("demo", 1_000_000, 1_000, 40),
        ("smooth", 250_000, 300, 40),
        ("smooth", 250_000, 300, 400),
        ("smooth", 3_000_000, 300, 40),
        ("smooth", 30_000_000, 300, 40),
    ],
    1: [("demo", 1_000_000, 300, 40)],
}
# A larger table is explained with the list of this many rows, so that only the rows differ.
_MOST_MINED = 3_000_000


def run(folders: Folders) -> None:
    show([row for cores in _CASES for row in in_new_process(_on_cores, folders, cores)])


def _on_cores(folders: Folders, cores: int) -> list[dict[str, Any]]:
    # A single task keeps two cores busy otherwise: one in the JVM, and one in Python.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    with local_spark(cores) as spark:
        warm_up(spark, table_files(folders, "demo", 1_000_000), model_file(folders, "demo"))
        return [{"cores": cores, **_measure(folders, spark, *case)} for case in _CASES[cores]]


def _measure(
    folders: Folders, spark: Any, kind: str, rows: int, trees: int, columns: int
) -> dict[str, Any]:
    table, mined = (
        spark.read.parquet(*table_files(folders, kind, size, columns))
        for size in (rows, min(rows, _MOST_MINED))
    )
    model = model_file(folders, kind, trees, columns)
    rules, mine = watched(spark, lambda: RuleMiner().fit(model, mined))
    explained, explain = watched(spark, lambda: explain_and_write(rules, model, table, folders.out))
    return {
        **{"table": kind, "rows": rows, "trees": trees, "columns": columns},
        **{"mine s": mine["seconds"], "explain s": explain["seconds"]},
        "tail": len(explained.tail),
        "tail s": explained.summary.seconds["tail"],
        **{"mine jobs": mine["Spark jobs"], "explain jobs": explain["Spark jobs"]},
        **{peak: max(mine[peak], explain[peak]) for peak in ("driver MB", "worker MB")},
    }
