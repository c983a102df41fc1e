"""`why`, and what the nightly job says of the drivers."""

import io
import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from te2rules_spark.cli.main import main
from tests.commands.test_nights import RELEASE


@pytest.fixture
def why(capsys):
    def run(*words, expect=0):
        code = main(["why", *map(str, words)])
        out, err = capsys.readouterr()
        assert code == expect, err
        return err if expect else json.loads(out) if "--json" in words else out

    return run


@pytest.fixture
def night(explain):
    Path("labels.yaml").write_text("account_age_days: {label: Age of the account, code: R07}")
    return explain("--run-date", "2026-01-01", "--features", "labels.yaml")


def saved(accounts, id):
    Path("account.json").write_text(accounts[accounts.account_id == id].iloc[0].to_json())
    return "account.json"


def test_an_account_gets_the_same_card_stored_and_worked_out(shop, night, why, monkeypatch):
    shop.monday.to_csv("monday.csv", index=False)
    for row in night.explanations.drop_duplicates("status").itertuples():
        id, file = row.account_id, saved(shop.monday, row.account_id)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path(file).read_bytes())))
        for source in (None, file, "-", "monday.csv", shop.folder / "monday.parquet"):
            card = why(id, "--run", "ex", "--json", *(["--account", source] if source else []))
            assert (card["flagged"], card["rule_id"]) == (True, row.rule_id)
            assert card["score"] == pytest.approx(row.score)
            assert [d["feature"] for d in card["drivers"]] == [d["feature"] for d in row.drivers]


def test_the_change_that_clears_a_flag_can_be_tried_and_traced(shop, night, why):
    row = next(row for row in night.explanations.itertuples() if len(row.clears_if))
    changes = {change["feature"]: change["becomes"] for change in row.clears_if}
    account = ("--run", night.folder, "--account", saved(shop.monday, row.account_id))
    assert "is not flagged" in why(*account, *(f"{k}={v}" for k, v in changes.items()))
    moved = why(*account, "--before", json.dumps(changes), "--json")["moved"]
    assert {move["feature"] for move in moved} == set(changes)


def test_typed_values_need_no_run_and_give_the_models_score(why, tmp_path):
    xgboost = pytest.importorskip("xgboost", "3.1")  # Older ones misread this file's intercept.
    given = ("--model", RELEASE / "model.json", "--rules", RELEASE / "rules")
    card = why(
        "orders=3", *given, "refunds=9", "age_days=", "--json", "--html", tmp_path / "a.html"
    )
    row = pd.DataFrame({"orders": [3], "refunds": [9], "age_days": [float("nan")]})
    (score,) = xgboost.Booster(model_file=RELEASE / "model.json").predict(xgboost.DMatrix(row))
    assert card["score"] == pytest.approx(score)
    assert "refunds" in (tmp_path / "a.html").read_text()


def test_an_explanation_that_the_first_release_stored(why):
    stored = pd.read_parquet(next(RELEASE.glob("explained/*/explanations")))
    for row in stored.drop_duplicates("status").itertuples():
        text = why(row.account_id, "--run", RELEASE / "explained")
        assert f"account_id {row.account_id} is flagged" in text and row.rule_id in text


def test_the_config_and_the_date_pick_the_run(shop, night, explain, why):
    later = explain("--run-date", "2026-01-02", "--threshold", 0.3)
    Path("job.yaml").write_text("model: moved.json\nexplain: {out: ex, id_col: account_id}")
    asked = (night.explanations.account_id[0], "--config", "job.yaml")
    assert later.folder.name in why(*asked)
    assert night.folder.name in why(*asked, "--run-date", "2026-01-01")
    assert "no good run" in why(*asked, "--run-date", "2026-01-03", expect=2)
    only_later = max(set(later.explanations.account_id) - set(night.explanations.account_id))
    assert why("--run", "ex", "--account", saved(shop.monday, only_later), "--json")["flagged"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Name an account"),
        ("7", "account_id 7 is not among the 44 flagged accounts"),
        ("7 8", "8 is neither COLUMN=VALUE nor the id"),
        ("7 --account accounts.csv", "holds no such account"),
        ("--account accounts.csv", "holds several such accounts"),
        ("1003 --account accounts.csv refund=1", "no column refund. Did you mean refunds"),
        ("1003 --threshold 0.9", "threshold has no effect on a stored explanation"),
        ("orders=1 --max-rules 3", "max_rules has no effect on why"),
        ("orders=1 refunds=2", "age_days"),
        ("orders=1 refunds=many age_days=3", "many"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(why, monkeypatch, words, message):
    monkeypatch.chdir(RELEASE)
    assert message in why("--run", "explained", *words.split(), expect=2)


def test_the_manifest_counts_the_drivers_of_the_stored_rows(night):
    firsts = Counter(drivers[0]["feature"] for drivers in night.explanations.drivers)
    totals = {total["feature"]: total for total in night.manifest["drivers"]}
    assert {name: total["first"] for name, total in totals.items() if total["first"]} == firsts
    assert totals["account_age_days"]["label"] == "Age of the account"
    cleared = sum(len(changes) > 0 for changes in night.explanations.clears_if)
    assert night.manifest["counts"]["with_clears_if"] == cleared


def test_a_run_at_a_uri_and_a_table_on_spark(shop, spark, night, why):
    row = night.explanations.iloc[0]
    asked = (
        row.account_id,
        "--run",
        f"file://{night.folder.resolve()}",
        "--engine",
        "spark",
        "--json",
    )
    assert why(*asked)["rule_id"] == row.rule_id
    assert why(*asked, "--account", shop.folder / "monday.parquet")["rule_id"] == row.rule_id
