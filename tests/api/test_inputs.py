"""Tables and settings as users bring them: each works, or gets one clear error."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from xgboost import XGBClassifier

from te2rules_spark import InputError, RuleMiner
from te2rules_spark.demo.accounts import model_input
from tests import naive
from tests.cases import demo_case, demo_miner, demo_rules, random_case, rule_ids


def test_columns_match_by_name_in_any_order():
    _, table, flagged = random_case(0)
    table.columns = ["7d amount", "a.b`c", "country=US", "größe's"]
    model = XGBClassifier(n_estimators=5).fit(table, flagged)
    rules = RuleMiner().fit(model, table[table.columns[::-1]].assign(extra="text"))
    naive.assert_counts_are_exact(rules, table, model.predict(table) == 1)


def test_a_model_without_names_takes_positions_feature_cols_or_an_array():
    _, table, flagged = random_case(0)
    model = XGBClassifier(n_estimators=5).fit(table.to_numpy(), flagged)
    by_position = RuleMiner().fit(model, table)
    wider = table.assign(id=range(len(table)))
    assert list(RuleMiner(feature_cols=list(table)).fit(model, wider)) == list(by_position)
    assert set(by_position.explain(model, wider, "id")["id"]) == set(
        wider.id[model.predict(table) == 1]
    )
    arrays = RuleMiner().fit(model, pd.DataFrame({"v": list(table.to_numpy())}))
    assert arrays.fidelity == by_position.fidelity
    with pytest.raises(InputError, match=r"takes 4 features.*5 columns. Set feature_cols"):
        RuleMiner().fit(model, wider)


@pytest.mark.parametrize(
    "types",
    [
        {"count": "uint8", "level": "int8", "amount": "float32"},
        {"count": "Int64", "level": "float16", "rate": "Float64"},
        {"count": "category", "level": "object", "rate": pd.SparseDtype(float)},
        {"count": "uint64", "rate": pd.ArrowDtype(pa.float64())},
    ],
    ids=str,
)
def test_every_numeric_type_gives_the_same_rules(types):
    model, table, _ = random_case(1, trees=10)
    # As a float32, 3.55 is another number, and may lie on the other side of a round bound.
    table = table.assign(amount=table["amount"].astype("float32").astype("float64"))
    assert list(RuleMiner().fit(model, table.astype(types))) == list(RuleMiner().fit(model, table))


def test_decimals_and_arrow_tables_give_the_same_rules():
    model, table, _ = random_case(1, trees=10)
    decimals = table.assign(amount=[Decimal(f"{value:.2f}") for value in table["amount"]])
    expected = list(RuleMiner().fit(model, table))
    assert list(RuleMiner().fit(model, decimals)) == expected
    assert list(RuleMiner().fit(model, pa.Table.from_pandas(decimals))) == expected


def test_a_column_of_zeros_and_ones_reads_yes_or_no_while_it_is_one():
    table = pd.DataFrame({"is_new": [0.0, 1.0] * 50})
    model = XGBClassifier(n_estimators=5).fit(table, table.is_new)
    rules = RuleMiner().fit(model, table)
    assert rules.to_pandas()["text"].tolist() == ["is_new is yes"]
    assert rules.evaluate(model, table * 3).to_pandas()["text"].tolist() == ["is_new >= 1"]


def test_nothing_to_explain_is_a_valid_result_with_a_reason():
    model, table, flagged = demo_case()
    for rows, reason in ((table[:0], "no rows"), (table[~flagged], "flags none")):
        rules = demo_miner().fit(model, rows)
        assert len(rules) == len(rules.to_pandas()) == 0
        assert reason in str(rules)
        assert rules.transform(table)["rule_id"].isna().all()
        assert len(demo_rules().explain(model, rows, "account_id")) == 0


def test_three_rows_are_enough():
    model, table, flagged = demo_case()
    three = pd.concat([table[flagged][:1], table[~flagged][:2]])
    assert demo_miner().fit(model, three).fidelity.overall == 1


def test_given_flags_may_differ_a_little_but_not_much():
    model, table, flagged = demo_case()
    given = flagged.copy()
    given[model.predict_proba(model_input(table))[:, 1].argmin()] = True
    miner = demo_miner(prediction_col="flag", max_rules=None)
    rules = miner.fit(model, table.assign(flag=given.astype(int)))
    naive.assert_counts_are_exact(rules, table, given)
    assert rules.fidelity.covered == flagged.sum()
    assert "prediction_col contradicts" in rules.book.limits[0]
    with pytest.raises(InputError, match="Over 1% differ"):
        miner.fit(model, table.assign(flag=flagged & (table.index % 2 == 0)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, _: t.rename(columns={"amount": "Amount"}), "no column 'amount'.*'Amount' meant"),
        (lambda t, _: t.astype({"amount": str}), "'amount' holds text"),
        (lambda t, _: t.assign(amount=pd.Timestamp(0)), "'amount' holds timestamp"),
        (lambda t, _: t.assign(amount=[1, "a"] * 150), "'amount' mixes kinds"),
        (lambda t, _: pd.concat([t, t[["amount"]]], axis=1), "more than one column 'amount'"),
        (lambda t, flagged: t[flagged], "needs unflagged rows"),
        (lambda t, _: t.to_numpy(), "numpy.ndarray, but must be"),
    ],
)
def test_a_bad_table_gets_one_clear_error(change, message):
    model, table, flagged = random_case(1, trees=20)
    with pytest.raises(InputError, match=message):
        RuleMiner().fit(model, change(table, flagged))


def test_every_bad_setting_is_named_at_once():
    with pytest.raises(InputError) as error:
        RuleMiner(min_precision=95, method="fast", rounds=0)
    assert "min_precision is 95, but must lie in (0, 1]. For 95%, use 0.95." in str(error.value)
    assert "method is 'fast'" in str(error.value)
    assert "rounds is 0, but must be 'best', 'all' or a number" in str(error.value)


def test_transform_takes_the_first_matching_rule_in_claim_order():
    rules, table = demo_rules(None), demo_case(1).table.sample(frac=0.9, random_state=0)
    expected = np.full(len(table), "", object)
    for counted in sorted(rules, key=lambda c: (-c.precedence, -c.counts.positives))[::-1]:
        expected[naive.matches(counted.rule.conditions, table)] = counted.rule.id
    result = rules.transform(table)
    pd.testing.assert_frame_equal(result.drop(columns="rule_id"), table)
    assert result["rule_id"].fillna("").tolist() == expected.tolist()
    with pytest.raises(InputError, match="already has a column 'rule_id'"):
        rules.transform(result)


def test_evaluate_counts_the_same_rules_under_another_model_and_says_so():
    model, tonight, flagged = demo_case(seed=1, model_seed=1)
    evaluated = demo_rules().evaluate(model, tonight)
    naive.assert_counts_are_exact(evaluated, tonight, flagged)
    assert rule_ids(evaluated) == rule_ids(demo_rules())
    assert [c.mined for c in evaluated] == [c.counts for c in demo_rules()]
    assert evaluated.book.evaluated_with != evaluated.book.model


def test_a_stand_in_for_missing_is_inherited_unless_the_model_knows_its_own(tmp_path):
    _, table, label = random_case(1, rows=2_000)
    table = table.fillna(-999)
    old, new = (XGBClassifier(n_estimators=9, missing=m).fit(table, label) for m in (-999, np.nan))
    rules = RuleMiner().fit(old, table)
    old.save_model(tmp_path / "model.json")
    assert rules.evaluate(tmp_path / "model.json", table).fidelity == rules.fidelity
    assert rules.evaluate(new, table).fidelity.flagged == new.predict(table).sum()


def test_a_column_with_no_value_may_have_any_type():
    model, table, _ = demo_case()
    blanks = (None, np.nan, pd.Categorical([None] * len(table)))
    counts = [list(demo_rules(50).evaluate(model, table.assign(channel=b))) for b in blanks]
    assert counts[0] == counts[1] == counts[2]


@pytest.mark.parametrize("seed", range(3))
def test_a_share_is_held_out_of_many_equal_rows_too(seed):
    model, table, flagged = random_case(1, rows=14_000)
    table = pd.concat([table, table[~flagged].iloc[[0] * 6_000]])
    miner = RuleMiner(seed=seed, max_rules=2)
    held = miner.fit(model, table, holdout=np.float32(0.2)).book.holdout
    assert held.rows == pytest.approx(4_000, rel=0.1)
    assert miner.fit(model, table[::-1], holdout=np.float32(0.2)).book.holdout == held


def test_numpy_values_are_settings_like_any_other():
    settings = RuleMiner(target=np.int64(1), categories={"plan": np.array([10, 20])}).settings
    assert repr((settings.target, settings.categories)) == "(1, {'plan': [10, 20]})"


def test_the_table_of_rules_says_which_are_confirmed_and_which_claims_a_row_first():
    rules, table = demo_rules(), demo_case().table
    listed = rules.to_pandas()
    assert list(listed)[-2:] == ["confirmed", "claims"]
    assert listed["confirmed"].tolist() == [counted.confirmed for counted in rules]
    assert sorted(listed["claims"]) == list(range(1, len(rules) + 1))
    in_order = listed.sort_values("claims")
    assert re.findall(r"r[0-9a-f]{12}", rules.to_sql()) == in_order["rule_id"].tolist()
    first = in_order.iloc[0]
    assert (rules.transform(table)["rule_id"] == first["rule_id"]).sum() == first["support"]
