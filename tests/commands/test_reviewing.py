"""Shaping a list from the command line: budgets, segments, edits, comparison and SQL."""

import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from te2rules_spark import RuleList
from te2rules_spark.cli.main import main
from te2rules_spark.demo.accounts import make_accounts, model_input, train_model

WRITTEN = (
    "# From the fraud desk\nDECLINES_7D >= 3 and score > 10\nzip = '01234' and refunds_90d >= 3\n"
)


@pytest.fixture
def accounts(shop, command):
    """A CSV file with columns that the model does not use, and rules on them."""
    n = shop.monday.index.to_numpy()
    accounts = shop.monday.assign(score=n % 100, branch=n % 3, zip=["01234", "1234"] * 1_500)
    accounts.to_csv("a.csv", index=False)
    Path("rules.txt").write_text(WRITTEN)
    return accounts


@pytest.fixture
def printed(capsys):
    def run(*words, expect=0):
        assert main(list(map(str, words))) == expect
        return "".join(capsys.readouterr())

    return run


def saved(result):
    return RuleList.load(result.folder / "rules.json")


def ids(result):
    return [counted.rule.id for counted in saved(result)]


def test_written_rules_segments_and_outcomes_are_counted_on_any_column(shop, command, accounts):
    flags = "--data a.csv --rules rules.txt --out e --by branch zip --label-col label"
    rules = saved(command("evaluate", *flags.split()))
    first = (accounts.declines_7d >= 3) & (accounts.score > 10)
    second = (accounts.zip == "01234") & (accounts.refunds_90d >= 3)
    assert list(rules.to_pandas().support) == [first.sum(), second.sum()]
    flagged = accounts[shop.flags(accounts)].groupby(["branch", "zip"]).size()
    assert list(rules.segments.flagged) == list(flagged)
    real = rules.book.breakdown.rule_outcomes[rules[0].rule.id]
    assert (real.hits, real.rows) == (accounts.label[first].sum(), first.sum())


def test_mine_counts_by_segment(shop, command):
    rules = saved(command("mine", "--out", "r", "--by", "channel"))
    assert sorted(rules.segments.rows) == sorted(shop.monday.channel.value_counts(dropna=False))


def test_a_refresh_leaves_hand_written_rules_alone(command, accounts):
    flags = "--data a.csv --rules rules.txt --out ex --id-col account_id --refresh"
    assert [rule.is_written for rule in saved(command("explain", *flags.split()))] == [True, True]


def test_an_edited_list_is_counted_and_can_be_explained_with(shop, command, mined):
    first, second, _ = ids(mined)
    edits = ["--first", 2, "--drop", first, "--add", "declines_7d >= 12"]
    edited = command("evaluate", "--rules", "rules", "--out", "signed", *edits)
    assert ids(edited)[:-1] == [second]
    assert saved(edited)[-1].counts.support == (shop.monday.declines_7d >= 12).sum()
    assert ids(command("explain", "--rules", "signed", "--out", "ex")) == ids(edited)
    refused = command("evaluate", "--rules", "rules", "--out", "e", "--drop", "r1", expect=2)
    assert "drop names r1, but rules has no rule with that id" in refused.err


def test_top_takes_the_place_of_the_configs_threshold(shop, tmp_path, command, printed):
    (tmp_path / "c.yaml").write_text(shop.config.read_text() + "threshold: 0.9\n")
    assert "alert budget of 2%" in printed(
        "mine", "--config", "c.yaml", "--out", "r", "--top", 0.02
    )
    explained = command("explain", "--rules", "r", "--out", "ex")
    scores = shop.model.predict_proba(model_input(shop.monday))[:, 1]
    picked = shop.monday.account_id[scores > sorted(scores)[-61]]
    assert sorted(explained.explanations.account_id) == sorted(picked)
    lowest = explained.explanations.sort_values("score").account_id.iloc[0]
    table = shop.folder / "monday.parquet"
    assert " is flagged" in printed("why", lowest, "--run", "ex", "--account", table)


def test_a_sharp_change_of_the_flag_rate_is_printed_first(command):
    command("mine", "--out", "rules", "--threshold", 0.3)
    timid = train_model(make_accounts(15_000, seed=1), trees=1, depth=1)
    timid.get_booster().save_model("timid.json")
    result = command("evaluate", "--rules", "rules", "--out", "e", "--model", "timid.json")
    assert result.out.startswith("The flag rate has fallen sharply")


def test_a_failed_gate_is_the_first_thing_in_the_output_and_the_report(explain):
    failed = explain("--min-listed", 1, expect=3)
    assert failed.out.startswith("This run failed the gate min_listed")
    assert "min_listed" in (failed.folder / "report.html").read_text()


def test_a_refresh_and_compare_say_what_changed(command, mined, retrained, printed):
    refreshed = command("mine", "--model", "retrained.json", "--rules", "rules", "--out", "rules")
    retired = [rule_id for rule_id in ids(mined) if rule_id not in ids(refreshed)]
    assert retired
    text = printed("compare", mined.folder, refreshed.folder, "--html", "c.html")
    assert printed("compare", "rules") == text
    for output in (refreshed.out, text, Path("c.html").read_text()):
        assert all(rule_id in output for rule_id in retired)
    record = json.loads(printed("compare", "rules", "--json"))
    assert [each["rule"]["id"] for each in record["retired"]] == retired
    assert "holds only one list" in printed("compare", mined.folder, expect=2)


def test_a_reader_that_has_left_is_no_error(mined):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "te2rules_spark", "compare", *[str(mined.folder)] * 2]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_printed_sql_selects_the_counted_rows(shop, mined, printed):
    database = sqlite3.connect(":memory:")
    shop.monday.to_sql("accounts", database)
    query = printed("sql", "rules", "--dialect", "sqlite", "--table", "accounts")
    matched = sum(row[-1] is not None for row in database.execute(query))
    fidelity = saved(mined).fidelity
    assert matched == fidelity.covered + fidelity.wrongly_matched > 0
    assert "postgres" in printed("sql", "rules", "--dialect", "postgress", expect=2)
