"""PostgreSQL, DuckDB and SQLite select the rows that were counted."""

import math

import numpy as np
import pyarrow as pa
import pytest
import sqlglot

from te2rules_spark import InputError
from te2rules_spark.rules.column import Column
from te2rules_spark.rules.dialects import dialect_named
from te2rules_spark.rules.rule import Categories, Range, Rule
from te2rules_spark.rules.sql import list_sql, rule_sql
from tests.cases import demo_case, demo_rules
from tests.rules import databases
from tests.rules.test_sql import NAMES, NUMERIC, SENTINELS, TEXTS, holds, numeric_conditions


@pytest.fixture(scope="module", params=["postgres", "duckdb", "sqlite"])
def database(request):
    if request.param == "postgres":
        with databases.postgres() as run:
            yield "postgres", run
    else:
        yield request.param, getattr(databases, f"in_{request.param}")


def selected(database, conditions, columns, table):
    """Per condition and row, whether the database selects it."""
    name, run = database
    tests = (rule_sql(Rule((c,)), columns, dialect_named(name)) for c in conditions)
    marks = " || ".join(f"CASE WHEN {test} THEN 'y' ELSE 'n' END" for test in tests)
    return (np.array(list(map(list, run(table, f"SELECT {marks} FROM t")))).T == "y").tolist()


@pytest.mark.parametrize("spark_type", NUMERIC)
def test_values_on_and_around_every_bound(database, spark_type):
    kind, arrow_type, values = NUMERIC[spark_type]
    values, conditions = [*values, None], numeric_conditions()
    table = pa.table({"x": pa.array(values, arrow_type)})
    for sentinel in SENTINELS:
        columns = {"x": Column("x", kind, scale=2, sentinel=sentinel)}
        expected = [[holds(c, value, sentinel) for value in values] for c in conditions]
        assert selected(database, conditions, columns, table) == expected


def test_digits_near_halfway_between_doubles_are_read_exactly(database):
    random = np.random.default_rng(0)
    # SQLite 3.40 takes the first three for a neighbouring double.
    bounds = [
        0.082059,
        0.097684,
        0.046032,
        *(random.random(60) * 10.0 ** random.integers(-9, 9, 60)).tolist(),
    ]
    values = [x for b in bounds for x in (math.nextafter(b, 0), b, math.nextafter(b, math.inf))]
    conditions = [Range("x", at_most=bound) for bound in bounds]
    found = selected(database, conditions, {"x": Column("x", "float64")}, pa.table({"x": values}))
    assert found == [[value <= bound for value in values] for bound in bounds]


def test_numbers_as_categories(database):
    values = [0.1, 0.7, 3.0, math.nan, None]
    conditions = [Categories("x", (0.7, 3)), Categories("x", (0.1,), negated=True)]
    for kind in ("float32", "float64"):
        table = pa.table({"x": pa.array(values, kind)})
        found = selected(database, conditions, {"x": Column("x", kind)}, table)
        assert found == [[False, True, True, False, False]] * 2


def test_category_values_stay_text(database):
    texts = [*TEXTS, "'; DROP TABLE t; --", "100%", ":name", "de", "DE", "DE "]
    values = [text for text in texts if "\0" not in text or database[0] != "postgres"] + [None]
    conditions = [Categories("x", (text,), n % 2 == 0, n % 3 == 0) for n, text in enumerate(texts)]
    expected = [
        [c.or_missing if value is None else (value in c.values) != c.negated for value in values]
        for c in conditions
    ]
    columns = {"x": Column("x", "string")}
    assert selected(database, conditions, columns, pa.table({"x": values})) == expected


def test_any_column_name_is_quoted(database):
    one_each = np.eye(len(NAMES), dtype=int)
    conditions = [Range(name, above=0.5) for name in NAMES]
    columns = {name: Column(name, "integer") for name in NAMES}
    table = pa.table(list(one_each), names=NAMES)
    assert selected(database, conditions, columns, table) == one_each.tolist()


def test_an_element_of_an_array(database):
    columns = {"v[1]": Column("v[1]", "float64", element_of=("v", 1))}
    arguments = database, [Range("v[1]", above=0.5)], columns, pa.table({"v": [[1.0, 0], [0, 1]]})
    if database[0] == "sqlite":
        with pytest.raises(InputError, match="no arrays"):
            selected(*arguments)
    else:
        assert selected(*arguments) == [[False, True]]


def test_a_mined_list_gives_each_row_its_rule(database):
    (name, run), rules, table = database, demo_rules(), demo_case().table[:2000]
    plain = table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), object))
    plain = plain.astype(dict.fromkeys(table.select_dtypes("integer"), "int64"))
    for listed in (rules, rules[:0]):
        query = f"SELECT rule_id FROM ({listed.to_sql('t', dialect=name)}) r"
        found = run(pa.Table.from_pandas(plain, preserve_index=False), query)
        assert [each or "" for each in found] == list(listed.transform(table)["rule_id"].fillna(""))


@pytest.mark.parametrize("name", ["snowflake", "bigquery", "mysql", "trino", "tsql"])
def test_other_dialects_say_that_they_were_not_run(name):
    columns = {"a b": Column("a b", "float32"), "c": Column("c", "string")}
    rule = Rule((Range("a b", above=0.5), Categories("c", ("it's\\",))))
    sql = list_sql([rule], columns, "db.t", name)
    assert sql.startswith(f"/* Not run on {name}.")
    texts = {literal.name for literal in sqlglot.parse_one(sql, name).find_all(sqlglot.exp.Literal)}
    assert {"it's\\", rule.id} <= texts


def test_an_unknown_dialect_is_refused():
    with pytest.raises(InputError, match="'postgre', but must be one of spark, postgres"):
        list_sql([], {}, None, "postgre")
