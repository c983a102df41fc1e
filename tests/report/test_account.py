from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pytest

from te2rules_spark.errors import InputError
from te2rules_spark.report.account import show_explanation, stored_card
from te2rules_spark.rules.book import Scale
from te2rules_spark.rules.flags import Budget
from tests.report.books import explanation, small_book

EXPECTED = """\
account_id 007 is flagged, with score 0.988

It fits this rule (rule r0123456789ab)
  income is missing   this account: missing
  age >= 30           this account: 41
  22 of 23 such accounts are flagged (95.7%)."""
UNEXPLAINED = dict.fromkeys(explanation()) | {
    "account_id": "008",
    "score": 0.6,
    "status": "unexplained",
}


def test_a_row_of_version_0_1_shows_values_beside_conditions():
    assert str(show_explanation(explanation())) == EXPECTED


def test_pandas_rows_with_gaps_in_their_columns():
    frame = pa.Table.from_pylist([explanation(), UNEXPLAINED]).to_pandas()
    assert str(show_explanation(frame.iloc[0])) == EXPECTED
    assert "No rule explains it" in str(show_explanation(frame.iloc[1]))
    assert "No rule explains it" in show_explanation(frame.iloc[1])._repr_html_()


def test_a_spark_row():
    Row = pytest.importorskip("pyspark.sql").Row
    reasons = [Row(**reason) for reason in explanation()["reasons"]]
    assert str(show_explanation(Row(**explanation(reasons=reasons)))) == EXPECTED


def test_the_source_of_rule_and_counts_and_carried_columns_are_shown():
    text = str(show_explanation(explanation(status="tail", counted_on="mining run", region="EU")))
    assert "(tail rule r0123456789ab)" in text
    assert text.endswith("At mining, 22 of 23 such accounts were flagged (95.7%).\n\nregion: EU")


def test_a_yes_or_no_condition_gets_a_yes_or_no():
    reasons = [{"feature": "verified", "value": "false", "condition": "verified is no or missing"}]
    assert "this account: no\n" in str(show_explanation(explanation(reasons=reasons)))


def test_a_score_near_one_does_not_read_as_certain():
    assert "score 0.99998\n" in str(show_explanation(explanation(score=0.99998)))


@pytest.mark.parametrize("value", ["", "missing", " DE"])
def test_a_text_that_would_mislead_is_quoted(value):
    reasons = [{"feature": "country", "value": value, "condition": "country != FR"}]
    assert f'this account: "{value}"' in str(show_explanation(explanation(reasons=reasons)))


@pytest.mark.parametrize("wrong", [pd.DataFrame([explanation()]), [explanation()], None])
def test_anything_but_one_row_is_refused(wrong):
    with pytest.raises(InputError, match=r"one row.*iloc\[0\]"):
        show_explanation(wrong)


def test_a_row_that_lacks_columns_is_refused():
    with pytest.raises(InputError, match="lacks status, rule_id"):
        show_explanation({"account_id": 1, "score": 0.9})


def with_findings(**more):
    drivers = [
        {"feature": "age", "value": "41", "contribution": 2.136},
        {"feature": "used", "value": "0.97312344", "contribution": 0.9},
    ]
    clears_if = [{"feature": "used", "value": "0.97312344", "becomes": "0.45"}]
    return explanation(**{"drivers": drivers, "clears_if": clears_if, "confirmed": True} | more)


def test_the_whole_card():
    assert str(show_explanation(with_findings())) == (
        "account_id 007 is flagged, with score 0.988\n"
        "\n"
        "What raised the score   contribution\n"
        "  age: 41               +2.14  ++++++++++++\n"
        "  used: 0.9731          +0.90  +++++\n"
        "\n"
        "It fits a pattern that holds on new accounts too (rule r0123456789ab)\n"
        "  income is missing   this account: missing\n"
        "  age >= 30           this account: 41\n"
        "  22 of 23 such accounts are flagged (95.7%).\n"
        "\n"
        "It would not be flagged with\n"
        "  used: 0.45, down from 0.9731"
    )


def test_an_unconfirmed_rule_makes_a_borderline_case():
    text = str(show_explanation(with_findings(confirmed=False)))
    assert "It is a borderline case: its rule is not confirmed beyond this run" in text


def test_old_rows_of_a_table_that_gained_the_new_columns():
    old = with_findings(drivers=None, clears_if=None, confirmed=None)
    frame = pa.Table.from_pylist([old, with_findings()]).to_pandas()
    assert str(show_explanation(old)) == str(show_explanation(frame.iloc[0])) == EXPECTED


def test_a_value_keeps_the_digits_that_set_it_apart_from_the_proposed_one():
    clears_if = [{"feature": "used", "value": "0.45000012", "becomes": "0.45"}]
    assert "0.45, down from 0.4500001" in str(show_explanation(with_findings(clears_if=clears_if)))


def test_names_and_values_stay_text():
    drivers = [{"feature": "<b>\x1b[2J", "value": "<script>", "contribution": 1.0}]
    card = show_explanation(with_findings(drivers=drivers))
    assert "\x1b" not in str(card)
    assert "<script>" not in card.to_html() and "&lt;script&gt;" in card._repr_html_()


def test_under_a_budget_a_card_gives_the_cut_of_its_own_run_or_none():
    fixed = small_book(scale=Scale(cut=0.5))
    book = replace(fixed, settings={**fixed.settings, "top": 0.01})
    tail = replace(book, scale=Scale(cut=0.7), budget=Budget(0.01, 0.7, 1000, 10))
    assert "(the cut is 0.5)" in str(stored_card(explanation(), None, fixed, None))
    assert "the cut" not in str(stored_card(explanation(), None, book, None))
    assert "(the cut is 0.7)" in str(stored_card(explanation(), None, book, tail))
