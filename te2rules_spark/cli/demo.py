"""`te2rules-spark demo`: the nightly jobs, from nothing, on a table and a model made here."""

from __future__ import annotations

import logging
import shlex
import shutil
import sys
from pathlib import Path

import pyarrow.dataset as ds
import yaml

from te2rules_spark import storage
from te2rules_spark.api.rule_list import RuleList
from te2rules_spark.cli import runs
from te2rules_spark.cli.config import job_options
from te2rules_spark.cli.jobs import run_job
from te2rules_spark.cli.options import DemoOptions
from te2rules_spark.cli.session import check_installed, spark_session
from te2rules_spark.demo.accounts import CATEGORIES
from te2rules_spark.demo.features import FEATURE_SETTINGS
from te2rules_spark.demo.files import write_accounts, write_model
from te2rules_spark.errors import InputError

_LOG = logging.getLogger("te2rules_spark")
_SHOWN = {"list": 2, "tail": 1}


def run_demo(options: DemoOptions) -> None:
    if storage.is_uri(options.out):
        raise InputError(f"out is {options.out}, but the demo writes only to a plain path.")
    check_installed(options.engine)
    storage.prepare_folder(options.out)
    folder = Path(options.out, runs.new_run_id()).expanduser()
    _LOG.info("Making %s accounts.", f"{options.rows:,}")
    write_accounts(folder / "accounts", options.rows, options.seed)
    _LOG.info("Training XGBoost: %d trees of depth %d.", options.trees, options.depth)
    write_model(folder / "model.json", options.trees, options.depth, options.seed)
    config = _write_config(folder, options)

    with spark_session(options.engine) as spark:
        mined = run_job(job_options("mine", {}, config), spark)
        print(f"\n{mined.text}\n", flush=True)
        explained = run_job(job_options("explain", {}, config), spark)
    print(f"\n{explained.text}")
    shown = _print_accounts(explained.folder)
    table = ["--account", str(folder / "accounts")]
    why = ["why", shown[0] if shown else "ID", "--run", str(folder / "explained"), *table]
    again = ["mine", "--config", config, "--max-rules", "10"]
    print(
        f"\nThe report on the rules:    {mined.folder}/report.html"
        f"\nThe report on the accounts: {explained.folder}/report.html"
        f"\nThe explanations:           {explained.folder}/{runs.EXPLANATIONS}"
        f"\nTo ask about any account:   {shlex.join([*_this_program(), *why])}"
        f"\nTo try other settings:      {shlex.join([*_this_program(), *again])}"
    )


def _this_program() -> list[str]:
    """After `make demo`, the command is in an environment that the shell does not have."""
    if shutil.which("te2rules-spark"):
        return ["te2rules-spark"]
    return [sys.executable, "-m", "te2rules_spark"]


def _write_config(folder: Path, options: DemoOptions) -> str:
    rules, explained = str(folder / "rules"), str(folder / "explained")
    config = {
        "model": str(folder / "model.json"),
        "data": str(folder / "accounts"),
        "engine": options.engine,
        "categories": CATEGORIES,
        **options.settings(),
        "features": options.settings().get("features", FEATURE_SETTINGS),
        "mine": {"out": rules, "holdout": 0.2},
        "evaluate": {"rules": rules, "out": str(folder / "evaluated")},
        "explain": {"rules": rules, "out": explained, "previous": explained},
    }
    config["explain"]["id_col"] = "account_id"
    path = str(folder / "demo.yaml")
    storage.write_text(path, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    return path


def _print_accounts(run: str) -> list[str]:
    """Returns their ids."""
    rules, tail = (RuleList.load(storage.join(run, name)) for name in (runs.RULES, runs.TAIL))
    explanations = ds.dataset(storage.join(run, runs.EXPLANATIONS))
    rows = []
    for status, count in _SHOWN.items():
        some = explanations.head(100, filter=ds.field("status") == status).to_pylist()
        rows += list({row["rule_id"]: row for row in some}.values())[:count]
    if rows:
        print("\nA few accounts, as a reviewer reads them")
    for row in rows:
        print(f"\n{rules.card(row, tail=tail)}")
    return [str(row["account_id"]) for row in rows]
