"""Nights that go wrong must fail and publish nothing, and an old night must come out the same."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from te2rules_spark import RuleList
from te2rules_spark.cli.main import main
from tests.commands.conftest import Result

RELEASE = Path(__file__).with_name("release")
"""A model, a table and the runs that version 0.1.0 wrote for 2027-01-01, without their reports."""


@pytest.fixture
def queue(shop, tmp_path):
    """The flagged accounts, and a few others."""
    flags = shop.flags(shop.monday)
    shop.monday[flags | (np.arange(len(flags)) < 200)].to_parquet(tmp_path / "queue.parquet")
    return "--data", "queue.parquet"


def failed(result):
    return [gate["name"] for gate in result.manifest["gates"] if not gate["passed"]]


def used(result, role="rules"):
    return Path(result.manifest["inputs"][role]).parent


def test_unexplained_accounts_fail_a_night_unless_the_user_said_why(explain, queue):
    good = explain("--previous", "ex")
    for flags in ([], ["--min-support", 2], ["--min-explained", 0.1]):
        assert failed(explain(*queue, *flags, expect=3)) == ["all_explained"]
    assert explain(*queue, "--population", "false").manifest["counts"]["unexplained"]
    assert explain("--min-support", 500).manifest["counts"]["unexplained"]
    assert used(explain("--previous", "ex"), "previous") == good.folder


def test_an_attack_night_is_explained_in_full(shop, explain):
    flagged = shop.tuesday[shop.flags(shop.tuesday)]
    pd.concat([shop.monday, *[flagged] * 20]).to_parquet("attack.parquet")
    counts = explain("--data", "attack.parquet").manifest["counts"]
    assert counts["by_tail"] and not counts["unexplained"]


@pytest.mark.parametrize("population", [[], ["--population"]])
def test_a_night_with_every_row_flagged_fails(shop, explain, population):
    shop.monday[shop.flags(shop.monday)].to_parquet("broken.parquet")
    assert failed(explain("--data", "broken.parquet", *population, expect=3)) == ["all_explained"]


def test_an_empty_list_never_goes_live(shop, command, mined, explain):
    shop.monday[~shop.flags(shop.monday)].to_parquet("quiet.parquet")
    again = ("mine", "--rules", "rules", "--out", "rules")
    assert command(*again, "--data", "quiet.parquet").manifest["counts"]["rules"] == 0
    too_hard = (*again, "--min-support", 2000, "--min-fidelity", 0.9)
    assert failed(command(*too_hard, expect=3)) == ["has_rules"]
    command(*too_hard, "--allow-empty")
    assert used(explain()) == mined.folder


@pytest.mark.parametrize("job", ["evaluate", "explain"])
def test_a_list_whose_precision_fell_fails_its_gate(command, mined, job):
    flags = (job, "--rules", "rules", "--out", "out", "--min-list-precision", 0.8)
    command(*flags)
    assert failed(command(*flags, "--threshold", 0.7, expect=3)) == ["min_list_precision"]


def test_the_files_give_the_rules_and_values_that_were_used(mined, explain):
    supports = {c.rule.id: c.counts.support for c in RuleList.load(mined.folder / "rules.json")}
    least = min(supports.values()) + 1
    result = explain("--min-support", least, "--min-precision", 0.9, "--time-limit", 900)
    sql = (result.folder / "rules.sql").read_text()
    assert {rule for rule in supports if rule in sql} == {
        r for r in supports if supports[r] >= least
    }
    expected = {"min_support": least, "min_precision": 0.9, "time_limit": 900}
    assert expected.items() <= result.manifest["settings"].items()


def test_a_refresh_takes_the_holdout_and_gates_of_the_mine_section(shop, mined, explain, retrained):
    section = {"mine": {"holdout": 0.25, "min_explained": 1}}
    Path("job.yaml").write_text(yaml.safe_dump(yaml.safe_load(shop.config.read_text()) | section))
    flags = ("--config", "job.yaml", "--model", "retrained.json", "--refresh", "--max-rules", 1)
    result = explain(*flags, expect=3)
    assert failed(result) == ["min_explained of the refresh"]
    refresh = json.loads((used(result) / "manifest.json").read_text())
    assert refresh["counts"]["holdout"]["rows"] and not refresh["passed"]


def test_the_refresh_of_a_failed_night_does_not_go_live(command, mined, explain, retrained):
    flags = ("--model", "retrained.json", "--refresh", "--min-support", 20, "--min-explained", 1)
    assert "min_explained" in failed(explain(*flags, expect=3))
    assert used(command("evaluate", "--rules", "rules", "--out", "ev")) == mined.folder


@pytest.mark.parametrize("retrain", [[], ["--model", "retrained.json"]], ids=["mined", "retrained"])
def test_rerunning_an_old_date_reproduces_it(shop, command, explain, retrained, retrain):
    def night(day, *flags):
        return explain("--run-date", f"2026-01-0{day}", "--previous", "ex", "--refresh", *flags)

    tuesday = ("--data", shop.folder / "tuesday.parquet")
    night(1, *tuesday)
    first = night(2)
    command("mine", "--out", "rules", "--max-rules", 1)
    latest = night(3, *tuesday, *retrain)
    lists = sorted(os.listdir("rules"))

    again = night(2)
    pd.testing.assert_frame_equal(again.explanations, first.explanations)
    assert (used(again), used(again, "previous")) == (used(first), used(first, "previous"))
    assert sorted(os.listdir("rules")) == lists
    after = night(4, *retrain)
    assert (used(after), used(after, "previous")) == (used(latest), latest.folder)


def test_a_rerun_starts_where_its_date_did_or_else_from_that_dates_tail(shop, explain):
    def night(day, *flags):
        return explain("--run-date", f"2026-01-0{day}", "--previous", "ex", *flags)

    night(1)
    first = night(1)
    assert "previous" not in first.manifest["inputs"]
    tuesday = ("--data", shop.folder / "tuesday.parquet")
    night(2, *tuesday)
    second = night(2, *tuesday)
    assert used(second, "previous") == first.folder
    shutil.rmtree(first.folder)
    assert used(night(2, *tuesday), "previous") == second.folder
    timed = night(3, "--time-limit", 600)
    assert used(night(3), "previous") == timed.folder


def test_a_manifest_names_no_rare_category_and_why_does_without(shop, command, capsys):
    is_rare = shop.monday.country == "MX"
    shop.monday[~is_rare | (is_rare.cumsum() == 1)].to_parquet("one.parquet")
    mined = command("mine", "--out", "rules", "--data", "one.parquet")
    night = command("explain", "--rules", "rules", "--out", "ex", "--data", "one.parquet")
    for run in (mined, night):
        assert "MX" not in json.dumps(run.manifest["settings"])
    row = night.explanations.iloc[0]
    assert main(["why", str(row.account_id), "--run", "ex", "--account", "one.parquet"]) == 0
    assert row.rule_id in capsys.readouterr().out


def test_mining_an_old_date_again_leaves_the_live_list(shop, command):
    def mine(day, *flags):
        return command("mine", "--rules", "rules", "--out", "rules", "--run-date", day, *flags)

    first = mine("2026-01-01", "--data", shop.folder / "tuesday.parquet")
    second, live = mine("2026-01-02"), mine("2026-01-03", "--max-rules", 1)
    again = mine("2026-01-02")
    assert used(again) == used(second) == first.folder
    assert (again.folder / "rules.sql").read_text() == (second.folder / "rules.sql").read_text()
    assert used(command("evaluate", "--rules", "rules", "--out", "ev")) == live.folder


def test_the_latest_date_takes_a_list_that_was_mined_since(command, explain):
    explain("--run-date", "2026-01-01")
    newer = command("mine", "--out", "rules", "--max-rules", 1)
    assert used(explain("--run-date", "2026-01-01")) == newer.folder


def test_the_runs_of_the_first_release_are_found_and_used(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "copy"))
    (listed,), (explained,) = Path("rules").iterdir(), Path("explained").iterdir()
    flags = "--model model.json --data accounts.csv --engine local --id-col account_id --refresh"
    folders = "--rules rules --out explained --previous explained --run-date 2027-01-01"
    result = Result(main(["explain", *flags.split(), *folders.split()]), *capsys.readouterr())
    assert result.code == 0, result.err
    assert (used(result), used(result, "previous")) == (listed, explained)
    columns = ["account_id", "score", "status", "rule_id", "support", "positives"]
    before = pd.read_parquet(explained / "explanations", columns=columns)
    # An account changes its rule only to get a confirmed one, which that release did not seek.
    kept = result.explanations["rule_id"] == before["rule_id"]
    pd.testing.assert_frame_equal(result.explanations[columns][kept], before[kept])
    assert kept.mean() > 0.8 and result.explanations["confirmed"][~kept].all()
