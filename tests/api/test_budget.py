"""`top` against a plain sort of the library's own scores."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBClassifier

from te2rules_spark import InputError, RuleList, RuleMiner
from te2rules_spark.data import ranking
from tests.cases import random_case, rule_ids

TOP = 0.1


@cache
def case(seed=0, rows=1_500):
    """The model, a table with ids, and each row's score."""
    model, table, _ = random_case(seed, rows, trees=12, depth=3)
    return model, table.assign(id=np.arange(rows)), scores_of(model, table)


@cache
def rules():
    return RuleMiner(top=TOP, max_rules=3).fit(*case()[:2])


@cache
def retrained():
    """Its scores are far higher than the first model's."""
    _, table, scores = case()
    inputs = table.drop(columns="id")
    heavier = XGBClassifier(n_estimators=20, max_depth=3, scale_pos_weight=30, n_jobs=1)
    return heavier.fit(inputs, np.random.default_rng(0).random(len(table)) < scores)


def scores_of(model, table):
    return model.predict_proba(table[["count", "amount", "rate", "level"]])[:, 1]


def within_budget(scores, top=TOP):
    return scores > np.sort(scores)[::-1][int(round(top * len(scores), 6))]


@pytest.mark.parametrize("most_values", [0, 1_000])
@pytest.mark.parametrize("top", [0.0001, 0.013, 0.29, 0.97])
def test_the_threshold_flags_as_many_as_the_budget_allows(top, most_values, monkeypatch):
    monkeypatch.setattr(ranking, "MOST_VALUES", most_values)
    model, table, scores = case()
    counted, expected = rules().evaluate(model, table, top=top), within_budget(scores, top)
    assert counted.fidelity.flagged == counted.book.budget.flagged == expected.sum()
    for kind in (np.float32, np.float64):
        assert ((scores.astype(kind) > counted.threshold) == expected).all()


def test_mining_with_top_is_mining_with_its_threshold(tmp_path):
    model, table, _ = case()
    fixed = RuleMiner(threshold=rules().threshold, max_rules=3).fit(model, table)
    assert fixed.book.rules == rules().book.rules
    assert (fixed.book.profile, fixed.book.scale) == (rules().book.profile, rules().book.scale)
    assert fixed.book.contributions == rules().book.contributions
    rules().save(tmp_path / "rules.json")
    assert RuleList.load(tmp_path / "rules.json") == rules()


def test_rows_that_tie_at_the_edge_are_all_left_out():
    table = pd.DataFrame({"x": np.repeat([0.0, 1, 2], [150, 45, 5])})
    model = RandomForestRegressor(2, bootstrap=False).fit(table, table["x"] - 3)
    mined = RuleMiner(top=0.2).fit(model, table)
    assert (mined.fidelity.flagged, mined.threshold) == (5, -2)
    assert "allows 40 flags, and 5 are given" in mined.book.notes[0]


def test_the_budget_is_of_the_target_class():
    table = case()[1].drop(columns="id")
    model = XGBClassifier(n_estimators=3, max_depth=3, n_jobs=1).fit(table, table["count"] % 3)
    mined = RuleMiner(top=0.4, target=2, max_rules=1).fit(model, table)
    assert mined.fidelity.flagged == within_budget(model.predict_proba(table)[:, 2], 0.4).sum() > 0


def test_a_retrained_model_keeps_the_budget():
    model, table = retrained(), case()[1]
    expected = table["id"][within_budget(scores_of(model, table))]
    assert len(expected) > 100
    counted = rules().evaluate(model, table)
    refreshed = RuleMiner().fit(model, table, previous=rules())
    for each in (refreshed, counted):
        assert (each.fidelity.flagged, each.book.alarm) == (len(expected), None)
        assert each.threshold == counted.threshold != rules().threshold
        assert sorted(each.explain(model, table, "id")["id"]) == list(expected)
        assert each.why(model, table.iloc[0]).book.scale.cut == counted.threshold
    with pytest.raises(InputError, match="Pass the whole population as reference"):
        counted.explain(model, table.loc[expected.index], "id")


def test_a_queue_is_noticed_under_a_model_that_the_list_has_not_met():
    model, table = retrained(), case()[1]
    queue = table[within_budget(scores_of(model, table))]
    for listed in (rules(), rules()[::-1]):
        with pytest.raises(InputError, match="looks like a queue"):
            listed.evaluate(model, queue)
    with pytest.raises(InputError, match="looks like a queue"):
        RuleMiner().fit(model, queue, previous=rules())
    assert rules().evaluate(model, queue, population=True).fidelity.rows == len(queue)
    assert rules().evaluate(model, table[:150]).fidelity.rows == 150


def test_a_fixed_threshold_under_a_new_model_raises_the_alarm():
    model, table, _ = case()
    fixed = RuleMiner(threshold=0.8, max_rules=2).fit(model, table)
    now = (scores_of(retrained(), table) > 0.8).sum()
    alarm = fixed.evaluate(retrained(), table).book.alarm
    assert f"risen sharply: at threshold=0.8, this model flags {now:,} of 1,500" in alarm
    refreshed = RuleMiner(population=True).fit(retrained(), table, previous=fixed)
    assert refreshed.book.alarm == alarm
    assert fixed.evaluate(model, table, threshold=0.1).book.alarm is None
    assert fixed.evaluate(retrained(), table, top=TOP).book.alarm is None


def test_top_and_threshold_take_each_others_place():
    model, table, scores = case()
    with pytest.raises(InputError, match="Give one of the two"):
        RuleMiner(top=TOP, threshold=0.5)
    with pytest.raises(InputError, match=r"For 5%, use 0\.05"):
        RuleMiner(top=5)
    counted = rules().evaluate(model, table, threshold=0.3)
    assert (counted.fidelity.flagged, counted.book.budget) == ((scores > 0.3).sum(), None)
    assert counted.evaluate(model, table).threshold == rules().threshold


@pytest.mark.parametrize("population", [None, False])
def test_a_queue_takes_the_saved_threshold(population):
    model, table, scores = case()
    queue = table[within_budget(scores)]
    with rules().explaining(model, queue, "id", population=population) as run:
        assert (len(run.explanations), run.summary.counted_here) == (len(queue), False)
    assert "threshold saved with the list" in run.summary.notes[-1]
    with pytest.raises(InputError, match="no threshold is saved"):
        rules().explain(model, queue, "id", population=population, top=0.05)


def test_the_budget_is_a_share_of_the_reference():
    model, table, scores = case()
    tonight, flagged = table[300:], within_budget(scores[300:], 0.05)
    queue = tonight[scores[300:] > 0.5]
    with rules().explaining(model, queue, "id", reference=tonight, top=0.05) as run:
        assert sorted(run.explanations["id"]) == list(tonight["id"][flagged])
    between = table[(scores > rules().threshold) & (scores <= run.tail.threshold)].iloc[0]
    assert rules().why(model, between).flagged
    assert not rules().why(model, between, tail=run.tail).flagged
    assert rules().why(model, between, tail=run.tail, threshold=0.5).flagged


def test_no_account_is_lost_when_the_high_scores_lie_together(monkeypatch):
    monkeypatch.setattr("te2rules_spark.data.reading._BLOCK_ROWS", 256)
    model, table, scores = case()
    explained = rules().explain(model, table.iloc[np.argsort(scores)], "id", top=0.15)
    assert sorted(explained["id"]) == list(table["id"][within_budget(scores, 0.15)])


def test_a_holdout_table_has_no_part_in_the_budget():
    model, table, scores = case()
    high = table[scores > 0.5]
    mined = RuleMiner(top=TOP, max_rules=3).fit(model, table, holdout=high)
    assert (mined.threshold, rule_ids(mined)) == (rules().threshold, rule_ids(rules()))
    assert mined.book.holdout.flagged == mined.fidelity.flagged
    shared = RuleMiner(top=TOP, max_rules=1).fit(model, table, holdout=0.3)
    assert shared.book.budget == rules().book.budget


def test_given_flags_are_held_to_the_budget():
    model, table, scores = case()
    given = table.assign(flag=within_budget(scores))
    assert rules().evaluate(model, given, prediction_col="flag").fidelity == rules().fidelity
    with pytest.raises(InputError, match="Over 1% differ"):
        rules().evaluate(model, given, prediction_col="flag", top=0.2)


def test_a_table_without_rows_has_no_threshold():
    model, table, _ = case()
    mined = RuleMiner(top=TOP).fit(model, table[:0])
    assert (len(mined), mined.threshold, mined.book.scale.cut) == (0, None, None)
    with pytest.raises(InputError, match="holds no threshold"):
        mined.why(model, table.iloc[0])


def test_spark_finds_the_same_threshold(upload, tmp_path):
    model, table, scores = case()
    rows = upload(table).repartition(3)
    counted = rules().evaluate(model, rows, scratch=str(tmp_path / "scratch"))
    assert counted.book == rules().evaluate(model, table).book
    with rules().explaining(model, rows, "id", top=0.01, drivers=0, counterfactuals=False) as run:
        pass
    flagged = sorted(row["id"] for row in run.explanations.collect())
    assert flagged == list(table["id"][within_budget(scores, 0.01)])


@pytest.mark.classic_only
def test_the_table_is_read_once(spark, upload):
    model, table, _ = case()
    seen, rows = spark.sparkContext.accumulator(0), upload(table)

    def counting(batches):
        for batch in batches:
            seen.add(len(batch))
            yield batch

    rules().evaluate(model, rows.mapInArrow(counting, rows.schema), by="level")
    assert seen.value == len(table)
