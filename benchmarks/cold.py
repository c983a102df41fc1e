"""The first call: in a new install, in a new process, and as a small job on each interface."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import pandas as pd

from benchmarks.common import Folders, in_new_process, show, timed
from benchmarks.session import local_spark
from te2rules_spark import RuleMiner

_MODEL = "adult_50_3"


def run(folders: Folders) -> None:
    data = folders.out / "adult.parquet"
    folders.features(_MODEL, "train").to_parquet(data)
    model, seconds = folders.model(_MODEL), {}
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        seconds["first fit, new install"] = in_new_process(_first_fit, model, data)
        seconds["first fit of a process"] = in_new_process(_first_fit, model, data)
    with tempfile.TemporaryDirectory() as empty:
        seconds["command, local engine, new install"] = _command(model, data, empty, "local")
        seconds["command, local engine"] = _command(model, data, empty, "local")
        seconds["command, Spark, with starting it"] = _command(model, data, empty, "spark")
    for connect in (False, True):
        seconds |= in_new_process(_in_a_session, model, data, connect)
    show([{"mining 32,560 rows": case, "seconds": value} for case, value in seconds.items()])


def _first_fit(model: Path, data: Path) -> float:
    return timed(RuleMiner().fit, model, pd.read_parquet(data))[1]


def _command(model: Path, data: Path, folder: str, engine: str) -> float:
    flags = ["--model", str(model), "--data", str(data), "--out", folder, "--engine", engine]
    command = [sys.executable, "-m", "te2rules_spark", "mine", *flags]
    variables = os.environ | {"NUMBA_CACHE_DIR": folder}
    return timed(lambda: subprocess.run(command, check=True, capture_output=True, env=variables))[1]


def _in_a_session(model: Path, data: Path, connect: bool) -> dict[str, Any]:
    name = "Spark Connect" if connect else "Spark"
    with local_spark(connect=connect) as spark:
        table = spark.read.parquet(str(data))
        return {
            f"{name}, {call} call": timed(RuleMiner().fit, model, table)[1]
            for call in ("first", "later")
        }
