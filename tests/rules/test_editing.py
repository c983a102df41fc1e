"""An edited list shows only figures that it has counted, and is otherwise a list like any other."""

import json
import math
import pickle
import re
from itertools import compress

import pytest

from te2rules_spark import InputError, RuleList
from te2rules_spark.demo.accounts import CATEGORIES
from te2rules_spark.demo.features import FEATURE_SETTINGS
from te2rules_spark.report.terminal import explain_text
from te2rules_spark.rules.saved import to_json
from tests import naive
from tests.cases import demo_case, demo_miner, demo_rules, rule_ids, rules_by_id

OWN = "declines_7d >= 3 and label = 0 and country <> 'US'"


def own_rows(table):
    is_abroad = table.country.notna() & (table.country != "US")
    return (table.declines_7d >= 3) & (table.label == 0) & is_abroad


def edited():
    return demo_rules().without(rule_ids(demo_rules())[1]).adding(OWN)


def has_round_bounds(condition):
    bounds = (getattr(condition, side, None) for side in ("above", "at_most"))
    return all(len(repr(math.nextafter(b, math.inf))) < 9 for b in bounds if b is not None)


def saved_and_loaded(rules, folder):
    rules.save(folder / "rules.json")
    return RuleList.load(folder / "rules.json")


def test_the_first_rules_keep_exact_figures(tmp_path):
    model, table, flagged = demo_case()
    for size in (0, 2):
        naive.assert_counts_are_exact(demo_rules()[:size], table, flagged)
    tonight = demo_case(1)
    first = demo_rules().evaluate(model, tonight.table)[:2]
    naive.assert_counts_are_exact(first, tonight.table, tonight.flagged)
    assert first.book.mined_fidelity == demo_rules()[:2].fidelity
    assert saved_and_loaded(first, tmp_path) == first
    assert demo_rules()[:] == demo_rules()
    assert demo_rules()[-1] == list(demo_rules())[-1]


def test_the_first_rules_keep_their_held_out_figures():
    (model, table, _), held = demo_case(), demo_case(1).table
    first = demo_miner(max_rules=4).fit(model, table, holdout=held)[:2]
    assert first.book.holdout == first.evaluate(model, held).fidelity


@pytest.mark.parametrize(
    "edit", [edited, lambda: demo_rules()[1:], lambda: RuleList.parse(OWN)], ids=range(3)
)
def test_no_figure_is_shown_before_it_is_counted(edit, tmp_path):
    rules, supports = edit(), {c.rule.id: c.counts.support for c in demo_rules()}
    assert math.isnan(rules.fidelity.overall) and math.isnan(rules.fidelity.positive)
    table = rules.to_pandas()
    assert table["added"].isna().all()
    assert table["support"].fillna(-1).tolist() == [supports.get(i, -1) for i in table["rule_id"]]
    for shown in (repr(rules), rules.to_html(), rules._repr_html_(), repr(rules.fidelity)):
        assert "evaluate" in shown.lower() and not re.search(r"\bnan\b|so far|adds \d", shown)
    saved = json.loads(to_json(rules.book), parse_constant=pytest.fail)
    assert saved["fidelity"]["covered"] is saved["rules"][0]["counts"]["added"] is None
    assert saved_and_loaded(rules, tmp_path) == pickle.loads(pickle.dumps(rules)) == rules
    with pytest.raises(InputError, match="Evaluate it first"):
        rules.log_to_mlflow()


def test_evaluate_counts_it_and_later_runs_start_from_there(tmp_path):
    (model, table, flagged), tonight = demo_case(), demo_case(1)
    for rules, given in ((edited(), {}), (RuleList.parse(OWN), {"categories": CATEGORIES})):
        counted = saved_and_loaded(rules, tmp_path).evaluate(model, table, **given)
        naive.assert_counts_are_exact(counted, table, flagged)
        assert counted[-1].counts.support == own_rows(table).sum() > 0
        assert rule_ids(counted) == rule_ids(rules)
        assert [c.confirmed for c in counted] == [c.confirmed for c in rules]
        assert counted[-1].is_written and not counted[-1].confirmed
        assert counted.transform(table).equals(rules.transform(table))
        later = saved_and_loaded(counted, tmp_path).evaluate(model, tonight.table)
        naive.assert_counts_are_exact(later, tonight.table, tonight.flagged)
        assert later.book.mined_fidelity == counted.fidelity
        assert later.to_pandas()["text"].equals(counted.to_pandas()["text"])
        assert later.book.has_history and not counted.book.has_history


def test_an_added_rule_takes_only_rows_that_had_none():
    table = demo_case().table
    before, rules = demo_rules().transform(table)["rule_id"], demo_rules().adding(OWN)
    expected = before.mask(before.isna() & own_rows(table), rule_ids(rules)[-1])
    assert rules.transform(table)["rule_id"].equals(expected)


def test_written_rules_claim_in_the_order_of_writing():
    model, table, _ = demo_case()
    rules = RuleList.parse(["declines_7d >= 6", "declines_7d >= 1"])
    counted = rules.evaluate(model, table, categories=CATEGORIES)
    assert counted.to_pandas()["claims"].tolist() == [1, 2]


def test_a_list_comes_back_from_its_sql_and_its_words():
    model, table, _ = demo_case()
    rules = demo_miner(max_rules=8, features=FEATURE_SETTINGS).fit(model, table)
    from_sql = RuleList.parse(rules.to_pandas()["sql"])
    assert len(rules.compare(from_sql).kept) == len(rules)
    is_round = [all(map(has_round_bounds, c.rule.conditions)) for c in rules]
    assert any(is_round)
    assert [*compress(rule_ids(from_sql), is_round)] == [*compress(rule_ids(rules), is_round)]
    assert RuleList.parse(rules.to_sql("t")).transform(table).equals(rules.transform(table))
    labelled = ["\nand ".join(rule.conditions) for rule in rules.compare(rules).kept]
    labelled = [re.sub(r"(?m)^(and )?(.* or missing)$", r"\1(\2)", text) for text in labelled]
    for texts in (rules.to_pandas()["text"], labelled):
        again = rules[:0].adding(texts).evaluate(model, table)
        assert [c.counts for c in again] == [c.counts for c in rules]


def test_it_explains_with_the_rules_that_qualify():
    model, table, flagged = demo_case()
    precise = demo_rules().to_pandas()["sql"][0] + " and account_id >= 100"
    rules = RuleList.parse(["declines_7d >= 1", precise])
    with rules.explaining(model, table, "account_id", categories=CATEGORIES) as run:
        naive.assert_explanations_hold(
            run.explanations, rules_by_id(rules, run.tail), table, flagged
        )
    assert run.summary.set_aside == (rule_ids(rules)[0],)
    assert run.summary.listed.rules[1].confirmed and run.summary.by_list > 0


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"max_conditions": 1}, "names more columns than max_conditions=1 allows"),
        ({"features": {"account_id": {"cite": False}}}, "names account_id, which has cite: false"),
    ],
)
def test_a_rule_that_the_settings_forbid_is_set_aside_with_that_cause(given, cause):
    model, table, _ = demo_case()
    rules = demo_rules()[:0].adding(demo_rules().to_pandas()["sql"][0] + " and account_id >= 100")
    with rules.explaining(model, table, "account_id", **given) as run:
        assert re.search(rf"set aside \({cause}\)", " ".join(explain_text(run.summary).split()))


def test_a_card_gives_no_rule_on_a_column_that_is_not_cited():
    (model, table, flagged), rules = demo_case(), demo_rules()[:1]
    account = table[flagged & rules.transform(table)["rule_id"].notna()].iloc[0]
    features = {rules[0].rule.conditions[0].feature: {"cite": False}}
    assert rules.why(model, account).rule_id == rules[0].rule.id
    assert rules.why(model, account, features=features).rule_id is None
    assert rules.evaluate(model, table, features=features).book.as_used_by(None) == []


def test_a_queue_and_a_card_need_figures():
    model, table, flagged = demo_case()
    with pytest.raises(InputError, match="Pass the whole population"):
        edited().explain(model, table[flagged], "account_id")
    with pytest.raises(InputError, match="result of evaluate"):
        edited().why(model, table[flagged].iloc[0])
    counted = edited().evaluate(model, table)
    with pytest.warns(UserWarning, match="figures shown"):
        explained = counted.explain(model, table[flagged], "account_id", population=False)
    first = explained[explained["status"] == "list"].iloc[0]
    account = table[table["account_id"] == first["account_id"]].iloc[0]
    assert counted.why(model, account).rule_id == first["rule_id"]


def test_a_count_on_a_queue_is_not_what_later_runs_start_from():
    model, table, flagged = demo_case()
    on_queue = RuleList.parse(OWN).evaluate(model, table[flagged], categories=CATEGORIES)
    assert not on_queue.book.mined_fidelity.is_counted and "nan" not in repr(on_queue)


def test_a_column_that_is_not_cited_can_be_counted_but_not_added():
    model, table, _ = demo_case()
    features = {"declines_7d": {"cite": False}}
    counted = RuleList.parse(OWN).evaluate(model, table, features=features, categories=CATEGORIES)
    assert counted[0].counts.support == own_rows(table).sum()
    with pytest.raises(InputError, match="'declines_7d', which has cite: false"):
        counted.adding("declines_7d > 9")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rules: rules.without("r0"), "has no rule 'r0'"),
        (lambda rules: rules.without(2), "take a slice"),
        (lambda rules: rules.adding(rules.to_pandas()["sql"][1]), "already, as rule 2"),
        (lambda rules: rules.adding(3), "written as text"),
        (lambda rules: rules.adding(""), "There is no rule"),
        (lambda rules: rules.compare("rules.json"), "must be a RuleList"),
    ],
)
def test_a_mistaken_edit_is_refused(edit, message):
    with pytest.raises(InputError, match=message):
        edit(demo_rules())


def test_spark_counts_and_applies_an_edited_list_alike(spark):
    model, table, _ = demo_case()
    frame, rules = spark.createDataFrame(table), edited()
    assert rules.evaluate(model, frame).to_pandas().equals(rules.evaluate(model, table).to_pandas())
    own = rules.transform(frame).where(f"rule_id = '{rule_ids(rules)[-1]}'")
    assert own.count() == (rules.transform(table)["rule_id"] == rule_ids(rules)[-1]).sum()
