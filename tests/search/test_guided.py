import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from te2rules_spark import RuleMiner
from te2rules_spark.demo.accounts import model_input
from tests import naive
from tests.cases import demo_case, demo_miner, demo_rules, random_case, rule_ids


def assert_every_rule_qualifies(rules, table, flagged, min_precision=0.95):
    naive.assert_counts_are_exact(rules, table, flagged)
    assert all(c.counts.precision >= min_precision and c.counts.added > 0 for c in rules)


@pytest.mark.parametrize("max_rules", [1, 5, 50, None])
def test_the_list_is_exact_precise_and_short(max_rules):
    _, table, flagged = demo_case()
    rules = demo_rules(max_rules)
    assert_every_rule_qualifies(rules, table, flagged)
    assert 0 < len(rules) <= (max_rules or flagged.sum())
    assert max_rules or rules.fidelity.positive == 1


@pytest.mark.parametrize("min_precision", [0.9, 1.0])
@pytest.mark.parametrize("seed", range(5))
def test_a_large_table_is_covered_by_exact_rules(as_if_large, seed, min_precision):
    model, table, flagged = random_case(seed, rows=5_000, trees=30, depth=4)
    rules = RuleMiner(max_rules=None, min_precision=min_precision).fit(model, table)
    assert rules.fidelity.positive == 1
    assert 0 < rules.stages[-1].covered <= flagged.sum()
    assert_every_rule_qualifies(rules, table, flagged, min_precision)


def test_rows_repeated_beyond_a_regions_size_are_covered(as_if_large):
    model, table, _ = random_case(1, rows=3_000, trees=30, depth=4)
    edge = table.iloc[np.argsort(np.abs(model.predict_proba(table)[:, 1] - 0.5))[:8]]
    table = pd.concat([table, *[edge] * 1_500], ignore_index=True)
    rules = RuleMiner(max_rules=None).fit(model, table)
    assert rules.fidelity.positive == 1
    assert_every_rule_qualifies(rules, table, model.predict(table) == 1)


def test_row_order_does_not_matter_and_the_seed_does(as_if_large):
    model, table, _ = demo_case()
    shuffled = table.sample(frac=1, random_state=1)
    first, again = (demo_miner(max_rules=None).fit(model, t) for t in (table, shuffled))
    assert list(first) == list(again)
    assert rule_ids(first) != rule_ids(demo_miner(max_rules=None, seed=1).fit(model, table))


def test_a_plain_boundary_is_found_as_it_is():
    from xgboost import XGBClassifier

    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.integers(0, 60, 4_000) for name in ("age", "noise", "debt")})
    table["income"] = np.where(random.random(4_000) < 0.1, np.nan, 1.0)
    label = (table.age.between(30, 44) & (table.debt < 20)) | table.income.isna()
    model = XGBClassifier(n_estimators=30, max_depth=4).fit(table, label)
    texts = set(RuleMiner(min_precision=1.0).fit(model, table).to_pandas()["text"])
    assert texts == {"30 <= age < 45 and debt < 20", "income is missing"}


def test_few_flagged_rows_give_a_list_that_holds_on_new_rows_better_than_a_surrogate_tree():
    from sklearn.tree import DecisionTreeClassifier

    model, table, flagged = demo_case()
    _, fresh, truth = demo_case(seed=2, rows=40_000)
    held = demo_rules(20).evaluate(model, fresh).fidelity
    seen, unseen = (pd.get_dummies(model_input(t)).astype(float).fillna(-1) for t in (table, fresh))
    trees = (DecisionTreeClassifier(max_leaf_nodes=n, random_state=0) for n in (10, 20, 40, 80))
    assert held.overall > max(tree.fit(seen, flagged).score(unseen, truth) for tree in trees)


def test_threshold_and_target_choose_what_is_flagged():
    model, table, _ = demo_case()
    scores = model.predict_proba(model_input(table))
    for target, threshold in ((1, 0.1), (0, 0.99)):
        rules = demo_miner(target=target, threshold=threshold).fit(model, table)
        assert_every_rule_qualifies(rules, table, scores[:, target].astype(float) > threshold)


def test_limits_that_leave_rows_uncovered_are_named():
    model, table, flagged = random_case(2, rows=2_000, trees=40, depth=1)
    one_node = RuleMiner(max_rules=None, num_stages=1).fit(model, table)
    assert len(one_node.stages) == one_node.to_pandas()["conditions"].max() == 1
    assert "num_stages=1" in one_node.book.limits[0]

    broad = RuleMiner(max_rules=None, min_support=250, min_precision=1.0).fit(model, table)
    assert broad.to_pandas()["support"].min() >= 250
    assert "min_support=250" in broad.book.limits[0]

    hurried = RuleMiner(max_rules=None, time_limit=1e-9).fit(model, table)
    assert "time_limit" in hurried.book.limits[0]
    for rules in (one_node, broad, hurried):
        assert_every_rule_qualifies(rules, table, flagged)


@pytest.mark.parametrize("method", ["guided", "paper"])
def test_a_refresh_keeps_what_earns_its_place(method):
    model, table, flagged = demo_case()
    miner = demo_miner(method=method, num_stages=2)
    previous = miner.fit(model, table)
    same = miner.fit(model, table, previous=previous).book.refresh
    assert set(same.kept) == set(rule_ids(previous))

    retrained, tonight, flagged = demo_case(seed=1, model_seed=1)
    rules = RuleMiner(method=method, num_stages=2).fit(retrained, tonight, previous=previous)
    refresh = rules.book.refresh
    assert refresh.kept and refresh.retired and refresh.new
    assert {*refresh.kept, *refresh.retired} == set(rule_ids(previous))
    assert {*refresh.kept, *refresh.new} == set(rule_ids(rules))
    assert_every_rule_qualifies(rules, tonight, flagged)


def test_a_holdout_is_measured_apart():
    model, table, flagged = demo_case()
    other = demo_case(1).table
    rules = demo_miner(max_rules=5).fit(model, table, holdout=other)
    assert [replace(counted, held=None) for counted in rules] == list(demo_rules())
    assert [c.held for c in rules] == [c.counts for c in rules.evaluate(model, other)]
    assert rules.book.holdout == rules.evaluate(model, other).fidelity

    book = demo_miner().fit(model, table, holdout=0.25).book
    assert book.holdout.rows == pytest.approx(len(table) / 4, rel=0.1)
    assert book.holdout.rows + book.fidelity.rows == len(table)
    assert book.holdout.flagged + book.fidelity.flagged == flagged.sum()


def test_each_stage_logs_a_line(caplog):
    model, table, _ = random_case(0, trees=8)
    with caplog.at_level(logging.INFO, "te2rules_spark"):
        rules = RuleMiner().fit(model, table)
    assert all(f"stage {stage.stage}: " in caplog.text for stage in rules.stages)
