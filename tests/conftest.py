"""One Spark session for the whole run: classic, or Spark Connect with `--connect`."""

import os
import sys
from pathlib import Path

import pytest

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])
)

# Each of these lists holds parts of test ids.
SLOW = ("tests/notebooks/", "_notebook.py", "mlflow", "test_tracking.py")
# These go through code that Connect runs differently: sharing values, holding rows, errors from
# executors, plans, storage and catalogs without a JVM, and reading a Spark ML model. Under
# Connect, all other tests are slow ones.
CONNECT_CAN_BREAK = (
    "test_spark.py::test_explanations_equal",
    "test_spark.py::test_ids_and_carried_columns",
    "test_spark.py::test_a_bad_value",
    "test_spark.py::test_scratch",
    "test_spark.py::test_a_large_shared_value",
    "test_spark.py::test_executors_that_lack",
    "test_spark.py::test_a_char_column",
    "test_snapshot.py::test_files_that_stay",
    "test_snapshot.py::test_explain_",
    "test_storage.py",
    "test_catalog.py",
    "test_a_saved_model_reads_like_the_fitted_one[vector tree]",
)
# These mine in-process, and Spark only runs the rules' SQL.
SQL_ALONE = ("test_end_to_end.py::test_a_model_is_explained_exactly",)

# With so many small jobs, Java's optimising compiler takes more time than it saves.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"


def pytest_addoption(parser):
    parser.addoption("--connect", action="store_true", help="run Spark tests through Spark Connect")


def pytest_configure(config):
    config.addinivalue_line("markers", "spark: uses the `spark` fixture")
    config.addinivalue_line("markers", "classic_only: needs a SparkContext")
    config.addinivalue_line("markers", "slow: left to `make test-slow`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    connect = config.getoption("--connect")
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
        if is_among(item, SLOW) or (connect and not is_among(item, CONNECT_CAN_BREAK)):
            item.add_marker(pytest.mark.slow)
        if connect and item.get_closest_marker("classic_only"):
            item.add_marker(pytest.mark.skip(reason="needs a SparkContext"))
        elif connect and is_among(item, SQL_ALONE):
            item.add_marker(pytest.mark.skip(reason="the same in a classic session"))


def is_among(item, parts):
    return any(part in item.nodeid for part in parts)


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    from pyspark.sql import SparkSession

    builder = SparkSession.builder
    if request.config.getoption("--connect"):
        os.environ["SPARK_TESTING"] = "1"  # Take any free port.
        builder = builder.remote("local[2]")
        builder = builder.config("spark.connect.grpc.binding.address", "127.0.0.1")
    else:
        builder = builder.master("local[2]")
    session = (
        builder.config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.driver.memory", "2g")
        .config("spark.driver.extraJavaOptions", JAVA_OPTIONS)
        .config("spark.sql.shuffle.partitions", "2")
        .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
        .getOrCreate()
    )
    yield session
    session.stop()


@pytest.fixture
def as_if_large(monkeypatch):
    """Shrink the samples and regions, so that a small table takes the path of a large one."""
    monkeypatch.setattr("te2rules_spark.data.population.SAMPLE_ROWS", 120)
    monkeypatch.setattr("te2rules_spark.search.tuning.REGION_ROWS", 400)
