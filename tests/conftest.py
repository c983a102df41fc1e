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


def pytest_addoption(parser):
    parser.addoption("--connect", action="store_true", help="run Spark tests through Spark Connect")


def pytest_configure(config):
    config.addinivalue_line("markers", "spark: uses the `spark` fixture")
    config.addinivalue_line("markers", "classic_only: needs a SparkContext")
    config.addinivalue_line("markers", "slow: starts its own JVM, browser or kernel")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
        if config.getoption("--connect") and item.get_closest_marker("classic_only"):
            item.add_marker(pytest.mark.skip(reason="needs a SparkContext"))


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
