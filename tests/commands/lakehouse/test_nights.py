"""Three nights through spark-submit, with everything that a job reads or writes on S3.

Each test is one night and builds on those before it, because a JVM takes long to start.
"""

import os
import sys
from datetime import date
from pathlib import Path

import pyspark
import pytest
import yaml

from te2rules_spark.cli.main import main
from te2rules_spark.demo.accounts import CATEGORIES, make_accounts, model_input, train_model
from tests.commands.lakehouse.conftest import FORMATS, Runs, new_schema, version_of
from tests.commands.submitting import submitted

JOB = Path(__file__).parents[3] / "jobs" / "explain.py"
ROOT = "s3a://lake/nights"
DAYS = {night: date(2027, 1, night) for night in (1, 2, 3)}
# The request that commits a Delta table, and the last one before an Iceberg catalog is told.
COMMITS = {"delta": r"_delta_log/\d+\.json", "iceberg": r"metadata/\S+\.metadata\.json"}


class Shop:
    """Accounts in both formats. A night reads one format, and writes the other."""

    def __init__(self, spark, store, settings, folder):
        self.spark, self.store, self.settings, self.folder = spark, store, settings, folder
        self.runs, self.lists = Runs(store, f"{ROOT}/explained"), Runs(store, f"{ROOT}/rules")
        self.accounts = {n: make_accounts(1_500, seed=n).assign(day=DAYS[n]) for n in DAYS}
        iceberg = new_schema(spark, "iceberg")
        # The jobs' Hive metastore is not this session's, so they know Delta input by its folder.
        self.inputs = {"delta": f"delta.`{ROOT}/accounts`", "iceberg": f"{iceberg}.accounts"}
        self.outputs = {"delta": "default.explained", "iceberg": f"{iceberg}.explained"}
        nights = [spark.createDataFrame(accounts) for accounts in self.accounts.values()]
        writer = nights[0].union(nights[1]).union(nights[2]).coalesce(1).write.partitionBy("day")
        writer.format("delta").save(f"{ROOT}/accounts")
        writer.format("iceberg").saveAsTable(self.inputs["iceberg"])
        config = {
            "model": f"{ROOT}/model.json",
            "where": "day = '{run_date}'",
            "categories": CATEGORIES,
            "mine": {"out": self.lists.uri, "max_rules": 3},
            "explain": {
                "rules": self.lists.uri,
                "out": self.runs.uri,
                "previous": self.runs.uri,
                "id_col": "account_id",
                "refresh": True,
            },
        }
        (folder / "config.yaml").write_text(yaml.safe_dump(config))

    def train(self, seed):
        self.model = train_model(make_accounts(15_000, seed=seed), trees=10, depth=3)
        self.store.write(f"{ROOT}/model.json", self.model.get_booster().save_raw("json"))

    def flags(self, night, writes=None):
        data = self.inputs["iceberg"] if writes == "delta" else f"{ROOT}/accounts"
        table = ["--table", self.outputs[writes], "--table-format", writes] if writes else []
        config = str(self.folder / "config.yaml")
        return ["--config", config, "--run-date", str(DAYS[night]), "--data", data, *table]

    def submit(self, flags):
        home = Path(pyspark.__file__).parent
        command = [home / "bin" / "spark-submit", "--master", "local[2]"]
        command += [f"--conf={name}={value}" for name, value in self.settings.items()]
        ours = {name: value for name, value in os.environ.items() if "SPARK_CONNECT" not in name}
        environment = ours | {"SPARK_HOME": str(home), "PYSPARK_DRIVER_PYTHON": sys.executable}
        return submitted([*command, JOB, *flags], self.folder, environment)

    def rows(self, format, night):
        self.spark.catalog.refreshTable(self.outputs[format])
        rows = self.spark.table(self.outputs[format]).where(f"run_date = '{DAYS[night]}'")
        return rows.orderBy("account_id").collect()

    def assert_is_explained(self, format, night):
        accounts, rows = self.accounts[night], self.rows(format, night)
        flagged = accounts.account_id[self.model.predict(model_input(accounts)) == 1]
        assert rows and [row.account_id for row in rows] == sorted(flagged)
        assert all(row.rule_id and row.drivers for row in rows)

    def version(self, format):
        return version_of(self.spark, self.inputs[format], format)


@pytest.fixture(scope="module")
def shop(spark, store, settings, tmp_path_factory):
    shop = Shop(spark, store, settings, tmp_path_factory.mktemp("nights"))
    shop.train(seed=1)
    assert main(["mine", *shop.flags(1)]) == 0
    return shop


def test_the_first_night_reads_delta_and_makes_an_iceberg_table(shop, store):
    with shop.submit(shop.flags(1, writes="iceberg")) as job:
        job.finish()
    shop.assert_is_explained("iceberg", 1)
    run = shop.runs.last()
    assert run["inputs"]["data"]["version"] == shop.version("delta")
    assert b"<html" in store.read(f"{shop.runs.uri}/{run['run_id']}/report.html")


def test_the_second_night_reads_iceberg_and_writes_delta_while_the_first_runs_again(shop, store):
    first = shop.runs.last()
    with shop.submit(shop.flags(2, writes="delta")) as job:
        with store.holding(r"PUT /lake/warehouse/explained/run_date") as hold:
            job.wait_until(hold.reached.is_set)
            place = "LOCATION 's3a://lake/warehouse/explained'"
            shop.spark.sql(f"CREATE TABLE {shop.outputs['delta']} USING delta {place}")
            assert main(["explain", *shop.flags(1, writes="delta")]) == 0
        job.finish()
    shop.assert_is_explained("delta", 2)
    assert shop.rows("delta", 1) == shop.rows("iceberg", 1)
    inputs = shop.runs.last()["inputs"]
    assert first["run_id"] in inputs["previous"]
    assert inputs["data"]["version"] == shop.version("iceberg")


@pytest.mark.parametrize("format", FORMATS)
def test_a_rerun_that_is_killed_in_its_commit_changes_nothing(shop, store, format):
    before = shop.rows(format, 1), shop.runs.manifests()
    flagged = ", ".join(str(row.account_id) for row in before[0])
    where = f"day = '{DAYS[1]}' AND account_id NOT IN ({flagged})"
    emptied = [*shop.flags(1, writes=format), "--where", where]
    with store.holding(rf"PUT \S+/explained/{COMMITS[format]}") as hold:
        hold.is_lost = True
        with shop.submit(emptied) as job:
            job.wait_until(hold.reached.is_set)
    assert (shop.rows(format, 1), shop.runs.manifests()) == before

    # Left to finish, it is a night without flags.
    assert main(["explain", *emptied]) == 0
    assert not shop.rows(format, 1)


def test_the_third_night_has_a_new_model_and_loses_its_input_midway(shop, store):
    shop.train(seed=9)
    version = shop.version("delta")
    with shop.submit(shop.flags(3, writes="iceberg")) as job:
        with store.holding(r"(GET|HEAD) /lake/nights/accounts/day") as hold:
            job.wait_until(hold.reached.is_set)
            shop.spark.sql(f"DELETE FROM {shop.inputs['delta']} WHERE day = '{DAYS[3]}'")
        job.finish()
    shop.assert_is_explained("iceberg", 3)
    run, refresh = shop.runs.last(), shop.lists.last()
    assert refresh["run_id"] in run["inputs"]["rules"]
    assert refresh["model"] == run["model"] != shop.lists.manifests()[0]["model"]
    assert refresh["inputs"]["data"] == run["inputs"]["data"]
    assert run["inputs"]["data"]["version"] == version != shop.version("delta")
