"""What can be checked of the Databricks bundle without a workspace."""

import re
from datetime import date
from pathlib import Path

import pytest
import yaml

from te2rules_spark.cli.config import job_options
from te2rules_spark.cli.flags import parse_flags

ROOT = Path(__file__).parents[2]
BUNDLE = yaml.safe_load((ROOT / "conf/databricks.yml").read_text(encoding="utf-8"))
JOBS = BUNDLE["resources"]["jobs"]


def options_of(job):
    (task,) = JOBS[job]["tasks"]
    arguments = [
        re.sub(r"\$\{var\.(\w+)\}", lambda m: BUNDLE["variables"][m[1]]["default"], argument)
        for argument in task["python_wheel_task"]["parameters"]
    ]
    flags = parse_flags(
        [argument.replace("{{job.parameters.run_date}}", "2027-01-02") for argument in arguments]
    )
    return job_options(flags.pop("command"), flags)


def test_the_commands_take_the_parameters_and_explain_reads_what_mine_writes():
    mine, nightly = options_of("mine"), options_of("nightly")
    assert nightly.run_date == date(2027, 1, 2)
    assert nightly.where == mine.where == "snapshot_date = '2027-01-02'"
    assert (nightly.rules, nightly.previous) == (mine.out, nightly.out)
    for job in (mine, nightly):
        assert job.population and job.min_list_precision > 0.73 and job.min_explained
        assert not job.allow_pickle


@pytest.mark.parametrize("job", JOBS)
def test_the_entry_point_is_the_wheels(job):
    wheel_task = JOBS[job]["tasks"][0]["python_wheel_task"]
    setup = (ROOT / "setup.py").read_text(encoding="utf-8")
    assert f'"{wheel_task["entry_point"]} = {wheel_task["package_name"]}.' in setup


@pytest.mark.parametrize("job", JOBS)
def test_the_jobs_api_knows_every_key(job):
    settings = pytest.importorskip("databricks.sdk.service.jobs").JobSettings
    assert settings.from_dict(JOBS[job]).as_dict() == JOBS[job]
