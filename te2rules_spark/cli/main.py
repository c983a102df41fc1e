"""The entry point of the console script, the spark-submit jobs and a Databricks wheel task."""

from __future__ import annotations

import importlib.util
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from te2rules_spark.cli.config import job_options
from te2rules_spark.cli.flags import parse_flags
from te2rules_spark.cli.list_options import CompareOptions, SqlOptions
from te2rules_spark.cli.options import DemoOptions, JobOptions
from te2rules_spark.cli.session import spark_session
from te2rules_spark.cli.why_options import WhyOptions, why_options
from te2rules_spark.errors import SetupError, Te2RulesError
from te2rules_spark.settings import validated

DONE, BAD_INPUT, GATE_FAILED = 0, 2, 3


def launch(argv: Sequence[str] | None = None) -> None:
    """Exit only on failure: Databricks fails a task on any SystemExit, and ignores a result."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a scheduler's locale may be ASCII
    code = main(argv)
    if code != DONE:
        sys.exit(code)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command in the active Spark session, if there is one, and return its exit code."""
    try:
        flags = parse_flags(argv)
        with _progress_lines():
            return _run(flags.pop("command"), flags)
    except Te2RulesError as error:
        print(f"te2rules-spark: {error}".replace("\n", "\n  "), file=sys.stderr)
        return BAD_INPUT


def _run(command: str, flags: dict[str, Any]) -> int:
    # The imports wait until here, so that --help and a mistyped setting answer at once.
    if command == "demo":
        demo_options = validated(DemoOptions, flags)
        from te2rules_spark.cli.demo import run_demo

        run_demo(demo_options)
        return DONE
    if command in ("compare", "sql"):
        return _on_lists(command, flags)
    config = flags.pop("config", None)
    if command == "why":
        return _why(why_options(flags, config))
    return _job(job_options(command, flags, config))


def _on_lists(command: str, flags: dict[str, Any]) -> int:
    from te2rules_spark.cli.lists import run_compare, run_sql

    options = validated(CompareOptions if command == "compare" else SqlOptions, flags)
    with spark_session(options.engine) as spark:
        if isinstance(options, CompareOptions):
            _show(run_compare(options, spark))
        elif isinstance(options, SqlOptions):
            _show(run_sql(options, spark))
    return DONE


def _why(options: WhyOptions) -> int:
    from te2rules_spark.cli.tables.reader import uses_catalog
    from te2rules_spark.cli.tables.spark_errors import input_errors
    from te2rules_spark.cli.why import run_why

    with spark_session(options.engine, uses_catalog(options)) as spark, input_errors():
        _show(run_why(options, spark))
    return DONE


def _job(options: JobOptions) -> int:
    if options.mlflow and importlib.util.find_spec("mlflow") is None:
        raise SetupError("mlflow is set, but MLflow is not installed: run `pip install mlflow`.")
    from te2rules_spark.cli.jobs import run_job
    from te2rules_spark.cli.tables.reader import uses_catalog
    from te2rules_spark.cli.tables.spark_errors import input_errors

    with spark_session(options.engine, uses_catalog(options)) as spark, input_errors():
        outcome = run_job(options, spark)
    _show(f"{outcome.text}\n\nWritten to {outcome.folder}")
    for gate in outcome.gates:
        if not gate.passed:
            print(f"te2rules-spark: the gate {gate.name} failed. {gate.finding}", file=sys.stderr)
    return DONE if outcome.passed else GATE_FAILED


def _show(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # A reader such as `head` has had enough. Python's last flush must not meet the pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _progress_lines() -> Iterator[None]:
    """Show this package's log on stderr, and leave the caller's logging as it was."""
    logger = logging.getLogger("te2rules_spark")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
