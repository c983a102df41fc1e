import os
import uuid
from datetime import date

import pytest

from te2rules_spark.cli.tables.catalog import DatedTable
from te2rules_spark.errors import InputError

MONDAY, TUESDAY = date(2027, 1, 4), date(2027, 1, 5)


@pytest.fixture
def table(spark, tmp_path):
    schema = f"test_{uuid.uuid4().hex}"
    spark.sql(f"CREATE SCHEMA {schema} LOCATION 'file://{tmp_path}/ware house'")
    yield DatedTable(spark, f"{schema}.explained", "parquet", "run_date")
    spark.sql(f"DROP SCHEMA {schema} CASCADE")


def rows(spark, start, stop, id_sql="id"):
    reasons = "array(named_struct('feature', 'a')) AS reasons"
    return spark.range(start, stop, numPartitions=2).selectExpr(f"{id_sql} AS id", reasons)


def content(table):
    return sorted((row.run_date, row.id) for row in table.spark.table(table.name).collect())


def test_a_rerun_replaces_its_own_date_and_a_failed_one_nothing(spark, table):
    table.replace(MONDAY, rows(spark, 0, 2))
    table.replace(TUESDAY, rows(spark, 2, 5))
    table.check()
    table.replace(TUESDAY, rows(spark, 7, 8))
    expected = [(MONDAY, 0), (MONDAY, 1), (TUESDAY, 7)]
    assert content(table) == expected

    with pytest.raises(InputError):
        table.replace(TUESDAY, rows(spark, 0, 4, "if(id < 3, id, raise_error('lost'))"))
    with pytest.raises(InputError, match="Only in the run: id string"):
        table.replace(TUESDAY, rows(spark, 0, 4, "string(id)"))
    assert content(table) == expected

    table.replace(TUESDAY, rows(spark, 0, 0))
    assert content(table) == expected[:2]


class Killed(BaseException):
    pass


def kill_at(monkeypatch, step):
    """End the run at its `step`th folder, after Spark has emptied it to write it again."""
    from pyspark.sql import SparkSession

    writer = type(SparkSession.active().range(0).write)
    save, steps = writer.save, iter(range(1, 9))

    def save_or_die(self, path):
        if next(steps) < step:
            return save(self, path)
        save(SparkSession.active().range(0).write.mode("overwrite"), path)
        raise Killed

    monkeypatch.setattr(writer, "save", save_or_die)


def folders(tmp_path):
    return {
        path.name: path for path in (tmp_path / "ware house/explained").iterdir() if path.is_dir()
    }


@pytest.mark.classic_only
@pytest.mark.parametrize(("step", "left"), [(1, 0), (2, 5)])
def test_a_killed_rerun_leaves_the_old_rows_or_the_new(
    spark, table, monkeypatch, tmp_path, step, left
):
    table.replace(MONDAY, rows(spark, 0, 1))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        kill_at(patch, step)
        table.replace(MONDAY, rows(spark, 5, 6))
    spark.catalog.refreshTable(table.name)
    assert content(table) == [(MONDAY, left)]

    (tmp_path / "ware house/explained/.spark-staging-1").mkdir()
    for folder in folders(tmp_path).values():
        os.utime(folder, (0, 0))
    table.replace(TUESDAY, rows(spark, 7, 8))
    assert content(table) == [(MONDAY, left), (TUESDAY, 7)]
    assert sorted(folders(tmp_path)) == [f"run_date={MONDAY}", f"run_date={TUESDAY}"]


def test_a_table_gains_the_new_columns_and_takes_a_narrower_id(spark, table):
    table.replace(MONDAY, rows(spark, 0, 1))
    drivers = "array(named_struct('feature', 'a', 'contribution', 0.5D)) AS drivers"
    newer = rows(spark, 1, 2, "smallint(id)").selectExpr("*", drivers, "true AS confirmed")
    table.replace(TUESDAY, newer)
    found = spark.table(table.name).selectExpr(
        "id", "reasons[0].feature", "drivers[0].contribution", "confirmed"
    )
    assert sorted(map(tuple, found.collect())) == [(0, "a", None, None), (1, "a", 0.5, True)]
    with pytest.raises(InputError, match="Only in the run: country string"):
        table.replace(TUESDAY, newer.selectExpr("*", "'DE' AS country"))


def test_a_missing_schema_is_found_before_the_job(spark):
    with pytest.raises(InputError, match="does not exist"):
        DatedTable(spark, "absent.explained", "parquet", "run_date").check()


@pytest.mark.parametrize(
    ("layout", "message"),
    [("USING parquet", "must be partitioned by run_date"), ("USING orc", "is in orc format")],
)
def test_a_table_that_a_rerun_would_harm_is_refused(spark, table, layout, message):
    spark.sql(f"CREATE TABLE {table.name} (id BIGINT, run_date DATE) {layout}")
    with pytest.raises(InputError, match=message):
        table.check()
