"""The spark-submit jobs on two executor JVMs, whose Python gets this package only as the zip."""

import json
import os
import re
import signal
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pyspark
import pytest

from te2rules_spark import RuleList
from tests.commands.deployment.conftest import clean_environment, new_python, run
from tests.commands.submitting import submitted


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    libraries = [f"{name}=={version(name)}" for name in ("numpy", "pyarrow", "numba")]
    # The cluster writes its work folders under SPARK_HOME.
    (folder / "spark").mkdir()
    for name in ("bin", "jars", "python"):
        (folder / "spark" / name).symlink_to(Path(pyspark.__file__).with_name(name))
    return clean_environment(
        SPARK_HOME=folder / "spark",
        SPARK_LOCAL_IP="127.0.0.1",
        PYSPARK_PYTHON=new_python(folder / "python", *libraries),
        PYSPARK_DRIVER_PYTHON=sys.executable,
    )


@pytest.fixture
def submit(shop, checkout, environment, tmp_path):
    shop.monday.assign(part=shop.monday.index % 4).to_parquet(
        tmp_path / "accounts", partition_cols=["part"]
    )

    def submit(job, *flags):
        command = [
            f"{environment['SPARK_HOME']}/bin/spark-submit",
            *("--master", "local-cluster[2,1,1024]"),
            *("--conf", "spark.ui.enabled=false", "--conf", "spark.driver.host=127.0.0.1"),
            *("--conf", "spark.scheduler.minRegisteredResourcesRatio=1"),
            *("--py-files", checkout / "dist" / "te2rules_spark.zip"),
            checkout / "jobs" / f"{job}.py",
            *("--config", shop.config, "--engine", "spark", "--data", "accounts", *flags),
        ]
        return submitted(command, tmp_path, environment)

    return submit


def kill_an_executor_once_blocks_are_cached(job):
    job.wait_until(lambda: re.search(r"\d read: ", job.log.read_text()))
    children = run("ps", "-ww", "-o", "pid=,args=", "--ppid", job.process.pid).splitlines()
    executors = [int(line.split()[0]) for line in children if "ExecutorBackend" in line]
    assert len(executors) == 2
    os.kill(executors[0], signal.SIGKILL)


def only_run(out):
    (manifest,) = Path(out).glob("*/manifest.json")
    return manifest.parent


def in_order(run_folder):
    rows = pd.read_parquet(run_folder / "explanations").sort_values("account_id")
    return json.loads(rows.to_json(orient="records", double_precision=15))


def test_the_jobs_give_the_in_process_result_though_an_executor_is_lost(submit, command):
    for job, flags in (("mine", []), ("explain", ["--rules", "mine"])):
        command(job, *flags, "--out", f"local-{job}")
        with submit(job, *flags, "--out", job) as running:
            kill_an_executor_once_blocks_are_cached(running)
            assert "Lost executor" in running.finish()

    ours, expected = (RuleList.load(only_run(out) / "rules.json") for out in ("mine", "local-mine"))
    assert len(expected) == 3
    assert (list(ours), ours.fidelity) == (list(expected), expected.fidelity)
    assert in_order(only_run("explain")) == in_order(only_run("local-explain"))


def test_a_job_killed_while_spark_writes_leaves_the_last_good_run(submit, command):
    command("mine", "--out", "rules")
    flags = ("--rules", "rules", "--out", "explained", "--previous", "explained")
    good = command("explain", *flags)
    before = in_order(good.folder)

    with submit("explain", *flags) as doomed:
        doomed.wait_until(lambda: any(Path("explained").glob("*/explanations/_temporary")))

    assert only_run("explained") == good.folder
    assert in_order(good.folder) == before
    assert command("explain", *flags).manifest["inputs"]["previous"] == f"{good.folder}/tail.json"
