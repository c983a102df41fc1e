"""The setting `features`: labels, formats and codes, and the mistakes that can be made in it."""

from decimal import Decimal

import numpy as np
import pytest
import yaml

from te2rules_spark import InputError, RuleList, RuleMiner
from te2rules_spark.demo.features import FEATURE_SETTINGS
from te2rules_spark.number_format import NumberFormat
from te2rules_spark.report.html import explain_html
from te2rules_spark.report.terminal import explain_text
from te2rules_spark.rules.column import Column
from te2rules_spark.rules.features import Names
from te2rules_spark.rules.rule import Range
from te2rules_spark.rules.text import condition_text
from tests.cases import demo_case, demo_miner, demo_rules, random_case, rule_ids


@pytest.mark.parametrize(
    ("form", "number", "landmarks", "shown"),
    [
        (".0%", "0.9731", [], "97%"),
        (".0%", "0.6249", ["0.623"], "62.5%"),
        (".0%", "0.6201", ["0.62"], "62.01%"),
        (".0%", "0.00004", [], "0.004%"),
        ("$,.0f", "-1234.5", ["-1234.5"], "-$1,234.50"),
        ("{:,d} days", "1200", [], "1,200 days"),
        ("{} km", "3.14159265", [], "3.142 km"),
        (",", "1234567.891", [], "1,234,568"),
        ("%", "0.125", [], "12.5%"),
        (".1e", "12345", ["12340"], "1.2345e+4"),
        (".2g", "0.04567", [], "0.046"),
    ],
)
def test_a_number_stays_on_its_side_of_each_landmark(form, number, landmarks, shown):
    assert NumberFormat.parse(form).shown(Decimal(number), map(Decimal, landmarks)) == shown


def test_a_format_never_moves_a_bound():
    names, column = Names({"x": {"label": "Used", "format": ".0%"}}), Column("x", "float64")
    for bound in np.random.default_rng(0).lognormal(0, 3, 200).round(9).tolist():
        raw, shown = (
            condition_text(Range("x", bound), column, names=n).split() for n in (Names(), names)
        )
        assert shown[:2] == ["Used", raw[1]]
        assert Decimal(shown[2].rstrip("%")) == 100 * Decimal(raw[2])


def test_people_read_labels_and_programs_read_names(tmp_path):
    model, table, _ = demo_case()
    (tmp_path / "features.yaml").write_text(yaml.safe_dump(FEATURE_SETTINGS))
    mined = demo_miner(max_rules=5, features=tmp_path / "features.yaml").fit(model, table)
    mined.save(tmp_path / "rules.json")
    rules = RuleList.load(tmp_path / "rules.json")
    assert rules == mined and rules.book.settings["features"] == FEATURE_SETTINGS
    assert rule_ids(rules) == rule_ids(demo_rules())
    assert rules.to_pandas().equals(demo_rules().to_pandas())

    with rules.explaining(model, table, "account_id") as run:
        row = run.explanations.query("status == 'list'").iloc[0]
    name = row["reasons"][0]["feature"]
    label, card = FEATURE_SETTINGS[name]["label"], str(rules.card(row))
    assert (
        name in row["rule_text"]
        and name in row["rule_sql"]
        and label in row["reasons"][0]["condition"]
    )
    for text in (str(rules), rules.to_html(), explain_html(run.summary), card):
        assert label in text
    assert "_30d" not in str(rules) + card + explain_text(run.summary)
    assert FEATURE_SETTINGS[row["drivers"][0]["feature"]]["code"] in card


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": {"levl": {"fixed": True}}}, "'levl', which neither.*Did you mean 'level'"),
        (
            {"features": {"level": {"lable": "L"}}},
            "level.lable is not a setting. Did you mean label",
        ),
        ({"features": {"level": {"format": "{0.__class__}"}}}, "must be a format such as"),
        ({"features": {"level": {"direction": "left"}}}, "'up' or 'down'"),
        ({"features": "no-such-file.yaml"}, "no-such-file.yaml"),
        ({"drivers": -1}, "drivers is -1, but must be a whole number from 0 up, or 'all'"),
    ],
)
def test_mistakes_are_named(settings, message):
    model, table, _ = random_case(0)
    with pytest.raises(InputError, match=message):
        RuleMiner(**settings).fit(model, table)


def test_categories_have_no_direction():
    model, table, _ = demo_case()
    with pytest.raises(InputError, match="have no order"):
        demo_miner(features={"country": {"direction": "up"}}).fit(model, table)
