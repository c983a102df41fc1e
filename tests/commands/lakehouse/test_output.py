"""The table of explanations."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from te2rules_spark.cli.tables.catalog import DatedTable
from te2rules_spark.errors import InputError
from tests.commands.lakehouse.conftest import new_schema, version_of
from tests.commands.submitting import wait_until
from tests.commands.test_catalog import MONDAY, TUESDAY, content, rows


@pytest.fixture
def table(spark, schema, format):
    return DatedTable(spark, f"{schema}.explained", format, "run_date")


@pytest.mark.parametrize("format", ["delta", "iceberg", "parquet"])
def test_a_rerun_and_an_empty_night_replace_only_their_date(spark, store, schema, table):
    table.check()
    assert not spark.sql(f"SHOW TABLES IN {schema}").collect()
    assert not [name for name in store.names("s3a://lake") if "te2rules_probe" in name]

    table.replace(MONDAY, rows(spark, 0, 2, "smallint(id)"))
    table.replace(TUESDAY, rows(spark, 2, 4, "smallint(id)"))
    table.check(["id", "reasons"])
    table.replace(TUESDAY, rows(spark, 7, 8, "smallint(id)"))
    assert content(table) == [(MONDAY, 0), (MONDAY, 1), (TUESDAY, 7)]
    table.replace(MONDAY, rows(spark, 0, 0, "smallint(id)"))
    assert content(table) == [(TUESDAY, 7)]


@pytest.mark.parametrize(
    ("format", "layout"),
    [("iceberg", "PARTITIONED BY (days(run_date))"), ("delta", "CLUSTER BY (run_date)")],
)
def test_a_table_with_a_layout_of_the_users_own(spark, table, format, layout):
    columns = "run_date DATE, reasons ARRAY<STRUCT<feature: STRING>>, id BIGINT"
    spark.sql(f"CREATE TABLE {table.name} ({columns}) USING {format} {layout}")
    table.check(["id", "reasons"])
    for day, id in ((MONDAY, 0), (TUESDAY, 1), (TUESDAY, 2)):
        table.replace(day, rows(spark, id, id + 1))
    assert content(table) == [(MONDAY, 0), (TUESDAY, 2)]


def test_two_runs_at_once_keep_each_others_dates_and_never_mix_one(spark, store, table):
    def overtaken(day, late, early):
        """The first run has begun its transaction when the second one commits."""
        with ThreadPoolExecutor(1) as pool:
            with store.holding(r"PUT \S+/explained/\S*run_date\S+parquet") as hold:
                first = pool.submit(table.replace, TUESDAY, late.coalesce(1))
                wait_until(hold.reached.is_set, lambda: not first.done())
                table.replace(day, early)
            first.result()
        return content(table)

    # The second run also adds a column, as the first one after an upgrade does.
    wider = rows(spark, 0, 1).selectExpr("*", "true AS confirmed")
    assert overtaken(MONDAY, rows(spark, 1, 2), wider) == [(MONDAY, 0), (TUESDAY, 1)]
    assert overtaken(TUESDAY, rows(spark, 2, 3), rows(spark, 5, 8)) == [(MONDAY, 0), (TUESDAY, 2)]


def test_a_table_whose_catalog_holds_the_credentials_passes_the_check(spark, table, monkeypatch):
    table.replace(MONDAY, rows(spark, 0, 1))
    before = version_of(spark, table.name, table.format)
    monkeypatch.setattr("te2rules_spark.storage.hadoop_can_write", lambda *_: False)
    table.check()
    assert version_of(spark, table.name, table.format) != before
    assert content(table) == [(MONDAY, 0)]


@pytest.mark.parametrize("format", ["delta", "iceberg", "parquet"])
def test_a_table_that_may_only_be_read_is_refused(spark, store, table):
    table.replace(MONDAY, rows(spark, 0, 0))
    with store.read_only(), pytest.raises(InputError, match=r"Cannot write to .*403"):
        table.check()


def test_a_table_that_cannot_be_made_is_refused(spark):
    with pytest.raises(InputError, match=r"Cannot write to ice\..*delta"):
        DatedTable(spark, f"{new_schema(spark, 'iceberg')}.new", "delta", "run_date").check()
