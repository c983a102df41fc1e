"""Rules are true of the model: they hold on fresh rows, and name what it responds to."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from xgboost import XGBClassifier

from te2rules_spark import RuleList, RuleMiner
from te2rules_spark.rules.book import CountedRule, Counts
from te2rules_spark.rules.rule import Range, Rule
from tests import naive
from tests.cases import rules_by_id


def additive(seed, rows):
    """Five columns add up to the score. The last two are noise."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 7)).round(2), columns=list("abcdexy"))
    label = table[list("abcde")] @ [1.3, 1, 0.8, 0.6, 0.5] + random.normal(0, 0.3, rows) > 2.5
    return table, label


@pytest.fixture(scope="module")
def model():
    return XGBClassifier(n_estimators=60, max_depth=3, n_jobs=1).fit(*additive(0, 20_000))


@pytest.fixture(scope="module")
def rules(model):
    return RuleMiner().fit(model, additive(1, 4_000)[0])


def explain(rules, model, table, **options):
    with rules.explaining(
        model, table.assign(account_id=table.index), "account_id", **options
    ) as run:
        return run


def fresh_precision(rules, model):
    fresh = additive(9, 150_000)[0]
    flagged = model.predict(fresh) == 1
    inside = {id: naive.matches(rule.conditions, fresh) for id, rule in rules.items()}
    return pd.Series({id: flagged[rows].mean() for id, rows in inside.items() if rows.any()})


def test_a_lists_rules_hold_on_rows_that_they_were_not_fitted_to(model, rules):
    precision = fresh_precision(rules_by_id(rules), model)
    assert len(rules) > 10 and all(counted.confirmed for counted in rules)
    assert precision.mean() >= 0.95 and (precision < 0.9).mean() <= 0.1


@pytest.mark.parametrize("size", ["small", "large"])
def test_confirmed_tail_rules_hold_and_every_account_has_an_exact_rule(model, rules, size, request):
    if size == "large":
        request.getfixturevalue("as_if_large")
    tonight = additive(2, 6_000)[0]
    run = explain(rules, model, tonight)
    table, flagged = tonight.assign(account_id=tonight.index), model.predict(tonight) == 1
    naive.assert_explanations_hold(run.explanations, rules_by_id(rules, run.tail), table, flagged)
    tail = run.explanations.query("status == 'tail'")
    confirmed = tail[tail["confirmed"].astype(bool)]
    assert len(confirmed) > 0.6 * len(tail) > 30
    assert confirmed["rule_id"].map(fresh_precision(rules_by_id(run.tail), model)).mean() >= 0.93


def test_bounds_cut_off_only_the_side_that_the_model_scores_lower(model, rules):
    run = explain(rules, model, additive(2, 6_000)[0])
    conditions = [c for counted in (*rules, *run.tail) for c in counted.rule.conditions]
    is_sound = [c.feature in "abcde" and c.at_most is None for c in conditions]
    assert np.mean(is_sound) >= 0.97


def test_without_attempts_narrow_rules_are_borderline_and_still_exact(model, rules, monkeypatch):
    for name in ("LEAST_ATTEMPTS", "ATTEMPTS_PER_ROW"):
        monkeypatch.setattr(f"te2rules_spark.search.tuning.{name}", 0)
    run = explain(rules, model, additive(2, 6_000)[0])
    narrow = run.explanations.query("status == 'tail' and support < 40")
    assert len(narrow) and not narrow["confirmed"].any() and (narrow["precision"] >= 0.95).all()
    assert run.summary.borderline == (~run.explanations["confirmed"].astype(bool)).sum()


def test_a_rule_that_fits_tonights_rows_by_chance_gives_way_to_a_confirmed_one(model, rules):
    tonight = additive(2, 6_000)[0]
    account = tonight.iloc[model.predict_proba(tonight)[:, 1].argmax()]
    x, y = account[["x", "y"]].tolist()
    chance = Rule((Range("x", x - 0.005, x + 0.005), Range("y", y - 0.005, y + 0.005)))
    first = CountedRule(chance, Counts(1, 1), Counts(10**6, 10**6), (0, 1), precedence=99)
    unmarked = (replace(counted, confirmed=False) for counted in rules)
    run = explain(RuleList(replace(rules.book, rules=(first, *unmarked))), model, tonight)
    assert chance.id not in (*run.summary.set_aside, *run.summary.accounts)
    assert run.explanations.loc[account.name, "confirmed"]


def test_a_confirmation_does_not_outlive_its_terms(model, rules):
    table = additive(1, 4_000)[0]
    assert all(counted.confirmed for counted in rules.evaluate(model, table))
    for terms in ({"threshold": 0.9}, {"min_precision": 0.99}):
        assert not any(counted.confirmed for counted in rules.evaluate(model, table, **terms))


def test_an_account_is_shown_the_rule_about_its_driver_before_a_broader_one():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((6_000, 4)).round(2), columns=["a", "b", "c", "windfall"])
    is_common = (table[["a", "b", "c"]] > 0.35).all(axis=1)
    label = random.random(6_000) < np.where(
        table.windfall > 0.9, 1, np.where(is_common, 0.75, 0.02)
    )
    model = XGBClassifier(n_estimators=25, max_depth=3, min_child_weight=5).fit(table, label)
    rules = RuleMiner(max_rules=2).fit(model, table)
    both = table[is_common & (table.windfall > 0.92)]
    shown = rules.transform(both)["rule_id"].map(rules.to_pandas().set_index("rule_id")["text"])
    assert shown.str.startswith("windfall").all()
    assert not rules.to_pandas().nlargest(1, "recall")["text"].item().startswith("windfall")
