"""The entry point, the messages for a missing Spark or Java, and the demo."""

import logging
import os
import shlex
import sys

import pandas as pd
import pytest

from te2rules_spark import storage
from te2rules_spark.cli.main import launch, main
from te2rules_spark.demo.accounts import CATEGORIES, FEATURES, make_accounts


@pytest.fixture
def bare_machine(monkeypatch):
    """No session and no cluster, whatever earlier tests have started."""
    monkeypatch.setattr(storage, "active_session", lambda: None)
    for name in list(os.environ):
        if name.startswith(("SPARK_", "PYSPARK_", "JAVA_", "DATABRICKS_")):
            monkeypatch.delenv(name)


def test_success_returns_and_failure_exits_as_a_wheel_task_needs(shop, tmp_path):
    flags = ["mine", "--config", str(shop.config), "--out", str(tmp_path)]
    handlers = list(logging.getLogger("te2rules_spark").handlers)
    assert launch(flags) is None
    assert logging.getLogger("te2rules_spark").handlers == handlers
    for more, code in ((["--max-rules=0"], 2), (["--no-such"], 2), (["--min-explained=1"], 3)):
        with pytest.raises(SystemExit) as caught:
            launch(flags + more)
        assert caught.value.code == code


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "absent.json"], "absent.json"),
        (["--data", "absent.parquet"], "Cannot read absent.parquet"),
        (["--data", "risk.accounts"], "A catalog table needs --engine spark"),
        (["--prediction-col", "absent"], "absent"),
        (["--out", __file__], "it is a file"),
    ],
)
def test_bad_input_is_one_message_and_leaves_no_run(command, tmp_path, flags, message):
    result = command("mine", "--out", "out", *flags, expect=2)
    assert message in result.err.splitlines()[-1]
    assert not list(tmp_path.glob("out/*"))


def test_missing_java_is_one_line(command, bare_machine, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    (line,) = command("mine", "--out", "out", "--engine", "spark", expect=2).err.splitlines()
    assert "install Java 17" in line and "--engine local" in line


def test_missing_pyspark_is_one_line_and_the_local_engine_runs(command, bare_machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    (line,) = command("mine", "--out", "out", "--engine", "spark", expect=2).err.splitlines()
    assert "pip install pyspark" in line
    assert command("mine", "--out", "out").manifest["versions"]["spark"] is None


def test_the_demo_prints_rules_and_accounts_and_a_command_that_runs(tmp_path, capsys):
    sizes = ["--rows", "3000", "--trees", "10", "--depth", "3", "--max-rules", "3"]
    assert main(["demo", "--out", str(tmp_path / "my demo"), "--engine", "local", *sizes]) == 0
    out = capsys.readouterr().out
    explanations = pd.read_parquet(next(tmp_path.glob("*/*/explained/*/explanations")))
    shown = explanations[[f"account_id {i} is flagged" in out for i in explanations.account_id]]
    assert sorted(shown.status) == ["list", "list", "tail"]
    assert "What raised the score" in out and "It would not be flagged with" in out
    assert (
        main(shlex.split(out[out.rindex(" why ", 0, out.rindex("--run")) :].splitlines()[0])) == 0
    )
    assert main(shlex.split(out[out.rindex(" mine --config") :])) == 0


def test_the_demo_table_is_repeatable_and_comes_in_chunks():
    first, second = make_accounts(20_000), make_accounts(20_000, start=20_000)
    pd.testing.assert_frame_equal(first, make_accounts(20_000))
    assert list(first.columns) == ["account_id", *FEATURES, "label"] and len(FEATURES) == 40
    assert pd.concat([first, second]).account_id.is_unique
    assert not first.balance.equals(second.balance)
    assert 0.025 < first.label.mean() < 0.04
    for column, categories in CATEGORIES.items():
        assert set(first[column].dropna()) == set(categories)
