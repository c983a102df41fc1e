"""Spark reading a condition's SQL, the kernels reading its bins, and plain Python all agree."""

import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from te2rules_spark.kernels.binning import bin_columns
from te2rules_spark.kernels.bits import to_mask
from te2rules_spark.kernels.counting import matches
from te2rules_spark.rules.column import Column
from te2rules_spark.rules.rule import Categories, Missing, Range, Rule
from te2rules_spark.rules.sql import rule_sql
from te2rules_spark.space.boxes import BoxSet
from te2rules_spark.space.grid import Grid

SPLITS = [0.6, 0.7, 1e-6, -23.0, 0.0, 30.0, 20270102.0, 1.7e9, 1.7e18]


def float32_bound(split):
    """The last double that rounds to a float32 below `split`."""
    below = np.nextafter(np.float32(split), np.float32(-np.inf))
    middle = (float(below) + float(np.float32(split))) / 2
    return middle if np.float32(middle) == below else math.nextafter(middle, -math.inf)


BOUNDS = [*map(float32_bound, SPLITS), *SPLITS[:-1]]
BOUNDS += [math.nextafter(round_one, -math.inf) for round_one in (0.33, 0.7, 0.0, 3.0, 5000.0)]
NEAR = [x for b in BOUNDS for x in (math.nextafter(b, -math.inf), b, math.nextafter(b, math.inf))]
SINGLES = [
    np.nextafter(np.float32(b), np.float32(to)) for b in BOUNDS for to in (-np.inf, b, np.inf)
]
WHOLE = [math.floor(b) + step for b in BOUNDS for step in (-130, -1, 0, 1, 127, 128, 129, 257)]
CENTS = [Decimal(math.floor(b * 100) + step) / 100 for b in BOUNDS for step in (-1, 0, 1, 2)]
SENTINELS = [None, (BOUNDS[3], -23.0)]
ODDITIES = [math.nan, math.inf, -math.inf, -0.0]

NUMERIC = {
    "double": ("float64", pa.float64(), NEAR + ODDITIES),
    "float": ("float32", pa.float32(), [*map(float, SINGLES), *ODDITIES]),
    "long": ("integer", pa.int64(), WHOLE),
    "decimal(30,2)": ("decimal", pa.decimal128(30, 2), CENTS),
    "decimal(14,2)": ("decimal", pa.decimal128(14, 2), [c for c in CENTS if c < 1e11]),
    "boolean": ("boolean", pa.bool_(), [True, False]),
}
NAMES = ["V1", "class", "7d amount", "a.b", "country=US", "größe", "a`b", "it's", '"q"', "${x}"]
TEXTS = ["it's", 'a"b', "back\\slash", "<script>", "${x}", "${env:HOME}", "=1+1", "a\nb", "ü", ""]
TEXTS += ["$0-$50", "O'Neil", "'", "ends in \\", "\\u0041", "\0"]


def numeric_conditions():
    conditions = [Missing("x"), Range("x"), Range("x", BOUNDS[3], BOUNDS[5], or_missing=True)]
    for number, bound in enumerate(BOUNDS):
        conditions += [Range("x", at_most=bound, or_missing=number % 2 == 0)]
        conditions += [Range("x", above=bound, or_missing=number % 3 == 0)]
    return conditions


def holds(condition, value, sentinel):
    number = math.nan if value is None else float(value)
    if isinstance(value, int) and abs(value) > 2**53:
        number = float(np.int64(value).astype(np.float32))  # As XGBoost reads it.
    if math.isnan(number) or (sentinel and sentinel[0] < number <= sentinel[1]):
        return isinstance(condition, Missing) or condition.or_missing
    return (
        isinstance(condition, Range)
        and (condition.above is None or number > condition.above)
        and (condition.at_most is None or number <= condition.at_most)
    )


def in_spark(spark, rules, columns, rows, schema):
    tests = [f"coalesce({rule_sql(rule, columns)}, false)" for rule in rules]
    table = spark.createDataFrame(rows, schema).coalesce(1)
    return np.array([row[0] for row in table.selectExpr(f"array({', '.join(tests)})").collect()]).T


def in_kernels(rules, column, values):
    grid = Grid.spanning({column.name: column}, {}, rules)
    bins = bin_columns(grid, {column.name: values}, len(values))
    bits = matches(bins, len(values), BoxSet.of([grid.box(rule) for rule in rules]))
    return np.array([to_mask(rows, len(values)) for rows in bits])


@pytest.mark.parametrize("spark_type", NUMERIC)
def test_values_on_and_around_every_bound(spark, spark_type):
    kind, arrow_type, values = NUMERIC[spark_type]
    values = [*values, None]
    conditions = numeric_conditions()
    rules = [Rule((condition,)) for condition in conditions]
    for sentinel in SENTINELS:
        column = Column("x", kind, scale=2, sentinel=sentinel)
        expected = [[holds(c, value, sentinel) for value in values] for c in conditions]
        rows = [(value,) for value in values]
        assert in_spark(spark, rules, {"x": column}, rows, f"x {spark_type}").tolist() == expected
        assert in_kernels(rules, column, pa.array(values, arrow_type)).tolist() == expected


@pytest.fixture(params=["false", "true"])
def either_escaping(spark, request):
    spark.conf.set("spark.sql.parser.escapedStringLiterals", request.param)
    yield
    spark.conf.unset("spark.sql.parser.escapedStringLiterals")


def test_category_values_stay_text(spark, either_escaping):
    values, column = [*TEXTS, None], Column("x", "string")
    conditions = [Categories("x", (text,), n % 2 == 0, n % 3 == 0) for n, text in enumerate(TEXTS)]
    expected = [
        [c.or_missing if value is None else (value in c.values) != c.negated for value in values]
        for c in conditions
    ]
    rules = [Rule((condition,)) for condition in conditions]
    assert (
        in_spark(spark, rules, {"x": column}, [(v,) for v in values], "x string").tolist()
        == expected
    )
    assert in_kernels(rules, column, pa.array(values)).tolist() == expected


def test_any_column_name_is_quoted(spark, either_escaping):
    rules = [Rule((Range(name, above=0.5),)) for name in NAMES]
    columns = {name: Column(name, "integer") for name in NAMES}
    one_each = np.eye(len(NAMES), dtype=int).tolist()
    assert in_spark(spark, rules, columns, one_each, NAMES).tolist() == one_each
