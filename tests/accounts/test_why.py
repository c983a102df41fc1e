import json
import pickle
from decimal import Decimal

import pandas as pd
import pytest
from sklearn.base import clone

from te2rules_spark import InputError, RuleList, RuleMiner
from te2rules_spark.demo.accounts import model_input
from tests.accounts.changes import changed
from tests.cases import demo_case, demo_rules, random_case
from tests.kernels.test_contributions import shapley
from tests.naive import matches
from tests.readers.zoo import BUILDERS, build


@pytest.mark.parametrize("kind", BUILDERS)
def test_a_flagged_account_gets_the_card_of_the_nightly_run(kind):
    case = build(kind)
    rules, table = RuleMiner(max_rules=2, **case.settings).fit(case.model, case.table), case.table
    with rules.explaining(case.model, table.reset_index(), "index") as run:
        rows, tail = run.explanations, run.tail
    for position in rows.index[:: len(rows) // 4 + 1]:
        account = table.reset_index().iloc[[position]]
        card = rules.why(case.model, account, tail=tail, id_col="index")
        stored = rules.card(rows.loc[position], tail=tail)
        assert (card.drivers, card.clears_if or None) == (stored.drivers, stored.clears_if)
        assert (card.score, card.rule_id, card.reasons) == (
            stored.score,
            stored.rule_id,
            stored.reasons,
        )
    if card.book.scale.cut is not None:
        scores, flagged = case.predict(table)
        assert scores[~flagged].max() - 1e-6 < card.book.scale.cut < scores[flagged].min() + 1e-6


def test_the_saved_tail_brings_the_runs_cut_counts_and_rules_set_aside(tmp_path):
    model, table, _ = demo_case(1)
    rules = demo_rules()
    with rules.explaining(model, table, "account_id", threshold=0.6, min_precision=0.98) as run:
        run.tail.save(tmp_path / "tail.json")
    assert run.summary.set_aside
    tail = RuleList.load(tmp_path / "tail.json")
    for position, row in run.explanations[:25].iterrows():
        card = rules.why(model, table.loc[position], tail=tail, id_col="account_id")
        assert str(card) == str(rules.card(row, tail=tail))
        assert "(the cut is 0.6)" in str(card)


def test_an_unflagged_account():
    model, table, flagged = demo_case(1)
    rules, rows = demo_rules(), table[~flagged][:8]
    cards = [rules.why(model, account) for _, account in rows.iterrows()]
    assert model.predict(model_input(changed(rows, [card.flags_if for card in cards]))).all()
    for n, card in enumerate(cards):
        assert not card.flagged and card.clears_if is None
        sizes = [driver["contribution"] for driver in card.drivers]
        assert sizes == sorted(sizes) and max(sizes) < 0
        failing = {
            c.rule.id: {t.feature for t in c.rule.conditions if not matches([t], rows)[n]}
            for c in rules
        }
        assert {r["feature"] for r in card.reasons if not r["holds"]} == failing[card.rule_id]
        assert len(failing[card.rule_id]) == min(map(len, failing.values()))
    for words in ("is not flagged", "What held the score down", "(fails)", "It would be flagged"):
        assert words in str(cards[0])
    json.dumps(cards[0].to_dict())


@pytest.mark.parametrize("seed", range(3))
def test_the_move_since_before_is_shared_out_by_shapleys_formula(seed):
    model, table, _ = random_case(seed, trees=10, depth=4)
    now, then = table.iloc[0], table.iloc[1].copy()
    then["level"] = now["level"]

    def margin(known):
        mixed = [(now if n in known else then).iloc[n] for n in range(len(now))]
        return float(
            model.predict(pd.DataFrame([mixed], columns=table.columns), output_margin=True)[0]
        )

    truth = dict(zip(table, shapley(margin, len(now)), strict=True))
    card = RuleMiner().fit(model, table).why(model, now, before=then)
    moved = {each["feature"]: each["contribution"] for each in card.moved}
    assert set(moved) == set(now.compare(then).index)
    assert moved == pytest.approx({name: truth[name] for name in moved}, abs=1e-5)
    assert "What moved the score from" in str(card)


def test_an_account_may_come_in_any_form():
    model, table, flagged = demo_case(1)
    rules, row = demo_rules(), table[flagged][:1]
    fields = row.to_dict("records")[0]
    texts = {name: "" if pd.isna(v) else str(v) for name, v in fields.items() if v is not None}
    exact = {
        n: Decimal(str(v)) if isinstance(v, float) and v == v else v for n, v in fields.items()
    }
    forms = row, row.iloc[0], fields, fields | texts, exact
    assert len({str(rules.why(model, form, id_col="account_id")) for form in forms}) == 1
    assert pickle.loads(pickle.dumps(rules)) == rules


def test_a_fraction_in_a_column_of_whole_numbers_is_scored_as_it_is():
    model, table, _ = random_case(0, trees=10, depth=3)
    row = table[:1].assign(count=2.5, level=-0.5)
    score = RuleMiner().fit(model, table).why(model, row).score
    assert score == pytest.approx(model.predict_proba(row)[0, 1])


def test_a_model_that_was_fitted_or_saved_again_is_noticed(tmp_path):
    model, table, flagged = random_case(0)
    model, path = clone(model).fit(table, flagged), tmp_path / "model.json"
    model.save_model(path)
    rules = RuleMiner().fit(model, table)
    copy = RuleList(rules.book)
    assert rules.why(model, table[:1]) == copy.why(path, table[:1])
    model.fit(table, ~flagged).save_model(path)
    for each, form in ((rules, model), (copy, path)):
        with pytest.raises(InputError, match="another model"):
            each.why(form, table[:1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda a: {"account": pd.DataFrame([a, a])},
            "DataFrame of 2 rows, but must be one account",
        ),
        (lambda a: {"account": a.rename({"level": "Level"})}, "no 'level'.*'Level' meant"),
        (lambda a: {"account": a, "before": {}}, "before has no"),
        (
            lambda a: {"account": {**a, "level": "high"}},
            "level is 'high', but the model reads a number",
        ),
        (lambda a: {"account": a, "tail": "tail.json"}, "must be a RuleList"),
        (lambda a: {"account": a, "id_col": "id"}, "no such column"),
        (lambda a: {"account": a, "tail": demo_rules()}, "another model"),
    ],
)
def test_mistakes_are_named(change, message):
    model, table, _ = random_case(0, trees=10, depth=3)
    with pytest.raises(InputError, match=message):
        RuleMiner().fit(model, table).why(model, **change(table.iloc[0]))
