import os
import shutil
import subprocess

import pytest

from tests.commands.deployment.conftest import clean_environment, new_python, run

SMALL = ("--rows", "5000", "--trees", "20", "--max-rules", "5")


def assert_is_a_whole_demo(out, folder):
    assert "is flagged, with score" in out
    reports = list(folder.glob("out/demo/*/*/*/report.html"))
    assert len(reports) == 2 and all("<style" in report.read_text() for report in reports)


@pytest.fixture(scope="module")
def python(checkout, tmp_path_factory):
    """One environment serves the tests in turn, because its libraries take long to install."""
    folder = tmp_path_factory.mktemp("installed")
    yield new_python(folder, *checkout.glob("dist/*.whl"))
    shutil.rmtree(folder)


def test_the_wheel_needs_no_spark_until_it_is_asked_for(python, checkout, tmp_path):
    command = python.with_name("te2rules-spark")
    refused = subprocess.run([command, "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode == 2
    assert refused.stderr.count("\n") == 1 and "pip install pyspark" in refused.stderr

    run(python, "-m", "pip", "install", f"{next(checkout.glob('dist/*.whl'))}[spark]")
    assert_is_a_whole_demo(run(command, "demo", *SMALL, cwd=tmp_path), tmp_path)


def test_an_install_from_git_runs_with_nowhere_to_cache_its_kernels(python, checkout, tmp_path):
    run(python, "-m", "pip", "uninstall", "--yes", "te2rules-spark")
    run(python, "-m", "pip", "install", f"git+file://{checkout}")
    # A file in a folder's place stops even root, whom permissions do not.
    home = tmp_path / "home"
    for blocked in (home, tmp_path / f"te2rules_spark-{os.geteuid()}"):
        blocked.touch()
    environment = clean_environment(HOME=home, XDG_CACHE_HOME=home, TMPDIR=tmp_path)
    command = python.with_name("te2rules-spark")
    # On Spark, each worker would compile the kernels once more, to show nothing more.
    out = run(command, "demo", *SMALL, "--engine", "local", cwd=tmp_path, env=environment)
    assert_is_a_whole_demo(out, tmp_path)
