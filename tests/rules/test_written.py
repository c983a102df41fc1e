"""Hand-written rules select the rows that pandas and Spark SQL select."""

from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from te2rules_spark import InputError, RuleList
from te2rules_spark.api.applying import typed_for
from te2rules_spark.rules.column import Column
from te2rules_spark.rules.rule import Categories, Missing, Range, Rule
from te2rules_spark.rules.sql import rule_sql
from te2rules_spark.rules.text import rule_text
from te2rules_spark.rules.written.nameable import Nameable
from te2rules_spark.rules.written.parsing import parsed
from tests.cases import rule_ids
from tests.rules.databases import in_duckdb
from tests.rules.test_sql import BOUNDS, NAMES, TEXTS


def drawn(rows=400):
    random = np.random.default_rng(0)
    tenths = [-1.5, 0.0, 0.1, 0.33, 0.5, 0.7, 0.7000000000000001, 3.0, None]
    choices = {
        "x": (tenths, pa.float64()),
        "f": (tenths, pa.float32()),
        "n": ([-2, 0, 1, 2, 3, 5000, None], pa.int64()),
        "big": ([2**53, 2**53 + 1, None], pa.int64()),
        "d": ([*map(Decimal, ["0.32", "0.33", "0.34", "500.00"]), None], pa.decimal128(9, 2)),
        "flag": ([True, False, None], pa.bool_()),
        "country": (["DE", "FR", "de", "O'Neil", "New York", "01", "", None], pa.string()),
        "hours-per week": ([1, 2], pa.int64()),
    }
    return pa.table(
        {
            name: pa.array(values, kind).take(random.integers(len(values), size=rows))
            for name, (values, kind) in choices.items()
        }
    )


TABLE = drawn()
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
T = TABLE.to_pandas(types_mapper=NULLABLE.get)
CENTS, SEVEN_TENTHS = T.d.astype(float), np.float32(0.7)

IN_SQL = {
    "x >= 0.33": T.x >= 0.33,
    "x > 0.7": T.x > 0.7,
    "0.7 >= x": T.x <= 0.7,
    "X < .5 AND x > -1.5": (T.x < 0.5) & (T.x > -1.5),
    "x > 0 and x >= 0.33 and x < 9 and x <= 0.7": T.x.between(0.33, 0.7),
    "x between 0.1 and 0.7 and n = 2": T.x.between(0.1, 0.7) & (T.n == 2),
    "x = 0.7": T.x == 0.7,
    "x <> 0.7 and x > 0": (T.x != 0.7) & (T.x > 0),
    "not (x > 0.5 or n < 1)": (T.x <= 0.5) & (T.n >= 1),
    "(x > 0.5 OR x IS NULL) and n is not null": ~(T.x <= 0.5) & T.n.notna(),
    "x < 0.33 or x between 0.1 and 0.5": T.x <= 0.5,
    "x is null": T.x.isna(),
    "f >= 0.7F": T.f >= SEVEN_TENTHS,
    "f >= 0.7D": T.f.astype(float) >= 0.7,
    "f <= 0.5": T.f <= 0.5,
    "x <= 0.7F": T.x <= float(SEVEN_TENTHS),
    "CAST(x AS FLOAT) <= 0.7F": T.x.astype("float32") <= SEVEN_TENTHS,
    "n > 1.5": T.n > 1.5,
    "n < 5000 and 0 < n": (T.n < 5000) & (T.n > 0),
    "n in (1, 3) or n = -2": T.n.isin([1, 3, -2]),
    "n not in (0, 1)": (T.n != 0) & (T.n != 1),
    "n = '3'": T.n == 3,
    "n is distinct from 3": (T.n != 3).fillna(True),
    "big = 9007199254740993": T.big == 2**53 + 1,
    "d >= 0.33 and d < 500": (CENTS >= 0.33) & (CENTS < 500),
    "d > 0.325": CENTS > 0.325,
    "d = 0.33": CENTS == 0.33,
    "d in (0.32, 500)": CENTS.isin([0.32, 500]),
    "flag": T.flag,
    "not flag and n > 0": ~T.flag & (T.n > 0),
    "flag = false": ~T.flag,
    "flag is not true": (~T.flag).fillna(True),
    "country in ('DE', 'FR') and `hours-per week` > 1": T.country.isin(["DE", "FR"])
    & (T["hours-per week"] > 1),
    "'de' = country": T.country == "de",
    "country != ''": T.country.notna() & (T.country != ""),
    "country = 'O\\'Neil' or country is null": T.country.isna() | (T.country == "O'Neil"),
    "country is not null -- why not": T.country.notna(),
}
IN_OTHER_WORDS = {
    "f >= 0.7": T.f >= SEVEN_TENTHS,
    "f > 0.33": T.f > np.float32(0.33),
    "f = 0.1": T.f == np.float32(0.1),
    "0.1 <= x < 0.7 or missing": ~((T.x < 0.1) | (T.x >= 0.7)),
    "(n >= 2 or missing) and flag is yes": (T.n >= 2).fillna(True) & T.flag,
    "country in (DE, New York, O'Neil)": T.country.isin(["DE", "New York", "O'Neil"]),
    "country = 'O''Neil'": T.country == "O'Neil",
    'country == "DE" and "hours-per week" = 1': (T.country == "DE") & (T["hours-per week"] == 1),
    "hours-per week > 1 and x is missing": (T["hours-per week"] > 1) & T.x.isna(),
    "country = 01": T.country == "01",
    "WHERE n > 2\n  AND x > 0;": (T.n > 2) & (T.x > 0),
}


def matched(text, table=TABLE):
    return RuleList.parse([text]).transform(table)["rule_id"].is_valid().to_pylist()


@pytest.mark.parametrize("text", IN_SQL | IN_OTHER_WORDS)
def test_a_rule_selects_what_pandas_does(text):
    expected = (IN_SQL | IN_OTHER_WORDS)[text].fillna(False)
    assert 0 < expected.sum() < len(expected)
    assert matched(text) == expected.tolist()


@pytest.mark.parametrize("text", IN_SQL | IN_OTHER_WORDS)
def test_what_is_printed_parses_to_the_same_id(text):
    rules = RuleList(typed_for(RuleList.parse([text]).book, TABLE))
    row = rules.to_pandas().iloc[0]
    for printed in (row["sql"], row["text"], rules.to_sql("t")):
        again = RuleList(typed_for(RuleList.parse(printed).book, TABLE))
        assert matched(row["sql"]) == matched(text)
        # No value of the column's type lies between such a bound and the one that is printed.
        is_restated = any(odd in text for odd in ("1.5", "0.325", "0.7D", "CAST", "x <= 0.7F"))
        assert is_restated or rule_ids(again) == rule_ids(rules)


def test_a_rule_selects_what_spark_sql_does(spark):
    schema = "x double, f float, n long, big long, d decimal(9,2), flag boolean, country string"
    rows = [tuple(row.values()) for row in TABLE.to_pylist()]
    table = spark.createDataFrame(rows, f"{schema}, `hours-per week` long").coalesce(1)
    ours = [typed_for(RuleList.parse([text]).book, table) for text in IN_SQL]
    for tests in (IN_SQL, [rule_sql(book.rules[0].rule, book.columns) for book in ours]):
        found = table.selectExpr(*(f"coalesce({test}\n, false)" for test in tests)).collect()
        assert np.array(found).T.tolist() == list(map(matched, IN_SQL))


def random_condition(random, column, depth=2):
    one, other = sorted(random.choice(["-2", "0", "0.5", "1", "2", "3"], 2), key=float)
    if depth and random.random() < 0.75:
        sides = [random_condition(random, column, depth - 1) for _ in range(2)]
        return f"{random.choice(['', '', 'NOT '])}({random.choice([' AND ', ' OR ']).join(sides)})"
    order, no = random.choice(["<", "<=", ">", ">=", "=", "<>"]), random.choice(["", "NOT "])
    tests = [f"{no}IN ({one}, {other})", f"{no}BETWEEN {one} AND {other}", f"IS {no}NULL"]
    forms = [f"{one} {order} {column}", f"{column} {order} {one}"]
    return random.choice([*forms, *(f"{column} {test}" for test in tests)])


def test_any_nest_of_conditions_is_refused_or_selects_what_duckdb_does():
    random, found, table = np.random.default_rng(0), {}, TABLE.select(["x", "n"])[:60]
    for text in (random_condition(random, column) for column in "xn" * 150):
        with suppress(InputError):
            found[text] = matched(text, table)
    tests = ", ".join(f"coalesce({text}, false)" for text in found)
    expected = np.array(in_duckdb(table, f"SELECT [{tests}] FROM t")).T.tolist()
    assert len(found) > 100
    assert found == dict(zip(found, expected, strict=True))


def test_sql_is_right_before_any_table_has_told_the_types():
    rules = RuleList.parse("country is null; n is null; country = 'DE'; country = 'FR'; n > 1")
    found = in_duckdb(TABLE, f"SELECT {rules.to_sql(dialect='duckdb')} FROM t")
    assert found == rules.transform(TABLE)["rule_id"].to_pylist()


def test_nan_is_missing():
    table = pa.table({"x": [1.0, float("nan"), None]})
    assert matched("x > 0", table) == matched("x <> 5", table) == [True, False, False]
    assert matched("x is null", table) == [False, True, True]


def test_a_column_of_nothing_but_nulls_has_no_type():
    assert matched("x = 'a' or x is null", pa.table({"x": [None]})) == [True]


def reparsed(rule, columns, printing):
    nameable = Nameable(columns, lambda column: columns[column.name])
    return parsed(printing(rule, columns), nameable).rule


@pytest.mark.parametrize("printing", [rule_sql, rule_text])
def test_odd_names_and_values_come_back(printing):
    for name in [*NAMES, "and", "order", "a and b", "rate (%)", "x > 1"]:
        columns = {name: Column(name, "string"), "n": Column("n", "integer")}
        for text in [
            *TEXTS,
            "a and b",
            "missing",
            "<=50K",
            "null",
            "a -- b",
            "n",
            "1e3",
            "1F",
            "5BD",
            "True",
            "+5",
            "`a`",
        ]:
            if text == name:  # Unquoted, it would be the column.
                continue
            tests = Categories(name, (text,), or_missing=True), Range("n", above=1.0)
            assert reparsed(Rule(tests), columns, printing).id == Rule(tests).id, (name, text)


def test_the_sql_of_any_double_or_stand_in_or_vector_comes_back():
    columns = [
        Column("x", "float64"),
        Column("x", "float64", sentinel=(-999.00003, -998.99997)),
        Column("x[3]", "float64", element_of=("x", 3), in_vector=True),
    ]
    for column in columns:
        tests = [Missing(column.name), Range(column.name)]
        tests += [Range(column.name, above=b, or_missing=b > 1) for b in BOUNDS]
        for rule in (Rule((test,)) for test in tests):
            assert reparsed(rule, {column.name: column}, rule_sql) == rule


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x > 1 or n > 1", "Write a rule for each side"),
        ("x > 1 and n > 1 or n < 0", "Write a rule for each side"),
        ("x not between 0 and 1", "two separate ranges"),
        ("x > 2 and x < 1", "No value of 'x'"),
        ("n > 1 and n < 2", "No value of 'n'"),
        ("country = 'DE' and country = 'FR'", "No value of 'country'"),
        ("x > n", "To test a date or another column"),
        ("x = n", "compares two columns"),
        ("x * 2 > 1", "x \\* 2 is not a column"),
        ("lower(country) = 'de'", "is not a column"),
        ("cast(x as int) = 1", "changes the values"),
        ("x > 1 + 1", "is not a number or text"),
        ("country like 'D%'", "is not a comparison"),
        ("country in (select 1)", "is not a comparison"),
        ("country > 5", "holds text"),
        ("x >= '2024-01-01'", "To test a date"),
        ("x = null", "Write x IS NULL"),
        ("country not in ('DE', NULL)", "Write x IS NULL"),
        ("x", "not boolean"),
        ("x > 1e999", "where a number is needed"),
        ("big >= 9007199254740993", "more digits than a bound can hold"),
        ("country in (DE, [2 rare values])", "values left out"),
        ("country = \u2018DE\u2019", "curly quotes"),
        ("country = DE x > 3", "not one whole condition"),
        ("rules.txt", "RuleList.load"),
        ("x >", "not one whole condition"),
        ("x > 1; drop table t", "not one whole condition"),
        ("(" * 3000 + "x > 1" + ")" * 3000, "not one whole condition"),
        ("contry = 'DE'", "no column 'contry'.*Is 'country' meant"),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_a_rule_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        matched(text)


def test_a_file_as_people_save_it(tmp_path):
    lines = [
        "\ufeff# Ana's rules; from the review",
        "x > 1  -- it's the usual one",
        "",
        "country in ('a;b', '-- c',",
        "            'd # e')  # Not the rest",
        "  and n >= 2",
        "/* n > 7",
        "   n > 8 */",
        "n between 1 and",
        "  3; flag;",
    ]
    (tmp_path / "rules.sql").write_bytes("\r\n".join(lines).encode())
    assert RuleList.load(tmp_path / "rules.sql").to_pandas()["text"].tolist() == [
        "x > 1",
        'country in ("-- c", "a;b", "d # e") and n >= 2',
        "1 <= n <= 3",
        "flag is yes",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"-- Nothing yet\n", "rules.txt: There is no rule"),
        (b"x > 1\n1 < x\n", "is in the list already, as rule 1"),
        ("x > 1".encode("utf-16"), "save your rules as UTF-8"),
    ],
)
def test_a_file_without_sound_rules_is_refused(tmp_path, content, message):
    (tmp_path / "rules.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        RuleList.load(tmp_path / "rules.txt")
