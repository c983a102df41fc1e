"""The table of accounts, and whole jobs in one session."""

import shutil

import pytest

from te2rules_spark import storage
from te2rules_spark.cli.main import main
from te2rules_spark.cli.tables.partitions import details
from te2rules_spark.cli.tables.reader import TableReader
from te2rules_spark.cli.tables.versions import Versions, format_of_folder
from te2rules_spark.errors import InputError
from tests.commands.lakehouse.conftest import Runs, version_of
from tests.commands.test_nights import RELEASE


def ids(frame):
    return sorted(row[0] for row in frame.collect())


def test_a_run_reads_one_version_by_name_and_by_folder(spark, schema, format):
    schema = schema.replace("ice.", "folders.")
    name, versions = f"{schema}.accounts", Versions()
    spark.sql(f"CREATE TABLE {name} USING {format} PARTITIONED BY (day) AS SELECT 1 id, 1 day")
    first, path = version_of(spark, name, format), details(spark, name)["Location"]

    def read(source, versions=versions, **options):
        return TableReader(None, spark, source, None, options, versions).read(source, None)

    frames = [read(name), read(path)]
    spark.sql(f"INSERT OVERWRITE {name} VALUES (2, 1)")
    assert [ids(frame) for frame in (*frames, read(name))] == [[1]] * 3
    assert versions.by_source == {name: int(first), path: int(first)}
    assert ids(read(name, Versions())) == ids(read(path, Versions())) == [2]

    asked = Versions()
    assert ids(read(name, asked, versionAsOf=first)) == [1]
    assert asked.by_source == {name: int(first)}
    with pytest.raises(InputError, match="lies inside the table"):
        read(f"{path}/day=1" if format == "delta" else f"{path}/data")


@pytest.mark.parametrize("format", ["iceberg"])
def test_an_iceberg_table_is_read_as_the_session_sees_it(spark, schema):
    name = f"{schema}.accounts"

    def read(source):
        return Versions().read(spark, source, None, "catalog", {})

    spark.sql(f"CREATE TABLE {name} (id INT) USING iceberg")
    assert ids(read(name)) == []
    spark.sql(f"INSERT INTO {name} VALUES (1)")
    spark.sql(f"ALTER TABLE {name} RENAME COLUMN id TO account_id")
    assert [row.account_id for row in read(name).collect()] == [1]
    spark.sql(f"CREATE GLOBAL TEMP VIEW seen AS SELECT account_id + 1 FROM {name}")
    assert ids(read("global_temp.seen")) == [2]
    with pytest.raises(InputError, match="only its catalog knows"):
        format_of_folder(details(spark, name)["Location"], spark)


@pytest.fixture
def explain(spark, store, folder, tmp_path, monkeypatch):
    """Explain with the model, the list and the tail that the first release stored, now on S3."""
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release"))
    for file in (*RELEASE.glob("model.json"), *RELEASE.glob("*/*/*.json")):
        store.write(f"{folder}/{file.relative_to(RELEASE)}", file.read_bytes())
    return lambda *flags: main(
        [
            *("explain", "--model", f"{folder}/model.json", "--rules", f"{folder}/rules"),
            *("--out", f"{folder}/explained", "--previous", f"{folder}/explained"),
            *("--id-col", "account_id", "--run-date", "2027-01-02", *flags),
        ]
    )


def test_a_table_of_the_first_release_gains_the_new_columns_while_the_input_is_rewritten(
    spark, store, folder, schema, format, explain, monkeypatch
):
    accounts, explained = f"{schema}.accounts", f"{schema}.explained"
    read = spark.read.option("header", True).option("inferSchema", True)
    rows = read.csv(f"file://{RELEASE}/accounts.csv")
    rows = rows.withColumn("account_id", rows.account_id.cast("string"))
    rows.write.format(format).saveAsTable(accounts)
    version = version_of(spark, accounts, format)
    # The first release made its table from a run's explanations in just this way.
    stored = spark.read.parquet(f"file://{RELEASE}/explained/*/explanations")
    dated = stored.selectExpr("*", "DATE '2027-01-01' AS run_date")
    dated.write.format(format).partitionBy("run_date").saveAsTable(explained)

    def read_and_rewrite(*arguments, read=TableReader.read):
        table = read(*arguments)
        rows.limit(5).writeTo(accounts).overwritePartitions()
        return table

    monkeypatch.setattr(TableReader, "read", read_and_rewrite)
    flags = ("--table", explained, "--table-format", format, "--scratch", schema)
    assert explain("--data", accounts, *flags) == 0

    manifest = Runs(store, f"{folder}/explained").last()
    assert (manifest["counts"]["rows"], spark.table(accounts).count()) == (300, 5)
    assert manifest["inputs"]["data"]["version"] == version
    old, new = (spark.table(explained).where(f"run_date = '2027-01-0{day}'") for day in (1, 2))
    assert sorted(old.select(stored.columns).collect()) == sorted(stored.collect())
    assert old.select("drivers", "clears_if", "confirmed").distinct().collect() == [(None,) * 3]
    assert ids(new.where("size(drivers) > 0 AND confirmed IS NOT NULL")) == ids(stored)
    # The scratch tables held accounts' values, so their files must be gone too.
    assert not [name for name in store.names("s3a://lake") if "/te2rules_" in name]


def test_output_is_checked_before_the_input_is_read(spark, store, explain, capsys):
    with store.read_only():
        assert explain("--data", "absent.accounts") == 2
    assert "Cannot write to s3a://lake/" in capsys.readouterr().err


def test_a_job_needs_no_credentials_for_hadoops_own_api(spark, store, folder, explain, monkeypatch):
    """Unity Catalog gives them only to the DataFrame API."""

    def without_credentials(uri, spark):
        from py4j.protocol import Py4JError

        raise Py4JError("java.nio.file.AccessDeniedException")

    monkeypatch.setattr(storage, "hadoop_file", without_credentials)
    store.write(f"{folder}/accounts.csv", (RELEASE / "accounts.csv").read_bytes())
    assert explain("--data", f"{folder}/accounts.csv") == 0
    flags = ("--run", f"{folder}/explained", "--run-date", "2027-01-02", "--engine", "spark")
    flagged = spark.read.parquet(f"file://{RELEASE}/explained/*/explanations").first()
    assert main(["why", flagged.account_id, *flags]) == 0
