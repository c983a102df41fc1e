"""Whole jobs on ten million rows, in scoring passes of the same run."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.common import Folders, in_new_process, show
from benchmarks.session import local_spark, scoring_pass
from benchmarks.tables import model_file, table_files
from benchmarks.watch import watched
from te2rules_spark import RuleList, RuleMiner

ROWS = 10_000_000


def run(folders: Folders) -> None:
    for kind in ("demo", "smooth", "overlapping"):
        in_new_process(_nightly, folders, kind)


def warm_up(spark: Any, files: list[str], model: Path) -> None:
    """Start the Python workers and load the kernels, on both sides of the comparison."""
    few = spark.read.parquet(files[0]).limit(100_000).repartition(2)
    scoring_pass(few, model)
    RuleMiner(max_rules=3).fit(model, few).explain(model, few, "account_id").count()


def explain_and_write(rules: RuleList, model: Path, table: Any, out: Path, **options: Any) -> Any:
    with rules.explaining(model, table, "account_id", **options) as explained:
        explained.explanations.write.parquet(str(out / "explanations"), mode="overwrite")
    return explained


def readability(spark: Any, out: Path) -> dict[str, Any]:
    figures = {
        "accounts": "count(*)",
        "unexplained": "count_if(status = 'unexplained')",
        "by tail %": "100 * avg(int(status = 'tail'))",
        "median conditions": "median(size(reasons))",
        "confirmed %": "100 * avg(int(confirmed))",
    }
    values = spark.read.parquet(str(out / "explanations")).selectExpr(*figures.values()).first()
    return dict(zip(figures, values, strict=True))


def _nightly(folders: Folders, kind: str) -> None:
    files, model, out = table_files(folders, kind, ROWS), model_file(folders, kind), folders.out
    with local_spark() as spark:
        warm_up(spark, files, model)
        table = spark.read.parquet(*files)
        rows: list[dict[str, Any]] = []
        quality: list[dict[str, Any]] = []

        def measure(job: str, call: Callable[[], Any]) -> Any:
            result, figures = watched(spark, call)
            passes = figures["seconds"] / (rows[0] if rows else figures)["seconds"]
            rows.append({"table": kind, "job": job, "passes": passes, **figures})
            return result

        def explain(job: str, rules: RuleList, table: Any, **options: Any) -> Any:
            explained = measure(job, lambda: explain_and_write(rules, model, table, out, **options))
            counts = {"list": len(rules), "tail": len(explained.tail)}
            seconds = explained.summary.seconds
            counts |= {f"{phase} s": seconds[phase] for phase in ("read", "tail", "drivers")}
            quality.append({"table": kind, "job": job, **counts, **readability(spark, out)})
            return explained

        measure("one scoring pass", lambda: scoring_pass(table, model))
        rules = measure("mine", lambda: RuleMiner().fit(model, table))
        first = explain("explain", rules, table)
        if kind == "smooth":  # It has the longest list and tail, so these two cost most here.
            # A twentieth of the accounts are new on the second night.
            changed = table_files(folders, kind, ROWS // 20, night=1)
            tonight = spark.read.parquet(*changed, *files[len(changed) :])
            explain("explain, from the previous tail", rules, tonight, previous=first.tail)
            measure(
                "transform", lambda: rules.transform(table).write.save(format="noop", mode="append")
            )
        show(rows)
        show(quality)
