import numpy as np
import pandas as pd
import pytest
from xgboost import XGBClassifier

from te2rules_spark import InputError, RuleMiner
from te2rules_spark.demo.accounts import model_input
from tests import naive
from tests.cases import demo_case, demo_miner, demo_rules, random_case, rules_by_id


def explain(rules, model, table, **options):
    with rules.explaining(model, table, "account_id", **options) as run:
        return run


def assert_run_holds(run, rules, table, flagged):
    naive.assert_explanations_hold(run.explanations, rules_by_id(rules, run.tail), table, flagged)
    assert run.summary.accounts == run.explanations["rule_id"].value_counts().to_dict()


@pytest.mark.parametrize("size", ["small", "large"])
def test_every_flagged_row_gets_a_true_and_exact_rule(size, request):
    rules, (model, tonight, flagged) = demo_rules(50), demo_case(1)
    if size == "large":
        request.getfixturevalue("as_if_large")
    run = explain(rules, model, tonight)
    assert_run_holds(run, rules, tonight, flagged)
    assert set(run.explanations["status"]) == {"list", "tail"}
    assert set(run.explanations["counted_on"]) == {"this run"}
    scores = model.predict_proba(model_input(tonight))[flagged, 1]
    np.testing.assert_allclose(run.explanations["score"], scores, rtol=1e-6)


def test_the_first_list_rule_in_claim_order_that_still_qualifies_is_taken():
    rules, (model, tonight, flagged) = demo_rules(50), demo_case(1)
    expected = pd.Series(None, tonight.index, object)
    for counted in sorted(rules, key=lambda c: (-c.precedence, -c.counts.positives))[::-1]:
        rows = naive.matches(counted.rule.conditions, tonight)
        if rows.any() and flagged[rows].mean() >= 0.95:
            expected[rows] = counted.rule.id
    run = explain(rules, model, tonight)
    listed = run.explanations.query("status == 'list'")["rule_id"]
    assert listed.to_dict() == expected[flagged].dropna().to_dict()
    assert run.summary.set_aside


def test_reasons_show_own_values_and_without_drivers_put_the_costliest_condition_first():
    rules, (model, tonight, flagged) = demo_rules(), demo_case(1)
    run = explain(rules, model, tonight, drivers=0)
    by_id = rules_by_id(rules, run.tail)
    for index, row in run.explanations.drop_duplicates("rule_id").iterrows():
        without = []
        for reason in row["reasons"]:
            value = tonight.at[index, reason["feature"]]
            if pd.isna(value):
                assert reason["value"] is None
            else:
                assert reason["value"] == str(value).removesuffix(".0").replace(
                    "True", "true"
                ).replace("False", "false")
            assert reason["condition"] in row["rule_text"]
            others = [c for c in by_id[row["rule_id"]].conditions if c.feature != reason["feature"]]
            without.append(flagged[naive.matches(others, tonight)].mean())
        assert without == sorted(without)


def test_explanations_stay_with_their_rows_whatever_the_index_and_ids():
    model, tonight, flagged = demo_case(1)
    messy = tonight.assign(flag=flagged, row=tonight.index).sample(frac=0.9, random_state=0)
    messy["account_id"] = [[None, "007", ("a", 1)][n % 3] for n in range(len(messy))]
    messy.index = messy.index % 10
    result = demo_rules().explain(model, messy, "account_id", carry=["row", "country"])
    expected = messy.loc[messy["flag"], ["account_id", "row", "country"]]
    pd.testing.assert_frame_equal(result[list(expected)], expected)


def test_all_matches_lists_every_rule_that_is_true_of_the_account():
    rules, (model, table, flagged) = demo_rules(50), demo_case()
    run = explain(rules, model, table, all_matches=True)
    by_id = rules_by_id(rules, run.tail)
    true = pd.DataFrame({i: naive.matches(r.conditions, table[flagged]) for i, r in by_id.items()})
    for ids, rule_id, (_, row) in zip(
        run.explanations["matching_rule_ids"],
        run.explanations["rule_id"],
        true.iterrows(),
        strict=True,
    ):
        assert ids[0] == rule_id
        assert set(ids) == set(row.index[row])


def test_an_unchanged_account_keeps_its_rule_while_that_rule_qualifies():
    rules, (model, yesterday, _) = demo_rules(2), demo_case(1)
    first = explain(rules, model, yesterday)
    more = demo_case(2).table[:2_000].assign(account_id=range(2_000))
    tonight = pd.concat([yesterday, more], ignore_index=True)
    flagged = model.predict(model_input(tonight)) == 1
    second = explain(rules, model, tonight, previous=first.tail)
    assert_run_holds(second, rules, tonight, flagged)

    now = second.explanations.set_index("account_id")
    kept = 0
    for rule_id, accounts in first.explanations.query("status == 'tail'").groupby("rule_id"):
        if (
            flagged[naive.matches(rules_by_id(first.tail)[rule_id].conditions, tonight)].mean()
            >= 0.95
        ):
            by_tail = now.loc[accounts["account_id"]].query("status == 'tail'")
            moved = by_tail[by_tail["rule_id"] != rule_id]
            # Only a borderline account moves, and only to a confirmed rule.
            assert moved.empty or (moved["confirmed"].all() and not accounts["confirmed"].any())
            kept += moved.empty
    assert second.summary.reused >= kept > 0


def test_flagged_rows_alone_get_the_stored_figures_and_no_tail():
    rules, (model, tonight, flagged) = demo_rules(), demo_case(1)
    queue = pd.concat([tonight[flagged], tonight[~flagged][:200]])
    for table in (tonight[flagged], queue):
        run = explain(rules, model, table)
        listed = run.explanations.query("status == 'list'")
        assert set(run.explanations["status"]) == {"list", "unexplained"}
        assert set(listed["counted_on"]) == {"mining run"}
        assert set(zip(listed.rule_id, listed.support, strict=True)) <= {
            (c.rule.id, c.counts.support) for c in rules
        }
        assert "reference" in run.summary.notes[0] and "reference" in run.summary.limits[0]


@pytest.mark.parametrize("lacking", [0, 3_000])
def test_a_reference_is_counted_together_with_the_accounts_that_it_lacks(lacking):
    rules, (model, tonight, flagged) = demo_rules(), demo_case(1)
    reference = tonight[flagged & (tonight.index >= lacking) | ~flagged].astype(
        {"logins_7d": float}
    )
    assert_run_holds(
        explain(rules, model, tonight[flagged], reference=reference), rules, tonight, flagged
    )


def test_another_model_is_refused_until_the_rules_are_counted_under_it():
    retrained, tonight, flagged = demo_case(seed=1, model_seed=1)
    with pytest.raises(InputError, match="mined from another model"):
        demo_rules().explain(retrained, tonight, "account_id")
    for rules in (
        demo_rules().evaluate(retrained, tonight),
        demo_miner().fit(retrained, tonight, previous=demo_rules()),
    ):
        assert_run_holds(explain(rules, retrained, tonight), rules, tonight, flagged)


def test_a_saved_threshold_is_inherited_and_can_be_overridden():
    model, table, _ = demo_case()
    scores = model.predict_proba(model_input(table))[:, 1].astype(float)
    rules = demo_miner(threshold=0.8, max_rules=5).fit(model, table)
    assert_run_holds(explain(rules, model, table), rules, table, scores > 0.8)
    assert_run_holds(explain(rules, model, table, threshold=0.01), rules, table, scores > 0.01)


def test_a_limit_set_by_the_user_leaves_accounts_unexplained_and_is_named():
    model, tonight, flagged = demo_case(1)
    run = explain(demo_rules(1), model, tonight, time_limit=1e-9)
    unexplained = run.explanations.query("status == 'unexplained'")
    assert len(run.explanations) == flagged.sum()
    assert len(unexplained) == run.summary.unexplained > 0
    assert unexplained["rule_id"].isna().all() and not any(map(len, unexplained["reasons"]))
    assert "time_limit" in run.summary.limits[0]


def test_bad_arguments_are_named():
    model, table, _ = demo_case()
    for options, message in [
        ({"id_col": "id"}, "no column 'id', needed by id_col"),
        ({"id_col": "account_id", "carry": ["score"]}, "column 'score' of their own"),
        ({"id_col": ["account_id", "country"]}, "must name one column"),
        ({"id_col": "account_id", "previous": "tail.json"}, "must be a RuleList"),
        ({"id_col": "account_id", "referense": table}, "referense is not a setting"),
    ]:
        with pytest.raises(InputError, match=message):
            demo_rules().explain(model, table.assign(score=0), **options)


def test_another_threshold_does_not_make_a_queue_a_population():
    model, tonight, flagged = demo_case(1)
    queue = pd.concat([tonight[flagged], tonight[~flagged][:5]])
    with pytest.raises(InputError, match=r"too high\. Pass the whole population as reference"):
        demo_rules().explain(model, queue, "account_id", threshold=0.49)
    with pytest.raises(InputError, match="Pass the whole population"):
        demo_rules().explain(model, tonight[flagged], "account_id", reference=tonight[flagged])


def test_counts_at_another_threshold_never_pass_for_the_stored_ones():
    model, tonight, flagged = demo_case(1)
    evaluated = demo_rules().evaluate(model, tonight, threshold=0.9)
    assert "threshold=0.9" in evaluated.book.notes[-1]
    with pytest.warns(UserWarning, match="reference"):
        results = [
            r.explain(model, tonight[flagged], "account_id") for r in (evaluated, demo_rules())
        ]
    pd.testing.assert_frame_equal(
        *(result.drop(columns=["reasons", "confirmed"]) for result in results)
    )


def test_a_reference_in_other_types_counts_no_account_twice():
    model, tonight, flagged = demo_case(1)
    queue = tonight[flagged].astype({"account_id": str, "spend_30d": "float32"})
    run = explain(demo_rules(), model, queue, reference=tonight)
    assert run.summary.listed.fidelity.rows == len(tonight)


def test_earlier_rules_on_a_column_that_is_gone_are_retired():
    old, table, flagged = random_case(1, rows=2_000, trees=30, depth=3)
    table = table.assign(account_id=table.index)
    rules = RuleMiner(max_rules=3).fit(old, table)
    tail = explain(rules, old, table).tail
    fewer = table.drop(columns="amount")
    new = XGBClassifier(n_estimators=10).fit(fewer.drop(columns="account_id"), flagged)
    refreshed = RuleMiner(max_rules=3).fit(new, fewer, previous=rules)
    on_amount = rules.to_pandas().query("text.str.contains('amount')", engine="python")["rule_id"]
    assert set(refreshed.book.refresh.retired) >= set(on_amount) != set()
    now_flagged = new.predict(fewer.drop(columns="account_id")) == 1
    assert_run_holds(explain(refreshed, new, fewer, previous=tail), refreshed, fewer, now_flagged)
