"""What `top`, `by` and `label_col` add to the plain calls, on ten million rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from benchmarks.common import Folders, show
from benchmarks.jobs import ROWS
from benchmarks.session import local_spark
from benchmarks.tables import model_file, table_files
from benchmarks.watch import watched
from te2rules_spark import RuleMiner

TOP = 0.02
BREAKDOWN = {"by": "region", "label_col": "label"}


def run(folders: Folders) -> None:
    files, model = table_files(folders, "demo", ROWS), model_file(folders, "demo")
    with local_spark() as spark:
        # The files hold no label. The model reads neither column, so both are extra to read.
        table = spark.read.parquet(*files).selectExpr(
            "*",
            "concat('region ', account_id % 20) AS region",
            "if(account_id % 11 = 0, null, int(account_id % 7 = 0)) AS label",
        )
        few = table.limit(100_000).repartition(2)
        RuleMiner(top=TOP).fit(model, few, **BREAKDOWN)  # This loads every kernel that is needed.
        rows: list[dict[str, Any]] = []

        def measure(job: str, call: Callable[[], Any]) -> Any:
            result, figures = watched(spark, call)
            rows.append({"job": job, "read s": result.book.seconds["read"], **figures})
            return result

        # The plain call goes second, so that it is the one to gain from whatever has warmed up.
        # It takes the threshold that was found, and so does the very same search.
        budgeted = measure("mine with top", lambda: RuleMiner(top=TOP).fit(model, table))
        rules = measure("mine", lambda: RuleMiner(threshold=budgeted.threshold).fit(model, table))
        measure("evaluate with by and label_col", lambda: rules.evaluate(model, table, **BREAKDOWN))
        measure("evaluate", lambda: rules.evaluate(model, table))
        if rules.book.rules != budgeted.book.rules:
            raise AssertionError("top and its threshold gave different lists")
        for row, plain in zip(rows[::2], rows[1::2], strict=True):
            row["of the plain call"] = row["seconds"] / plain["seconds"]
        show(rows)
