"""`explain` with over a million flagged rows, in a driver of 4 GB."""

from __future__ import annotations

from benchmarks.common import Folders, show
from benchmarks.jobs import ROWS, explain_and_write, readability
from benchmarks.session import local_spark
from benchmarks.tables import model_file, table_files
from benchmarks.watch import watched
from te2rules_spark import RuleMiner

# Low enough for the demo's model to flag over a fifth of the table.
_THRESHOLD = 0.006


def run(folders: Folders) -> None:
    files, model = table_files(folders, "demo", ROWS // 2), model_file(folders, "demo")
    with local_spark() as spark:
        rules = RuleMiner(threshold=_THRESHOLD).fit(model, spark.read.parquet(*files[:4]))
        table = spark.read.parquet(*files)
        explained, figures = watched(
            spark, lambda: explain_and_write(rules, model, table, folders.out)
        )
        show([{"tail": len(explained.tail), **readability(spark, folders.out), **figures}])
