"""Each notebook, run from top to bottom on a small table."""

import re
import runpy
import sys
import tempfile
from pathlib import Path

import pytest

from te2rules_spark.demo.accounts import make_accounts, model_input
from tests.report.mlflow_store import local_mlflow

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
ROWS = 4000


@pytest.fixture
def run_notebook(spark, tmp_path, monkeypatch):
    """Runs a notebook as `python notebooks/NAME.py widget=value` does, and returns its names."""
    monkeypatch.syspath_prepend(NOTEBOOKS)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run(name, **widgets):
        monkeypatch.setattr(sys, "argv", [name, *(f"{k}={v}" for k, v in widgets.items())])
        sys.modules.pop("outside_databricks", None)
        names = runpy.run_path(str(NOTEBOOKS / f"{name}.py"), run_name="__main__")
        assert names["spark"] is spark
        return names

    return run


@pytest.mark.parametrize("name", ["quick_start", "nightly", "paper_method", "review"])
def test_databricks_can_split_the_source_into_cells(name):
    header, source = (NOTEBOOKS / f"{name}.py").read_text(encoding="utf-8").split("\n", 1)
    assert header == "# Databricks notebook source"
    for cell in source.split("\n# COMMAND ----------\n"):
        lines = cell.strip().splitlines()
        if "# MAGIC" in cell:
            assert lines[0] == "# MAGIC %md"
            assert all(line.startswith("# MAGIC") for line in lines)
        else:
            compile(cell, name, "exec")


def test_quick_start(run_notebook, capsys):
    names = run_notebook("quick_start", rows=ROWS)
    shown = capsys.readouterr().out
    tonight = make_accounts(ROWS, seed=1, start=ROWS)
    assert names["run"].summary.flagged == names["model"].predict(model_input(tonight)).sum()
    assert "held-out rows" in shown
    assert len(re.findall(r"\d+ of \d+ such accounts? (are|is) flagged", shown)) >= 3
    assert shown.count("It would not be flagged with") >= 3
    assert "What moved the score from" in shown
    page = Path(re.search(r"Open (.+) in a browser", shown)[1])
    assert page.read_text(encoding="utf-8") == names["rules"].to_html()


def test_paper_method(run_notebook):
    names = run_notebook("paper_method", rows=ROWS)
    flagged = names["model"].predict(model_input(names["accounts"])).sum()
    stages = names["paper"].book.stages
    assert stages[0].covered < stages[-1].covered == flagged
    assert list(names["comparison"]["fidelity"]) == [1, 1]


def test_nightly_on_made_up_data_and_then_on_a_named_table_and_model(run_notebook, spark, tmp_path):
    accounts, explained = "te2rules_demo_accounts", "te2rules_demo_explanations"
    try:
        with local_mlflow(tmp_path) as mlflow:
            first = run_notebook("nightly", demo_rows=ROWS, run_date="2027-01-02", out=tmp_path)
            metrics = mlflow.get_run(first["tracked"].info.run_id).data.metrics
            written = spark.table(explained).count()
            assert written == metrics["te2rules.explain.flagged"] > 0
            assert metrics["te2rules.mine.rules"] > 0

            named = {"model": first["given"]["model"], "accounts_table": accounts, "mine": "no"}
            named |= {"output_table": explained, "out": first["given"]["out"]}
            # The table has no rows for this date, which fails a gate.
            with pytest.raises(RuntimeError, match="explain ended with exit code 3"):
                run_notebook("nightly", run_date="2027-01-03", **named)
            assert spark.table(explained).count() == written
    finally:
        for table in (accounts, explained):
            spark.sql(f"DROP TABLE IF EXISTS {table}")
