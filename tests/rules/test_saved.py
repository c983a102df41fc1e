import json
from pathlib import Path

import pandas as pd
import pytest

from te2rules_spark import InputError, RuleList
from te2rules_spark.rules.saved import to_json
from tests.cases import demo_case, demo_miner, demo_rules

VERSION_1 = Path(__file__).with_name("version_1.json")
FIRST, LAST = VERSION_1.read_text(encoding="utf-8").splitlines(keepends=True)[-3:-1]


def assert_holds(saved_again, original):
    """Nothing is lost or changed. Newer fields may have been added."""
    if isinstance(original, dict):
        for name, value in original.items():
            assert_holds(saved_again[name], value)
    elif isinstance(original, list):
        for pair in zip(saved_again, original, strict=True):
            assert_holds(*pair)
    else:
        assert saved_again == original


def test_a_list_comes_back_whole(tmp_path):
    model, table, _ = demo_case()
    rules = demo_miner().fit(model, table, previous=demo_rules(), holdout=0.2)
    for original in (rules, rules.evaluate(model, demo_case(1).table)):
        original.save(tmp_path / "rules.json")
        loaded = RuleList.load(tmp_path / "rules.json")
        assert loaded == original
        assert loaded.book.seconds == original.book.seconds


def test_format_version_1_opens_whole():
    rules = RuleList.load(VERSION_1)
    assert_holds(json.loads(to_json(rules.book)), json.loads(VERSION_1.read_text(encoding="utf-8")))
    table = pd.DataFrame(
        {"age": [29, 30, 30], "country": ["DE", "FR", "US"], "income": [1, 2, None]}
    )
    ids = [counted.rule.id for counted in rules]
    assert rules.transform(table)["rule_id"].fillna("").tolist() == ["", *ids]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "not a whole rules.json"),
        (lambda text: "[1, 2]", "not a whole rules.json"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "Upgrade te2rules_spark"),
        (lambda text: text.replace("29.99999904632568", "40.0"), "was edited"),
        (lambda text: text.replace(FIRST, ""), "was edited: its rules add up to 27 flagged"),
        (lambda text: text.replace(FIRST, FIRST * 2), "rule rf26827a6323c is there twice"),
        (lambda text: text.replace(FIRST + LAST, f"{LAST},{FIRST[:-2]}"), "not in the order"),
        (lambda text: text.replace('"support": 90', '"support": "90"'), "support is '90'"),
        (lambda text: text.replace('"support": 30', '"support": 3'), "counts that contradict"),
        (lambda text: text.replace('"rows": 200', '"rows": 2'), "totals contradict"),
        (lambda text: text.replace('"telling": [0]', '"telling": [1]'), "does not rank"),
        (lambda text: text.replace('"name": "age"', '"name": "Age"'), "not among the columns"),
        (lambda text: text.replace('"integer"', '"whole"'), "kind is 'whole'"),
        (lambda text: text.replace(": 0.95", ': "0.95"'), "min_precision is '0.95'"),
        (lambda text: text.replace(": 0.95", ": 95"), "min_precision is 95"),
        (lambda text: text.replace('"target": null, ', ""), "target is gone"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, message):
    path = tmp_path / "rules.json"
    path.write_text(damage(VERSION_1.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        RuleList.load(path)
