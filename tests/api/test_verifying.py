"""The flags that are explained are those of the very object that the user passed."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from xgboost import XGBClassifier

from te2rules_spark import InputError, RuleMiner
from tests.cases import random_case


class OwnCut(XGBClassifier):
    def predict(self, table):
        return (self.predict_proba(table)[:, 1] > 0.7).astype(int)


class SparesPartners(XGBClassifier):
    def predict(self, table):
        return super().predict(table) * (table["is_partner"] == 0).to_numpy()


class Rescales(RandomForestClassifier):
    def predict_proba(self, table):
        return super().predict_proba(table * 2)


class Harmless(XGBClassifier):
    def predict(self, table):
        return super().predict(table)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (OwnCut, r"a cut of its own, between 0\.\d+ and 0\.7"),
        (SparesPartners, "is_partner=1.*a step of its own"),
        (Rescales, "scores differ too"),
    ],
)
def test_a_step_that_the_trees_lack_is_refused_with_a_row_and_a_cause(kind, cause):
    _, table, label = random_case(1, rows=2_000)
    table = table.fillna(0).assign(is_partner=0)
    model = kind(n_estimators=8, max_depth=3, random_state=0).fit(table, label)
    table["is_partner"] = (table.index % 50 == 0).astype(int)
    with pytest.raises(InputError, match=f"This {kind.__name__} and its trees.*amount=.*{cause}"):
        RuleMiner().fit(model, table)


def test_later_runs_are_checked_too():
    _, table, label = random_case(1, rows=2_000)
    table = table.assign(is_partner=0)
    model = SparesPartners(n_estimators=8, max_depth=3).fit(table, label)
    rules, tonight = RuleMiner(max_rules=2).fit(model, table), table.assign(is_partner=1, id=7)
    with pytest.raises(InputError, match="different flags"):
        rules.evaluate(model, tonight)
    with pytest.raises(InputError, match="different flags"):
        rules.explain(model, tonight, "id")


def test_a_right_model_is_never_refused():
    _, table, label = random_case(1, rows=2_000)
    table = table.fillna(0)
    noisy = label ^ (table.index % 3 == 0)
    tied = RandomForestClassifier(2, random_state=0).fit(table[:200], noisy[:200])
    assert (tied.predict_proba(table)[:, 1] == 0.5).any()
    for model in (tied, Harmless(n_estimators=8).fit(table, label)):
        scores = model.predict_proba(table)[:, 1].astype(float)
        tie = np.sort(scores)[len(scores) // 2]
        for settings, flagged in [
            ({}, model.predict(table) == 1),
            ({"threshold": tie}, scores > tie),
            ({"target": 0}, model.predict(table) == 0),
            ({"prediction_col": "flag"}, model.predict(table) == 1),
        ]:
            rules = RuleMiner(max_rules=1, **settings).fit(model, table.assign(flag=flagged))
            assert rules.fidelity.flagged == flagged.sum()


def test_a_model_without_names_is_refused_columns_that_do_not_fit_it(tmp_path):
    _, table, label = random_case(1, rows=2_000)
    table = table.assign(amount=table["amount"] * 1e4 + 5e4, unused=0)
    XGBClassifier(n_estimators=20).fit(table.to_numpy(), label).save_model(tmp_path / "model.json")
    miner = RuleMiner(max_rules=1)
    assert len(miner.fit(tmp_path / "model.json", table))
    with pytest.raises(InputError, match="do not fit it in their order"):
        miner.fit(tmp_path / "model.json", table[["count", "rate", "amount", "level", "unused"]])


def test_names_that_settle_a_models_columns_are_inherited():
    lightgbm = pytest.importorskip("lightgbm")
    plain = pd.DataFrame({"grade": [1, 2, 3, 4] * 60, "children": [0, 1, 2] * 80})
    table = plain.assign(grade=pd.Categorical(plain.grade, ordered=True))
    label = (plain.grade == 3) & (plain.children > 0)
    model = lightgbm.LGBMClassifier(n_estimators=30, verbose=-1).fit(table, label)
    rules = RuleMiner(categories={"grade": [1, 2, 3, 4]}).fit(model, plain)
    assert rules.evaluate(model, plain).fidelity.flagged == model.predict(table).sum() > 0


def test_a_changed_decision_is_a_changed_model():
    table = random_case(1).table.fillna(0)
    few, many = (
        IsolationForest(n_estimators=5, contamination=c, random_state=0) for c in (0.05, 0.2)
    )
    rules = RuleMiner(max_rules=1).fit(few.fit(table), table)
    with pytest.raises(InputError, match="mined from another model"):
        rules.explain(many.fit(table), table.assign(id=7), "id")


def test_a_number_of_rounds_is_inherited_by_the_same_model_alone():
    _, table, label = random_case(1, rows=1_000)
    matrix = xgboost.DMatrix(table, label)
    model, retrained, shorter = (
        xgboost.train({"objective": "binary:logistic", "max_depth": depth}, matrix, rounds)
        for depth, rounds in ((1, 20), (2, 20), (2, 2))
    )
    rules = RuleMiner(rounds=3, max_rules=1).fit(model, table)
    flagged = (model.predict(matrix, iteration_range=(0, 3)) > 0.5).sum()
    assert (
        rules.evaluate(model, table).fidelity.flagged == flagged != sum(model.predict(matrix) > 0.5)
    )
    for other in (retrained, shorter):
        refreshed = RuleMiner().fit(other, table, previous=rules)
        assert refreshed.fidelity.flagged == (other.predict(matrix) > 0.5).sum()
        assert refreshed.book.settings["rounds"] is None
