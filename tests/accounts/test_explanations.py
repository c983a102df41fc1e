"""The columns `drivers`, `clears_if` and `confirmed`, and what a run's summary counts of them."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost

from te2rules_spark import RuleList, RuleMiner
from te2rules_spark.demo.accounts import FEATURES, model_input
from te2rules_spark.report.html import explain_html
from te2rules_spark.report.terminal import explain_text
from tests.accounts.changes import changed
from tests.cases import demo_case, demo_rules, random_case
from tests.kernels.test_contributions import librarys_own
from tests.readers.zoo import build


@pytest.fixture(scope="module")
def night():
    model, table, _ = demo_case(1)
    with demo_rules().explaining(model, table, "account_id") as run:
        rows = table.loc[run.explanations.index]
    matrix = xgboost.DMatrix(model_input(rows), enable_categorical=True)
    truth = model.get_booster().predict(matrix, pred_contribs=True)
    return run, rows, pd.DataFrame(truth[:, :-1], columns=FEATURES)


def test_drivers_are_the_largest_of_xgboosts_own_contributions(night):
    run, rows, truth = night
    for n, drivers in enumerate(run.explanations["drivers"]):
        largest = truth.iloc[n].nlargest(4).loc[lambda own: own > 0]
        assert [d["contribution"] for d in drivers] == pytest.approx(list(largest), abs=1e-5)
        assert drivers[0]["feature"] == largest.index[0]
        own, shown = rows.iloc[n][drivers[0]["feature"]], drivers[0]["value"]
        assert shown == str(own).lower() or shown == own or pd.isna(own) or float(shown) == own


def test_drivers_are_catboosts_own_where_it_combines_columns():
    case = build("catboost combinations")
    rules = RuleMiner(max_rules=2, drivers="all", **case.settings).fit(case.model, case.table)
    rows = rules.explain(case.model, case.table.reset_index(), "index")
    found = pd.DataFrame(
        [{d["feature"]: d["contribution"] for d in own} for own in rows["drivers"]]
    )
    truth = librarys_own(case.model, case.table.loc[rows.index], case.settings.get("target", 1))
    np.testing.assert_allclose(found.reindex(columns=list(case.table)).fillna(0), truth, atol=1e-9)


def test_reasons_follow_the_accounts_own_contributions(night):
    run, _, truth = night
    orders = set()
    for n, row in enumerate(run.explanations.itertuples()):
        names = [reason["feature"] for reason in row.reasons]
        assert (np.diff(truth.iloc[n][names]) < 1e-5).all()
        orders.add((row.rule_id, *names))
    assert len(orders) > run.explanations["rule_id"].nunique()


def test_xgboost_clears_every_account_with_the_values_shown(night):
    run, rows, _ = night
    after = changed(rows, run.explanations["clears_if"])
    assert not demo_case().model.predict(model_input(after)).any()


def test_the_summary_counts_what_the_rows_say(night):
    run, _, truth = night
    rows, summary = run.explanations, run.summary
    first = Counter(drivers[0]["feature"] for drivers in rows["drivers"])
    among = Counter(driver["feature"] for drivers in rows["drivers"] for driver in drivers)
    for total in summary.drivers:
        assert (total.first, total.among) == (first[total.feature], among[total.feature])
        assert total.mean == pytest.approx(truth[total.feature].mean(), abs=1e-5)
    assert summary.drivers[0].feature == truth.mean().idxmax()
    assert summary.cleared == rows["clears_if"].map(len).gt(0).sum()
    assert summary.borderline == rows["confirmed"].eq(False).sum()
    for text in (explain_text(summary), explain_html(summary)):
        assert "What raised the accounts" in text and "borderline" in text


def test_findings_do_not_depend_on_the_other_rows_or_on_how_they_are_asked_for(night):
    run, rows, _ = night
    model, table, _ = demo_case(1)
    few = demo_rules().explain(model, rows[::-40], "account_id", reference=table)
    for name in ("drivers", "clears_if"):
        assert list(map(list, few[name])) == list(map(list, run.explanations[name][few.index]))


def test_all_drivers_add_up_to_the_margin_and_none_can_be_asked_for():
    model, table, _ = random_case(0, trees=10, depth=3)
    rules, table = RuleMiner(drivers="all").fit(model, table), table.reset_index()
    rows = rules.explain(model, table, "index")
    totals = [sum(driver["contribution"] for driver in drivers) for drivers in rows["drivers"]]
    rest = model.predict(table.iloc[rows.index, 1:], output_margin=True) - totals
    assert np.ptp(rest) < 1e-5 and set(rows["drivers"].map(len)) == {4}

    with rules.explaining(model, table, "index", drivers=0, counterfactuals=False) as run:
        assert list(run.explanations) == list(rows)
    assert not run.explanations[["drivers", "clears_if"]].apply(lambda c: c.map(len)).any(axis=None)
    assert (run.summary.drivers, run.summary.cleared) == ((), None)


def test_a_list_without_a_profile_takes_the_nights_or_else_the_models(tmp_path):
    model, table, flagged = demo_case(1)
    old = RuleList(replace(demo_rules().book, profile={}))
    with old.explaining(model, table, "account_id") as run:
        row = run.explanations.iloc[0]
    run.tail.save(tmp_path / "tail.json")
    account, tail = table[flagged].iloc[0], RuleList.load(tmp_path / "tail.json")
    assert old.why(model, account, tail=tail).clears_if == list(row["clears_if"]) != []
    alone = old.why(model, account)
    assert not model.predict(model_input(changed(table[flagged][:1], [alone.clears_if])))


def test_the_profile_singles_out_no_account(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"amount": random.lognormal(8, 1, 600), "age": random.integers(20, 60, 600)}
    )
    table.loc[:8, "age"] = range(101, 110)
    table["mail"] = pd.Categorical([f"p{n}@x" if n < 50 else "none" for n in range(600)])
    labels = (table.amount > 5000) ^ (table.age > 50) | (table.mail != "none")
    tree = pytest.importorskip("lightgbm").LGBMClassifier(min_data_per_group=1, verbose=-1)
    RuleMiner().fit(tree.set_params(n_estimators=5).fit(table, labels), table).save(tmp_path / "r")
    profile = json.loads((tmp_path / "r").read_text())["profile"]
    assert profile["mail"]["values"] == ["none"]
    assert max(profile["age"]["values"]) < 60
    amounts = np.sort(table.amount)
    assert all(amounts[9] <= n <= amounts[-10] and n % 1 == 0 for n in profile["amount"]["values"])


def test_repeated_rows_weigh_in_the_profile():
    model, table, _ = random_case(0, trees=10, depth=3)
    dormant = table.iloc[[0] * 900].assign(count=0)
    usual = RuleMiner().fit(model, pd.concat([table, dormant])).book.profile["count"]
    assert usual.below[usual.values.index(4)] == pytest.approx(0.9, abs=0.03)


def test_spark_finds_the_same(spark, night):
    run, _, _ = night
    model, table, _ = demo_case(1)
    plain = table.astype(object).where(table.notna(), None)
    frame = spark.createDataFrame(plain.to_dict("records")).repartition(3)
    with demo_rules().explaining(model, frame, "account_id") as other:
        rows = other.explanations.orderBy("account_id").collect()
    assert (other.summary.drivers, other.summary.cleared) == (
        run.summary.drivers,
        run.summary.cleared,
    )
    for name in ("drivers", "clears_if", "reasons"):
        found = [[entry.asDict() for entry in row[name]] for row in rows]
        assert found == list(map(list, run.explanations[name]))
    account = frame.where(frame.account_id == rows[0].account_id).first()
    card = demo_rules().why(model, account, tail=other.tail, id_col="account_id")
    assert str(card) == str(demo_rules().card(rows[0], tail=other.tail))
