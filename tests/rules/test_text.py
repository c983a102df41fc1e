import numpy as np
import pytest

from te2rules_spark.rules.column import Column
from te2rules_spark.rules.rule import Categories, Missing, Range, Rule
from te2rules_spark.rules.text import condition_text, rule_text

# Where XGBoost's `x < 0.7` and `x < 30` end among doubles.
BELOW_0_7, BELOW_30 = 0.6999999582767487, 29.99999904632568


@pytest.mark.parametrize(
    ("condition", "column", "text"),
    [
        (Range("x", above=BELOW_30), Column("x", "integer"), "x >= 30"),
        (Range("x", 2.5, 3.5), Column("x", "integer"), "x = 3"),
        (Range("x", -55.5, -23.5), Column("x", "integer"), "-55 <= x <= -24"),
        (Range("x", at_most=BELOW_0_7), Column("x", "float64"), "x < 0.7"),
        (Range("x", BELOW_0_7, BELOW_30), Column("x", "float32"), "0.7 <= x < 30"),
        (Range("x", at_most=2.5000000000000004), Column("x", "float64"), "x <= 2.5"),
        (Range("x", above=1.0000000180025095e-35), Column("x", "float64"), "x > 0"),
        (Range("x", above=BELOW_0_7), Column("x", "decimal", scale=2), "x >= 0.7"),
        (Range("x", at_most=4999.5), Column("x", "integer"), "x < 5000"),
        (Range("x", above=5000.5), Column("x", "integer"), "x > 5000"),
        (Range("x", at_most=499.995), Column("x", "decimal", scale=2), "x < 500"),
        (Range("x", above=np.nextafter(0.33, 0).item()), Column("x", "float64"), "x >= 0.33"),
        (Range("x", at_most=0.1234567890123456), Column("x", "float64"), "x <= 0.1234567890123456"),
        (Range("x", above=0.5, or_missing=True), Column("x", "boolean"), "x is yes or missing"),
        (Range("x", at_most=0.5), Column("x", "float64", yes_no=True), "x is no"),
        (Range("x"), Column("x", "float64"), "x is not missing"),
        (Missing("x"), Column("x", "string"), "x is missing"),
        (Categories("x", ("DE", "FR")), Column("x", "string"), "x in (DE, FR)"),
        (Categories("x", ("DE",), negated=True), Column("x", "string"), "x != DE"),
        (Categories("x", ("", "a, b")), Column("x", "string"), 'x in ("", "a, b")'),
        (Categories("x", ("missing",)), Column("x", "string"), 'x = "missing"'),
    ],
)
def test_condition_reads_plainly(condition, column, text):
    assert condition_text(condition, column) == text


def test_long_sets_and_names_are_cut_short_and_rare_values_are_masked():
    column, many = Column("x", "string"), tuple(f"v{n}" for n in range(1_000))
    assert condition_text(Categories("x", many), column).endswith("v13, v14, [985 more])")
    assert len(condition_text(Categories("x", ("a" * 10_000,)), column)) < 120
    assert condition_text(Categories("x", many), column, many[1:]) == "x in (v0, [999 rare values])"
    assert condition_text(Categories("x", ("a",), True), column, {"a"}) == "x != [a rare value]"


def test_a_choice_is_bracketed_among_other_conditions():
    rule = Rule((Range("a", above=1.5, or_missing=True), Range("b", at_most=4.5)))
    columns = {name: Column(name, "integer") for name in "ab"}
    assert rule_text(rule, columns) == "(a >= 2 or missing) and b <= 4"


def test_id_follows_meaning_alone():
    a, b = Range("a", above=3.0), Categories("b", ("x", "y"))
    assert Rule((a, b)).id == Rule((Categories("b", ("y", "x")), Range("a", above=3))).id
    others = [
        Range("a", above=float(np.nextafter(3.0, 4))),
        Range("a", at_most=3.0),
        Range("a", above=3.0, or_missing=True),
        Range("c", above=3.0),
    ]
    assert len({Rule((condition, b)).id for condition in [a, *others]}) == 5
