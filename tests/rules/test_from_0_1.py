"""Lists and tails that version 0.1 saved open whole, and still explain with their models.

That version wrote the lists, the tails and `explained.csv`, each account's rule, in `from_0_1/`.
"""

import json
from pathlib import Path

import pandas as pd
import pytest
import xgboost

from te2rules_spark import RuleList, RuleMiner
from te2rules_spark.rules.saved import to_json
from tests import naive
from tests.cases import rules_by_id
from tests.rules.test_saved import assert_holds

FOLDER = Path(__file__).with_name("from_0_1")
ACCOUNTS = pd.read_csv(FOLDER / "accounts.csv")


def load(name):
    return (RuleList.load(FOLDER / f"{name}.{kind}.json") for kind in ("rules", "tail"))


def model_of(name):
    if name == "thresholded":
        catboost = pytest.importorskip("catboost")
        return catboost.CatBoostClassifier().load_model(str(FOLDER / "thresholded.cbm"))
    path = str(FOLDER / f"{name}.json")
    return xgboost.Booster(model_file=path) if name == "stopped" else path


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.*.json")), ids=lambda path: path.name)
def test_files_open_whole(path):
    rules = RuleList.load(path)
    assert_holds(json.loads(to_json(rules.book)), json.loads(path.read_text(encoding="utf-8")))
    assert all(counted.rule.id in rules.to_html() for counted in rules)


@pytest.mark.parametrize(
    ("name", "settings"), [("classifier", {}), ("thresholded", {}), ("stopped", {"rounds": "best"})]
)
def test_every_account_keeps_its_rule_unless_it_gains_a_confirmed_one(name, settings):
    (rules, tail), model = load(name), model_of(name)
    expected = pd.read_csv(FOLDER / "explained.csv", index_col="id")[name].dropna()
    with rules.explaining(model, ACCOUNTS, "id", previous=tail, **settings) as run:
        explained = run.explanations.set_index("id")
    moved = explained[explained["rule_id"] != expected]
    confirmed = {c.rule.id for c in (*run.summary.listed.rules, *run.tail) if c.confirmed}
    assert moved["confirmed"].all() and not confirmed & set(expected[moved.index])
    assert len(moved) < len(explained) / 2
    assert "model has changed" not in str(rules.evaluate(model, ACCOUNTS, **settings))
    with pytest.warns(UserWarning, match="mining run"):
        rules.explain(model, ACCOUNTS.loc[expected.index], "id", **settings)
    assert RuleMiner(**settings).fit(model, ACCOUNTS, previous=rules).book.refresh.kept


def test_a_list_of_a_boosters_best_round_explains_the_flags_of_all_its_rounds():
    (rules, tail), booster = load("stopped"), model_of("stopped")
    flagged = booster.predict(xgboost.DMatrix(ACCOUNTS[["count", "amount"]])) > 0.5
    assert flagged.sum() != rules.fidelity.flagged
    table = ACCOUNTS.rename(columns={"id": "account_id"})
    with rules.explaining(booster, table, "account_id", previous=tail) as run:
        by_id = rules_by_id(rules, run.tail)
        naive.assert_explanations_hold(run.explanations, by_id, table, flagged)


@pytest.mark.parametrize("name", ["classifier", "thresholded"])
def test_why_gives_an_account_the_rule_that_it_got_then(name):
    (rules, tail), model = load(name), model_of(name)
    expected = pd.read_csv(FOLDER / "explained.csv", index_col="id")[name].dropna()[::5]
    cards = [rules.why(model, ACCOUNTS.loc[row], tail=tail) for row in expected.index]
    assert [card.rule_id for card in cards] == list(expected)
    assert all(card.drivers and card.clears_if and card.confirmed is None for card in cards)
