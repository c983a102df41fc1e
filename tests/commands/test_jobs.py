"""The jobs from end to end. The logic runs in-process, and one night runs on Spark."""

import json
import os
import pickle
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pandas as pd
import pytest

from te2rules_spark import RuleList, storage
from te2rules_spark.demo.accounts import model_input

FILES = ["manifest.json", "report.html", "rules.json", "rules.sql"]


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def rule_ids(result):
    return [counted.rule.id for counted in RuleList.load(result.folder / "rules.json")]


def test_mine_writes_a_run_whose_manifest_is_true(shop, mined):
    assert sorted(os.listdir(mined.folder)) == FILES
    manifest, rules = mined.manifest, RuleList.load(mined.folder / "rules.json")
    flags, matched = shop.flags(shop.monday), rules.transform(shop.monday).rule_id.notna()
    assert manifest["counts"] == {
        "rules": 3,
        "rows": 3000,
        "flagged": flags.sum(),
        "covered": (flags & matched).sum(),
        "wrongly_matched": (~flags & matched).sum(),
    }
    assert manifest["passed"] and manifest["run_id"] == mined.folder.name
    assert manifest["model"]["fingerprint"] == rules.book.model.fingerprint
    assert manifest["settings"]["max_rules"] == 3
    assert (mined.folder / "rules.sql").read_text().strip() == rules.to_sql().strip()
    assert all(rule_id in mined.out for rule_id in rule_ids(mined))


def test_a_holdout_is_counted_apart_and_is_what_the_gates_judge(shop, command):
    holdout = ("--holdout", shop.folder / "tuesday.parquet", "--holdout-where", "NOT is_seller")
    result = command("mine", "--out", "rules", *holdout, "--min-explained", 1, expect=3)
    buyers = shop.tuesday[~shop.tuesday.is_seller]
    counts = result.manifest["counts"]
    assert (counts["rows"], counts["holdout"]["rows"]) == (3000, len(buyers))
    assert f"of {shop.flags(buyers).sum()} flagged held-out rows" in result.err

    counts = command("mine", "--out", "rules", "--holdout", 0.25).manifest["counts"]
    assert counts["rows"] + counts["holdout"]["rows"] == 3000


def test_mine_refreshes_its_own_output_with_the_same_settings(command):
    first = command("mine", "--out", "rules", "--rules", "rules/", "--min-precision", 0.9)
    second = command("mine", "--out", "rules", "--rules", "rules/")
    assert second.manifest["counts"]["refresh"] == {"kept": 3, "retired": 0, "new": 0}
    assert second.manifest["settings"]["min_precision"] == 0.9
    assert rule_ids(first) == rule_ids(second)
    assert "no complete run" in command("mine", "--out", "rules", "--rules", "rulez", expect=2).err


def test_rules_are_the_newest_complete_run_that_passed(command, mined):
    newer = command("mine", "--out", "rules", "--max-rules", 2)
    failed = command("mine", "--out", "rules", "--max-rules", 1, "--min-explained", 1, expect=3)
    killed = command("mine", "--out", "rules", "--max-rules", 1)
    (killed.folder / "manifest.json").unlink()
    renamed = newer.folder.rename("rules/approved")

    def used(location):
        return command("evaluate", "--rules", location, "--out", "ev").manifest["inputs"]["rules"]

    assert used("rules") == f"{renamed}/rules.json"
    assert used(failed.folder) == f"{failed.folder}/rules.json"
    assert used(mined.folder / "rules.json") == f"{mined.folder}/rules.json"
    command("evaluate", "--rules", killed.folder, "--out", "ev", expect=2)


def test_a_drifted_night_trips_a_gate_after_the_figures_are_written(shop, command, mined):
    flags = ("--rules", "rules", "--out", "ev", "--min-explained", 0.3)
    command("evaluate", *flags)
    matched = RuleList.load(mined.folder / "rules.json").transform(shop.tuesday).rule_id.notna()
    shop.tuesday[~matched].to_parquet("drifted.parquet")
    result = command("evaluate", *flags, "--data", "drifted.parquet", expect=3)
    assert "the gate min_explained failed. 0 of" in result.err
    assert sorted(os.listdir(result.folder)) == FILES
    assert not result.manifest["passed"]


@pytest.mark.parametrize("job", ["mine", "evaluate", "explain"])
def test_an_empty_table_fails_a_gate_unless_allowed(command, mined, job):
    flags = (job, "--rules", "rules", "--out", "out", "--where", "orders_30d < 0")
    assert "The table has 0 rows" in command(*flags, expect=3).err
    assert command(*flags, "--allow-empty").manifest["counts"]["rows"] == 0


def test_explain_gives_each_flagged_account_one_row(shop, explain):
    data = ("--data", shop.folder / "tuesday.parquet")
    result = explain(*data, "--carry", "country", "label", "--all-matches", "--min-explained", 1)
    rows = result.explanations
    assert sorted(rows.account_id) == shop.flagged_ids(shop.tuesday)
    assert {"country", "label", "matching_rule_ids"} < set(rows.columns)
    assert sorted(os.listdir(result.folder)) == ["explanations", *FILES, "tail.json"]
    counts = result.manifest["counts"]
    assert dict(rows.status.value_counts()) == {
        "list": counts["by_list"],
        "tail": counts["by_tail"],
    }
    assert "min_listed failed" in explain(*data, "--min-listed", 1, expect=3).err


def test_tail_rules_outlast_a_night_with_no_flagged_rows(shop, explain):
    first = explain("--previous", "ex")
    shop.monday[~shop.flags(shop.monday)].to_parquet("quiet.parquet")
    quiet = explain("--previous", "ex", "--data", "quiet.parquet", "--min-explained", 1)
    assert quiet.explanations.empty
    assert list(quiet.explanations.columns) == list(first.explanations.columns)
    third = explain("--previous", "ex", "--seed", 5)
    assert third.manifest["inputs"]["previous"] == f"{first.folder}/tail.json"
    assert third.manifest["counts"]["tail_rules_reused"] == first.manifest["counts"]["tail_rules"]
    assert third.explanations.rule_id.equals(first.explanations.rule_id)


def test_a_queue_of_flagged_accounts_is_counted_on_the_reference(shop, explain):
    shop.monday[shop.flags(shop.monday)].to_parquet("queue.parquet")
    queue = ("--data", "queue.parquet", "--min-fidelity", 0.5)
    assert "Pass --reference" in explain(*queue, expect=3).err
    counted = explain(*queue, "--reference", shop.folder / "monday.parquet").explanations
    columns = ["account_id", "rule_id", "support"]
    pd.testing.assert_frame_equal(counted[columns], explain().explanations[columns])


def test_a_promoted_model_stops_explain_unless_it_refreshes(shop, explain, retrained):
    model = ("--model", "retrained.json")
    explain(*model, expect=2)
    refreshed = explain(*model, "--refresh")
    assert len(os.listdir("rules")) == 2
    assert refreshed.manifest["counts"]["rules"] <= 3
    flags = retrained.predict(model_input(shop.monday)) == 1
    assert sorted(refreshed.explanations.account_id) == sorted(shop.monday.account_id[flags])
    next_night = explain(*model, "--refresh")
    assert len(os.listdir("rules")) == 2
    assert next_night.manifest["inputs"]["rules"] == refreshed.manifest["inputs"]["rules"]


def test_a_refresh_on_a_night_without_flags_is_not_kept(shop, explain, retrained):
    shop.monday[retrained.predict(model_input(shop.monday)) == 0].to_parquet("quiet.parquet")
    flags = ("--model", "retrained.json", "--refresh")
    assert explain(*flags, "--data", "quiet.parquet").explanations.empty
    assert explain(*flags).manifest["counts"]["by_list"] > 0


def test_csv_gives_the_rules_and_explanations_of_parquet(shop, command, mined, explain):
    accounts = shop.monday.assign(account_id=shop.monday.account_id.map("{:012}".format))
    accounts.to_csv("monday.csv", index=False)
    assert rule_ids(command("mine", "--data", "monday.csv", "--out", "csv")) == rule_ids(mined)
    rows = explain("--data", "monday.csv").explanations
    assert sorted(rows.account_id) == [f"{i:012}" for i in shop.flagged_ids(shop.monday)]


def test_a_pickle_is_loaded_only_when_allowed(shop, command, mined):
    Path("model.pkl").write_bytes(pickle.dumps(shop.model))
    flags = ("mine", "--model", "model.pkl", "--out", "out")
    assert "--allow-pickle" in command(*flags, expect=2).err
    assert rule_ids(command(*flags, "--allow-pickle")) == rule_ids(mined)


def test_mlflow_gets_the_figures(command, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    manifest = command("mine", "--out", "rules", "--mlflow").manifest
    metrics = mlflow.get_run(manifest["mlflow_run"]).data.metrics
    assert metrics["te2rules.mine.flagged"] == manifest["counts"]["flagged"]


KILLED_WHILE_WRITING = """
import os, pathlib, signal, sys
from te2rules_spark.cli.main import launch

def write_half(path, content, write=pathlib.Path.write_bytes):
    if "manifest" not in path.name:
        return write(path, content)
    write(path, content[: len(content) // 2])
    os.kill(os.getpid(), signal.SIGKILL)

pathlib.Path.write_bytes = write_half
launch(sys.argv[1:])
"""


def test_a_run_killed_while_it_writes_leaves_earlier_output_whole(shop, explain):
    good = explain()
    before = snapshot(good.folder)
    flags = ["explain", "--config", shop.config, "--rules", "rules", "--out", "ex"]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_WRITING, *flags],
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
    )
    assert killed.returncode == -signal.SIGKILL
    assert snapshot(good.folder) == before
    assert len(os.listdir("ex")) == 2
    assert list(Path("ex").glob("*/manifest.json")) == [good.folder / "manifest.json"]
    assert explain("--previous", "ex").manifest["inputs"]["previous"] == f"{good.folder}/tail.json"


def test_nights_on_spark_from_a_catalog_table_to_a_uri_and_a_table(
    shop, spark, command, mined, explain, tmp_path
):
    schema = f"test_{uuid.uuid4().hex}"
    spark.sql(f"CREATE SCHEMA {schema} LOCATION 'file://{tmp_path}/warehouse'")
    accounts = spark.read.parquet(str(shop.folder / "monday.parquet"))
    accounts.selectExpr("*", "DATE '2027-01-04' AS day").write.saveAsTable(f"{schema}.accounts")
    night = (
        *("--engine", "spark", "--data", f"{schema}.accounts", "--run-date", "2027-01-04"),
        *("--rules", f"file://{tmp_path}/rules", "--out", f"file://{tmp_path}/{{run_date}}"),
        *("--table", f"{schema}.explained", "--table-format", "parquet"),
    )

    def published():
        return sorted(
            (r.account_id, r.rule_id) for r in spark.table(f"{schema}.explained").collect()
        )

    try:
        result = explain(*night, "--where", "day = '{run_date}'")
        expected = explain().explanations
        assert published() == sorted(zip(expected.account_id, expected.rule_id, strict=True))
        assert result.folder.parent == tmp_path / "2027-01-04"
        assert sorted(result.explanations.account_id) == shop.flagged_ids(shop.monday)
        manifest = json.loads(storage.read_bytes(f"file://{result.folder}/manifest.json"))
        assert manifest["table"] == f"{schema}.explained"

        # An upstream job that delivered nothing must not cost the date its explanations.
        explain(*night, "--where", "day > '{run_date}'", expect=3)
        assert len(published()) == len(expected)
    finally:
        spark.sql(f"DROP SCHEMA {schema} CASCADE")


def test_a_bad_value_deep_in_a_csv_file_is_one_line_on_spark(shop, spark, command):
    accounts = pd.concat([shop.monday, shop.tuesday], ignore_index=True).astype(object)
    accounts.loc[5_900, "declines_7d"] = "12 or so"
    accounts.to_csv("a.csv", index=False)
    result = command("mine", "--engine", "spark", "--data", "a.csv", "--out", "out", expect=2)
    assert "In a.csv, column declines_7d holds '12 or so', which is not a number" in result.err
    assert os.listdir("out") == []
    assert spark.range(1).count() == 1  # the session is the caller's, and lives on
