"""Delta, Iceberg and S3. `make test-lakehouse` fetches the jars and the server, and runs these."""

import json
import os
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.commands.lakehouse.store import HOST, s3a_settings, serving

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Unlike spark.jars, this does not copy the 600 MB of the AWS SDK at every start.
os.environ["SPARK_DIST_CLASSPATH"] = f"{sys.prefix}/jars/*"

FORMATS = ("delta", "iceberg")
CATALOGS = {"delta": "spark_catalog", "iceberg": "ice", "parquet": "spark_catalog"}


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    with serving(Path(sys.prefix, "s3/bin/weed"), tmp_path_factory.mktemp("s3")) as store:
        yield store


@pytest.fixture(scope="session")
def settings(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalogs")
    return {
        "spark.driver.host": HOST,
        "spark.driver.memory": "2g",
        # These JVMs are too short-lived to repay the optimising compiler.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC "
        "-XX:ReservedCodeCacheSize=256m",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": "s3a://lake/warehouse",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.ice.type": "jdbc",
        "spark.sql.catalog.ice.uri": f"jdbc:sqlite:{folder}/iceberg.db",
        "spark.sql.catalog.ice.warehouse": "s3a://lake/iceberg",
        # A catalog that is only folders, so that its tables can be read by path too.
        "spark.sql.catalog.folders": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.folders.type": "hadoop",
        "spark.sql.catalog.folders.warehouse": "s3a://lake/folders",
        "spark.hadoop.fs.s3a.buffer.dir": str(folder),
        **s3a_settings(store.port),
    }


@pytest.fixture(scope="session")
def spark(settings, request):
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.config(map=settings)
    if request.config.getoption("--connect"):
        os.environ["SPARK_TESTING"] = "1"  # Take any free port.
        builder = builder.config("spark.connect.grpc.binding.address", HOST).remote("local[2]")
    else:
        builder = builder.master("local[2]")
    session = builder.getOrCreate()
    yield session
    session.stop()


def new_schema(spark, format):
    schema = f"{CATALOGS[format]}.risk_{uuid.uuid4().hex[:8]}"
    spark.sql(f"CREATE SCHEMA {schema}")
    return schema


@pytest.fixture(params=FORMATS)
def format(request):
    return request.param


@pytest.fixture
def schema(spark, format):
    return new_schema(spark, format)


@pytest.fixture
def folder():
    return f"s3a://lake/{uuid.uuid4().hex[:8]}"


def version_of(spark, table, format):
    if format == "delta":
        return str(spark.sql(f"DESCRIBE HISTORY {table}").first().version)
    spark.catalog.refreshTable(table)
    return str(spark.table(f"{table}.history").orderBy("made_current_at").tail(1)[0].snapshot_id)


@dataclass
class Runs:
    """A folder of runs, as a program other than Spark sees it on the server."""

    store: object
    uri: str

    def manifests(self):
        names = [name for name in self.store.names(self.uri) if name.endswith("/manifest.json")]
        found = [json.loads(self.store.read(f"{self.uri}/{name}")) for name in names]
        return sorted(found, key=lambda manifest: manifest["finished"])

    def last(self):
        return self.manifests()[-1]
